"""The default recipe on driven systems, intervals, long horizons, noise and a large grid."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import jaxpde as jp
from benchmarks.forecasting import systems
from benchmarks.solving import running
from benchmarks.solving.running import Figures
from benchmarks.solving.scoring import reference_file
from experiments.cells import table
from experiments.memory import peak_megabytes

TRAINING, TEST = 0, 2
CACHE = Path("runs", "data")


def fitted(data: jp.Trajectories, **options: Any) -> tuple[jp.piano.Model, Figures]:
    began, model = time.monotonic(), jp.piano.fit(data, **options, progress=True)
    return model, {"method": model.report.method, "minutes": (time.monotonic() - began) / 60}


def error(forecast: np.ndarray, truth: np.ndarray) -> float:
    """The mean over trajectories and frames of the relative l2 error."""
    return float(jp.metrics.relative_l2(forecast, truth, axis=tuple(range(2, truth.ndim))).mean())


def coverage(model: jp.piano.Model, histories: np.ndarray, truth: np.ndarray) -> Figures:
    """The widths are compared with one width for each lead that covers 90% of these very values."""
    frames, others = truth.shape[1], (0, *range(2, truth.ndim))
    low, high = model.interval(histories, frames)
    covered = ((low <= truth) & (truth <= high)).mean(others)
    constant = 2 * np.quantile(np.abs((low + high) / 2 - truth), 0.9, axis=others)
    return {
        "error": error((low + high) / 2, truth),
        "covered": covered[[0, frames // 2, -1]].tolist(),
        "width": float((high - low).mean() / constant.mean()),
    }


def long_run(model: jp.piano.Model, histories: np.ndarray, frames: int) -> tuple[np.ndarray, Figures]:
    with warnings.catch_warnings(record=True, action="always") as said:
        forecast = model.forecast(histories, frames)
    finite = np.isfinite(forecast).all(axis=tuple(range(1, forecast.ndim)))
    warned = any("drift" in str(own.message) for own in said)
    return forecast, {"frames": frames, "runs": len(finite), "finite": int(finite.sum()), "warned": warned}


def forced(periodic: bool, given: bool) -> Figures:
    training, test = (
        systems.forced_burgers(n, 110, seed, periodic) for n, seed in ((600, TRAINING), (100, TEST))
    )
    model, figures = fitted(training, window=10, inputs=["force"] * given)
    forecast = model.forecast(test[:, :10], 100, inputs=test[:, 10:] if given else None)
    return figures | {"error": error(forecast[..., :1], test.values[:, 10:, :, :1])}


def papers_set(name: str, counts: tuple[int, int], long_runs: int, invariant: str, **grid: int) -> Figures:
    generate = partial(jp.datasets.generate, name, frames=200, cache_dir=CACHE, **grid)
    model, figures = fitted(generate(n=counts[0], seed=TRAINING), invariant=invariant)
    model.save(CACHE.with_name(f"{name}-model"))
    test = generate(n=counts[1], seed=TEST).values
    figures |= coverage(model, test[:, :20], test[:, 20:])
    return figures | (long_run(model, test[:long_runs, :20], 2000)[1] if long_runs else {})


def weather() -> Figures:
    """Forecasts of a day, from every hour of the last week of the month."""
    data = jp.read_trajectories(reference_file("files/era5_t2m_uk_2019-03.nc"))
    model, figures = fitted(data[:, :576], window=24)
    model.save(CACHE.with_name("era5-model"))
    cases = np.stack([data.values[0, start : start + 48] for start in range(552, 697)])
    return figures | coverage(model, cases[:, :24], cases[:, 24:])


def chaos() -> Figures:
    """The spectrum is compared in each mode that holds a millionth of the largest one's energy."""
    model, figures = fitted(systems.kuramoto_sivashinsky(240, 200, TRAINING), window=10)
    test = systems.kuramoto_sivashinsky(40, 2010, TEST).values
    forecast, more = long_run(model, test[:, :10], 2000)
    ours, theirs = (
        np.mean(np.abs(np.fft.rfft(own[:, -1000:, :, 0])) ** 2, (0, 1)) for own in (forecast, test)
    )
    return figures | more | {"spectrum": float(np.abs(ours / theirs - 1)[theirs > 1e-6 * theirs.max()].max())}


