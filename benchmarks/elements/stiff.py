"""Stiff and sharp problems on a line, each with an answer from a formula or from SciPy's integrators."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import fft, integrate, optimize

import jaxpde as jp
from benchmarks.solving.scoring import Case, Sample

Condition = jp.Condition


def midpoints(low: float, high: float, count: int) -> np.ndarray:
    return low + (high - low) * np.linspace(0.5, count - 0.5, count) / count


def _against(truth: Callable[[], Sample]) -> Callable[[Any], dict[str, float]]:
    return lambda solution: truth().errors(solution)


def _in_the_mean(truth: Sample) -> Callable[[Any], dict[str, float]]:
    """The mean size of each field's error, over that of the field."""

    def score(solution: Any) -> dict[str, float]:
        found = solution(**truth.points)
        return {
            name: np.abs(found[name] - own).mean() / np.abs(own).mean() for name, own in truth.values.items()
        }

    return score


def reactions() -> Case:
    """Robertson's, whose rate constants are 0.04, 1e4 and 3e7."""

    def gains(a: Any, b: Any, c: Any) -> list:
        slow, fast, fastest = 0.04 * a, 1e4 * b * c, 3e7 * b * b
        return [fast - slow, slow - fast - fastest, fastest]

    def residual(at: Any, c: Any) -> list:
        return [at.d(name, "t") - own for name, own in zip("ABC", gains(at.A, at.B, at.C), strict=True)]

    def truth() -> Sample:
        times = midpoints(0, 100, 1000)
        run = integrate.solve_ivp(
            lambda _, y: gains(*y), (0, 100), [1.0, 0, 0], "LSODA", times, rtol=1e-12, atol=1e-18
        )
        return Sample({"t": times}, dict(zip("ABC", run.y, strict=True)))

    pure = Condition("t_min", lambda at, c: (at.A - 1, at.B, at.C))
    problem = jp.Problem(jp.Box(t=(0, 100)), tuple("ABC"), residual, conditions={"pure": pure})
    return Case("Robertson's reactions", problem, 1e-6, _against(truth), 30, 1e-4)


def soil(tolerance: float = 3e-4) -> Case:
    """Richards' equation in Celia's test, with van Genuchten's curves for n = 2. Units are cm and s."""
    wet, dry, depth, day = -75.0, -1000.0, 100.0, 86400.0

    def filled(head: Any) -> Any:
        return 1 / (1 + (0.0335 * head) ** 2) ** 0.5

    def conducts(head: Any) -> Any:
        return 0.00922 * filled(head) ** 0.4 * (1 - (1 - filled(head) ** 2) ** 0.5) ** 2

    def residual(at: Any, c: Any) -> Any:
        return at.d(0.398 * filled(at.h), "t") - at.d(conducts(at.h) * (1 + at.h_z), "z")

    def on_grid(cells: int, times: np.ndarray) -> np.ndarray:
        """Differences of Kirchhoff's potential."""
        shares, weights = np.polynomial.legendre.leggauss(5)

        def rates(_: float, inner: np.ndarray) -> np.ndarray:
            heads = np.concatenate([[dry], inner, [wet]])
            between = heads[:-1] + np.outer((shares + 1) / 2, np.diff(heads))
            upwards = -(weights / 2 @ conducts(between)) * (1 + np.diff(heads) * cells / depth)
            return np.diff(upwards) * cells / depth / (0.398 * 0.0335**2 * inner * filled(inner) ** 3)

        options = {"rtol": 1e-8, "atol": 1e-6, "lband": 1, "uband": 1}
        return integrate.solve_ivp(rates, (0, day), np.full(cells - 1, dry), "LSODA", times, **options).y

    def truth(cells: int = 8000) -> Sample:
        times, picked = midpoints(0, day, 40), slice(9, None, 20)
        heights = np.linspace(-depth, 0, cells + 1)[1:-1][picked]
        return Sample({"z": heights[:, None], "t": times}, {"h": on_grid(cells, times)[picked]})

    conditions = {
        "dry": Condition(["t_min", "z_min"], lambda at, c: at.h - dry),
        "wetted": Condition("z_max", lambda at, c: at.h - wet),
    }
    problem = jp.Problem(jp.Box(z=(-depth, 0), t=(0, day)), "h", residual, conditions=conditions)
    return Case("Richards' soil", problem, tolerance, _against(truth), 30, 1e-4)


