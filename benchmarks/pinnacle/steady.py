"""The cases without time."""

from itertools import product

import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from benchmarks.pinnacle import given
from benchmarks.pinnacle.cases import case, drilled
from benchmarks.solving.scoring import Case
from benchmarks.solving.targets import navier_stokes

FIVE = ("x1", "x2", "x3", "x4", "x5")


def classic() -> Case:
    problem = jp.Problem(
        domain=drilled(jp.Box(x=(-0.5, 0.5), y=(-0.5, 0.5), name="edge"), given.CLASSIC_HOLES, "holes"),
        fields=("u",),
        residual=lambda at, c: at.laplacian("u"),
        conditions={
            "edge": jp.Condition("edge", lambda at, c: at.u - 1),
            "holes": jp.Condition("holes", lambda at, c: at.u),
        },
    )
    return case("Poisson, classic", problem, 1.2e-2, "classic")


def boltzmann() -> Case:
    problem = jp.Problem(
        domain=drilled(jp.Box(x=(-1, 1), y=(-1, 1), name="edge"), given.BOLTZMANN_HOLES, "holes"),
        fields=("u",),
        residual=lambda at, c: 64 * at.u - at.laplacian("u") - given.boltzmann_source(at.x, at.y, jnp),
        conditions={
            "edge": jp.Condition("edge", lambda at, c: at.u - 0.2),
            "holes": jp.Condition("holes", lambda at, c: at.u - 1),
        },
    )
    return case("Poisson-Boltzmann", problem, 1.4e-2, "boltzmann")


def poisson_3d() -> Case:
    def residual(at, c):
        return c["k"] ** 2 * at.u - at.laplacian("u") - given.source_3d(at.x, at.y, at.z, jnp)

    cube = jp.Box(x=(0, 1), y=(0, 1), z=(0, 1), name="faces")
    problem = jp.Problem(
        domain=drilled(cube, given.BALLS, "holes"),
        regions={"below": cube, "above": jp.Box(x=(0, 1), y=(0, 1), z=(0.5, 1))},
        fields=("u",),
        coefficients={"k": jp.ByRegion(below=8.0, above=10.0)},
        residual=residual,
        conditions={
            "insulated": jp.Condition(["faces", "holes"], lambda at, c: at.u_n),
            "joint": jp.Interface("below", "above", lambda at, c: (at.u, at.u_n)),
        },
    )
    return case("Poisson 3-D", problem, 0.1, "poisson_3d")


def materials(divergence: bool = False) -> Case:
    """The two forms differ only in what is continuous at a joint: the slope, or the flux."""
    names = {(i, j): f"block_{i}{j}" for i, j in product(range(5), repeat=2)}
    spans = [(4 * i - 10, 4 * i - 6) for i in range(5)]

    def residual(at, c):
        wave = jnp.sin(jnp.pi * (at.x + 10) / 4) * jnp.sin(jnp.pi * (at.y + 10) / 4)
        return c["a"] * at.laplacian("u") + c["even"] + c["wavy"] * wave

    def joined(at, c):
        return at.u, c["a"] * at.u_n if divergence else at.u_n

    joints = {
        f"{name} to {names[other]}": jp.Interface(name, names[other], joined)
        for (i, j), name in names.items()
        for other in ((i + 1, j), (i, j + 1))
        if other in names
    }
    problem = jp.Problem(
        domain=jp.Box(x=(-10, 10), y=(-10, 10), name="edge"),
        regions={name: jp.Box(x=spans[i], y=spans[j]) for (i, j), name in names.items()},
        fields=("u",),
        coefficients={
            coefficient: jp.ByRegion(**{name: values[block] for block, name in names.items()})
            for coefficient, values in zip(("a", "even", "wavy"), given.materials(), strict=True)
        },
        residual=residual,
        conditions={"edge": jp.Condition("edge", lambda at, c: at.u_n + at.u), **joints},
    )
    form, reference = ("div(a grad u)", "materials_div") if divergence else ("a Δu", "materials")
    return case(f"Poisson, 25 materials, {form}", problem, 0.59, reference)


def cavity() -> Case:
    problem = jp.Problem(
        domain=jp.Box(x=(0, 1), y=(0, 1)),
        fields=("u", "v", "p"),
        coefficients={"nu": 0.01},
        residual=navier_stokes,
        conditions={
            "lid": jp.Condition("y_max", lambda at, c: (at.u - 4 * at.x * (1 - at.x), at.v)),
            "walls": jp.Condition(["x_min", "x_max", "y_min"], lambda at, c: (at.u, at.v)),
            "level": jp.Condition({"x": 0.0, "y": 0.0}, lambda at, c: at.p),
        },
    )
    return case("Cavity", problem, 9.5e-4, "cavity")


def step() -> Case:
    sides = ["walls", "outlet", "walls", "walls", "walls", "inlet"]
    problem = jp.Problem(
        domain=jp.Polygon({"x": [0, 4, 4, 2, 2, 0], "y": [0, 0, 2, 2, 1, 1]}, name=sides),
        fields=("u", "v", "p"),
        coefficients={"nu": 0.01},
        residual=navier_stokes,
        conditions={
            "inlet": jp.Condition("inlet", lambda at, c: (at.u - 4 * at.y * (1 - at.y), at.v)),
            "walls": jp.Condition("walls", lambda at, c: (at.u, at.v)),
            "outlet": jp.Condition("outlet", lambda at, c: (at.p, at.v)),
        },
    )
    return case("Backward step", problem, 2.1e-2, "step")


def poisson_5d() -> Case:
    def sines(at):
        return sum(jnp.sin(jnp.pi / 2 * getattr(at, name)) for name in FIVE)

    problem = jp.Problem(
        domain=jp.Box(**dict.fromkeys(FIVE, (0, 1)), name="faces"),
        fields=("u",),
        residual=lambda at, c: at.laplacian("u") + jnp.pi**2 / 4 * sines(at),
        conditions={"faces": jp.Condition("faces", lambda at, c: at.u - sines(at))},
    )
    return case("Poisson 5-D", problem, 4.6e-4, lambda **x: sum(np.sin(np.pi / 2 * x[n]) for n in FIVE))