def noisy() -> Figures:
    """The noise is white, with 2% of the deviation of all the training values."""
    training, test = (
        jp.datasets.generate("e1", n=n, seed=seed, cache_dir=CACHE).values
        for n, seed in ((1200, TRAINING), (200, TEST))
    )
    generator, size = np.random.default_rng(0), 0.02 * training.std()
    seen, histories = (np.float32(generator.normal(own, size)) for own in (training, test[:, :20]))
    model, figures = fitted(jp.Trajectories(seen, "n t x c"))
    model.save(CACHE.with_name("noisy-model"))
    return figures | {"error": error(model.forecast(histories, 180), test[:, 20:])}


def large_grid() -> Figures:
    """12 runs of 60 frames, which are 0.19 GB. The fit is short, since no step takes more than the first."""
    x, t = np.arange(256, dtype=np.float32) / 40, np.arange(60, dtype=np.float32)[:, None, None]
    values = np.empty((12, 60, 256, 256), np.float32)
    for run, own in enumerate(values):
        own[...] = np.sin(x[:, None] + 2 * x + run - 0.02 * (1 + run) * t)
    figures = fitted(
        jp.Trajectories(values, "n t x y"), window=10, recipe=jp.piano.Recipe(steps=2, encoder_steps=1)
    )[1]
    return figures | {"gigabytes": peak_megabytes() / 1e3}


CASES: dict[str, tuple[str, Callable[[], Figures]]] = {
    "walls": ("Forced Burgers between walls, force given", partial(forced, False, True)),
    "walls-blind": ("The same, force forecast too", partial(forced, False, False)),
    "ring": ("Forced Burgers, periodic, force given", partial(forced, True, True)),
    "e1": ("E1", partial(papers_set, "e1", (1200, 200), 200, "temporal")),
    "e2": ("E2", partial(papers_set, "e2", (1200, 200), 0, "temporal")),
    "e4": ("E4", partial(papers_set, "e4", (240, 64), 8, "spatiotemporal", solver_points=128)),
    "era5": ("ERA5 temperature", weather),
    "chaos": ("Kuramoto-Sivashinsky", chaos),
    "noise": ("E1 with 2% noise, against the clean truth", noisy),
    "memory": ("Waves on 256 x 256", large_grid),
}


def measure(name: str, options: Mapping[str, Any]) -> Iterator[Figures]:
    warnings.filterwarnings("ignore", ".*unlike the training data")
    yield CASES[name][1]()


def report(results: Mapping[str, Figures]) -> str:
    def rows(having: str, cells: Callable[[Figures], list[str]]) -> list[list[str]]:
        return [
            [CASES[name][0], own["method"], *cells(own)] for name, own in results.items() if having in own
        ]

    def long_cells(own: Figures) -> list[str]:
        spectrum = f"{own['spectrum']:.0%}" if "spectrum" in own else ""
        return [f"{own['finite']} of {own['runs']}", "yes" if own["warned"] else "no", spectrum]

    results = {  # the errors on these four are in docs/piano.md
        name: {k: v for k, v in own.items() if k != "error" or name not in ("e1", "e2", "e4", "era5")}
        for name, own in results.items()
    }
    parts = [
        table(
            ["Data", "Method", "Error", "Minutes"],
            rows("error", lambda own: [f"{100 * own['error']:.2g}%", f"{own['minutes']:.1f}"]),
        ),
        table(
            [
                "90% intervals",
                "Method",
                "Cover at the first lead",
                "Middle",
                "Last",
                "Width, against one for each lead",
            ],
            rows("covered", lambda own: [f"{share:.0%}" for share in (*own["covered"], own["width"])]),
        ),
        table(
            ["2,000 frames", "Method", "Finite", "Warns of a drift", "Spectrum off by"],
            rows("finite", long_cells),
        ),
        *(
            f"Training on 256 x 256 peaks at {own['gigabytes']:.2f} GB."
            for own in results.values()
            if "gigabytes" in own
        ),
        *(f"{CASES[name][0]} failed: {own['failure']}" for name, own in results.items() if "failure" in own),
    ]
    return "\n\n".join(parts)


if __name__ == "__main__":
    parser = running.arguments(__doc__, CASES)
    running.main("benchmarks.forecasting.targets", list(CASES), report, parser, folder="forecasting")
