"""Closed forms and series, in NumPy."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

Array = np.ndarray


def cole_hopf(x: Array, t: Array, viscosity: float = 0.01 / np.pi, step: float = 0.1) -> Array:
    """Burgers' solution from -sin(pi x). The trapezoid rule is exact to rounding on these integrands."""
    x, t = np.broadcast_arrays(x, t)
    spread, height = np.sqrt(4 * viscosity * t), 1 / (2 * np.pi * viscosity)
    reach = np.sqrt(2 * height + 40)
    above = below = 0.0
    for z in np.arange(-reach, reach, step):
        phase = np.pi * (x - spread * z)
        weight = np.exp(-(z**2) - height * np.cos(phase))
        above, below = above - weight * np.sin(phase), below + weight
    return above / below


def scattered_wave(x: Array, y: Array, wavenumber: float, radius: float, heading: float = 0.4) -> Array:
    """The real part of a plane wave plus its echo from a soft disk at the origin."""
    r, angle = np.hypot(x, y), np.arctan2(y, x) - heading
    total = np.exp(1j * wavenumber * r * np.cos(angle))
    this, following = special.hankel1(0, wavenumber * r), special.hankel1(1, wavenumber * r)
    for n in range(int(wavenumber * radius) + 35):
        echo = special.jv(n, wavenumber * radius) / special.hankel1(n, wavenumber * radius)
        total -= (2 if n else 1) * 1j**n * echo * this * np.cos(n * angle)
        this, following = following, 2 * (n + 1) / (wavenumber * r) * following - this
    return total.real


def outflow(x: Array, thickness: float) -> Array:
    """Solves u' = 1 + thickness u'' between zeros at 0 and 1."""
    return x - (np.exp((x - 1) / thickness) - np.exp(-1 / thickness)) / -np.expm1(-1 / thickness)


def eriksson_johnson(x: Array, y: Array, thickness: float) -> Array:
    """Solves u_x = thickness Laplacian u on the unit square: sin(pi y) at x = 0, and zero on the rest."""
    root = np.hypot(1, 2 * np.pi * thickness)
    fast, slow = (1 + root) / (2 * thickness), -2 * np.pi**2 * thickness / (1 + root)
    return (np.exp(slow * x) - np.exp(slow + fast * (x - 1))) / -np.expm1(slow - fast) * np.sin(np.pi * y)


def corner(x: Array, y: Array, library=np) -> Array:
    """Harmonic in an L that lacks its lower right quarter, and zero on the two sides of the notch."""
    angle = library.arctan2(-x - y, y - x) + 3 * np.pi / 4  # the cut runs through the missing quarter
    return (x**2 + y**2) ** (1 / 3) * library.sin(2 * angle / 3)


def narrow_source(x: Array, y: Array, side: float, place: complex, width: float) -> Array:
    """Minus its Laplacian is a Gaussian of unit integral, in a square with zero on its edges.

    It is Green's function by images, less the exponential integral that rounds off its peak.
    """
    z, green = x + 1j * y, 0.0
    for shift in 2j * side * np.arange(-7, 8):
        for image, sign in (place, 1), (-place, 1), (place.conjugate(), -1), (-place.conjugate(), -1):
            green = green - sign * np.log(np.abs(np.sin(np.pi * (z - image - shift) / (2 * side))))
    return green / (2 * np.pi) - special.exp1(np.abs(z - place) ** 2 / width**2) / (4 * np.pi)


def trajectory(slope: Callable, start: Sequence[float], times: Array, rtol: float = 3e-14) -> Array:
    """Each component of an ordinary differential equation's solution from time zero."""
    from scipy.integrate import solve_ivp

    span = 0, np.max(times)
    return solve_ivp(slope, span, start, "DOP853", dense_output=True, rtol=rtol, atol=1e-15).sol(times)


HOLES = 0.3 * np.array([-1 - 1j, -1 + 1j, 1 - 1j, 1 + 1j])


def plate_with_holes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Harmonic, 1 on a unit square and 0 on holes of radius 0.1: series about them and their images."""

    def terms(z: np.ndarray) -> np.ndarray:
        # By the plate's symmetry, each term is summed over the four quarter turns.
        turned, powers = z[..., None] * 1j ** np.arange(4), np.arange(1, 19)
        columns = [(1.4 * z[..., None]) ** (4 * np.arange(12))]
        for centre in 0.3 + 0.3j, 0.7 + 0.3j, 0.3 + 0.7j, 0.7 + 0.7j:
            series = ((0.1 / (turned - centre))[..., None] ** powers).sum(axis=-2)
            columns += [np.log(turned - centre).sum(axis=-1, keepdims=True), series, 1j * series]
        return np.concatenate(columns, axis=-1).real

    share = np.linspace(0, 1, 400)
    edge = np.concatenate([0.5 + 1j * (share - 0.5), HOLES[-1] + 0.1 * np.exp(2j * np.pi * share)])
    return terms(x + 1j * y) @ np.linalg.lstsq(terms(edge), np.repeat([1.0, 0.0], 400), 1e-14)[0]
