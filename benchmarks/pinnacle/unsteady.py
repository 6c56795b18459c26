"""The cases with time."""

import jax.numpy as jnp
import numpy as np
from jax.numpy import pi, sin

import jaxpde as jp
from benchmarks.pinnacle import given
from benchmarks.pinnacle.cases import case, drilled
from benchmarks.pinnacle.steady import FIVE
from benchmarks.solving import answers, targets
from benchmarks.solving.scoring import SIDES, Case

SEAMS = {"across": jp.Periodic("x"), "along": jp.Periodic("y")}
COLD_EDGE = {"edge": jp.Condition(SIDES, lambda at, c: at.u)}


def burgers() -> Case:
    return case("Burgers 1-D", targets.burgers().problem, 8.2e-5, answers.cole_hopf)


def burgers_2d() -> Case:
    means, factors = given.burgers_start()

    def start(at, c):
        phase = 2 * pi * (np.arange(4)[:, None] * at.x + np.arange(4) * at.y)
        u, v = means + (factors.real * jnp.cos(phase) - factors.imag * sin(phase)).sum(axis=(1, 2))
        return at.u - u, at.v - v

    problem = jp.Problem(
        domain=jp.Box(x=(0, 4), y=(0, 4), t=(0, 1)),
        fields=("u", "v"),
        residual=lambda at, c: (
            at.u_t + at.u * at.u_x + at.v * at.u_y - 1e-3 * at.laplacian("u"),
            at.v_t + at.u * at.v_x + at.v * at.v_y - 1e-3 * at.laplacian("v"),
        ),
        conditions={"start": jp.Condition("t_min", start), **SEAMS},
    )
    return case("Burgers 2-D", problem, 0.26, "burgers_2d")


def varying_heat() -> Case:
    """A Table is linear between its pixels. The reference takes the nearest one, as PINNacle does."""

    def residual(at, c):
        return (
            at.u_t - c["a"] * at.laplacian("u") - 200 * sin(pi * at.x) * sin(5 * pi * at.y) * sin(pi * at.t)
        )

    problem = jp.Problem(
        domain=jp.Box(x=(0, 1), y=(0, 1), t=(0, 5)),
        fields=("u",),
        coefficients={"a": jp.Table(np.exp(given.random_field()), x=given.PIXELS, y=given.PIXELS)},
        residual=residual,
        conditions={"start": jp.Condition("t_min", lambda at, c: at.u), **COLD_EDGE},
    )
    return case("Heat, varying coefficient", problem, 0.21, "varying_heat")


def many_scales() -> Case:
    def answer(x, y, t):
        return np.sin(20 * np.pi * x) * np.sin(np.pi * y) * np.exp(-1.0016 * t)

    start = jp.Condition("t_min", lambda at, c: at.u - sin(20 * pi * at.x) * sin(pi * at.y))
    problem = jp.Problem(
        domain=jp.Box(x=(0, 1), y=(0, 1), t=(0, 5)),
        fields=("u",),
        residual=lambda at, c: at.u_t - at.u_xx / (500 * pi) ** 2 - at.u_yy / pi**2,
        conditions={"start": start, **COLD_EDGE},
    )
    return case("Heat, many scales", problem, 1.7e-2, answer)


def holes() -> Case:
    plate = drilled(jp.Box(x=(-8, 8), y=(-12, 12), name="edge"), given.LARGE_HOLES, "large")
    problem = jp.Problem(
        domain=drilled(plate, given.SMALL_HOLES, "small") * jp.Box(t=(0, 3)),
        fields=("u",),
        residual=lambda at, c: at.u_t - at.laplacian("u"),
        conditions={
            "start": jp.Condition("t_min", lambda at, c: at.u),
            "large": jp.Condition("large", lambda at, c: at.u_n + at.u - 5),
            "small": jp.Condition("small", lambda at, c: at.u_n + at.u - 1),
            "edge": jp.Condition("edge", lambda at, c: at.u_n + at.u - 0.1),
        },
    )
    return case("Heat, 17 holes", problem, 2.4e-2, "holes")


def long_heat() -> Case:
    def residual(at, c):
        drive = (1 + 2 * sin(pi * at.t / 4)) * sin(4 * pi * at.x) * sin(2 * pi * at.y)
        return at.u_t - 1e-3 * at.laplacian("u") - 5 * sin(at.u**2) * drive

    start = jp.Condition("t_min", lambda at, c: at.u - sin(4 * pi * at.x) * sin(3 * pi * at.y))
    domain = jp.Box(x=(0, 1), y=(0, 1), t=(0, 100))
    problem = jp.Problem(domain, ("u",), residual, conditions={"start": start, **COLD_EDGE})
    return case("Heat, long time", problem, 1.0, "long_heat")


