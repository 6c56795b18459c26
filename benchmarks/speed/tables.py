"""The benchmarks' results as Markdown tables."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from benchmarks.speed.arena import OURS
from benchmarks.speed.races import GROWTH, PRODUCT, TRANSFORMS, WITH_PEERS
from benchmarks.speed.sprints import SPRINTS
from experiments.cells import table


def peers(folder: Path) -> str:
    """Of each library, only the fastest way is shown."""
    rates = [2 * PRODUCT.work**3 / race["contenders"][OURS]["seconds"] for race in _read(folder, ["product"])]
    rows = []
    for race in _read(folder, WITH_PEERS):
        timed = {name: found for name, found in race["contenders"].items() if "seconds" in found}
        title = race["title"]
        for name, found in timed.items():
            rivals = (other for other in timed if other.split(",")[0] == name.split(",")[0])
            if name.startswith((OURS, "py-pde")) or name == min(rivals, key=lambda n: timed[n]["seconds"]):
                share = (
                    f"{race['flops'] / found['seconds'] / rates[0]:.0%}" if race["flops"] and rates else ""
                )
                figures = (
                    f"{found['compile']:.1f}",
                    _digits(1e3 * found["seconds"]),
                    f"{found['megabytes']:,.0f}",
                )
                rows.append(
                    [title, name, *figures, share, _digits(found["seconds"] / timed[OURS]["seconds"])]
                )
                title = ""
    header = ["Work", "Library", "Compile, s", "Steady, ms", "Peak MB", "Share", "Time over ours"]
    return table(header, rows) + "".join(
        f"\n\nA share is of the {rate / 1e9:,.0f} GFLOP/s that one large float32 product reached."
        for rate in rates
    )


def sprints(folder: Path) -> str:
    rows = [
        [race["title"] if name == OURS else "", name, *_sprinted(found, race["goal"])]
        for race in _read(folder, SPRINTS)
        for name, found in race["contenders"].items()
    ]
    return table(["Problem", "Library", "Seconds", "Least MAE"], rows)


def growth(folder: Path) -> str:
    rows = []
    for race in _read(folder, GROWTH):
        less, more = race["contenders"].values()
        ratios = (f"{more[figure] / less[figure]:.1f}" for figure in ("seconds", "megabytes"))
        rows.append([race["title"], _digits(1e3 * less["seconds"]), f"{less['megabytes']:,.0f}", *ratios])
    return table(["Work", "ms", "Peak MB", "Time at ten times the work", "Memory likewise"], rows)


def transforms(folder: Path) -> str:
    rows = [
        [race["title"], *(_digits(1e3 * found["seconds"]) for found in race["contenders"].values())]
        for race in _read(folder, TRANSFORMS)
    ]
    return table(["Spectral layer", "By products, ms", "By FFT, ms"], rows)


def demo(folder: Path) -> str:
    rows = [
        [name, f"{found['compiling']:.1f}", f"{found['all']:.0f}"]
        for runs in _read(folder, ["second-demo"])
        for name, found in runs.items()
    ]
    return table(["`jaxpde demo`", "Compiling, s", "In all, s"], rows)


TABLES: dict[str, Callable[[Path], str]] = {f.__name__: f for f in (peers, sprints, growth, transforms, demo)}


def _read(folder: Path, names: Iterable[str]) -> Iterator[dict]:
    paths = filter(Path.exists, (folder / f"{name}.json" for name in names))
    return (json.loads(path.read_text(encoding="utf-8"))["figures"] for path in paths)


def _sprinted(found: dict, goal: float) -> list[str]:
    if "failure" in found:
        return [found["failure"], ""]
    stopped = "" if found["error"] <= goal else "stopped at "
    return [f"{stopped}{found['seconds']:.0f}", f"{found['error']:.1e}"]


def _digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
