"""The function that patches fit: the fields as piecewise polynomials, and the unknown coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde import polynomials
from jaxpde.drivers.unknowns import UnknownBasis
from jaxpde.geometry import quadrature
from jaxpde.geometry import regions as shapes
from jaxpde.geometry.descriptions import from_description
from jaxpde.geometry.domain import Domain
from jaxpde.patches.basis import compiled
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.layout.layout import Layout
from jaxpde.physics.at import Names, Read
from jaxpde.physics.expansion import expand
from jaxpde.solution.ansatz import UnknownForm


@dataclass(frozen=True, eq=False)
class Patchwork:
    """The boxes' axes are those of `sought`: the coordinates, with time last. `vector` has the unknowns."""

    kind: ClassVar[str] = "patches.solution"

    names: Names
    piecewise: Piecewise
    sought: UnknownBasis
    vector: np.ndarray
    periodic: tuple[str, ...]
    regions: Mapping[str, Domain]

    @classmethod
    def of(cls, layout: Layout, piecewise: Piecewise, vector: np.ndarray | None = None) -> "Patchwork":
        vector = np.zeros(0) if vector is None else vector
        return cls(
            layout.names, piecewise, layout.unknowns, vector, layout.problem.periodic, dict(layout.regions)
        )

    @property
    def unknowns(self) -> tuple[UnknownForm, ...]:
        return self.sought.forms

    def constants(self) -> dict[str, float]:
        return self.sought.constants(self.vector)

    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of boxes that do not overlap within a region, and on each of which it is smooth."""
        columns = [self.sought.axes.index(name) for name in self.names.coordinates]
        return self.piecewise.low[:, columns], self.piecewise.high[:, columns]

    def truncated(self, domain: Domain) -> "Patchwork":
        """Two degrees lower, as a symmetric field lacks every other. A cut box is fitted on its inside."""
        degree, parts = self.piecewise.degree, list(self.regions.values()) or [domain]
        lower = self.piecewise.at_degree(max(degree - 2, 0))
        coefficients = lower.coefficients.copy()
        for box, (low, high) in enumerate(zip(*self.boxes(), strict=True)):
            if not quadrature.is_full(part := parts[lower.regions[box]], low, high):
                rule = quadrature.volume_rule(part, low, high, degree + 1)
                unit = polynomials.to_unit(rule.points, low, high)[:, self._columns]
                table = (
                    polynomials.table(polynomials.lines(unit, degree), (0,) * len(low)) * rule.weights**0.5
                ).T
                wanted = table @ self.piecewise.coefficients[box]
                coefficients[box] = np.linalg.lstsq(table[:, : coefficients.shape[1]], wanted, rcond=None)[0]
        return replace(self, piecewise=lower.with_coefficients(coefficients))

    def values(
        self, reads: Sequence[Read], points: np.ndarray, normals: Any = None, regions: Any = None
    ) -> Float[np.ndarray, "n reads"]:
        expansion = expand(tuple(reads), self.names, self.sought.axes)
        own, regions = self.located(np.asarray(points), regions)
        plain, fields = np.empty((len(expansion.plains), len(own))), len(self.names.fields)
        solved = [number for number, (field, _) in enumerate(expansion.plains) if field < fields]
        plain[solved] = self.piecewise.at([expansion.plains[number] for number in solved], own, regions)
        for number, (field, orders) in enumerate(expansion.plains):
            if field >= fields:
                name = self.names.unknown_fields[field - fields]
                plain[number] = self.vector[self.sought.places[name]] @ self.sought.table(name, own, orders)
        return expansion.to_reads(plain, None if normals is None else normals[:, self._columns]).T

    def traced(self, points: Float[Array, "n d"]) -> Float[Array, "n fields"]:
        own, regions = self.located(points)
        coefficients = jnp.asarray(self.piecewise.coefficients.swapaxes(1, 2))
        columns = [compiled.fields_at(self.piecewise, coefficients, own, regions, 0 * regions)]
        columns += [self.sought.traced(self.vector, name, own)[:, None] for name in self.names.unknown_fields]
        return jnp.concatenate(columns, axis=1)

    def located(self, points: Any, regions: Any = None) -> tuple[Any, Any]:
        """NumPy or JAX points as the boxes take them, and the region of each."""
        library = np if isinstance(points, np.ndarray) else jnp
        own = self._wrapped(points, library)
        if regions is not None:
            return own, np.asarray(regions, int)
        if len(self.regions) < 2:
            return own, library.zeros(len(own), np.int32)
        if library is np:
            return own, self._regions_of(own)
        index = jax.ShapeDtypeStruct(own.shape[:1], np.int32)
        return own, jax.pure_callback(
            self._regions_of, index, jax.lax.stop_gradient(own), vmap_method="expand_dims"
        )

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
        piecewise = self.piecewise.to_arrays()
        return description, {
            "mosaic": piecewise,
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
            Piecewise.from_arrays(arrays["mosaic"]),
            UnknownBasis(forms, tuple(description["axes"]), *arrays["bounds"], degrees),  # type: ignore[call-arg]
            arrays["unknowns"],
            tuple(description["periodic"]),
            {name: from_description(shape) for name, shape in description["regions"]},
        )

    @property
    def _columns(self) -> np.ndarray:
        return np.array([self.names.coordinates.index(name) for name in self.sought.axes])

    def _wrapped(self, points: Any, library: Any) -> Any:
        """In the order of the axes, and within one period."""
        own = points[:, self._columns]
        if not self.periodic:
            return own
        low, high = map(polynomials.fresh, (self.sought.low, self.sought.high))
        beyond = np.isin(self.sought.axes, self.periodic) & ((own < low) | (own > high))
        return library.where(beyond, low + (own - low) % (high - low), own)

    def _regions_of(self, own: np.ndarray) -> np.ndarray:
        table = np.nan_to_num(np.asarray(own, float)).reshape(-1, own.shape[-1])
        columns = dict(zip(self.sought.axes, table.T, strict=True))
        return shapes.locate(self.regions, columns).astype(np.int32).reshape(own.shape[:-1])
