"""Rewrite the tables of docs/piano.md, and redraw its figures, from the published result files."""

import argparse
import importlib
import re
from pathlib import Path

from experiments.cells import Job
from experiments.results import RESULTS

PAGE = Path(__file__).parent.parent / "docs" / "piano.md"
BLOCK = re.compile(r"(<!-- (piano_\w+) (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def rewritten(page: str, pictures: Path) -> str:
    """The page with each marked block holding its experiment's tables for its preset."""

    def fill(block: re.Match[str]) -> str:
        opening, name, preset, closing = block.groups()
        tables = importlib.import_module(f"experiments.{name}").report(
            Job(preset, Path(), RESULTS, pictures, Path())
        )
        return f"{opening}\n`python -m experiments.{name} --preset {preset}`\n\n{tables}\n\n{closing}"

    return BLOCK.sub(fill, page)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8"), PAGE.parent / "figures"), encoding="utf-8")