def phases(tolerance: float = 1e-5) -> Case:
    """Cahn and Hilliard's equation from a table of noise, against cosine modes."""
    length, end, noise = 25.0, 200.0, np.random.default_rng(1).normal(0.5, 0.1, 101)
    knots = np.linspace(0, length, len(noise))

    def well(phi: Any) -> Any:
        return 2 * phi**3 - 3 * phi**2 + phi

    def truth(count: int = 192) -> Sample:
        squares, times = (np.arange(count) * np.pi / length) ** 2, midpoints(0, end, 50)
        first = fft.dct(np.interp(midpoints(0, length, 2**18), knots, noise), norm="forward")[:count]
        table = fft.idct(np.eye(count), n=2 * count, axis=0, norm="forward")

        def rates(_: float, modes: np.ndarray) -> np.ndarray:
            return -squares * (fft.dct(well(table @ modes), norm="forward")[:count] + squares * modes)

        run = integrate.solve_ivp(rates, (0, end), first, "BDF", times, rtol=1e-10, atol=1e-12)
        return Sample({"x": midpoints(0, length, 2 * count)[:, None], "t": times}, {"phi": table @ run.y})

    problem = jp.Problem(
        jp.Box(x=(0, length), t=(0, end)),
        ("phi", "mu"),
        lambda at, c: (at.phi_t - at.mu_xx, at.mu + at.phi_xx - well(at.phi)),
        coefficients={"mixture": jp.Table(noise, x=knots)},
        conditions={
            "mixed": Condition("t_min", lambda at, c: at.phi - c["mixture"]),
            "sealed": Condition(["x_min", "x_max"], lambda at, c: (at.phi_n, at.mu_n)),
        },
    )
    return Case("Cahn-Hilliard from noise", problem, tolerance, _against(truth), 30, 1e-4)


def tank() -> Case:
    """A liquid in which A turns into B, and both soak into the wall."""
    wall, end, store, decay, spreads = 2e-3, 864000.0, 1e-3, 5e-6, np.array([1e-12, 3e-12])

    def liquid(at: Any, c: Any) -> tuple:
        turned = decay * at.a
        return store * (at.a_t + turned) + spreads[0] * at.a_n, store * (at.b_t - turned) + spreads[
            1
        ] * at.b_n

    def truth(count: int = 24) -> Sample:
        """The Laplace transform, summed along a parabola."""
        places, times = midpoints(0, wall, 60)[:, None], midpoints(0, end, 60)
        along = midpoints(-3, 3, 2 * count)[:, None, None]
        s = np.pi * count / (12 * times) * (1 + 1j * along) ** 2
        q = np.sqrt(s / spreads[:, None, None, None])
        taken = spreads[:, None, None, None] * q * np.tanh(q * wall) / store
        a = 20 / (s + decay + taken[0])
        faces = np.array([a, decay * a / (s + taken[1])])
        inside = (
            faces * np.exp(-q * places) * (1 + np.exp(2 * q * (places - wall))) / (1 + np.exp(-2 * q * wall))
        )
        values = np.sum(inside * np.exp(s * times) * s / (1 + 1j * along), axis=1).real * 3 / (np.pi * count)
        return Sample({"x": places, "t": times}, dict(zip("ab", values, strict=True)))

    problem = jp.Problem(
        jp.Box(x=(0, wall), t=(0, end)),
        ("a", "b"),
        lambda at, c: (at.a_t - spreads[0] * at.a_xx, at.b_t - spreads[1] * at.b_xx),
        conditions={
            "clean": Condition("t_min", lambda at, c: (at.a, at.b)),
            "filled": Condition({"x": 0.0, "t": 0.0}, lambda at, c: (at.a - 20, at.b)),
            "liquid": Condition("x_min", liquid),
            "outside": Condition("x_max", lambda at, c: (at.a_n, at.b_n)),
        },
    )
    return Case("A tank at a wall", problem, 1e-6, _against(truth), 30, 1e-4)


