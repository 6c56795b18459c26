"""Where regions meet: what must match there, and which coefficients may not jump unannounced."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxpde.geometry.regions import joint
from jaxpde.physics.at import REGION, Names
from jaxpde.physics.derivatives import LAPLACIAN, NORMAL
from jaxpde.physics.fields import whole
from jaxpde.physics.terms.kinds import Joint
from jaxpde.physics.terms.lookups import Grid, Scattered
from jaxpde.physics.terms.scope import Scope
from jaxpde.physics.terms.term import Term
from jaxpde.physics.unknowns import Unknown

Sides = tuple[int, int]


def meetings(scope: Scope) -> Iterator[Sides]:
    """The pairs of regions that share an edge."""
    names, parts = list(scope.regions), list(scope.regions.values())
    return ((i, j) for i, j in combinations(range(len(parts)), 2) if joint(names[j]) in parts[i].boundaries)


def smooth_joint(equation: Term, scope: Scope, sides: Sides, among: Sequence[int] = ()) -> Joint:
    """An equation of order k across a joint needs each field's derivatives below k to match.

    It has the fields that exist on both sides, or in all the regions `among`.
    """
    orders = _orders(equation, scope.names, _on_joint(scope, sides)[1])
    reads = [
        (field, (NORMAL,) * order)
        for field in np.compress(
            scope.presence[list(among or sides)].all(axis=0), scope.names.fields
        ).tolist()
        for order in range(
            max([0, *(k for (name, _), k in zip(equation.reads, orders, strict=True) if name == field)])
        )
    ]
    where = tuple(list(scope.regions)[side] for side in sides)
    return Joint(" meets ".join(where), tuple(reads * 2), len(reads), where, sides=sides)


def check_no_jump(
    equation: Term, scope: Scope, unknowns: Mapping[str, Unknown], sides: Sides, seam: Any = None
) -> None:
    """The strong form of an equation knows nothing of the flux that a jump in its leading terms carries.

    If the regions meet across a period, `seam` has points of it and its coordinate.
    """
    assert equation.formula
    # Unknowns with one guess may yet end apart.
    guesses = {name: (unknowns[name].guess or 1.0) * (1 + 0.01 * i) for i, name in enumerate(scope.sought)}
    constants: dict[str, Any] = scope.known | guesses
    pairs = {
        name: [scope.lookups[name].parts[side] for side in sides]
        for name in equation.formula.coefficients
        if scope.lookups[name].parts
    }
    differing = [
        name
        for name, (a, b) in pairs.items()
        if a != b
        and (
            isinstance(a, Grid | Scattered)
            or not np.array_equal(*(constants.get(p.name, p.name) for p in (a, b)))
        )
    ]
    # Each row of an equation that is given by region is one field's.
    shared = scope.presence[list(sides)].all(axis=0).reshape(-1, 1) if REGION in pairs else np.ones(1, bool)
    if not ((differing or REGION in pairs) and shared.any()):
        return
    points, crossed = seam or _on_joint(scope, sides)

    def slopes(side: int, changes: Mapping[str, Any]) -> np.ndarray:
        rows = {"point": points, "region": np.full(len(points), side)}
        return shared * leading_slopes(
            equation, scope.names, constants | dict(changes), rows, crossed, lowest=1
        )

    first, second = (slopes(side, {}) for side in sides)
    within = [
        name
        for name in differing
        for leaf, d in equation.formula.differentiated
        if leaf == pairs[name][0].name and d in crossed
    ]
    jumps = ~np.isclose(first, second, rtol=1e-9, atol=0)
    if not (within or jumps.any()):
        return
    leading = [
        name
        for name in differing
        if (leaf := pairs[name][0].name) in constants
        and (slopes(sides[0], {leaf: 2 * constants[leaf] + 1}) != first).any()
    ]
    name, (one, other) = (
        [*leading, *within, *differing, REGION][0],
        (list(scope.regions)[side] for side in sides),
    )
    name = whole(name)
    jumping = "The residual" if name == REGION else f"The coefficient {name!r}"
    if seam:
        raise ValueError(
            f"{jumping} jumps across the period of {crossed[0]}, from {other!r} to {one!r}. "
            "Shift the domain so that the same region lies at both ends."
        )
    field, derivative = equation.reads[np.argmax((jumps if jumps.any() else first != 0).any(axis=(0, 1)))]
    field, factor = whole(field), "conductivity" if name == REGION else f'c["{name}"]'
    flux = (
        f"(at.{field}, {factor} * at.{field}_n)"
        if derivative == LAPLACIAN or len(derivative) > 1
        else f"{factor} * at.{field}"
    )
    raise ValueError(
        f"{jumping} jumps between the regions {one!r} and {other!r}, and the equation alone "
        "does not say what flows across. Add a condition that lists what is equal on both sides, such as\n"
        f'    "joint": jp.Interface("{one}", "{other}", lambda at, c: {flux})'
    )


def leading_slopes(
    equation: Term, names: Names, constants: Mapping[str, Any], rows: Any, crossed: list[str], lowest: int
) -> Float[np.ndarray, "n size reads"]:
    """The factors on each residual's highest derivatives along `crossed`, of order `lowest` or more."""
    slopes = generic_slopes(equation, constants, rows)
    orders = _orders(equation, names, crossed) * slopes.any(axis=0)
    return slopes * (orders >= np.maximum(orders.max(axis=1, keepdims=True), lowest))


def generic_slopes(
    equation: Term, constants: Mapping[str, Any], rows: Any
) -> Float[np.ndarray, "n size reads"]:
    """For arbitrary fields."""
    values = np.random.default_rng(0).uniform(0.5, 1, len(equation.reads))
    with jax.enable_x64():
        arrays = {name: np.asarray(value, float) for name, value in constants.items()}
        return np.nan_to_num(_slopes(equation, values, rows, arrays), posinf=0, neginf=0)


@partial(jax.jit, static_argnums=0)
def _slopes(equation: Term, values: Array, rows: Any, constants: Any) -> Array:
    return jax.vmap(jax.jacfwd(equation.evaluate), (None, 0, None))(values, rows, constants)


def _orders(equation: Term, names: Names, crossed: list[str]) -> np.ndarray:
    total = [sum(names.order(d, c) for c in crossed) for _, d in equation.reads]
    return np.where([d == LAPLACIAN for _, d in equation.reads], np.minimum(total, 2), total)


def _on_joint(scope: Scope, sides: Sides) -> tuple[np.ndarray, list[str]]:
    """A few points, and the coordinates that change across it."""
    one, other = (list(scope.regions)[side] for side in sides)
    points, normals = scope.regions[one].sample_boundary(joint(other), 64)
    return points, [
        c for c, own in zip(scope.names.coordinates, normals.T, strict=True) if np.abs(own).max() > 1e-9
    ]
