"""Parameters that are known for each trajectory, as the operator reads them in place of an embedding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from jaxpde.validation import check_choice

_RATIO_FOR_LOGARITHMS = 30


@dataclass(frozen=True)
class KnownParameter:
    """Text names one of the `classes`. Numbers are standardised, by their logarithm if they span decades."""

    name: str
    classes: tuple[str, ...] = ()
    logarithmic: bool = False
    mean: float = 0.0
    deviation: float = 1.0

    @classmethod
    def of(cls, name: str, column: np.ndarray) -> "KnownParameter":
        if column.dtype.kind not in "biuf":
            return cls(name, tuple(np.unique(column.astype(str)).tolist()))
        column = _numbers(name, column)
        logarithmic = bool(0 < _RATIO_FOR_LOGARITHMS * column.min() < column.max())
        column = np.log(column) if logarithmic else column
        return cls(
            name, (), logarithmic, float(column.mean()), float(column.std()) if np.ptp(column) else 1.0
        )

    @property
    def size(self) -> int:
        return len(self.classes) or 1

    def features(self, column: np.ndarray) -> Float[np.ndarray, "n size"]:
        if self.classes:
            for value in np.unique(column.astype(str)).tolist():
                check_choice(self.name, value, self.classes)
            return np.sqrt(self.size) * (column.astype(str)[:, None] == np.array(self.classes))
        column = _numbers(self.name, column)
        if self.logarithmic and column.min() <= 0:
            raise ValueError(f"Parameter {self.name!r} must be above zero, as it was in training.")
        return ((np.log(column) if self.logarithmic else column) - self.mean)[:, None] / self.deviation


def encode(
    known: Sequence[KnownParameter], given: Mapping[str, ArrayLike], n: int
) -> Float[np.ndarray, "n d"]:
    """Rows of about length 1, like an embedding's."""
    parts = [np.zeros((n, 0))]
    for parameter in known:
        if parameter.name not in given:
            raise ValueError(
                f"The model needs the parameter {parameter.name!r}. "
                f"Pass parameters={{{parameter.name!r}: ...}}, or Trajectories that have it."
            )
        column = np.asarray(given[parameter.name])
        if column.shape not in ((), (n,)):
            raise ValueError(
                f"Parameter {parameter.name!r} has the shape {column.shape}. "
                f"Give one value, or one for each of the {n} trajectories."
            )
        parts.append(parameter.features(np.broadcast_to(column, n)))
    rows = np.hstack(parts)
    return (rows / np.sqrt(max(rows.shape[1], 1))).astype(np.float32)


def _numbers(name: str, column: np.ndarray) -> np.ndarray:
    if column.dtype.kind not in "biuf" or not np.isfinite(column).all():
        raise ValueError(f"Parameter {name!r} must be a finite number for each trajectory.")
    return column.astype(float)
