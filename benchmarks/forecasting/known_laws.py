"""Data whose law is known, and data that has no short law. No solver here shares code with the library."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io
import xarray as xr
from scipy.integrate import solve_ivp

import jaxpde as jp


class System(NamedTuple):
    """`fields` have the axes of `grid`, with time first. `law` has those fields whose law is sought."""

    fields: dict[str, np.ndarray]
    grid: dict[str, np.ndarray]
    law: dict[str, dict[str, float]]
    order: int = 1

    def noisy(self, level: float, seed: int) -> "System":
        """With white noise of this share of each field's standard deviation."""
        generator = np.random.default_rng(seed)
        fields = {
            name: u + level * u.std() * generator.normal(size=u.shape) for name, u in self.fields.items()
        }
        return System(fields, *self[1:])

    def data(self) -> jp.Trajectories:
        variables = {name: (list(self.grid), own) for name, own in self.fields.items()}
        return jp.read_trajectories(
            xr.Dataset(variables, self.grid), variable=list(variables), axes=" ".join(self.grid)
        )


def integrated(rate: Callable[[np.ndarray], np.ndarray], start: np.ndarray, t: np.ndarray) -> np.ndarray:
    run = solve_ivp(
        lambda _, v: rate(v.reshape(start.shape)).ravel(),
        t[[0, -1]],
        start.ravel(),
        "DOP853",
        t,
        rtol=1e-8,
        atol=1e-9,
    )
    return run.y.T.reshape(len(t), *start.shape)


def derivative(u: np.ndarray, length: float, order: int, axis: int = -1) -> np.ndarray:
    k = 2j * np.pi * np.fft.rfftfreq(u.shape[axis], length / u.shape[axis])
    return np.moveaxis(np.fft.irfft(k**order * np.fft.rfft(np.moveaxis(u, axis, -1))), -1, axis)


def burgers(folder: Path) -> System:
    """Raissi's, between walls. Its shock is narrower than a cell."""
    file = scipy.io.loadmat(folder / "pinn/burgers_shock.mat")
    grid = {"t": file["t"].ravel(), "x": file["x"].ravel()}
    return System({"u": file["usol"].T}, grid, {"u": {"u*u_x": -1, "u_xx": 0.01 / np.pi}})


def allen_cahn(folder: Path) -> System:
    file = scipy.io.loadmat(folder / "pinn/AC.mat")
    grid = {"t": file["tt"].ravel(), "x": file["x"].ravel()}
    return System({"u": file["uu"].T}, grid, {"u": {"u": 5, "u**3": -5, "u_xx": 1e-4}})


def wake(folder: Path) -> System:
    """Raissi's velocities, and their vorticity by a quintic spline."""
    from scipy.interpolate import make_interp_spline

    file = scipy.io.loadmat(folder / "pinn/cylinder_nektar_wake.mat")
    x, y = (np.unique(own) for own in file["X_star"].T)
    u, v = file["U_star"].reshape(len(y), len(x), 2, -1).transpose(2, 3, 1, 0)
    w = make_interp_spline(x, v, 5, axis=1)(x, 1) - make_interp_spline(y, u, 5, axis=2)(y, 1)
    law = {"w": {"u*w_x": -1, "v*w_y": -1, "w_xx": 0.01, "w_yy": 0.01}}
    return System({"u": u, "v": v, "w": w}, {"t": file["t"].ravel(), "x": x, "y": y}, law)


def kdv(folder: Any = None, solitons: tuple[tuple[float, float], ...] = ((1, -20), (0.5, -8))) -> System:
    x, t = np.linspace(-30, 30, 256, endpoint=False), 0.1 * np.arange(200)
    start = sum(speed / 2 / np.cosh(speed**0.5 / 2 * (x - place)) ** 2 for speed, place in solitons)
    u = integrated(lambda u: -3 * derivative(u**2, 60, 1) - derivative(u, 60, 3), np.asarray(start), t)
    return System({"u": u}, {"t": t, "x": x}, {"u": {"u*u_x": -6, "u_xxx": -1}})


