"""Time to a 5% forecast of E4: the default `fit`, and neuraloperator's FNO for five times as long."""

import time
import warnings
from typing import Any

import numpy as np

from benchmarks.speed.arena import OURS, own_process

GOAL, PATIENCE, WINDOW, FRAMES = 0.05, 5, 20, 200
SECONDS, LOOKS = 70, 8


def run() -> dict[str, Any]:
    with own_process() as process:
        training, test = process.submit(_data).result()
        ours = process.submit(_ours, training, test).result()
    with own_process() as process:
        theirs = process.submit(_theirs, training, test, PATIENCE * ours["seconds"]).result()
    return {"title": f"E4 to {GOAL:.0%}", "goal": GOAL, "contenders": {OURS: ours, "neuraloperator": theirs}}


def _data() -> tuple[np.ndarray, np.ndarray]:
    import jaxpde as jp

    options: dict[str, Any] = {"frames": FRAMES, "solver_points": 128, "cache_dir": "runs/data"}
    training, test = (
        jp.datasets.generate("e4", n=n, seed=seed, **options).values for n, seed in ((240, 0), (8, 2))
    )
    return training[..., 0], test[..., 0]


def _error(forecast: np.ndarray, test: np.ndarray) -> float:
    norms = [np.linalg.norm(own, axis=(2, 3)) for own in (forecast - test[:, WINDOW:], test[:, WINDOW:])]
    return float(np.mean(norms[0] / norms[1]))


def _ours(training: np.ndarray, test: np.ndarray) -> dict[str, Any]:
    """An equation needs few runs, so it gets 24 of the peer's 240."""
    import jaxpde as jp

    warnings.simplefilter("ignore", UserWarning)
    began = time.perf_counter()
    runs = jp.Trajectories(training[:24], "n t x y")
    model = jp.piano.fit(runs[2:], validation=runs[:2], invariant="spatiotemporal", max_seconds=SECONDS)
    seconds = time.perf_counter() - began
    error = _error(model.forecast(test[:, :WINDOW, ..., None], FRAMES - WINDOW)[..., 0], test)
    return {"seconds": seconds, "error": error, "method": model.report.method, "curve": [[seconds, error]]}


def _theirs(training: np.ndarray, test: np.ndarray, allowed: float) -> dict[str, Any]:
    """The library's own FNO and relative loss, predicting the change of a window."""
    import torch
    from neuralop import LpLoss
    from neuralop.models import FNO

    torch.manual_seed(0)
    network, loss = FNO((24, 24), WINDOW, WINDOW, hidden_channels=32), LpLoss(d=2, p=2, reduction="mean")
    adam, generator, curve, spent = torch.optim.Adam(network.parameters()), np.random.default_rng(0), [], 0.0

    def advance(frames: torch.Tensor) -> torch.Tensor:
        return frames[:, -1:] + network(frames)

    for look in range(1, LOOKS + 1):
        began = time.perf_counter() - spent
        while (spent := time.perf_counter() - began) < allowed * look / LOOKS:
            adam.param_groups[0]["lr"] = 3e-3 * (1 + np.cos(np.pi * spent / allowed)) / 2
            places = generator.integers((len(training), FRAMES - 2 * WINDOW + 1), size=(4, 2))
            batch = torch.tensor(
                np.stack([training[run, start : start + 2 * WINDOW] for run, start in places])
            )
            adam.zero_grad()
            loss(advance(batch[:, :WINDOW]), batch[:, WINDOW:]).backward()
            adam.step()
        with torch.no_grad():
            windows = [torch.tensor(test[:, :WINDOW])]
            for _ in range(FRAMES // WINDOW - 1):
                windows.append(advance(windows[-1]))
        curve.append([spent, _error(torch.cat(windows[1:], dim=1).numpy(), test)])
        if curve[-1][1] <= GOAL:
            break
    return {"seconds": spent, "error": min(error for _, error in curve), "curve": curve}
