"""The committed samples of cylinder wakes, and the checks that they obey the equations."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import jaxpde as jp

SAMPLES = Path(__file__).parent / "samples"
FIELDS = ("u", "v", "p")

# Fields are stored as 16-bit multiples of this.
_QUANTUM = 1e-4
# Central differences of sixth order.
_FIRST = np.array([-1, 9, -45, 0, 45, -9, 1]) / 60
_SECOND = np.array([2, -27, 270, -490, 270, -27, 2]) / 180


def save(wake: jp.solvers.Wake, folder: Path) -> None:
    """Each frame is stored as its change from the one before, which compresses better."""
    counts = {name: np.round(getattr(wake, name) / _QUANTUM).astype(np.int16) for name in FIELDS}
    changes = {name: np.diff(values, axis=0, prepend=np.int16(0)) for name, values in counts.items()}
    folder.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(folder / f"re{wake.reynolds:g}.npz", **asdict(wake) | changes)


def load(reynolds: int, folder: Path = SAMPLES) -> jp.solvers.Wake:
    with np.load(folder / f"re{reynolds}.npz") as file:
        fields = {name: _QUANTUM * file[name].cumsum(axis=0, dtype=np.int16) for name in FIELDS}
        return jp.solvers.Wake(**{name: array[()] for name, array in file.items()} | fields)


def expected_strouhal(reynolds: float) -> float:
    """Williamson and Brown's (1998) fit to Henderson's two-dimensional simulations."""
    return 0.2731 - 1.1129 / np.sqrt(reynolds) + 0.4821 / reynolds


def fitted_coefficients(wake: jp.solvers.Wake) -> tuple[float, float]:
    """The advection and viscosity with which finite differences best satisfy the momentum equations."""
    t, x, y = range(3)
    steps = [axis[1] - axis[0] for axis in (wake.t, wake.x, wake.y)]
    inner = [slice(3, -3)] * 3

    def d(field: np.ndarray, axis: int, order: int = 1) -> np.ndarray:
        windows = sliding_window_view(field[(*inner[:axis], slice(None), *inner[axis + 1 :])], 7, axis)
        return (windows @ (_FIRST, _SECOND)[order - 1]).ravel() / steps[axis] ** order

    u, v = wake.u[tuple(inner)].ravel(), wake.v[tuple(inner)].ravel()
    terms = np.hstack(
        [
            [u * d(f, x) + v * d(f, y), -d(f, x, 2) - d(f, y, 2), -d(f, t) - d(wake.p, along)]
            for f, along in ((wake.u, x), (wake.v, y))
        ]
    )
    advection, viscosity = np.linalg.lstsq(terms[:2].T, terms[2])[0]
    return float(advection), float(viscosity)
