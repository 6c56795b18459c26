"""Error, time and memory of the gallery's programs for modes, waves and two kinds of physics at once."""

import json
import runpy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

import jaxpde as jp
from benchmarks.elements import parts
from benchmarks.solving import running
from benchmarks.solving.running import Figures, Options
from benchmarks.solving.scoring import Case, Exact, reference_file

ANSWERS = Path(__file__).with_name("everyday_answers.json")


def example(name: str) -> dict[str, Any]:
    return runpy.run_path(str(running.ROOT / "examples" / f"{name}.py"))


def stored(name: str) -> np.ndarray:
    return np.array(json.loads(ANSWERS.read_text("utf-8"))[name]["values"])


def _modes(
    title: str, problem: jp.Problem, tolerance: float, true: Any, seconds: float, target: float
) -> Case:
    """A value of zero is measured against the lowest of the others."""
    true = np.asarray(true)

    def score(modes: list) -> dict[str, float]:
        (name,) = problem.formulation.unknowns
        found = np.array([mode.coefficients[name] for mode in modes])
        return {name: float(np.max(np.abs(found - true) / np.maximum(true, true[true > 0].min())))}

    return Case(title, problem, tolerance, score, seconds, target, {"modes": len(true)})


def tapered_membrane() -> Case:
    true = 44.617, 130.01, 162.69, 245.99, 379.72, 391.40
    return _modes("NAFEMS FV32", example("tapered_membrane")["problem"], 1e-4, true, 15, 5e-4)


def tab() -> Case:
    true = 1648.57, 8702.2, 12969.2, 21267.0, 32431.3, 35463.7
    return _modes("Six modes of a tab", example("tab")["problem"], 1e-4, true, 15, 5e-4)


def bracket_modes() -> Case:
    problem = example("bracket_modes")["vibration"](reference_file("parts/bracket.step"))
    return _modes("Ten modes of the bracket, from STEP", problem, 2e-3, stored("bracket_modes"), 60, 2e-3)


def round_drum() -> Case:
    zeros = [own for order in range(8) for own in special.jn_zeros(order, 3) for _ in range(1 + bool(order))]
    return _modes(
        "Twelve modes of a drum", example("round_drum")["problem"], 1e-6, sorted(zeros)[:12], 15, 1e-6
    )


def free_block() -> Case:
    return _modes(
        "Twelve modes of a free block", example("free_block")["problem"], 1e-3, stored("free_block"), 40, 1e-3
    )


def hot_vessel() -> Case:
    own = example("hot_vessel")
    score = parts.against(
        stress=(lambda solution: solution.evaluate(own["axial_stress"], r=1, z=0), -105.6e6)
    )
    return Case("NAFEMS LE11", own["problem"], 1e-7, score, 15, 5e-3)


def muffler() -> Case:
    own = example("muffler")

    def score(sweep: Any) -> dict[str, float]:
        loss = -20 * np.log10(abs(sweep(z=own["LENGTH"] + 0.1, r=0, f=own["FREQUENCIES"])["p"]))
        return {"decibels": float(np.abs(loss - stored("muffler")).max())}

    return Case("A muffler's loss at 200 frequencies, in dB", own["problem"], 1e-3, score, 60, 0.05)


def cooled_block() -> Case:
    own = example("cooled_block")
    score = parts.against(heat=(lambda solution: solution.integral(own["heat"], on="x_max"), 800.0))
    return Case("The balance of heat in a cooled block", own["problem"], 1e-3, score, 60, 1e-3)


def schrodinger() -> Case:
    problem = example("schrodinger")["problem"]

    def score(solution: Any) -> dict[str, float]:
        at = Exact(problem.domain, lambda x, t: x).sample().points
        true = sum(np.sin(k * at["x"]) * np.exp(-1j * k**2 * at["t"]) for k in (np.pi, 2 * np.pi))
        return {"psi": float(np.linalg.norm(solution(**at)["psi"] - true) / np.linalg.norm(true))}

    return Case("Schrödinger's equation", problem, 1e-6, score, 15)


_EACH = (
    tapered_membrane,
    tab,
    bracket_modes,
    round_drum,
    free_block,
    hot_vessel,
    muffler,
    cooled_block,
    schrodinger,
)
CASES: dict[str, Callable[[], Case]] = {case.__name__: case for case in _EACH}


def measure(name: str, options: Options) -> Iterator[Figures]:
    clock, case = running.Clock(of_process=True), CASES[name]()
    if "modes" not in case.facts:
        yield from running.solved(lambda: case, options)
        return
    yield {"title": case.title, "tolerance": case.tolerance, "target": case.target, "within": case.seconds}
    given = {
        "tolerance": case.tolerance,
        "max_seconds": options["max_seconds"],
        "progress": options["progress"],
    }
    modes = jp.modes(case.problem, case.facts["modes"], **given)
    yield clock.read() | running.reported(modes[-1]) | {"errors": case.score(modes)}
    (unknown,) = case.problem.formulation.unknowns
    yield {
        "converged": all(mode.report.converged for mode in modes),
        "estimates": {unknown: max(mode.report.error[unknown] for mode in modes)},
    }


if __name__ == "__main__":
    running.main(
        "benchmarks.elements.everyday", list(CASES), running.outcomes, running.arguments(__doc__, CASES)
    )
