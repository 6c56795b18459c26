"""Wakes of a cylinder in a channel, on a mesh, with a hidden Reynolds number from 80 to 200.

`jp.solve` makes the data by one coarse march for each wake, and each finished wake is kept. The wakes are
not converged, so this measures how well the network learns that solver's output.
"""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy.stats import spearmanr

import jaxpde as jp
from benchmarks import operators
from benchmarks.solving import running
from benchmarks.solving.running import Figures
from experiments.cells import table
from jaxpde.datasets.nodes import nodes_of
from jaxpde.training.drafts import replacing

CASES = ["wakes"]
TRAINING, VALIDATION, TEST = np.linspace(80, 200, 7), [130.0], [90.0, 110.0, 150.0, 190.0]
# A period takes about 3. A history has one, and a forecast five.
TIMES, WINDOW, FRAMES = np.linspace(12, 36, 61), 8, 38
TOLERANCE, POINTS = 0.6, 48


def wake(reynolds: float) -> jp.Problem:
    """The inflow's mean is 1. A gust across the channel starts the shedding."""
    channel = jp.Box(x=(-2, 8), y=(-2, 2.1)) - jp.Disk({"x": 0, "y": 0}, 0.5, name="cylinder")

    def inflow(at: Any, c: Any) -> tuple[Any, Any]:
        profile = 6 * (at.y + 2) * (2.1 - at.y) / 4.1**2
        return profile * jnp.tanh(2 * at.t), profile * jnp.sin(at.t) ** 2 * jnp.exp(-(at.t**2) / 8)

    during = channel * jp.Box(t=(0, TIMES[-1]))
    return jp.equations.flow(during, 1 / reynolds, inlets={"x_min": inflow}, outlets="x_max")


def solved(reynolds: float, points: np.ndarray, work: Path) -> np.ndarray:
    """The velocity, as (frames, points, 2)."""
    if not (kept := work / f"wake-{reynolds:g}.npy").exists():
        solution = jp.solve(wake(reynolds), tolerance=TOLERANCE, progress=False)
        found = solution(x=points[:, 0], y=points[:, 1], t=TIMES[:, None])
        with replacing(kept) as draft:
            np.save(draft, np.stack([found["u"], found["v"]], axis=-1).astype(np.float32))
    return np.load(kept)


def measure(case: str, options: Mapping[str, Any]) -> Iterator[Figures]:
    (work := Path(options["work"])).mkdir(parents=True, exist_ok=True)
    points, fit = nodes_of([wake(100)], POINTS, 2).points, jp.piano.fit
    warnings.simplefilter("ignore", UserWarning)
    training, validation, test = (
        jp.Trajectories(np.stack([solved(own, points, work) for own in part]), axes="n t p c", points=points)
        for part in (TRAINING, VALIDATION, TEST)
    )
    with operators.on_processor_time():
        clock = running.Clock()
        model = fit(training, window=WINDOW, validation=validation, max_seconds=options["max_seconds"])
    yield clock.read() | {"points": len(points), "method": model.report.method}
    truth, found = test.values[:, WINDOW : WINDOW + FRAMES], model.forecast(test[:, :WINDOW], FRAMES)
    starts = range(0, len(TIMES) - WINDOW, 3)
    codes = np.concatenate([model.embed(test[:, start : start + WINDOW]) for start in starts])
    leading = np.linalg.svd(codes - codes.mean(axis=0), full_matrices=False)[0][:, 0]
    yield {
        "error": operators.relative_l2(np.concatenate(found), np.concatenate(truth)),
        "of the mean": operators.relative_l2(
            np.concatenate(0 * truth + truth.mean(1, keepdims=True)), np.concatenate(truth)
        ),
        "rank correlation": abs(float(spearmanr(leading, np.tile(TEST, len(starts)))[0])),
    }


def report(results: Mapping[str, Figures]) -> str:
    rows = [
        [
            *(str(own.get(key, own.get("failure"))) for key in ("points", "method")),
            *(operators.share(own.get(key)) for key in ("of the mean", "error")),
            f"{own.get('rank correlation', np.nan):.2f}",
        ]
        for own in results.values()
    ]
    return table(
        ["Points", "Method", "Error of the true mean flow", "Error, new Re", "Rank correlation"], rows
    )


if __name__ == "__main__":
    running.main("benchmarks.operators.wakes", CASES, report, operators.arguments(__doc__, CASES, 3600))
