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
# The equations are averaged under this bump, which reaches so many samples each way.
_BUMP, _REACH = np.polynomial.Polynomial([1, 0, -1]) ** 8, 8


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
    """The advection and viscosity that best satisfy the momentum equations, averaged under smooth bumps.

    Integration by parts moves every derivative onto the bump. Differences of the samples themselves would
    not do: at Re 1,000 their error in the advection alone is taken for 8% of the viscosity.
    """
    offsets = np.linspace(-1, 1, 2 * _REACH + 1)
    axes = {"t": wake.t, "x": wake.x, "y": wake.y}

    def mean(field: np.ndarray, derivative: str) -> np.ndarray:
        for number, (name, axis) in enumerate(axes.items()):
            order = derivative.count(name)
            kernel = _BUMP.deriv(order)(offsets) / (_REACH * (axis[0] - axis[1])) ** order
            field = sliding_window_view(field, len(offsets), number) @ kernel
        return field.ravel()

    terms = np.hstack(
        [
            [
                mean(wake.u * f, "x") + mean(wake.v * f, "y"),
                -mean(f, "xx") - mean(f, "yy"),
                -mean(f, "t") - mean(wake.p, along),
            ]
            for f, along in ((wake.u, "x"), (wake.v, "y"))
        ]
    )
    advection, viscosity = np.linalg.lstsq(terms[:2].T, terms[2])[0]
    return float(advection), float(viscosity)
