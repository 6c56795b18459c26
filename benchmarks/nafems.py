"""Our values for the NAFEMS benchmarks, beside the published ones, which are second-hand.

LE1 reads parts/membrane.step from the folder JAXPDE_REFERENCE_DATA, and is left out without it.
"""

import argparse
import re
from collections.abc import Iterator
from contextlib import suppress

import jaxpde as jp
from benchmarks.elements import everyday, parts, stepping
from benchmarks.solving.running import PAGE
from benchmarks.solving.scoring import Case
from experiments.cells import table

FV32 = 44.623, 130.03, 162.70, 246.05, 379.90, 391.44


def solved(case: Case) -> jp.Solution:
    return jp.solve(case.problem, tolerance=case.tolerance, progress=False)


def values() -> Iterator[tuple[str, str, float, float]]:
    """The benchmark, what it asks for, the published value and ours."""
    yield "T2", "temperature at the radiating end, K", 927, solved(parts.radiating_bar())(x=0.1)["T"]
    yield "T3", "temperature at x = 0.08 and t = 32", 36.6, solved(stepping.driven_bar())(x=0.08, t=32)["T"]
    yield "T4", "temperature at (0.6, 0.2)", 18.3, solved(parts.cooled_plate())(x=0.6, y=0.2)["T"]
    with suppress(FileNotFoundError):
        stress = solved(parts.membrane()).evaluate(lambda at, c: jp.equations.stress(at, c)[1, 1], x=2, y=0)
        yield "LE1", "stress along y at (2, 0), MPa", 92.7, stress / 1e6
    vessel = everyday.example("hot_vessel")
    stress = solved(everyday.hot_vessel()).evaluate(vessel["axial_stress"], r=1, z=0)
    yield "LE11", "axial stress at (1, 0), MPa", -105, stress / 1e6
    modes = jp.modes(everyday.example("tapered_membrane")["problem"], tolerance=1e-5, progress=False)
    for number, (mode, published) in enumerate(zip(modes, FV32, strict=True), start=1):
        yield "FV32", f"frequency {number}, Hz", published, mode.coefficients["frequency"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--docs", action="store_true", help="also put the table in the docs")
    given = parser.parse_args()
    rows = [[*names, f"{a:g}", f"{b:.5g}", f"{100 * (b / a - 1):+.2f}%"] for *names, a, b in values()]
    print(text := table(["Benchmark", "Quantity", "Published", "jaxpde", "Difference"], rows))
    if given.docs:
        block = re.compile(r"(<!-- nafems -->\n).*?(<!-- end -->)", re.DOTALL)
        PAGE.write_text(block.sub(rf"\1\n{text}\n\n\2", PAGE.read_text("utf-8")), "utf-8")
