"""The terms that an equation may have: derivatives of fields, and products of those."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

# An input acts through its value, and through its change over a step, that change's ramp and its bend.
# Together they cover one that is held from frame to frame, and one that varies smoothly.
INPUT_PARTS = ("{}", "change of {}", "ramp of {}", "bend of {}")


class Derivative(NamedTuple):
    """A derivative of one field or, if `potential`, of its inverse Laplacian.

    The fields are the forecast channels, and then all the inputs once for each of `INPUT_PARTS`.
    """

    field: int
    orders: tuple[int, ...]
    potential: bool = False


Term = tuple[Derivative, ...]


def candidates(states: int, inputs: int, dimensions: int) -> tuple[Term, ...]:
    """Linear terms up to fourth order, products of two factors of low order, and cubes of the values."""
    value = (0,) * dimensions

    def orders(*totals: int) -> list[tuple[int, ...]]:
        return [each for each in itertools.product(range(5), repeat=dimensions) if sum(each) in totals]

    fields, driven = range(states), range(states + inputs)
    higher = [each for each in orders(3, 4) if max(each) > 2 or 1 not in each]
    linear = [Derivative(field, each) for field in fields for each in orders(0, 1, 2) + higher]
    linear += [Derivative(states + part, value) for part in range(len(INPUT_PARTS) * inputs)]
    factors = [Derivative(field, each) for field in driven for each in orders(0, 1)]
    factors += [Derivative(field, each) for field in fields for each in orders(2) if 2 in each]
    # These give the velocity of a vorticity, or the force of a charge.
    factors += [Derivative(field, each, True) for field in fields for each in orders(1) if dimensions > 1]
    pairs = itertools.combinations_with_replacement(factors, 2)
    return (
        *((factor,) for factor in linear),
        *(pair for pair in pairs if sum(sum(factor.orders) for factor in pair) <= 2),
        *itertools.combinations_with_replacement([Derivative(field, value) for field in fields], 3),
    )


def spelled(term: Term, states: Sequence[str], inputs: Sequence[str]) -> str:
    """As in "u * u_x". The potential of u is the field whose Laplacian is u."""
    names = [*states, *(part.format(name) for part in INPUT_PARTS for name in inputs)]

    def one(factor: Derivative) -> str:
        axes = "".join(axis * order for axis, order in zip("xyz", factor.orders, strict=False))
        name = f"potential({names[factor.field]})" if factor.potential else names[factor.field]
        return f"{name}_{axes}" if axes else name

    return " * ".join(map(one, term))
