"""The unknown coefficients as one vector: constants, their logarithms if positive, and polynomials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde import polynomials
from jaxpde.physics.formulation import Formulation
from jaxpde.polynomials import Orders
from jaxpde.solution.ansatz import UnknownForm

# Of an unknown field, by the number of its coordinates: at most about a hundred modes.
_DEGREES = {0: 0, 1: 24, 2: 12, 3: 6, 4: 4}


@dataclass(frozen=True, eq=False)
class UnknownBasis:
    """An unknown field is one polynomial over the box from `low` to `high`. Points have the `axes`."""

    forms: tuple[UnknownForm, ...]
    axes: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    degrees: tuple[int, ...]

    @classmethod
    def of(cls, problem: Formulation, axes: tuple[str, ...]) -> "UnknownBasis":
        forms = tuple(
            UnknownForm(name, own.positive, tuple(own.of)) for name, own in problem.unknowns.items()
        )
        low, high = np.array([problem.domain.bounds[name] for name in axes]).T
        return cls(forms, axes, low, high, tuple(_DEGREES[len(form.of)] for form in forms))

    @classmethod
    def from_stored(cls, listed: Sequence[Any], bounds: np.ndarray, axes: tuple[str, ...]) -> "UnknownBasis":
        forms = tuple(UnknownForm(name, positive, tuple(of)) for name, positive, of, _ in listed)
        return cls(forms, axes, bounds[0], bounds[1], tuple(own[-1] for own in listed))

    def to_stored(self) -> tuple[list[Any], np.ndarray]:
        listed = [[*form, degree] for form, degree in zip(self.forms, self.degrees, strict=True)]
        return listed, np.array([self.low, self.high])

    @cached_property
    def places(self) -> dict[str, slice]:
        sizes = [
            polynomials.count(len(f.of), degree) for f, degree in zip(self.forms, self.degrees, strict=True)
        ]
        ends = np.cumsum([0, *sizes]).tolist()
        return {form.name: slice(ends[i], ends[i + 1]) for i, form in enumerate(self.forms)}

    @property
    def size(self) -> int:
        return max((place.stop for place in self.places.values()), default=0)

    def packed(self, values: Mapping[str, float]) -> Float[np.ndarray, " size"]:
        vector = np.zeros(self.size)
        for form in self.forms:
            value = values[form.name]
            vector[self.places[form.name].start] = np.log(value) if form.positive and not form.of else value
        return vector

    def constants(self, vector: np.ndarray) -> dict[str, float]:
        entries = {form: float(vector[self.places[form.name].start]) for form in self.forms if not form.of}
        return {
            form.name: float(np.exp(entry)) if form.positive else entry for form, entry in entries.items()
        }

    def shape(self, name: str) -> tuple[list[int], int]:
        """The axes and the degree of an unknown field."""
        number = list(self.places).index(name)
        return [self.axes.index(coordinate) for coordinate in self.forms[number].of], self.degrees[number]

    def table(self, name: str, points: np.ndarray, orders: Orders = ()) -> Float[np.ndarray, "modes m"]:
        """Each mode of an unknown field, or its derivative of these orders along the axes."""
        (own, degree), orders = self.shape(name), orders or (0,) * len(self.axes)
        along = tuple(orders[axis] for axis in own)
        lines = polynomials.lines(polynomials.to_unit(points, self.low, self.high)[:, own], degree)
        scale = np.prod((2 / (self.high - self.low)[own]) ** np.array(along)) * (sum(along) == sum(orders))
        return polynomials.table(lines, along) * scale

    def traced(self, vector: np.ndarray, name: str, points: Float[Array, "n d"]) -> Float[Array, " n"]:
        """An unknown field as pure JAX."""
        own, degree = self.shape(name)
        ends = map(polynomials.fresh, (self.low, self.high))
        unit = polynomials.to_unit(points, *ends)[:, np.array(own)]
        modes = polynomials.products(unit, polynomials.exponents(len(own), degree))
        return jnp.sum(modes * vector[self.places[name]], axis=1)
