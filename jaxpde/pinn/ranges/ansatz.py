"""The function that is fitted to a family. Each member is an ordinary network, with its own first bias."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.geometry.regions import locate
from jaxpde.physics import derivatives
from jaxpde.physics.at import Names, Read
from jaxpde.physics.coefficients import Range
from jaxpde.physics.terms.rows import in_chunks
from jaxpde.pinn.network import host
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.solution.ansatz import UnknownForm

_FIRST = "layer_0"
# The phase that the ranges together give each sine at first, in radians.
_FIRST_PHASE = 0.3


@dataclass(frozen=True, eq=False)
class NetworkFamily:
    """`whole` reads the coordinates and then the ranges, each from -1 to 1."""

    kind: ClassVar[str] = "pinn.family"
    unknowns: ClassVar[tuple[UnknownForm, ...]] = ()

    whole: NetworkAnsatz
    ranges: Mapping[str, Range]

    @classmethod
    def around(
        cls, middle: NetworkAnsatz, ranges: Mapping[str, Range], rng: np.random.Generator
    ) -> "NetworkFamily":
        first, scales, count = middle.params["network"][_FIRST], middle.scales, len(ranges)
        added = rng.normal(size=(count, len(first["bias"]))) * _FIRST_PHASE / np.sqrt(count)
        scales = replace(
            scales, center=np.r_[scales.center, [0] * count], half=np.r_[scales.half, [1] * count]
        )
        return cls(_with_first(middle, np.vstack([first["kernel"], added]), first["bias"], scales), ranges)

    @property
    def names(self) -> Names:
        return self.whole.names

    @property
    def periodic(self) -> tuple[str, ...]:
        return self.whole.periodic

    def constants(self) -> dict[str, float]:
        return {}

    def member(self, values: Mapping[str, float]) -> NetworkAnsatz:
        return _member(self.whole, self._to_unit(np.array([values[name] for name in self.ranges]), np))

    def values(
        self, reads: Sequence[Read], points: np.ndarray, normals: Any = None, regions: Any = None
    ) -> Float[np.ndarray, "n reads"]:
        """Points have coordinates and then ranges, and a read may have derivatives along either."""
        coordinates, given = np.split(points, [len(self.names.coordinates)], axis=1)
        if self.whole.regions.parts and regions is None:
            regions = locate(self.whole.regions.parts, coordinates)
        if not any(d in self.ranges for _, derivative in reads for d in derivative):
            inputs = np.hstack([coordinates, self._to_unit(given.T, np).T])
            return host.values(self.whole, reads, inputs, normals, regions)
        with jax.enable_x64():
            read = jax.jit(jax.vmap(partial(self._along_ranges, reads)))
            return in_chunks(read, (coordinates, given, normals, regions))

    def traced(self, points: Float[Array, "n d"], given: Float[Array, "m ranges"], members: Array) -> Array:
        """The fields at points, each of the member that has its number among those `given`."""
        whole = jax.tree.map(lambda leaf: np.asarray(leaf, points.dtype), self.whole)
        reads, units = [(name, ()) for name in self.names.fields], self._to_unit(given.T, jnp).T
        return jax.vmap(lambda point, unit: _member(whole, unit).read(reads, point))(
            points, units[members].astype(points.dtype)
        )

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        description, arrays = self.whole.to_stored()
        return description | {"ranges": [[name, *astuple(own)] for name, own in self.ranges.items()]}, arrays

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Mapping[str, Any]) -> "NetworkFamily":
        ranges = {name: Range(low, high, log=log) for name, low, high, log in description["ranges"]}
        return cls(NetworkAnsatz.from_stored(description, arrays), ranges)

    def _to_unit(self, given: Any, library: Any) -> Any:
        return library.stack(
            [own.to_unit(v, library) for own, v in zip(self.ranges.values(), given, strict=True)]
        )

    def _along_ranges(self, reads: Sequence[Read], place: tuple[Any, ...]) -> Array:
        point, given, normal, region = place
        directions = dict(zip(self.ranges, jnp.eye(len(given), dtype=given.dtype), strict=True))

        def one(name: str, derivative: derivatives.Derivative) -> Array:
            across = tuple(d for d in derivative if d in self.ranges)
            spatial = [(name, tuple(d for d in derivative if d not in self.ranges))]

            def read(given: Array) -> Array:
                return _member(self.whole, self._to_unit(given, jnp)).read(spatial, point, normal, region)

            return derivatives.nested(read, given, [across], directions, ())[across]

        return jnp.concatenate([one(*read) for read in reads])


def _member(whole: NetworkAnsatz, unit: Any) -> NetworkAnsatz:
    first, count = whole.params["network"][_FIRST], len(whole.names.coordinates)
    scales = replace(whole.scales, center=whole.scales.center[:count], half=whole.scales.half[:count])
    # Not a matrix product, which a GPU would round.
    bias = first["bias"] + (unit[:, None] * first["kernel"][count:]).sum(axis=0)
    return _with_first(whole, first["kernel"][:count], bias, scales)


def _with_first(model: NetworkAnsatz, kernel: Any, bias: Any, scales: Any) -> NetworkAnsatz:
    network = model.params["network"] | {_FIRST: {"kernel": kernel, "bias": bias}}
    return replace(model, params=model.params | {"network": network}, scales=scales)
