"""What a term reads, as sums of plain derivatives: a Laplacian and a normal derivative have several."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from jaxtyping import Float

from jaxpde.physics.at import Names, Read
from jaxpde.physics.derivatives import LAPLACIAN, NORMAL
from jaxpde.polynomials import Orders


@dataclass(frozen=True, eq=False)
class Expansion:
    """`plains` has a field's number and an order for each axis. Unknown fields are numbered last.

    An entry adds a plain derivative to a read, times the normal's components along some axes.
    """

    reads: int
    plains: tuple[tuple[int, Orders], ...]
    entries: tuple[tuple[int, int, tuple[int, ...]], ...]

    def to_reads(self, plain: Float[np.ndarray, "plains m"], normals: np.ndarray | None) -> np.ndarray:
        values = np.zeros((self.reads, plain.shape[1]))
        for read, number, along in self.entries:
            values[read] += plain[number] * _product(normals, along)
        return values

    def to_plain(self, slopes: Float[np.ndarray, "size reads m"], normals: np.ndarray | None) -> np.ndarray:
        plain = np.zeros((len(slopes), len(self.plains), slopes.shape[2]))
        for read, number, along in self.entries:
            plain[:, number] += slopes[:, read] * _product(normals, along)
        return plain


@cache
def expand(reads: tuple[Read, ...], names: Names, axes: tuple[str, ...]) -> Expansion:
    fields = names.fields + names.unknown_fields
    plains: dict[tuple[int, Orders], int] = {}
    entries = []
    for read, (name, derivative) in enumerate(reads):
        for directions in [(c, c) for c in names.space] if derivative == LAPLACIAN else [derivative]:
            options = [range(len(axes)) if d == NORMAL else [axes.index(d)] for d in directions]
            for taken in product(*options):
                plain = fields.index(name), tuple(taken.count(axis) for axis in range(len(axes)))
                along = tuple(axis for axis, d in zip(taken, directions, strict=True) if d == NORMAL)
                entries.append((read, plains.setdefault(plain, len(plains)), along))
    return Expansion(len(reads), tuple(plains), tuple(entries))


def _product(normals: np.ndarray | None, along: tuple[int, ...]) -> np.ndarray | float:
    return 1.0 if normals is None or not along else normals[:, along].prod(axis=1)