def step(tolerance: float = 1e-2) -> Case:
    """Clean fluid flushes a pipe, at a speed that rises from 1 to 11."""
    problem = jp.Problem(
        jp.Box(x=(0, 1), t=(0, 1)),
        "u",
        lambda at, c: at.u_t + c["speed"] * at.u_x,
        coefficients={"speed": jp.Table(np.linspace(1, 11, 11), t=np.linspace(0, 1, 11))},
        conditions={
            "full": Condition("t_min", lambda at, c: at.u - 1),
            "clean": Condition("x_min", lambda at, c: at.u),
        },
    )
    x, t = midpoints(0, 1, 500)[:, None], midpoints(0, 1, 499)
    truth = Sample({"x": x, "t": t}, {"u": 1.0 * (x > t * (1 + 5 * t))})
    return Case("An advected step, in the mean", problem, tolerance, _in_the_mean(truth), 30, 1e-2)


def shock_tube(tolerance: float = 1e-2) -> Case:
    """Sod's."""
    gamma, (dense, high), (thin, low) = 1.4, (1.0, 1.0), (0.125, 0.1)

    def residual(at: Any, c: Any) -> list:
        speed = at.m / at.rho
        pressure = (gamma - 1) * (at.E - at.m * speed / 2)
        fluxes = at.m, at.m * speed + pressure, (at.E + pressure) * speed
        return [at.d(name, "t") + at.d(own, "x") for name, own in zip(("rho", "m", "E"), fluxes, strict=True)]

    def at_rest(at: Any, c: Any) -> tuple:
        is_left = at.x < 0.5
        return (
            at.rho - jnp.where(is_left, dense, thin),
            at.m,
            at.E - jnp.where(is_left, high, low) / (gamma - 1),
        )

    def exact(ray: np.ndarray) -> dict[str, np.ndarray]:
        sound, mu = np.sqrt(gamma * high / dense), (gamma - 1) / (gamma + 1)

        def by_the_fan(p: Any) -> Any:
            return 2 * sound / (gamma - 1) * (1 - (p / high) ** ((gamma - 1) / (2 * gamma)))

        middle = optimize.brentq(
            lambda p: by_the_fan(p) - (p - low) * np.sqrt((1 - mu) / thin / (p + mu * low)), low, high
        )
        shocked, drift = thin * (middle + mu * low) / (low + mu * middle), by_the_fan(middle)
        speed = ((1 - mu) * (sound + ray)).clip(0, drift)
        rho = dense * (1 - (gamma - 1) / 2 * speed / sound) ** (2 / (gamma - 1))
        pressure, is_ahead = high * (rho / dense) ** gamma, ray > drift * shocked / (shocked - thin)
        rho, speed = (
            np.where(is_ahead, thin, np.where(ray > drift, shocked, rho)),
            np.where(is_ahead, 0, speed),
        )
        return {
            "rho": rho,
            "m": rho * speed,
            "E": np.where(is_ahead, low, pressure) / (gamma - 1) + rho * speed**2 / 2,
        }

    conditions = {
        "at rest": Condition("t_min", at_rest),
        "ends": Condition(["x_min", "x_max"], lambda at, c: at.m),
    }
    problem = jp.Problem(jp.Box(x=(0, 1), t=(0, 0.2)), ("rho", "m", "E"), residual, conditions=conditions)
    x, t = midpoints(0, 1, 1000)[:, None], midpoints(0, 0.2, 101)
    truth = Sample({"x": x, "t": t}, exact((x - 0.5) / t))
    return Case("Sod's tube, in the mean", problem, tolerance, _in_the_mean(truth), 30, 3e-2)


CASES = reactions, soil, phases, tank, step, shock_tube
