"""Points within a box, in its own coordinates from -1 to 1, with the modes' values there."""

from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.polynomials import Orders

_LARGEST_KEPT_TABLE = 8192  # numbers; keeping larger ones would fill the memory
_IN_USE: "WeakValueDictionary[tuple, Samples]" = WeakValueDictionary()


class Samples:
    """The weights sum to one. Boxes with the same points share one object, and so its tables."""

    def __init__(
        self, degree: int, unit: np.ndarray, weights: np.ndarray, normals: np.ndarray | None
    ) -> None:
        self.degree, self.unit, self.weights, self.normals = degree, unit, weights / weights.sum(), normals
        self.shared = False
        self._moments: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._tables: dict[Orders, np.ndarray] = {}

    @staticmethod
    def of(
        degree: int, unit: np.ndarray, weights: np.ndarray, normals: np.ndarray | None = None
    ) -> "Samples":
        fresh = Samples(degree, unit, weights, normals)
        parts = unit, fresh.weights, np.zeros(0) if normals is None else normals
        found = _IN_USE.setdefault((degree, unit.shape, *((p.round(13) + 0).tobytes() for p in parts)), fresh)
        found.shared = found is not fresh
        return found

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def values(self) -> Float[np.ndarray, "modes m"]:
        return polynomials.table(self._lines, (0,) * self.unit.shape[1])

    def table(self, orders: Orders) -> Float[np.ndarray, "modes m"]:
        if not any(orders):
            return self.values
        if (table := self._tables.get(orders)) is None:
            table = polynomials.table(self._lines, orders)
            if self.shared or table.size <= _LARGEST_KEPT_TABLE:
                self._tables[orders] = table
        return table

    def moments(self, degrees: int) -> tuple[Float[np.ndarray, "m k"], np.ndarray]:
        """The orthonormal polynomials of so many degrees, in weighted values, and each one's degree."""
        if degrees not in self._moments:
            basis, dimension = np.zeros((len(self), 0)), self.unit.shape[1]
            found: list[int] = []
            for degree in range(degrees):
                modes = slice(polynomials.count(dimension, degree - 1), polynomials.count(dimension, degree))
                new = (self.values[modes] * np.sqrt(self.weights)).T
                directions, sizes, _ = np.linalg.svd(new - basis @ (basis.T @ new), full_matrices=False)
                # On an edge, most modes repeat or nearly repeat the lower ones.
                basis = np.hstack([basis, directions[:, sizes > 1e-3]])
                found += [degree] * (basis.shape[1] - len(found))
            self._moments[degrees] = basis, np.array(found)
        return self._moments[degrees]

    @cached_property
    def _lines(self) -> np.ndarray:
        return polynomials.lines(self.unit, self.degree)


def over_time(space: Samples, when: float | None, extra: int = 0, most: float = np.inf) -> Samples:
    """The same points at one time, or at Gauss times, of which a random `most` in all are kept."""
    nodes, shares = (
        polynomials.gauss(space.degree + 1 + extra) if when is None else (np.array([when]), np.ones(1))
    )
    total = len(space) * len(nodes)
    kept = np.arange(total) if total <= most else np.random.default_rng(extra).permutation(total)[: int(most)]
    place, time = np.divmod(kept, len(nodes))
    unit, normals = np.column_stack([space.unit[place], nodes[time]]), None
    if space.normals is not None:
        normals = np.column_stack([space.normals[place], np.zeros(len(kept))])
    elif when is not None:
        normals = np.zeros_like(unit)
        normals[:, -1] = np.sign(when)
    return Samples.of(space.degree, unit, space.weights[place] * shares[time], normals)