def kuramoto_sivashinsky(folder: Any = None) -> System:
    length, t = 32 * np.pi, 0.4 * np.arange(251)
    x = np.linspace(0, length, 256, endpoint=False)

    def rate(u: np.ndarray) -> np.ndarray:
        return -derivative(u**2, length, 1) / 2 - derivative(u, length, 2) - derivative(u, length, 4)

    run = solve_ivp(
        lambda _, u: rate(u),
        (0, 100),
        np.cos(x / 16) * (1 + np.sin(x / 16)),
        "LSODA",
        t,
        rtol=1e-8,
        atol=1e-9,
    )
    return System({"u": run.y.T}, {"t": t, "x": x}, {"u": {"u*u_x": -1, "u_xx": -1, "u_xxxx": -1}})


def wave(folder: Any = None) -> System:
    """A plucked string between walls, from its series."""
    t, x, k = np.linspace(0, 3, 200), np.linspace(0, 2, 128), np.arange(1, 25) * np.pi / 2
    u = (np.exp(-0.004 * k**2) * np.sin(0.7 * k) * np.cos(1.5 * np.outer(t, k))) @ np.sin(np.outer(k, x))
    return System({"u": u}, {"t": t, "x": x}, {"u": {"u_xx": 2.25}}, order=2)


def spiral(folder: Any = None) -> System:
    """The lambda-omega reaction and diffusion in a plane, with seven terms for each field."""
    x, t = np.linspace(-10, 10, 64, endpoint=False), 0.1 * np.arange(100)
    place = x[:, None] + 1j * x
    start = np.tanh(abs(place)) * np.exp(1j * (np.angle(place) - abs(place)) - (abs(place) / 8.5) ** 12)
    k = 2 * np.pi * np.fft.fftfreq(64, 20 / 64)
    spread = -0.1 * (k[:, None] ** 2 + k**2)
    z = integrated(lambda z: np.fft.ifft2(spread * np.fft.fft2(z)) + z - (1 + 1j) * abs(z) ** 2 * z, start, t)
    cubes = "u**3", "u**2*v", "u*v**2", "v**3"
    law = {
        name: {f"{name}_xx": 0.1, f"{name}_yy": 0.1, name: 1} | dict(zip(cubes, signs, strict=True))
        for name, signs in {"u": (-1, 1, -1, 1), "v": (-1, -1, -1, -1)}.items()
    }
    return System({"u": z.real, "v": z.imag}, {"t": t, "x": x, "y": x}, law)


SYSTEMS = {own.__name__: own for own in (burgers, kdv, kuramoto_sivashinsky, allen_cahn, wave, spiral, wake)}
LAWLESS = "white noise", "smooth noise", "a hidden field", "a hidden flow", "a delay"


def lawless(kind: str, seed: int) -> System:
    """Every second one also has 2% of white noise."""
    from scipy.ndimage import gaussian_filter

    generator, x, t = (
        np.random.default_rng(seed),
        np.linspace(0, 20, 96, endpoint=False),
        0.2 * np.arange(150),
    )
    a, b, c = generator.uniform(0.5, 1.5, 3)
    start = gaussian_filter(generator.normal(size=(2, 96)), (0, 4), mode="wrap")
    start /= start.std()

    def spread(u: np.ndarray) -> np.ndarray:
        return 0.1 * a * derivative(u, 20, 2)

    def excitable(own: np.ndarray) -> np.ndarray:
        u, v = own
        return np.stack([spread(u) + u - u**3 / 3 - v, 0.3 * b * (u - 0.5 * v) + c * spread(v)])

    def carried(own: np.ndarray) -> np.ndarray:
        return spread(own) - 0.4 * b * own[1] * derivative(own, 20, 1)

    if kind == "a delay":
        past = [0.5 * start[0]] * round(150 * (1.3 + b / 2))
        for _ in range(20 * len(t)):
            past.append(
                past[-1]
                + 0.01 * (spread(past[-1]) - (0.7 + c / 3) * np.tanh(past[-round(150 * (1.3 + b / 2))]))
            )
        u = np.array(past[-20 * len(t) :: 20])
    elif kind.endswith("noise"):
        u = gaussian_filter(generator.normal(size=(150, 96)), (5 * a, 5 * b) if kind == "smooth noise" else 0)
    else:
        u = integrated(excitable if kind == "a hidden field" else carried, start, t)[:, 0]
    return System({"u": u}, {"t": t, "x": x}, {}).noisy(0.02 * (seed % 2), seed)
