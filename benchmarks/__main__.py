"""Race jaxpde against its peers, on an idle machine. Finished benchmarks are skipped.

The peers come with: pip install ".[peers]"
"""

import argparse
import re
import time
from functools import partial
from pathlib import Path

from benchmarks.speed import flows, waits
from benchmarks.speed.races import RACES
from benchmarks.speed.tables import TABLES
from experiments.pages import DOCS
from experiments.results import write_result

ROUNDS = 3
PAGE = DOCS / "performance.md"
BENCHMARKS = {
    **{name: partial(race.run, ROUNDS) for name, race in RACES.items()},
    "e4-to-error": flows.run,
    **{f"cores-{work}": partial(waits.second_core, work) for work in ("solve", "fit")},
    "start-up": waits.start_up,
}


def rewritten(page: str, folder: Path) -> str:
    return re.sub(
        r"(<!-- (\w+) -->\n).*?(<!-- end -->)",
        lambda block: f"{block[1]}\n{TABLES[block[2]](folder)}\n\n{block[3]}",
        page,
        flags=re.DOTALL,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--results", type=Path, default=Path("runs"), help="published: benchmarks/results")
    parser.add_argument("--docs", action="store_true", help="run nothing, and put the tables in the docs")
    given = parser.parse_args()
    if unknown := set(given.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()!r}; choose from {', '.join(BENCHMARKS)}")
    folder = given.results / "speed"
    if given.docs:
        PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8"), folder), encoding="utf-8")
        return
    for name in given.names or BENCHMARKS:
        if not (path := folder / f"{name}.json").exists():
            print(f"Running {name}", flush=True)
            began, figures = time.monotonic(), BENCHMARKS[name]()
            write_result(path, {"benchmark": name}, figures, time.monotonic() - began)
            for contender, found in figures.get("contenders", {}).items():
                if "failure" in found:
                    print(f"  {contender} was left out. {found['failure']}")
    print(*(table(folder) for table in TABLES.values()), sep="\n\n")


if __name__ == "__main__":
    main()
