"""The function that patches fit: the fields as a mosaic, and the unknown coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.patches.basis import polynomials
from jaxpde.patches.basis.mosaic import REACH, Mosaic
from jaxpde.patches.basis.reads import expand
from jaxpde.patches.basis.unknowns import Unknowns
from jaxpde.physics import regions as shapes
from jaxpde.physics.at import Names, Read
from jaxpde.physics.domain import Domain
from jaxpde.physics.shapes import from_description
from jaxpde.solution.ansatz import UnknownForm


@dataclass(frozen=True, eq=False)
class Patchwork:
    """The mosaic's axes are those of `sought`: the coordinates, with time last. `vector` has the unknowns."""

    kind: ClassVar[str] = "patches.solution"

    names: Names
    mosaic: Mosaic
    sought: Unknowns
    vector: np.ndarray
    periodic: tuple[str, ...]
    regions: Mapping[str, Domain]

    @property
    def unknowns(self) -> tuple[UnknownForm, ...]:
        return self.sought.forms

    def constants(self) -> dict[str, float]:
        return self.sought.constants(self.vector)

    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of boxes that do not overlap within a region, and on each of which it is smooth."""
        columns = [self.sought.axes.index(name) for name in self.names.coordinates]
        return self.mosaic.low[:, columns], self.mosaic.high[:, columns]

    def values(
        self, reads: Sequence[Read], points: np.ndarray, normals: Any = None, regions: Any = None
    ) -> Float[np.ndarray, "n reads"]:
        expansion, own = expand(tuple(reads), self.names, self.sought.axes), self._wrapped(points, np)
        boxes = self.mosaic.tree.find(
            own, self._regions_of(own) if regions is None else np.asarray(regions, int)
        )
        plain = self.sought.with_fields(self.mosaic, self.vector, self.names, expansion.plains, own, boxes)
        return expansion.to_reads(plain, None if normals is None else normals[:, self._columns]).T

    def read(self, reads: Sequence[Read], point: Array, normal: Array | None = None) -> Array:
        expansion, mosaic, sought = (
            expand(tuple(reads), self.names, self.sought.axes),
            self.mosaic,
            self.sought,
        )
        own, region = self._wrapped(point[None], jnp), jnp.zeros(1, jnp.int32)
        if len(self.regions) > 1:
            region = jax.pure_callback(
                self._regions_of, region, jax.lax.stop_gradient(own), vmap_method="expand_dims"
            )
        box, plain = mosaic.tree.find(own, region, jnp)[0], []
        low, high, coefficients = (
            jnp.asarray(part)[box] for part in (mosaic.low, mosaic.high, mosaic.coefficients)
        )
        for field, orders in expansion.plains:
            if field < len(self.names.fields):
                plain.append(_polynomial(coefficients[:, field], mosaic.degree, orders, own[0], low, high))
                continue
            name = self.names.unknown_fields[field - len(self.names.fields)]
            axes, degree = sought.shape(name)
            along = tuple(orders[axis] for axis in axes)
            place = own[0, np.array(axes)], sought.low[axes], sought.high[axes]
            plain.append(
                _polynomial(self.vector[sought.places[name]], degree, along, *place)
                * (sum(along) == sum(orders))
            )
        values: list[Any] = [0.0] * len(reads)
        for read, number, along in expansion.entries:
            values[read] += plain[number] * (
                normal[self._columns[list(along)]].prod() if along and normal is not None else 1
            )
        return jnp.stack(values)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        description = {
            "names": asdict(self.names),
            "axes": self.sought.axes,
            "unknowns": [
                [*form, degree] for form, degree in zip(self.sought.forms, self.sought.degrees, strict=True)
            ],
            "periodic": self.periodic,
            "regions": [[name, shape.describe()] for name, shape in self.regions.items()],
        }
        mosaic = self.mosaic.to_arrays()
        return description, {
            "mosaic": mosaic,
            "unknowns": self.vector,
            "bounds": np.array([self.sought.low, self.sought.high]),
        }

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Mapping[str, Any]) -> "Patchwork":
        forms = tuple(
            UnknownForm(name, positive, tuple(of)) for name, positive, of, _ in description["unknowns"]
        )
        degrees = tuple(degree for *_, degree in description["unknowns"])
        return cls(
            Names(**{name: tuple(value) for name, value in description["names"].items()}),
            Mosaic.from_arrays(arrays["mosaic"]),
            Unknowns(forms, tuple(description["axes"]), *arrays["bounds"], degrees),  # type: ignore[call-arg]
            arrays["unknowns"],
            tuple(description["periodic"]),
            {name: from_description(shape) for name, shape in description["regions"]},
        )

    @property
    def _columns(self) -> np.ndarray:
        return np.array([self.names.coordinates.index(name) for name in self.sought.axes])

    def _wrapped(self, points: Any, library: Any) -> Any:
        """In the order of the axes, and within one period."""
        own, low, high = points[:, self._columns], self.sought.low, self.sought.high
        if not self.periodic:
            return own
        beyond = np.isin(self.sought.axes, self.periodic) & ((own < low) | (own > high))
        return library.where(beyond, low + (own - low) % (high - low), own)

    def _regions_of(self, own: np.ndarray) -> np.ndarray:
        if len(self.regions) < 2:
            return np.zeros(own.shape[:-1], np.int32)
        columns = dict(
            zip(self.sought.axes, np.asarray(own, float).reshape(-1, own.shape[-1]).T, strict=True)
        )
        return shapes.locate(self.regions, columns).astype(np.int32).reshape(own.shape[:-1])


def _polynomial(
    coefficients: Any, degree: int, orders: polynomials.Orders, point: Array, low: Any, high: Any
) -> Array:
    unit = jnp.clip(polynomials.to_unit(point, low, high), -REACH, REACH)  # type: ignore[arg-type]
    lines = [jnp.ones_like(unit), unit]
    for n in range(1, degree):
        lines.append(((2 * n + 1) * unit * lines[n] - n * lines[n - 1]) / (n + 1))
    along = jnp.stack(lines[: degree + 1], axis=1) * np.sqrt(2 * np.arange(degree + 1) + 1)
    product = partial(jnp.matmul, precision="highest")
    modes = jnp.ones(len(coefficients))
    for axis, (order, powers) in enumerate(
        zip(orders, polynomials.exponents(len(orders), degree).T, strict=True)
    ):
        line = product(along[axis], polynomials.derivative(degree, order)) if order else along[axis]
        modes = modes * line[powers] * (2 / (high - low)[axis]) ** order
    return jnp.sum(modes * coefficients)
