"""Pages of the docs whose tables and figures come from the published result files."""

import argparse
import importlib
import re
from collections.abc import Sequence
from pathlib import Path

from experiments.cells import Job
from experiments.results import RESULTS

DOCS = Path(__file__).parent.parent / "docs"
BLOCK = re.compile(r"(<!-- (\w+) (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def rewritten(page: str, pictures: Path) -> str:
    """The page with each marked block holding its experiment's tables for its preset."""

    def fill(block: re.Match[str]) -> str:
        opening, name, preset, closing = block.groups()
        tables = importlib.import_module(f"experiments.{name}").report(
            Job(preset, Path(), RESULTS, pictures, Path())
        )
        return f"{opening}\n`python -m experiments.{name} --preset {preset}`\n\n{tables}\n\n{closing}"

    return BLOCK.sub(fill, page)


def main(description: str | None, pages: Sequence[Path]) -> None:
    argparse.ArgumentParser(description=description).parse_args()
    for page in pages:
        page.write_text(rewritten(page.read_text(encoding="utf-8"), DOCS / "figures"), encoding="utf-8")
