"""Trajectories beyond the paper's sets, from solvers that share no code with the forecaster."""

import numpy as np

import jaxpde as jp


def forced_burgers(n: int, frames: int, seed: int, periodic: bool) -> jp.Trajectories:
    """u_t + u u_x = 0.05 u_xx + f on a length of 2 pi, by central differences and RK4 on 128 points.

    The force is four waves whose sizes wander at random, with a memory of ten frames, and is linear between
    frames. Unless the line is `periodic`, u is zero at both ends.
    """
    generator, interval, substeps = np.random.default_rng(seed), 0.05, 5
    x = np.linspace(0, 2 * np.pi, 128 if periodic else 127, endpoint=not periodic)
    phases = np.outer([1, 1, 2, 2], x) + np.pi / 2 * np.array([0, 1, 0, 1])[:, None]
    shapes, cell = np.sin(phases if periodic else np.outer([1, 2, 3, 4], x) / 2), x[1]
    sizes = [generator.normal(size=(n, 4))]
    for _ in range(frames - 1):
        sizes.append(0.9 * sizes[-1] + np.sqrt(1 - 0.9**2) * generator.normal(size=(n, 4)))
    force, fields = 0.2 * np.stack(sizes, axis=1) @ shapes, [0.25 * generator.normal(size=(n, 4)) @ shapes]

    def rate(u: np.ndarray, frame: int, share: float) -> np.ndarray:
        left, right = np.roll(u, 1, axis=1), np.roll(u, -1, axis=1)
        found = (left**2 - right**2) / (4 * cell) + 0.05 * (left - 2 * u + right) / cell**2
        found += (1 - share) * force[:, frame] + share * force[:, frame + 1]
        found[:, [0, -1]] *= periodic
        return found

    for frame in range(frames - 1):
        u, step = fields[-1], interval / substeps
        for start in range(substeps):
            slopes = [rate(u, frame, start / substeps)]
            for part in 0.5, 0.5, 1:
                slopes.append(rate(u + part * step * slopes[-1], frame, (start + part) / substeps))
            u = u + step * np.tensordot([1 / 6, 1 / 3, 1 / 3, 1 / 6], slopes, 1)
        fields.append(u)
    values = np.stack([np.stack(fields, axis=1), force], axis=-1)[:, :, ::2]
    return jp.Trajectories(np.float32(values), "n t x c", channels=["u", "force"])


def kuramoto_sivashinsky(n: int, frames: int, seed: int) -> jp.Trajectories:
    """On a length of 50, a frame each half unit of time, after a warm-up. The scheme is Cox and
    Matthews' ETDRK2, on twice the 64 points that are kept. An integrating factor would overstate short waves.
    """
    k, step = 2 * np.pi * np.fft.rfftfreq(128, 50 / 128), 0.025
    rates, kept = np.where(k > 0, step * (k**2 - k**4), -1), []  # the mean stays at zero
    decay, push, bend = (
        np.exp(rates),
        step * np.expm1(rates) / rates,
        step * (np.expm1(rates) - rates) / rates**2,
    )
    state = np.fft.rfft(np.random.default_rng(seed).normal(size=(n, 128))) * (k > 0)

    def advection(spectrum: np.ndarray) -> np.ndarray:
        return -0.5j * k * np.fft.rfft(np.fft.irfft(spectrum) ** 2)

    for _ in range(200 + frames):
        for _ in range(20):
            first = advection(state)
            guess = decay * state + push * first
            state = guess + bend * (advection(guess) - first)
        kept.append(np.fft.irfft(state)[:, ::2])
    return jp.Trajectories(np.float32(np.stack(kept[200:], axis=1)), "n t x")
