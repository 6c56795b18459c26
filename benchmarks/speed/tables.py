"""The benchmarks' results as Markdown."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from benchmarks.speed.arena import OURS
from benchmarks.speed.races import TRANSFORMS, WITH_PEERS
from experiments.cells import table


def ratios(folder: Path) -> str:
    """A row for each rival. Where we have a second way, its ratio follows in brackets."""
    rows = []
    for race in _read(folder, [*WITH_PEERS, "e4-to-error", "cores-solve", "cores-fit", *TRANSFORMS]):
        timed = {name: found for name, found in race["contenders"].items() if "seconds" in found}
        shared = timed.pop(f"{OURS}, a device per core", None)
        (_, ours), *rivals = timed.items()
        for number, (name, found) in enumerate(rivals):
            ratio = _digits(found["seconds"] / ours["seconds"])
            if found.get("error", 0) > race.get("goal", 0):
                ratio = f"over {ratio}: still at {found['error']:.0%}, and we at {100 * ours['error']:.2g}%"
            ratio += f" ({_digits(found['seconds'] / shared['seconds'])})" if shared else ""
            first = [race["title"], _time(ours["seconds"])] if not number else ["", ""]
            rows.append([*first, name.replace(f"{OURS}, fft", "our own, by FFT"), ratio])
    waits = [
        f"A default `fit` of E1 waits {own['compiling']:.0f} s for the compiler, on two cores. "
        f"`jaxpde forecast` takes {own['first forecast']:.1f} s the first time, and "
        f"{own['later forecast']:.1f} s after that."
        for own in _read(folder, ["start-up"])
    ]
    return "\n\n".join([table(["Work", "Our time", "Compared with", "Its time over ours"], rows), *waits])


TABLES: dict[str, Callable[[Path], str]] = {"ratios": ratios}


def _read(folder: Path, names: Iterable[str]) -> Iterator[dict]:
    paths = filter(Path.exists, (folder / f"{name}.json" for name in names))
    return (json.loads(path.read_text(encoding="utf-8"))["figures"] for path in paths)


def _time(seconds: float) -> str:
    return f"{_digits(seconds)} s" if seconds >= 1 else f"{_digits(1e3 * seconds)} ms"


def _digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