def channel() -> Case:
    def residual(at, c):
        along, across, mass = targets.navier_stokes(at, c)
        return at.u_t + along, at.v_t + across + sin(pi * at.x) * sin(pi * at.y) * sin(pi * at.t), mass

    problem = jp.Problem(
        domain=jp.Box(x=(0, 2), y=(0, 1), t=(0, 5)),
        fields=("u", "v", "p"),
        coefficients={"nu": 0.01},
        residual=residual,
        conditions={
            "start": jp.Condition("t_min", lambda at, c: (at.u, at.v)),
            "inlet": jp.Condition("x_min", lambda at, c: (at.u - given.inflow(at.y, at.t, jnp), at.v)),
            "walls": jp.Condition(["y_min", "y_max"], lambda at, c: (at.u, at.v)),
            "outlet": jp.Condition("x_max", lambda at, c: (at.p, at.v)),
        },
    )
    return case("Channel, long time", problem, 0.97, "channel")


def wave() -> Case:
    def answer(x, t, library=np):
        return sum(
            height * library.sin(k * x) * library.cos(2 * k * t) for k, height in ((pi, 1), (4 * pi, 0.5))
        )

    problem = jp.Problem(
        domain=jp.Box(x=(0, 1), t=(0, 1)),
        fields=("u",),
        residual=lambda at, c: at.u_tt - 4 * at.u_xx,
        conditions={
            "start": jp.Condition("t_min", lambda at, c: (at.u - answer(at.x, 0, jnp), at.u_t)),
            "ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.u),
        },
    )
    return case("Wave 1-D", problem, 5.2e-5, answer)


def two_speeds() -> Case:
    def start(at, c):
        return at.u - jnp.exp(-((at.x + 0.5) ** 2 + at.y**2) / 0.18), at.u_t

    pixels = 2 * given.PIXELS - 1
    problem = jp.Problem(
        domain=jp.Box(x=(-1, 1), y=(-1, 1), t=(0, 5)),
        fields=("u",),
        coefficients={"c": jp.Table(given.squared_speeds(), x=pixels, y=pixels)},
        residual=lambda at, c: at.u_tt - c["c"] * at.laplacian("u"),
        conditions={"start": jp.Condition("t_min", start), "edge": jp.Condition(SIDES, lambda at, c: at.u_n)},
    )
    return case("Wave, two speeds", problem, 0.79, "two_speeds")


def long_wave() -> Case:
    """PINNacle's answer does not solve its equation. The source and the start from rest make it do so."""

    def answer(x, y, t, library=np):
        shape = library.sin(pi * x) * library.sinh(pi * y) + library.sinh(3 * pi * x) * library.sin(
            2 * pi * y
        )
        return shape * library.cos(pi * t)

    def true(at):
        return answer(at.x, at.y, at.t, jnp)

    problem = jp.Problem(
        domain=jp.Box(x=(0, 1), y=(0, 1), t=(0, 100)),
        fields=("u",),
        residual=lambda at, c: at.u_tt - at.u_xx - 2 * at.u_yy + 2 * pi**2 * true(at),
        conditions={
            "start": jp.Condition("t_min", lambda at, c: (at.u - true(at), at.u_t)),
            "edge": jp.Condition(SIDES, lambda at, c: at.u - true(at)),
        },
    )
    return case("Wave, long time (changed)", problem, 0.98, answer)


def gray_scott() -> Case:
    def start(at, c):
        u, v = given.gray_scott_start(at.x, at.y, jnp)
        return at.u - u, at.v - v

    problem = jp.Problem(
        domain=jp.Box(x=(-1, 1), y=(-1, 1), t=(0, 200)),
        fields=("u", "v"),
        residual=lambda at, c: (
            at.u_t - 1e-5 * at.laplacian("u") - 0.04 * (1 - at.u) + at.u * at.v**2,
            at.v_t - 5e-6 * at.laplacian("v") + 0.1 * at.v - at.u * at.v**2,
        ),
        conditions={"start": jp.Condition("t_min", start), **SEAMS},
    )
    return case("Gray-Scott", problem, 8.0e-2, "gray_scott")


def kuramoto() -> Case:
    problem = jp.Problem(
        domain=jp.Box(x=(0, 2 * pi), t=(0, 1)),
        fields=("u",),
        residual=lambda at, c: at.u_t + 100 * (at.u * at.u_x / 16 + at.u_xx / 16**2 + at.u_xxxx / 16**4),
        conditions={
            "start": jp.Condition("t_min", lambda at, c: at.u - jnp.cos(at.x) * (1 + sin(at.x))),
            "seam": jp.Periodic("x"),
        },
    )
    return case("Kuramoto-Sivashinsky", problem, 0.96, "kuramoto")


def heat_5d() -> Case:
    def squared(at):
        return sum(getattr(at, name) ** 2 for name in FIVE)

    def growth(at):
        return jnp.exp(squared(at) / 2 + at.t)

    problem = jp.Problem(
        domain=jp.Disk(center=dict.fromkeys(FIVE, 0), radius=1, name="sphere") * jp.Box(t=(0, 1)),
        fields=("u",),
        residual=lambda at, c: at.u_t - (at.laplacian("u") - squared(at) * growth(at)) / 5,
        conditions={
            "start": jp.Condition("t_min", lambda at, c: at.u - growth(at)),
            "sphere": jp.Condition("sphere", lambda at, c: at.u_n - growth(at)),
        },
    )
    return case("Heat 5-D", problem, 1.2e-4, lambda t, **x: np.exp(sum(x[n] ** 2 for n in FIVE) / 2 + t))
