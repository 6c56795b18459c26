"""The unknown coefficients as one vector: constants, their logarithms if positive, and polynomials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.physics.at import Names
from jaxpde.polynomials import Orders
from jaxpde.solution.ansatz import UnknownForm

# Of an unknown field, by the number of its coordinates.
FIELD_DEGREES = {0: 0, 1: 24, 2: 12, 3: 6, 4: 4}


@dataclass(frozen=True, eq=False)
class Unknowns:
    """An unknown field is one polynomial over the box from `low` to `high`."""

    forms: tuple[UnknownForm, ...]
    axes: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    degrees: tuple[int, ...]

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

    def table(self, name: str, orders: Orders, points: np.ndarray) -> Float[np.ndarray, "modes m"]:
        """A derivative of each mode of an unknown field."""
        own, degree = self.shape(name)
        along = tuple(orders[axis] for axis in own)
        lines = polynomials.lines(polynomials.to_unit(points, self.low, self.high)[:, own], degree)
        scale = np.prod((2 / (self.high - self.low)[own]) ** np.array(along)) * (sum(along) == sum(orders))
        return polynomials.table(lines, along) * scale

    def with_fields(
        self,
        mosaic: Mosaic,
        vector: np.ndarray,
        names: Names,
        plains: Sequence[tuple[int, Orders]],
        points: np.ndarray,
        boxes: np.ndarray,
    ) -> Float[np.ndarray, "plains m"]:
        """Plain derivatives of the mosaic's fields and of the unknown ones, at points in the given boxes."""
        values, fields = np.empty((len(plains), len(points))), len(names.fields)
        own = [number for number, (field, _) in enumerate(plains) if field < fields]
        values[own] = mosaic.within([plains[number] for number in own], points, boxes)
        for number, (field, orders) in enumerate(plains):
            if field >= fields:
                name = names.unknown_fields[field - fields]
                values[number] = vector[self.places[name]] @ self.table(name, orders, points)
        return values
