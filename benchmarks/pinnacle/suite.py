"""`jp.solve` on every case of PINNacle, by its number.

Cases 3, 4, 6, 10, 11, 12 and 22 read PINNacle's files from the folder JAXPDE_REFERENCE_DATA.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from benchmarks.pinnacle import inverse, steady, unsteady
from benchmarks.solving import running
from benchmarks.solving.running import OUTCOME, Figures, digits, outcome
from benchmarks.solving.scoring import Case

CASES: dict[str, Callable[[], Case]] = {
    "1": unsteady.burgers,
    "2": unsteady.burgers_2d,
    "3": steady.classic,
    "4": steady.boltzmann,
    "5": steady.poisson_3d,
    "6a": steady.materials,
    "6b": partial(steady.materials, divergence=True),
    "7": unsteady.varying_heat,
    "8": unsteady.many_scales,
    "9": unsteady.holes,
    "10": unsteady.long_heat,
    "11": steady.cavity,
    "12": steady.step,
    "13": unsteady.channel,
    "14": unsteady.wave,
    "15": unsteady.two_speeds,
    "16": unsteady.long_wave,
    "17": unsteady.gray_scott,
    "18": unsteady.kuramoto,
    "19": steady.poisson_5d,
    "20": unsteady.heat_5d,
    "21": inverse.poisson,
    "22": inverse.heat,
}


def measure(name: str, options: running.Options) -> Iterator[Figures]:
    return running.solved(CASES[name], options)


def report(results: Mapping[str, Figures]) -> str:
    from experiments.cells import table

    def row(name: str, found: Figures) -> list[str]:
        reference = found.get("reference", "")
        if reference != "exact" and reference:
            reference += f" {digits(found.get('file error', found['reference error']))}"
        error, *rest = outcome(found)
        if error and "file" in found.get("errors", {}):
            error = f"{digits(found['errors']['file'])} (own: {digits(found['errors']['own'])})"
        if error and "inverse" in found["title"]:
            rest[0] = digits(found["estimates"].get("a"))
        return [f"{name} {found.get('title', '')}", reference, digits(found.get("published")), error, *rest]

    rows = [row(name, found) for name, found in results.items()]
    return table(["Case", "Reference", "Best published", *OUTCOME], rows)
