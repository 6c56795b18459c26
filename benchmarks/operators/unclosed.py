"""Forecasts of three sets that no equation explains: `fit` beside neuraloperator's FNO, at equal time.

Both read 20 frames, learn from the same runs, and pick their weights on the same held-out sixth. The FNO
predicts the changes of the next 4 or 20 frames. Compare with the one whose validation error is less.
It needs the extra `peers`.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

import jaxpde as jp
from benchmarks import operators
from benchmarks.operators import share
from benchmarks.solving import running
from benchmarks.solving.running import Figures
from experiments.cells import table
from jaxpde.piano.data.splitting import held_out

# The runs that are given and scored, and the frames that are forecast. Turbulence forgets its start sooner.
SETS = {"turbulence": (48, 12, 40), "reaction": (240, 48, 80), "shallow-water": (240, 48, 80)}
OURS, STRIDES = "jaxpde", {"fno-4": 4, "fno-20": 20}
CASES = [f"{name}-{who}" for name in SETS for who in (OURS, *STRIDES)]
WINDOW, FRAMES, TEST_SEED, VALIDATED, POINTS = 20, 100, 2, 8, 32


def error(forecast: Callable[[np.ndarray, int], np.ndarray], runs: np.ndarray, frames: int) -> float:
    """The mean over runs and frames of the relative l2 error."""
    found, truth = forecast(runs[:, :WINDOW], frames), runs[:, WINDOW : WINDOW + frames]
    return operators.relative_l2(np.concatenate(found), np.concatenate(truth))


def measure(case: str, options: Mapping[str, Any]) -> Iterator[Figures]:
    name = next(own for own in SETS if case.startswith(own))
    (given, scored, frames), who = SETS[name], case.removeprefix(f"{name}-")
    data, test = (
        jp.datasets.generate(name, n=n, frames=FRAMES, seed=seed, points=POINTS, cache_dir=options["work"])
        for n, seed in ((given, 0), (scored, TEST_SEED))
    )
    warnings.simplefilter("ignore", UserWarning)
    if who == OURS:
        fit = jp.piano.fit  # imported off the clock, as the peer is
        with operators.on_processor_time():
            clock, model = running.Clock(), fit(data, window=WINDOW, max_seconds=options["max_seconds"])
        forecast, figures = (
            model.forecast,
            clock.read() | {"method": model.report.backbone or model.report.method},
        )
    else:
        forecast, figures = train_fno(data.values, options["max_seconds"], STRIDES[who], frames)
    held = data.values[held_out(given)]
    yield figures | {
        "validation": error(forecast, held, frames),
        "error": error(forecast, test.values, frames),
    }


def train_fno(values: np.ndarray, seconds: float, stride: int, frames: int) -> tuple[Callable, Figures]:
    """On a relative loss, with one call in three fed the network's own forecast."""
    import torch
    from neuralop import LpLoss
    from neuralop.models import FNO

    torch.manual_seed(0)
    held, clock, channels = held_out(len(values)), running.Clock(), values.shape[-1]
    mean, size = values[~held].mean((0, 1, 2, 3)), values[~held].std((0, 1, 2, 3))

    def standard(own: np.ndarray) -> Any:
        return torch.from_numpy(np.moveaxis((own - mean) / size, -1, 2).copy())

    runs, model = standard(values[~held]), FNO((16, 16), WINDOW * channels, stride * channels, 32)
    change, relative = (runs[:, stride:] - runs[:, :-stride]).std(), LpLoss(d=3, p=2, reduction="mean")

    def advanced(network: Any, window: Any) -> Any:
        last = window[:, -1:]
        read = torch.cat([(window[:, :-1] - last) / change, last], 1).flatten(1, 2)
        return torch.cat([window, last + change * network(read).unflatten(1, (stride, channels))], 1)[
            :, -WINDOW:
        ]

    def loss(updates: int) -> Any:
        calls = 1 + (updates % 3 == 0)
        starts = torch.randint(FRAMES - WINDOW - calls * stride + 1, (8, 1)) + torch.arange(
            WINDOW + calls * stride
        )
        pieces = runs[torch.randint(len(runs), (8, 1)), starts]
        with torch.no_grad():
            window = advanced(model, pieces[:, :WINDOW]) if calls > 1 else pieces[:, :WINDOW]
        return relative(advanced(model, window)[:, -stride:], pieces[:, -stride:])

    def forecast(network: Any, histories: np.ndarray, count: int) -> np.ndarray:
        window, parts = standard(histories), []
        with torch.no_grad():
            for _ in range(count // stride):
                parts.append((window := advanced(network, window))[:, -stride:])
        return np.moveaxis(torch.cat(parts, 1).numpy(), 2, -1) * size + mean

    def judged(network: Any) -> float:
        return error(lambda *own: forecast(network, *own), values[held][:VALIDATED], frames)

    best, updates = operators.trained_in_torch(model, loss, judged, 5e-3, seconds, clock)
    return lambda *own: forecast(best, *own), clock.read() | {"updates": updates}


def report(results: Mapping[str, Figures]) -> str:
    rows = []
    for name in SETS:
        ours, *peers = (results.get(f"{name}-{who}", {}) for who in (OURS, *STRIDES))
        errors = (share(own.get("error", own.get("failure"))) for own in (ours, *peers))
        best = min(peers, key=lambda own: own.get("validation", np.inf)).get("error", np.nan)
        rows.append([name, ours.get("method", ""), *errors, f"{ours.get('error', np.nan) / best:.2f}"])
    return table(
        ["Set", "Ours", "Its error", "FNO, 4 frames", "FNO, 20 frames", "Ours over the better"], rows
    )


if __name__ == "__main__":
    running.main("benchmarks.operators.unclosed", CASES, report, operators.arguments(__doc__, CASES, 600))
