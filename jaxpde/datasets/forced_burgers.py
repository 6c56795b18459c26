"""E1: u_t = -u u_x + 0.1 u_xx + 0.1 f(x) between zero walls, with f hidden."""

from collections.abc import Callable

import numpy as np

from jaxpde.data.trajectories import Trajectories
from jaxpde.solvers import burgers

_FORCES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "0": np.zeros_like,
    "1": np.ones_like,
    "cos x": np.cos,
    "cos 2x": lambda x: np.cos(2 * x),
    "cos 3x": lambda x: np.cos(3 * x),
    "sin x": np.sin,
    "sin 2x": lambda x: np.sin(2 * x),
    "sin 3x": lambda x: np.sin(3 * x),
    "tanh x": np.tanh,
    "tanh 2x": lambda x: np.tanh(2 * x),
    "tanh 3x": lambda x: np.tanh(3 * x),
    "-tanh x": lambda x: -np.tanh(x),
    "-tanh 2x": lambda x: -np.tanh(2 * x),
    "-tanh 3x": lambda x: -np.tanh(3 * x),
}
E1_FORCES = tuple(_FORCES)

_CELLS = 128  # every second one is kept
_EXTENT = (-3.14, 3.14)  # as in the authors' data, where the paper prints pi
_FRAME_INTERVAL = 0.025
_BATCH = 50  # small enough to stay in the cache


def generate_e1(n: int, frames: int, seed: int) -> Trajectories:
    field_generator, force_generator = np.random.default_rng(seed).spawn(2)
    starts = _random_fields(field_generator, n)
    forces = force_generator.integers(len(_FORCES), size=n)
    times = _FRAME_INTERVAL * np.arange(1, frames + 1)

    def solve(rows: slice) -> np.ndarray:
        def force(x: np.ndarray) -> np.ndarray:
            return 0.1 * np.stack([f(x) for f in _FORCES.values()])[forces[rows]]

        u = burgers(starts[rows], times, extent=_EXTENT, diffusivity=0.1, force=force)
        return u[..., ::2].astype(np.float32)

    values = np.concatenate([solve(slice(first, first + _BATCH)) for first in range(0, n, _BATCH)])
    return Trajectories(values, axes="n t x", parameters={"force": forces})


def _random_fields(generator: np.random.Generator, n: int) -> np.ndarray:
    """Periodic Gaussian fields of zero mean and covariance 54 (9 - Laplacian)^-2."""
    k = np.fft.fftfreq(_CELLS, 1 / _CELLS)
    amplitudes = np.where(k == 0, 0, np.sqrt(54) / (4 * np.pi**2 * k**2 + 9))
    noise = generator.standard_normal((n, _CELLS, 2)) @ np.array([1, 1j])
    return np.fft.ifft(amplitudes * noise, norm="forward").real
