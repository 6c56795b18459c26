"""The six problems of the race, stated once for `jp.solve` and once for the PINN libraries."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from benchmarks.solving import answers, classics, targets
from benchmarks.solving.scoring import Case, Exact

PLACE, WIDTH, POWER = 0.37 + 0.61j, 0.06, 3.0
WAVENUMBER, RADIUS = 8.0, 0.3
VISCOSITY = 0.01 / np.pi


@dataclass(frozen=True)
class Course:
    """`residuals(x, y, d, library)` are the equations, scaled to a size near one for a network's sake.

    In them `d(i)` is field i, and `d(i, j)` and `d(i, j, j)` are its derivatives along axis j.
    """

    case: Callable[[], Case]
    residuals: Callable[..., list]


def bell(x: Any, y: Any, library: Any) -> Any:
    return (
        POWER / (np.pi * WIDTH**2) * library.exp(-((x - PLACE.real) ** 2 + (y - PLACE.imag) ** 2) / WIDTH**2)
    )


def source() -> Case:
    problem = jp.Problem(
        domain=jp.Box(x=(0, 1), y=(0, 1), name="edges"),
        fields=("u",),
        residual=lambda at, c: at.laplacian("u") + bell(at.x, at.y, jnp),
        conditions={"edges": jp.Condition("edges", lambda at, c: at.u)},
    )
    score = Exact(problem.domain, lambda x, y: POWER * answers.narrow_source(x, y, 1, PLACE, WIDTH))
    return Case("Poisson with a local source", problem, 1e-8, score)


def holes() -> Case:
    domain = jp.Box(x=(-0.5, 0.5), y=(-0.5, 0.5), name="outside")
    for centre in answers.HOLES:
        domain = domain - jp.Disk(center={"x": centre.real, "y": centre.imag}, radius=0.1, name="holes")
    problem = jp.Problem(
        domain=domain,
        fields=("u",),
        residual=lambda at, c: at.laplacian("u"),
        conditions={
            "outside": jp.Condition("outside", lambda at, c: at.u - 1),
            "holes": jp.Condition("holes", lambda at, c: at.u),
        },
    )
    return Case("A plate with four holes", problem, 1e-8, Exact(domain, answers.plate_with_holes))


def _laplacian(d: Callable, field: int = 0) -> Any:
    return d(field, 0, 0) + d(field, 1, 1)


def _flow(x: Any, y: Any, d: Callable, library: Any) -> list:
    momenta = [d(0) * d(i, 0) + d(1) * d(i, 1) + d(2, i) - _laplacian(d, i) / 40 for i in (0, 1)]
    return [*momenta, d(0, 0) + d(1, 1)]


COURSES = {
    "source": Course(source, lambda x, y, d, library: [(_laplacian(d) + bell(x, y, library)) / 50]),
    "corner": Course(targets.corner, lambda x, y, d, library: [_laplacian(d) / 10]),
    "helmholtz": Course(
        lambda: targets.helmholtz(WAVENUMBER),
        lambda x, y, d, library: [_laplacian(d) / 16 + WAVENUMBER**2 / 16 * d(0)],
    ),
    "burgers": Course(
        targets.burgers, lambda x, t, d, library: [d(0, 1) + d(0) * d(0, 0) - VISCOSITY * d(0, 0, 0)]
    ),
    "holes": Course(holes, lambda x, y, d, library: [_laplacian(d) / 50]),
    "kovasznay": Course(classics.kovasznay, _flow),
}


@dataclass(frozen=True)
class Points:
    """What a network trains on: points `inside`, and every field's `values` on the `edge`."""

    inside: np.ndarray
    edge: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, case: Case, inside: int, edge: int) -> "Points":
        domain = case.problem.domain
        places, _ = domain.sample_boundary([name for name in domain.boundaries if name != "t_max"], edge)
        values = case.score.fields(**dict(zip(domain.coordinates, places.T, strict=True)))
        return cls(domain.sample(inside), places, np.column_stack([values[f] for f in case.problem.fields]))
