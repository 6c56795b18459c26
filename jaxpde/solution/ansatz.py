"""What a solution needs of the function that was fitted, and of the method that fitted it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, Float

from jaxpde.physics.at import Names, Read


class UnknownForm(NamedTuple):
    """An `Unknown` without its guess: the part that shapes the computation."""

    name: str
    positive: bool
    of: tuple[str, ...]


class Ansatz(Protocol):
    """Fields and their derivatives at points, in physical units: a network, or a set of patches.

    `jp.load` finds the class by its `kind`, and calls its `from_stored(description, arrays)`.
    """

    kind: ClassVar[str]

    @property
    def names(self) -> Names: ...

    @property
    def unknowns(self) -> tuple[UnknownForm, ...]: ...

    @property
    def periodic(self) -> tuple[str, ...]:
        """The coordinates in which it repeats by construction."""

    def values(
        self, reads: Sequence[Read], points: np.ndarray, normals: Any = None, regions: Any = None
    ) -> Float[np.ndarray, "n reads"]:
        """In float64, at points (n, d). An index in `regions` picks a point's side of an interface."""

    def traced(self, points: Float[Array, "n d"]) -> Float[Array, "n fields"]:
        """The fields and then any unknown fields, as pure JAX, in the precision of the points."""

    def constants(self) -> Mapping[str, Any]:
        """The unknowns that are one number."""

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A JSON description and a nested dict of arrays."""
