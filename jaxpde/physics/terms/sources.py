"""What a coefficient may be computed from at each place: another problem's solution, or a function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxpde.geometry.domain import Domain
from jaxpde.physics.at import Names
from jaxpde.physics.conditions import Residual
from jaxpde.physics.fields import whole
from jaxpde.physics.recorded.recording import Axis, Input, Recording, record

Leaf = Callable[[str], Array]


class Source(Protocol):
    def __call__(self, leaf: Leaf, point: Array, region: Array) -> Array: ...

    def is_beyond(self, points: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class FieldSource:
    """The field `name` of a solution's approximation, whose coordinates are these `axes` of a point.

    One that `shares_regions` with the problem is read on the right side of a joint.
    """

    approximation: Any
    name: str
    axes: tuple[int, ...]
    shares_regions: bool

    @classmethod
    def of(
        cls, name: str, solution: Any, coordinates: tuple[str, ...], regions: Mapping[str, Domain]
    ) -> "FieldSource":
        """Of several fields, the one that is called as the coefficient is, or as its name ends: "start_u"."""
        approximation, fields = solution.approximation, solution.approximation.fields
        picked = next((own for own in (name, name.rpartition("_")[2]) if own in fields), None)
        if approximation.ranged or hasattr(solution, "nearest_member"):
            raise ValueError(f"Coefficient {name!r} is a whole family. Solve the member that you want.")
        if extra := [own for own in solution.domain.coordinates if own not in coordinates]:
            raise ValueError(
                f"Coefficient {name!r} is a solution over {extra[0]!r}, which this problem does not have. "
                f"Read it at one value in a function, as by solution.function({extra[0]}=..., ...)."
            )
        if not picked and any(own != whole(own) for own in fields):
            raise ValueError(
                f"Coefficient {name!r} is a complex solution. Read it in a function, by solution.function."
            )
        if len(fields) > 1 and not picked:
            raise ValueError(
                f"Coefficient {name!r} is a solution with the fields {', '.join(fields)}. Give the "
                f"coefficient the name of the one that you want, or end it with that, as {name}_{fields[0]}."
            )
        if not np.isfinite(max(solution.report.error.values(), default=0.0)):
            raise ValueError(f"Coefficient {name!r} is a solve that failed. {solution.report.reason}")
        mine, theirs = (
            [part.describe() for part in own.values()] for own in (regions, solution.scope.regions)
        )
        axes = tuple(map(coordinates.index, solution.domain.coordinates))
        return cls(approximation, picked or fields[0], axes, bool(mine) and mine == theirs)

    def __call__(self, leaf: Leaf, point: Array, region: Array) -> Array:
        ansatz, own = self.approximation.ansatz, point[np.array(self.axes)]
        if not (hasattr(ansatz, "mesh") or hasattr(ansatz, "boxes")):
            return ansatz.traced(own[None])[0, self.approximation.fields.index(self.name)]
        # Polynomials on cells take longer to compile than they ever take to evaluate on the host.
        return _on_host(
            _Reading(self, (), point.dtype), jnp.append(own, region if self.shares_regions else 0)
        )

    @cached_property
    def digest(self) -> str:
        from jaxpde.training.checkpoints import fingerprint

        return fingerprint(self.approximation.ansatz.to_stored()[1])

    def is_beyond(self, points: np.ndarray) -> np.ndarray:
        return ~self.approximation.holds(points[:, self.axes])


@dataclass(frozen=True, repr=False)
class _Reading:
    """A derivative of a source, at rows of a point and its region.

    They pass as raw words, since a thread that runs a callback may not know that x64 is on, and would round.
    """

    source: FieldSource
    along: tuple[str, ...]
    dtype: Any

    def __call__(self, words: np.ndarray) -> np.ndarray:
        source, given = self.source, np.ascontiguousarray(words).view(self.dtype)
        rows = np.nan_to_num(given.astype(float)).reshape(-1, len(source.axes) + 1)
        regions = rows[:, -1].astype(int) if source.shares_regions else None
        values = source.approximation.ansatz.values([(source.name, self.along)], rows[:, :-1], None, regions)
        return np.ascontiguousarray(values, self.dtype).reshape(*words.shape[:-1], 1).view(np.uint16)

    def __repr__(self) -> str:
        """A program's text is what its compiled code and its checkpoints are known by."""
        return f"{self.source.name} {self.along} {self.source.shares_regions} of {self.source.digest}"


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _on_host(reading: _Reading, row: Array) -> Array:
    words = jax.lax.bitcast_convert_type(row, np.uint16)
    shape = jax.ShapeDtypeStruct(words.shape[1:], np.uint16)
    found = jax.pure_callback(reading, shape, words.ravel(), vmap_method="expand_dims")
    return jax.lax.bitcast_convert_type(found, row.dtype)


@_on_host.defjvp
def _on_host_jvp(reading: _Reading, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (row,), (change,) = primals, tangents
    slopes = [
        _on_host(replace(reading, along=tuple(sorted((*reading.along, name)))), row)
        for name in reading.source.approximation.domain.coordinates
    ]
    return _on_host(reading, row), jnp.stack(slopes) @ change[:-1]


@dataclass(frozen=True)
class RecordedSource:
    """A function of the place and of the `others`, which are the lookups of coefficients."""

    recording: Recording
    coordinates: tuple[str, ...]
    others: tuple[tuple[str, Any], ...]

    def __call__(self, leaf: Leaf, point: Array, region: Array) -> Array:
        def fetch(key: Input) -> Array:
            if isinstance(key, Axis):
                return point[self.coordinates.index(key.name)]
            return dict(self.others)[str(key)](leaf, point, region)

        return self.recording.expression(-1, fetch)

    def is_beyond(self, points: np.ndarray) -> np.ndarray:
        return np.zeros(len(points), bool)


@dataclass(eq=False)
class Profile:
    """A function of `at` and `c` that reads no field, as a coefficient. It is recorded when first used."""

    name: str
    function: Residual
    _recording: Recording | None = field(default=None, repr=False)

    def source(
        self, coordinates: tuple[str, ...], lookups: Mapping[str, Any], leaves: Mapping[str, Any]
    ) -> RecordedSource:
        if not self._recording:
            shapes = {
                name: () if own.axes else np.shape(leaves.get(name, 0)) for name, own in lookups.items()
            }
            try:
                self._recording = record(self._number, Names(coordinates, ("field",)), shapes, False)
            except Exception as error:  # whatever a user's function raises is a fault in their input
                raise ValueError(
                    f"{self.name} must be a function f(at, c) of the place that gives one number, written "
                    f"with jax.numpy. It failed: {str(error).splitlines()[0]}"
                ) from error
        read = (key for key in self._recording.needs(-1) if isinstance(key, str))
        return RecordedSource(self._recording, coordinates, tuple((name, lookups[name]) for name in read))

    def _number(self, at: Any, c: Any) -> Array:
        return jnp.asarray(self.function(at, c), float).reshape(())
