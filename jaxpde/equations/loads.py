"""What the engineering problems share: values on named boundaries."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxpde.equations.axes import COMPONENTS, on_the_axis
from jaxpde.geometry.domain import Domain
from jaxpde.physics.coefficients import ByRegion
from jaxpde.solution import Solution
from jaxpde.validation import check_choice, check_mapping

Function = Callable[[Any, Any], Any]


class Loads:
    """Gathers values into `coefficients`, so that each can be a table, an unknown, or changed later.

    `axis` has the boundaries that lie on r = 0, which are no surface of the body and are never `free`.
    """

    def __init__(self, domain: Domain, **coefficients: Any) -> None:
        self.coefficients = coefficients
        self._boundaries = [name for name in domain.boundaries if name not in ("t_min", "t_max")]
        self._shares = on_the_axis(domain, self._boundaries)
        self.axis = [name for name, share in self._shares.items() if share == 1]
        self.free = [name for name in self._boundaries if name not in self.axis]

    @property
    def reaches_axis(self) -> bool:
        return any(self._shares.values())

    def scalar(self, name: str, value: Any) -> Function:
        if is_function(value):
            return value
        if isinstance(value, ByRegion) and any(map(is_function, value.values.values())):
            return self._by_region(name, value.values)
        self.coefficients[name] = value
        return lambda at, c: c[name]

    def vector(self, name: str, value: Any, axes: Sequence[str]) -> Function:
        if isinstance(value, Solution):
            if lacking := [COMPONENTS[axis] for axis in axes if COMPONENTS[axis] not in value.fields]:
                raise ValueError(f"{name} takes a vector, and this solution has no field {lacking[0]!r}.")
            parts = [self.scalar(f"{name}_{COMPONENTS[axis]}", value) for axis in axes]
            return lambda at, c: [part(at, c) for part in parts]
        if not callable(value):
            if not hasattr(value, "__len__") or isinstance(value, Mapping) or len(value) != len(axes):
                raise ValueError(f"{name} needs one value for each of {', '.join(axes)}, not {value!r}.")
            parts = [self.scalar(f"{name}_{axis}", own) for axis, own in zip(axes, value, strict=True)]
            return lambda at, c: [part(at, c) for part in parts]
        return value

    def on_edges(
        self, what: str, given: Mapping[str, Any] | None, symmetry: Any = ...
    ) -> Iterable[tuple[str, Any]]:
        """The entries of a dict by boundary. Those boundaries are no longer `free`.

        `symmetry` is the value that holds on the axis anyway, and so the only one that it takes.
        """
        check_mapping(what, given := {} if given is None else given, '{"x_min": ...}')
        for edge in given:
            check_choice(f"boundary in {what}:", edge, self._boundaries)
            if edge in self.axis and not np.array_equal(given[edge], symmetry):
                raise ValueError(
                    f"The boundary {edge!r} is the axis r = 0, which is no surface. Leave it out of {what}."
                )
        self.free = [edge for edge in self.free if edge not in given]
        return [(edge, value) for edge, value in given.items() if edge not in self.axis]

    def check_holdable(self, edge: str) -> None:
        """A load vanishes on the axis with its factor r, but a value that is held would pin the axis too."""
        if self._shares.get(edge):
            raise ValueError(
                f"The boundary {edge!r} lies partly on the axis r = 0, where nothing can be held. "
                "Give the edge on the axis a name of its own."
            )

    def _by_region(self, name: str, values: Mapping[str, Any]) -> Function:
        """A `ByRegion` holds no functions, so one with the regions' numbers picks among them."""
        parts = [self.scalar(f"{name}_{region}", own) for region, own in values.items()]
        numbers = ByRegion({region: number for number, region in enumerate(values)})
        picked = self.scalar(f"region_of_{name}", numbers)
        return lambda at, c: sum(
            jnp.where(picked(at, c) == number, part(at, c), 0.0) for number, part in enumerate(parts)
        )


def is_function(value: Any) -> bool:
    """Of `at` and `c`. A solution is called in another way, and is a coefficient."""
    return callable(value) and not isinstance(value, Solution)


def check_apart(**groups: Iterable[str] | None) -> None:
    """Refuse a boundary that is in the first group and in another."""
    (first, fixed), *others = groups.items()
    for name, edges in others:
        if both := [edge for edge in edges or () if edge in (fixed or ())]:
            raise ValueError(f"The boundary {both[0]!r} is in both {first} and {name}. Keep one.")
