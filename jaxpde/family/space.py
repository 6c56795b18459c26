"""What a family needs of the method that solves its members. The door passes it in.

Points have the problem's coordinates. A member is the `Ansatz` that the method's scheme gave.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import Array, Float

from jaxpde.drivers.discretisation import Discretisation, Weights
from jaxpde.drivers.scheme import Scheme
from jaxpde.physics.at import Names, Read
from jaxpde.solution.ansatz import Ansatz


class ReducedBasis(Protocol):
    """For each field, `rank` functions on one mesh. The class also has `from_stored(description, arrays)`."""

    @property
    def names(self) -> Names: ...

    @property
    def periodic(self) -> tuple[str, ...]: ...

    def blended(self, shares: Float[np.ndarray, "fields rank"]) -> Ansatz:
        """Each field as that sum of its functions."""

    def values(
        self, reads: Sequence[Read], points: np.ndarray, normals: Any, regions: Any
    ) -> Float[np.ndarray, "n reads rank"]:
        """As an `Ansatz` gives them, for each function."""

    def traced(self, points: Array, shares: Callable[[Array], Array], given: Array, members: Array) -> Array:
        """The fields (n, fields) as pure JAX. Point i is blended by `shares(given)[members[i]]`.

        `shares` maps any rows of `given` to (rows, fields, rank), so it can be called on a part at a time.
        """

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A JSON description and a nested dict of arrays."""


class MemberSpace(Protocol):
    """A mesh that holds all the members so far. It is made from the `Survey` of the whole family."""

    @property
    def scheme(self) -> type[Scheme]:
        """What the drivers solve each member by, from its nearest neighbour as the guess."""

    def __len__(self) -> int:
        """The number of cells. Once that has grown much, the family asks for a new `sample`."""

    def include(self, member: Any) -> None:
        """Hear of a solved member."""

    def numbers(self, member: Any = None) -> int:
        """The weights of a member on its own mesh or, with None, of any member on the common one."""

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Random points that miss no member's finest cells, their regions, and their volumes."""

    def proven(self, scheme: Any, near: Any) -> tuple[Discretisation, Weights] | None:
        """A steady neighbour on its own discretisation, if that is at hand and has served several members.

        The new member is then tried there with no audit, and solved in full if it fails. None will do.
        """

    def mixed(self, member: Any, matrix: Float[np.ndarray, "fields fields"]) -> Any:
        """The member whose row of fields is that one's times the matrix."""

    def reduced_basis(self, columns: Sequence[Sequence[Any]]) -> ReducedBasis:
        """For each field, that field of these members. A shorter list is filled up with zeros."""

    def to_arrays(self, members: Sequence[Any]) -> dict[str, Any]:
        """For a checkpoint, which is slow with many small arrays."""

    def from_arrays(self, arrays: Mapping[str, Any]) -> list[Any]:
        """`arrays` also has the family's own: "places", "estimates", "errors", "asked" and "unbounded"."""
