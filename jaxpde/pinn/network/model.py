"""The function that is fitted: a network in scaled units, and the unknown coefficients."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import struct
from jaxtyping import Array, Float

from jaxpde.geometry.descriptions import from_description
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.regions import locate
from jaxpde.nn.mlp import MLP
from jaxpde.physics import derivatives
from jaxpde.physics.at import Names, Read
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.linearised import FieldScales
from jaxpde.physics.terms import Joint, Seam, Term
from jaxpde.physics.terms.rows import Row, in_chunks
from jaxpde.pinn.network import host
from jaxpde.pinn.network.host import UNKNOWN_FIELD
from jaxpde.solution.ansatz import UnknownForm
from jaxpde.solution.examination import Examination, examine
from jaxpde.training.machine import on_cpu
from jaxpde.training.storage import with_tuples

# The rows of a family have its ranges in this column, from -1 to 1. They are the network's last inputs.
MEMBER = "member"


@struct.dataclass
class NetworkScales:
    """Inputs are (point - center) / half, and fields offset + size * output.

    An unknown is guess + step * weight, or guess * exp(weight) if positive. A field that varies by less
    than its `floor` counts as varying by that much when residuals are judged.
    """

    center: Float[np.ndarray, " d"]
    half: Float[np.ndarray, " d"]
    offset: Float[np.ndarray, " fields"]
    size: Float[np.ndarray, " fields"]
    floor: Float[np.ndarray, " fields"]
    guess: Mapping[str, Any]
    step: Mapping[str, Any]


@dataclass(frozen=True)
class Regions:
    """The regions that have outputs of their own, so that a field can bend or jump where they meet."""

    description: str = "[]"
    parts: Mapping[str, Domain] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, problem: Formulation) -> "Regions":
        """None, if nothing in the problem depends on them."""
        by_region = any(lookup.parts for lookup in problem.scope.lookups.values())
        parts = problem.regions if by_region or any(isinstance(t, Joint) for t in problem.terms) else {}
        return cls(json.dumps([[name, part.describe()] for name, part in parts.items()]), parts)

    def __iter__(self) -> Iterator[str]:
        return iter(self.parts)

    def locate(self, point: Array) -> Array:
        def on_host(points: Any) -> np.ndarray:
            return locate(self.parts, np.asarray(points)).astype(np.int32)

        index = jax.ShapeDtypeStruct(point.shape[1:], np.int32)
        return jax.pure_callback(on_host, index, jax.lax.stop_gradient(point).T, vmap_method="broadcast_all")


@struct.dataclass
class NetworkAnsatz:
    """`params` has the "network" and, by name, the "unknowns"."""

    params: dict[str, Any]
    scales: NetworkScales
    names: Names = struct.field(pytree_node=False)
    network: nn.Module = struct.field(pytree_node=False)
    unknowns: tuple[UnknownForm, ...] = struct.field(pytree_node=False, default=())
    fused: bool = struct.field(pytree_node=False, default=True)
    regions: Regions = struct.field(pytree_node=False, default=Regions())
    kind: ClassVar[str] = "pinn.solution"

    @property
    def size(self) -> int:
        return sum(np.size(leaf) for leaf in jax.tree.leaves(self.params))

    @property
    def suits_host(self) -> bool:
        """Whether NumPy can stand in for compiled code. On a CPU it is as quick, and starts at once."""
        return self.fused and type(self.network) is MLP and on_cpu()

    @property
    def periodic(self) -> tuple[str, ...]:
        axes = self.network.periodic if isinstance(self.network, MLP) else ()
        return tuple(self.names.coordinates[axis] for axis in axes)

    @property
    def floors(self) -> dict[str, float]:
        """The least variation against which each field's residuals and error are measured."""
        floors = dict(zip(self.names.fields, self.scales.floor, strict=True))
        return floors | {name: 0.1 * self.scales.step[name] for name in self.names.unknown_fields}

    def terms_to_fit(self, problem: Formulation) -> tuple[Term, ...]:
        """Every term but those that the network satisfies by construction."""
        if self.regions.parts:
            count = len(problem.stated)
            return *problem.terms[:count], *problem.smooth_joints, *problem.terms[count:]
        return tuple(term for term in problem.terms if not (isinstance(term, Seam) and self.periodic))

    def examine(
        self,
        problem: Formulation,
        rng: np.random.Generator,
        counts: Mapping[str, int] | None = None,
        horizon: float = 1,
    ) -> Examination:
        """Look at each term on `counts` new points, within the share `horizon` of the time span."""
        rows = {
            term: term.draw_early(
                problem, counts[term.name] if counts else term.points_to_judge, rng, horizon
            )
            for term in self.terms_to_fit(problem)
        }
        half = np.ptp(list(problem.domain.bounds.values()), axis=1) / 2
        return examine(problem, self, rows, FieldScales(self.names, half, self.floors))

    def residual(self, term: Term, known: Mapping[str, Array], row: Row) -> Float[Array, " size"]:
        return term.residual(self.read, row, {**known, **self.constants()})

    def residuals(self, term: Term, known: Mapping[str, Array], rows: Row) -> Float[Array, "rows size"]:
        """`residual` for many rows, in the layout that trains fastest."""

        def of_members(reads: Sequence[Read], point: Array, normal: Array | None, region: Any) -> Array:
            unit = rows[MEMBER].T
            padded = None if normal is None else jnp.vstack([normal, 0 * unit])
            return self.read(reads, jnp.vstack([point, unit]), padded, region)

        return term.residuals(
            of_members if MEMBER in rows else self.read, rows, {**known, **self.constants()}
        )

    def values(
        self, reads: Sequence[Read], points: np.ndarray, normals: Any = None, regions: Any = None
    ) -> Float[np.ndarray, "n reads"]:
        if not self.regions.parts:
            regions = None
        elif regions is None:
            regions = locate(self.regions.parts, points)
        if self.suits_host:
            return host.values(self, reads, points, normals, regions)
        with jax.enable_x64():
            model = jax.device_put(cast(self, "float64"))
            return in_chunks(partial(_read_points, tuple(reads), model), (points, normals, regions))

    def traced(self, points: Float[Array, "n d"]) -> Float[Array, "n fields"]:
        reads = tuple((name, ()) for name in self.names.fields + self.names.unknown_fields)
        return _read_points(reads, cast(self, points.dtype.name), (points, None, None))

    def with_params(self, params: dict[str, Any]) -> "NetworkAnsatz":
        return self.replace(params=params)  # type: ignore[attr-defined]

    def constants(self) -> dict[str, Array]:
        """The unknowns that are one number, in physical units."""
        return {s.name: self._physical(s, self.params["unknowns"][s.name]) for s in self.unknowns if not s.of}

    def read(
        self,
        reads: Sequence[Read],
        point: Float[Array, "d *batch"],
        normal: Array | None = None,
        region: Any = None,
    ) -> Float[Array, "reads *batch"]:
        """Fields and derivatives in physical units, at one point or at columns of points."""
        batched, fuses = point.ndim > 1, self.fused and isinstance(self.network, MLP)
        if batched and not fuses:
            return jax.vmap(partial(self.read, reads), (1, 1, 0), 1)(point, normal, region)
        axes = np.eye(len(point), dtype=point.dtype)
        directions: dict[str, Any] = dict(
            zip(self.names.coordinates, axes[..., None] if batched else axes, strict=False)
        )
        if normal is not None:
            directions[derivatives.NORMAL] = normal
        sources: list[tuple[tuple[str, ...], Callable[[Any], Any], bool]] = [
            (self.names.fields, self._fields, fuses),
            *(((s.name,), partial(self._unknown_field, s), self.fused) for s in self.unknowns if s.of),
        ]
        found: dict[Read, Array] = {}
        for names, function, fused in sources:
            if mine := [(name, derivative) for name, derivative in reads if name in names]:
                wanted = dict.fromkeys(d for _, d in mine)
                path = derivatives.fused if fused else derivatives.nested
                pieces = len(self.regions.parts) if names is self.names.fields else 0
                if batched and len(names) == 1 and not pieces and derivatives.are_several_slopes(wanted):
                    path = derivatives.adjoint
                parts = path(function, point, wanted, directions, self.names.space)
                if pieces:
                    region = self.regions.locate(point) if region is None else region
                    own = jnp.broadcast_to(region, (len(names), *point.shape[1:])).astype(jnp.int32)
                    parts = {d: jax.lax.select_n(own, *jnp.split(part, pieces)) for d, part in parts.items()}
                found |= {(name, d): parts[d][names.index(name)] for name, d in mine}
        return jnp.stack([found[read] for read in reads])

    def _inputs(self, point: Any) -> Any:
        return (point + -self.scales.center) * (1 / self.scales.half)

    def _fields(self, point: Any) -> Any:
        output: Any = self.network.apply({"params": self.params["network"]}, self._inputs(point))
        size, offset = (
            jnp.tile(own, len(self.regions.parts) or 1) for own in (self.scales.size, self.scales.offset)
        )
        return output * size + offset

    def _unknown_field(self, unknown: UnknownForm, point: Any) -> Any:
        columns = [self.names.coordinates.index(name) for name in unknown.of]
        inputs = self._inputs(point) @ np.eye(point.shape[0], dtype=point.dtype)[:, columns]
        return self._physical(
            unknown, UNKNOWN_FIELD.apply({"params": self.params["unknowns"][unknown.name]}, inputs)
        )

    def _physical(self, unknown: UnknownForm, weight: Any) -> Any:
        guess = self.scales.guess[unknown.name]
        if unknown.positive:
            return (weight.exp() if isinstance(weight, derivatives.Jet) else jnp.exp(weight)) * guess
        return weight * self.scales.step[unknown.name] + guess

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A JSON description and the arrays."""
        network: dict[str, Any] = {"module": type(self.network).__name__}
        if isinstance(self.network, MLP):
            network = {
                name: getattr(self.network, name) for name in ("hidden", "outputs", "waves", "periodic")
            }
            network["hidden"] = [int(width) for width in self.network.hidden]
        description = {
            "names": asdict(self.names),
            "network": network,
            "sought": [u._asdict() for u in self.unknowns],
        }
        description["regions"] = json.loads(self.regions.description)
        return description, {"params": self.params, "scales": vars(self.scales)}

    @classmethod
    def from_stored(
        cls, description: Mapping[str, Any], arrays: Mapping[str, Any], network: nn.Module | None = None
    ) -> "NetworkAnsatz":
        if "module" not in description["network"]:
            network = MLP(**with_tuples(description["network"]))
        elif network is None:
            module = description["network"]["module"]
            raise ValueError(
                f"This was trained with your own module. Pass it: jp.load(path, network={module}(...))."
            )
        regions = description.get("regions", [])
        return cls(
            params={"unknowns": {}, **arrays["params"]},
            scales=NetworkScales(**{"guess": {}, "step": {}, **arrays["scales"]}),
            names=Names(**with_tuples(description["names"])),
            network=network,
            unknowns=tuple(UnknownForm(**with_tuples(entry)) for entry in description["sought"]),
            regions=Regions(json.dumps(regions), {name: from_description(part) for name, part in regions}),
        )


@partial(jax.jit, static_argnums=0)
def _read_points(reads: tuple[Read, ...], model: NetworkAnsatz, places: tuple[Any, ...]) -> Array:
    return jax.vmap(partial(model.read, reads))(*places)


def cast(tree: Any, dtype: str) -> Any:
    """Every leaf as a NumPy array of `dtype`, which JAX then keeps, given the matching x64 setting."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, dtype), tree)
