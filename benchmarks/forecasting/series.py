"""Thirty series and sets of runs, as arrays (n, t, *space), and the simple forecasts of them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jaxpde as jp
from benchmarks.forecasting import known_laws, systems

X, T = np.linspace(-5, 5, 48), np.arange(420.0)[:, None]


class Task(NamedTuple):
    """A series is forecast from its end, and a set of runs from the starts of its last four."""

    values: np.ndarray
    window: int
    frames: int
    period: int = 1

    def parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What is learned from, the histories, and what follows them."""
        values, window, frames = self.values, self.window, self.frames
        if len(values) > 1:
            return values[:-4], values[-4:, :window], values[-4:, window : window + frames]
        return values[:, :-frames], values[:, -frames - window : -frames], values[:, -frames:]


def tasks(folder: Path, seed: int) -> Iterator[tuple[str, Callable[[], Task]]]:
    generator = np.random.default_rng(seed)
    a, b, c = generator.uniform(0.8, 1.2, 3)
    shapes = np.stack([1 / np.cosh(X + 3), np.tanh(X) / np.cosh(X), np.exp(-((X - 2) ** 2))])
    k, lags = np.arange(1, 6), T - T.T
    red = np.where(lags >= 0, 0.9 ** np.abs(lags), 0) @ generator.normal(size=(len(T), 3)) @ shapes
    sizes, t = generator.normal(size=(24, 1, 5)), T[:50]
    clean = {
        "standing patterns": Task((np.cos(T * [0.23 * a, 0.28 * b, 0.07 * c]) @ shapes)[None], 10, 120),
        "swinging pulse": Task(np.exp(-((X - 2 * np.sin(0.11 * a * T)) ** 2))[None], 10, 120),
        "fading waves": Task(
            (np.exp(-0.003 * T) * np.sin(X - 0.2 * a * T) + np.sin(2 * X + 0.3 * T))[None], 8, 120
        ),
        "growing wave": Task((np.exp(0.006 * a * T) * np.sin(X - 0.2 * b * T))[None], 8, 60),
        "trend and cycle": Task(
            (0.01 * T * shapes[0] + np.sin(np.pi * T / 12) * shapes[2])[None], 12, 96, 24
        ),
        "cycle and weather": Task((0.2 * red + np.sin(np.pi * T / 6 + X))[None], 12, 60, 12),
        "weather alone": Task(red[None], 6, 60),
        "cooling rods": Task(
            (sizes * np.exp(-0.01 * k**2 * t)) @ np.sin(np.outer(k, X + 5) * np.pi / 10), 6, 40
        ),
        "plucked strings": Task(
            (sizes * np.cos(0.1 * k * t)) @ np.sin(np.outer(k, X + 5) * np.pi / 10), 6, 40
        ),
    }
    for name, task in clean.items():
        for level in 0.001, 0.1:
            noisy = task.values + level * task.values.std() * generator.normal(size=task.values.shape)
            yield f"{name}, {level:.1%} noise", lambda task=task, noisy=noisy: Task(noisy, *task[1:])

    def file(name: str, **options: str) -> np.ndarray:
        return np.asarray(jp.read_trajectories(folder / name, **options).values)[..., 0]

    yield "ERA5, hourly", lambda: Task(file("files/era5_t2m_uk_2019-03.nc")[:, :, ::2, ::2], 24, 48, 24)
    yield (
        "ERA5, daily sea",
        lambda: Task(file("files/era5_newcds_java_instant.nc", variable="sst"), 20, 365, 365),
    )
    yield (
        "OSTIA, monthly",
        lambda: Task(file("files/ostia_monthly.nc", variable="surface_temperature"), 6, 12, 12),
    )
    for name in "pinn/AC.mat", "pinn/burgers_shock.mat", "files/KS.mat":
        yield Path(name).name, lambda name=name: Task(file(name, axes="x t")[:, :, ::2], 8, 20)
    yield "wake", lambda: Task(known_laws.wake(folder).fields["v"][None, :, ::3, ::3], 8, 60)
    yield "spiral", lambda: Task(known_laws.spiral().fields["u"][None, :, ::2, ::2], 6, 20)
    yield "two solitons", lambda: Task(known_laws.kdv().fields["u"][None, :, ::2], 8, 30)
    yield "E1", lambda: Task(jp.datasets.generate("e1", n=40, frames=60, seed=seed).values[..., 0], 8, 50)
    yield "chaos, runs", lambda: Task(systems.kuramoto_sivashinsky(24, 50, seed).values[..., 0], 6, 40)
    yield "chaos, series", lambda: Task(systems.kuramoto_sivashinsky(1, 400, seed).values[..., 0], 6, 40)


def simple_forecasts(task: Task) -> dict[str, np.ndarray]:
    """Persistence, the climatology of the true period, and PyDMD with and without delays."""
    from pydmd import DMD

    (training, histories, truth), period = task.parts(), task.period
    ahead = np.arange(task.frames) + training.shape[1]
    usual = np.stack([training[:, phase::period].mean(axis=(0, 1)) for phase in range(period)])
    found = {"persistence": histories[:, -1:] + 0 * truth, "climatology": usual[ahead % period] + 0 * truth}
    for delays, rank in (1, 0), (task.window, 0), (task.window, 20):

        def embedded(runs: np.ndarray, delays: int = delays) -> np.ndarray:
            flat = np.nan_to_num(runs.reshape(*runs.shape[:2], -1)).astype(float)
            return np.concatenate(
                [flat[:, at : flat.shape[1] - delays + at + 1] for at in range(delays)], axis=-1
            )

        rows = embedded(training)
        dmd = DMD(svd_rank=rank).fit(np.concatenate(rows[:, :-1]).T, np.concatenate(rows[:, 1:]).T)
        amplitudes = np.linalg.lstsq(dmd.modes, embedded(histories)[:, -1].T)[0].T
        frames = (
            amplitudes[:, None]
            * dmd.eigs ** np.arange(1, task.frames + 1)[:, None]
            @ dmd.modes[-truth[0, 0].size :].T
        )
        found[f"PyDMD, {delays} delays, rank {rank or 'its own'}"] = frames.real.reshape(truth.shape)
    return found
