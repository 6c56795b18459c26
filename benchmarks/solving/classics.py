"""Textbook problems with known answers, many of them rough: jumps, kinks, layers and singular points."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
from scipy import special

import jaxpde as jp
from benchmarks.solving import answers, targets
from benchmarks.solving.scoring import Case, Exact

ENDS, ORIGIN = ("x_min", "x_max"), {"x": 0, "y": 0}


def known(title, domain, residual, conditions, answer, tolerance, fields="u", **toward) -> Case:
    """`conditions` maps a boundary, or a tuple of them, to a residual of `at` alone."""
    stated = {
        on if isinstance(on, str) else " ".join(on): (
            row if isinstance(row, jp.Periodic) else jp.Condition(on, lambda at, c, row=row: row(at))
        )
        for on, row in conditions.items()
    }
    problem = jp.Problem(domain, tuple(fields), lambda at, c: residual(at), conditions=stated)
    return Case(title, problem, tolerance, Exact(domain, answer, toward, 2**14))


def step_source() -> Case:
    def answer(x):
        return 0.37 * (1 - 0.37 / 2) * x - np.where(x < 0.37, x**2 / 2, 0.37 * (x - 0.37 / 2))

    def residual(at):
        return at.u_xx + jnp.where(at.x < 0.37, 1.0, 0.0)

    conditions = {ENDS: lambda at: at.u}
    return known("a source that jumps", jp.Box(x=(0, 1)), residual, conditions, answer, 1e-7, x=[0.37])


def heated_core() -> Case:
    def answer(x, y):
        r = np.hypot(x, y)
        return np.maximum(0.16 - r**2, 0) / 4 - 0.08 * np.log(np.maximum(r, 0.4))

    def residual(at):
        return at.laplacian("u") + jnp.where(at.x**2 + at.y**2 < 0.16, 1.0, 0.0)

    title = "a source that jumps on a circle"
    return known(title, jp.Disk(ORIGIN, 1), residual, {"rim": lambda at: at.u}, answer, 1e-3)


def quenched_rod() -> Case:
    def answer(x, t):
        spread = np.sqrt(4.8e-5 * t)
        images = (
            special.erfc((0.2 * n + x) / spread) - special.erfc((0.2 * n + 0.2 - x) / spread)
            for n in range(5)
        )
        return 293 + 80 * sum(images)

    conditions = {"x_min": lambda at: at.u - 373, ("x_max", "t_min"): lambda at: at.u - 293}
    title, rod = "a jump between start and wall, in kelvin", jp.Box(x=(0, 0.1), t=(0, 300))
    return known(title, rod, lambda at: at.u_t - 1.2e-5 * at.u_xx, conditions, answer, 1e-5, x=[0], t=[0])


def kinked_start() -> Case:
    def answer(x, t):
        def rounded(s):  # |s| after diffusion
            return s * special.erf(s / np.sqrt(0.4 * t)) + np.sqrt(0.4 * t / np.pi) * np.exp(
                -(s**2) / (0.4 * t)
            )

        return 6.5 - sum((-1) ** abs(n) * rounded(x - 0.5 - n) for n in range(-6, 7))

    conditions = {ENDS: lambda at: at.u, "t_min": lambda at: at.u - 0.5 + jnp.abs(at.x - 0.5)}
    title, rod = "a start with a kink", jp.Box(x=(0, 1), t=(0, 1))
    return known(title, rod, lambda at: at.u_t - 0.1 * at.u_xx, conditions, answer, 1e-6, x=[0.5], t=[0])


def hot_lid() -> Case:
    def answer(x, y):
        def strip(depth):
            return 2 / np.pi * np.arctan2(np.sin(np.pi * x), np.sinh(np.pi * depth))

        return sum(strip(2 * n + 1 - y) - strip(2 * n + 1 + y) for n in range(7))

    conditions = {"y_max": lambda at: at.u - 1, (*ENDS, "y_min"): lambda at: at.u}
    title, square = "edge values that jump at two corners", jp.Box(x=(0, 1), y=(0, 1))
    return known(title, square, lambda at: at.laplacian("u"), conditions, answer, 1e-4, x=[0, 1], y=[1])


def torsion() -> Case:
    def answer(x, y):
        def term(k):
            return 4 / k**3 * np.sin(k * x) * (np.exp(-k * y) + np.exp(k * (y - 1))) / (1 + np.exp(-k))

        return x * (1 - x) / 2 - sum(map(term, np.pi * np.arange(1, 1600, 2)))

    title, square = "torsion of a square bar", jp.Box(x=(0, 1), y=(0, 1), name="edge")
    return known(title, square, lambda at: at.laplacian("u") + 1, {"edge": lambda at: at.u}, answer, 1e-7)


def crack() -> Case:
    def answer(x, y, library=np):
        return (x**2 + y**2) ** 0.25 * library.sin(library.pi / 4 + library.arctan2(-x, y) / 2)

    sides = ["held", "far", "far", "far", "free"]
    domain = jp.Polygon({"x": [0, 1, 1, -1, -1], "y": [0, 0, 1, 1, 0]}, name=sides)
    conditions = {
        "held": lambda at: at.u,
        "free": lambda at: at.u_n,
        "far": lambda at: at.u - answer(at.x, at.y, jnp),
    }
    title = "an edge half held and half free"
    return known(title, domain, lambda at: at.laplacian("u"), conditions, answer, 1e-4, x=[0], y=[0])


def inner_layer() -> Case:
    def answer(x):
        return special.erf((x - 0.3) / 2e-5**0.5)

    def residual(at):
        return 1e-5 * at.u_xx + (at.x - 0.3) * at.u_x

    conditions = {ENDS: lambda at: at.u - at.x}
    return known("an inner layer", jp.Box(x=(-1, 1)), residual, conditions, answer, 1e-6, x=[0.3])


def bedded_beam() -> Case:
    stiffness, bed, load, length = 4.2e6, 3e7, -1e4, 6.0
    rates = (bed / stiffness) ** 0.25 * np.exp(0.25j * np.pi * np.array([1, 3, 5, 7]))

    def answer(x):
        ends = [rates**0, rates, rates**2 * np.exp(rates * length), rates**3 * np.exp(rates * length)]
        return load / bed * (1 + np.exp(x[..., None] * rates) @ np.linalg.solve(ends, [-1, 0, 0, 0])).real

    def residual(at):
        return stiffness * at.u_xxxx + bed * at.u - load

    conditions = {"x_min": lambda at: (at.u, at.u_x), "x_max": lambda at: (at.u_xx, at.u_xxx)}
    return known("a steel beam on an elastic bed", jp.Box(x=(0, length)), residual, conditions, answer, 1e-9)


def supported_plate() -> Case:
    def mode(x, y, library=np):
        return library.sin(np.pi * x / 2) * library.sin(3 * np.pi * y)

    def residual(at):
        return 1.9e4 * (at.u_xxxx + 2 * at.u_xxyy + at.u_yyyy) - 5e3 * mode(at.x, at.y, jnp)

    def answer(x, y):
        return 5e3 / 1.9e4 / (9.25 * np.pi**2) ** 2 * mode(x, y)

    conditions = {"edge": lambda at: (at.u, at.laplacian("u"))}
    plate = jp.Box(x=(0, 2), y=(0, 1), name="edge")
    return known("a simply supported plate", plate, residual, conditions, answer, 1e-6)


def bratu() -> Case:
    rate = 1.0
    for _ in range(60):
        rate = 2**0.5 * np.cosh(rate / 4)

    def answer(x):
        return 2 * np.log(np.cosh(rate / 4) / np.cosh(rate * (x - 0.5) / 2))

    conditions = {ENDS: lambda at: at.u}
    return known("Bratu", jp.Box(x=(0, 1)), lambda at: at.u_xx + jnp.exp(at.u), conditions, answer, 1e-9)


def fisher() -> Case:
    def answer(x, t, library=np):
        return (1 + library.exp(x / 6**0.5 - 5 * t / 6)) ** -2

    def residual(at):
        return at.u_t - at.u_xx - at.u * (1 - at.u)

    conditions = {(*ENDS, "t_min"): lambda at: at.u - answer(at.x, at.t, jnp)}
    return known("Fisher's front", jp.Box(x=(-15, 30), t=(0, 8)), residual, conditions, answer, 1e-6)


def soliton() -> Case:
    def answer(x, t, library=np):
        return 2 / library.cosh(x - 4 * t) ** 2

    def residual(at):
        return at.u_t + 6 * at.u * at.u_x + at.u_xxx

    conditions = {
        (*ENDS, "t_min"): lambda at: at.u - answer(at.x, at.t, jnp),
        "x_max": lambda at: at.u_x + 2 * jnp.tanh(at.x - 4 * at.t) * answer(at.x, at.t, jnp),
    }
    title = "a Korteweg-de Vries soliton"
    return known(title, jp.Box(x=(-6, 10), t=(0, 1)), residual, conditions, answer, 1e-5)


def schroedinger() -> Case:
    def answer(x, t, library=np):
        return {"u": library.cos(x) / library.cosh(x - t), "v": library.sin(x) / library.cosh(x - t)}

    def residual(at):
        density = at.u**2 + at.v**2
        return at.u_t + at.v_xx / 2 + density * at.v, at.v_t - at.u_xx / 2 - density * at.u

    conditions = {(*ENDS, "t_min"): lambda at: [at.d(f) - v for f, v in answer(at.x, at.t, jnp).items()]}
    title = "a nonlinear Schrödinger soliton"
    return known(title, jp.Box(x=(-6, 8), t=(0, 2)), residual, conditions, answer, 1e-6, "uv")


def kovasznay(tolerance: float = 1e-6) -> Case:
    rate = 20 - np.hypot(20, 2 * np.pi)

    def answer(x, y, library=np):
        decay, angle = library.exp(rate * x), 2 * np.pi * y
        u, v = 1 - decay * library.cos(angle), rate / (2 * np.pi) * decay * library.sin(angle)
        return {"u": u, "v": v, "p": (1 - decay**2) / 2}

    def given(fields):
        return lambda at: tuple(at.d(name) - answer(at.x, at.y, jnp)[name] for name in fields)

    conditions = {("x_min", "y_min", "y_max"): given("uv"), "x_max": given("vp")}
    residual = partial(targets.navier_stokes, c={"nu": 1 / 40})
    domain = jp.Box(x=(-0.5, 1), y=(-0.5, 0.5))
    return known("Kovasznay's flow at Re 40", domain, residual, conditions, answer, tolerance, "uvp")


def pressed_tube() -> Case:
    lame, shear, pressure, bore, outside = 1.2e11, 8e10, 5e7, 0.02, 0.05
    near = pressure / (2 * (lame + shear) / outside**2 + 2 * shear / bore**2)

    def answer(x, y):
        stretch = near * (1 / (x**2 + y**2) - 1 / outside**2)
        return {"u": stretch * x, "v": stretch * y}

    def residual(at):
        swelling = (lame + shear) * (at.u_xx + at.v_xy), (lame + shear) * (at.u_xy + at.v_yy)
        return swelling[0] + shear * at.laplacian("u"), swelling[1] + shear * at.laplacian("v")

    def pressed(at):
        even, skew = lame * (at.u_x + at.v_y) + pressure, shear * (at.u_y + at.v_x)
        x, y = at.normal("x"), at.normal("y")
        return (even + 2 * shear * at.u_x) * x + skew * y, skew * x + (even + 2 * shear * at.v_y) * y

    tube = jp.Disk(ORIGIN, outside, "casing") - jp.Disk(ORIGIN, bore, "bore")
    conditions = {"casing": lambda at: (at.u, at.v), "bore": pressed}
    return known("a steel tube under pressure", tube, residual, conditions, answer, 1e-6, "uv")


def lagged_pipe() -> Case:
    def answer(x, y):
        return 450 - 157 * np.log(np.hypot(x - 12, y + 3) / 0.01) / (np.log(6) + 0.04 / (10 * 0.06))

    center = {"x": 12, "y": -3}
    lagging = jp.Disk(center, 0.06, "air") - jp.Disk(center, 0.01, "pipe")
    conditions = {"pipe": lambda at: at.u - 450, "air": lambda at: 0.04 * at.u_n + 10 * (at.u - 293)}
    title = "a lagged pipe far from the origin, in kelvin"
    return known(title, lagging, lambda at: at.laplacian("u"), conditions, answer, 1e-8)


def pellet() -> Case:
    def answer(x, y, z):
        r = np.sqrt(x**2 + y**2 + z**2)
        return 5 * np.sinh(3 * r) / r / (3 * np.cosh(3) + 4 * np.sinh(3))

    ball, conditions = jp.Disk({"x": 0, "y": 0, "z": 0}, 1), {"rim": lambda at: at.u_n + 5 * (at.u - 1)}
    return known(
        "a catalyst's pellet", ball, lambda at: at.laplacian("u") - 9 * at.u, conditions, answer, 1e-5
    )


def advection() -> Case:
    def answer(x, t, library=np):
        return library.exp(2 * library.sin(x - 15 * t))

    conditions = {"seam": jp.Periodic("x"), "t_min": lambda at: at.u - answer(at.x, 0, jnp)}
    ring = jp.Box(x=(0, 2 * np.pi), t=(0, 1))
    return known("advection round a ring", ring, lambda at: at.u_t + 15 * at.u_x, conditions, answer, 1e-7)


def plucked_string() -> Case:
    def start(x, library=np):
        return library.exp(-(((x - 0.4) / 0.07) ** 2))

    def answer(x, t):
        return sum(start(s + n) - start(n - s) for s in (x - t, x + t) for n in (-2, 0, 2)) / 2

    conditions = {ENDS: lambda at: at.u, "t_min": lambda at: (at.u - start(at.x, jnp), at.u_t)}
    string = jp.Box(x=(0, 1), t=(0, 1.5))
    return known("a pulse on a string", string, lambda at: at.u_tt - at.u_xx, conditions, answer, 1e-4)


def van_der_pol() -> Case:
    def answer(t):
        return answers.trajectory(lambda t, s: (s[1], 5 * (1 - s[0] ** 2) * s[1] - s[0]), (2, 0), t)[0]

    def residual(at):
        return at.u_tt - 5 * (1 - at.u**2) * at.u_t + at.u

    conditions = {"t_min": lambda at: (at.u - 2, at.u_t)}
    return known("Van der Pol's oscillator", jp.Box(t=(0, 20)), residual, conditions, answer, 1e-6)


_OWN = (
    *(step_source, heated_core, quenched_rod, kinked_start, hot_lid, torsion, crack, inner_layer),
    *(bedded_beam, supported_plate, bratu, fisher, soliton, schroedinger, kovasznay, pressed_tube),
    *(lagged_pipe, pellet, advection, plucked_string, van_der_pol),
)
CASES: dict[str, Callable[[], Case]] = {case.__name__: case for case in _OWN} | {
    "burgers": lambda: replace(targets.burgers(0.01, 1e-4), title="Burgers, viscosity 0.01"),
    "layer_1d": partial(targets.layer_1d, 1e-3, 1e-9),
    "layer_2d": partial(targets.layer_2d, 1e-2, 1e-5),
    "corner": partial(targets.corner, 1e-4),
    "helmholtz": partial(targets.helmholtz, 12, 1e-7),
    "oscillator": partial(targets.oscillator, 20, 1e-3),
    "predators": lambda: replace(targets.predators(), tolerance=1e-4),
    "narrow_source": partial(targets.narrow_source, 2e-3, 1e-3),
}
