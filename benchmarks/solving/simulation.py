"""A thousand runs of a user's own periodic Burgers equation, by `jp.datasets.simulate` and by exponax.

Each has 100 frames of 256 points. The error is the worst of the first 100 runs, against a NumPy solver on
twice the points. exponax, from the extra `peers`, gets its quickest settings that are as accurate.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from itertools import product

import numpy as np

from benchmarks.solving import running
from benchmarks.solving.running import Figures, Options, digits

RUNS, POINTS, FRAMES, END, TOLERANCE = 1000, 256, 100, 2.0, 1e-5
WAVES = np.arange(1, 5)
_CHECKED, _ROUNDS = 100, 3
# The peer may be this much less accurate than we are.
_LENIENCY = 1.5

_rng = np.random.default_rng(0)
VISCOSITIES, FACTORS = _rng.uniform(0.05, 0.2, RUNS), _rng.normal(size=(RUNS, 2, 4)) / (2 * WAVES)


def starts(points: int) -> np.ndarray:
    angles = np.outer(WAVES, 2 * np.pi * np.arange(points) / points)
    return np.tensordot(FACTORS, [np.cos(angles), np.sin(angles)], 2)


def truth(points: int = 2 * POINTS, steps: int = 12) -> np.ndarray:
    from benchmarks.pinnacle.spectral import marcher

    k, states = np.arange(points // 2 + 1.0), [np.fft.rfft(starts(points)[:_CHECKED])]
    march = marcher(
        -VISCOSITIES[:_CHECKED, None] * k**2,
        lambda t, u: -0.5j * k * np.fft.rfft(np.fft.irfft(u) ** 2),
        END / (FRAMES - 1) / steps,
    )
    while len(states) < FRAMES:
        states.append(march(states[-1], 0, steps))
    return np.fft.irfft(np.stack(states, axis=1))[..., :: points // POINTS]


def ours() -> Callable[[], np.ndarray]:
    import jax.numpy as jnp

    import jaxpde as jp

    def start(at, c):
        return at.u - c["start"][0] @ jnp.cos(WAVES * at.x) - c["start"][1] @ jnp.sin(WAVES * at.x)

    problem = jp.Problem(
        jp.Box(x=(0, 2 * np.pi), t=(0, END)),
        "u",
        lambda at, c: at.u_t + at.u * at.u_x - c["nu"] * at.u_xx,
        coefficients={"nu": 0.1, "start": FACTORS[0]},
        conditions={"start": jp.Condition("t_min", start), "ring": jp.Periodic("x")},
    )
    runs = [problem.with_coefficients(nu=nu, start=own) for nu, own in zip(VISCOSITIES, FACTORS, strict=True)]
    options = {"points": POINTS, "frames": FRAMES, "tolerance": TOLERANCE, "progress": False}
    return lambda: jp.datasets.simulate(runs, **options).values[..., 0]


def theirs(steps: int, is_double: bool, batch: int) -> Callable[[int], np.ndarray]:
    """The first so many runs, in the conservative form, which takes the fewest transforms."""
    import exponax
    import jax

    def one(nu, start):
        size = END / (FRAMES - 1) / steps
        stepper = exponax.stepper.Burgers(
            1, 2 * np.pi, POINTS, size, diffusivity=nu, conservative=True, order=4
        )
        return exponax.rollout(exponax.RepeatedStepper(stepper, steps), FRAMES - 1, include_init=True)(start)

    compiled, first = jax.jit(jax.vmap(one)), starts(POINTS)[:, None]

    def call(count: int = RUNS) -> np.ndarray:
        with jax.enable_x64(is_double):
            parts = [
                compiled(VISCOSITIES[n : n + batch], first[n : n + batch]) for n in range(0, count, batch)
            ]
            return np.concatenate(parts, dtype=np.float32)[:, :, 0]

    return call


def _seconds(call: Callable[[], np.ndarray]) -> float:
    began = time.process_time()
    call()
    return time.process_time() - began


def measure(name: str, options: Options) -> Iterator[Figures]:
    clock = running.Clock(of_process=True)
    frames = (simulate := ours())()
    yield clock.read() | {"failed": int(np.isnan(frames).any(axis=(1, 2)).sum())}
    right = truth()

    def error(found: np.ndarray) -> float:
        return float(
            np.max(np.sqrt(np.mean((found[:_CHECKED] - right) ** 2, axis=(1, 2))) / right.std(axis=(1, 2)))
        )

    yield {"error": error(frames)}
    peers = {}
    for label, allowed in {
        "as accurate": _LENIENCY * error(frames),
        "within the tolerance": TOLERANCE,
    }.items():
        settings = product((1, 2, 3, 4, 6), (False, True))
        if fit := next((own for own in settings if error(theirs(*own, 50)(_CHECKED)) <= allowed), None):
            calls = {batch: theirs(*fit, batch) for batch in (20, 50, 250)}
            batch = min(calls, key=lambda own: min(_seconds(calls[own]) for _ in range(2)))
            figures = {
                "steps": fit[0],
                "double": fit[1],
                "batch": batch,
                "error": error(calls[batch](_CHECKED)),
            }
            peers[label] = calls[batch], figures
    calls = [simulate, *(call for call, _ in peers.values())]
    own, *others = np.median([list(map(_seconds, calls)) for _ in range(_ROUNDS)], axis=0).tolist()
    timed = zip(peers.items(), others, strict=True)
    yield {"again": own, "exponax": {label: found | {"again": s} for (label, (_, found)), s in timed}}


def report(results: Mapping[str, Figures]) -> str:
    from experiments.cells import table

    (found,) = results.values()
    rows = [["`simulate`", digits(found["error"]), f"{found['cpu seconds']:.1f}", f"{found['again']:.2f}"]]
    for label, own in found["exponax"].items():
        settings = f"{own['steps']} to a frame, float{64 if own['double'] else 32}"
        rows.append(
            [f"exponax, {label} (steps: {settings})", digits(own["error"]), "", f"{own['again']:.2f}"]
        )
    return table(["1,000 runs by", "Worst error", "CPU seconds, cold", "Once compiled"], rows)


if __name__ == "__main__":
    running.main(
        "benchmarks.solving.simulation", ["burgers"], report, running.arguments(__doc__, ["burgers"])
    )
