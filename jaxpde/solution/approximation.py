"""An ansatz on its domain: all that a question to a solution needs."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry.domain import Domain
from jaxpde.geometry.pointset import Columns
from jaxpde.physics.conditions import Residual
from jaxpde.physics.terms.scope import Scope
from jaxpde.solution.ansatz import Ansatz
from jaxpde.solution.grids import columns_of
from jaxpde.solution.quantities import Quantity
from jaxpde.training.machine import check_fits

# The share of the domain's extent by which a point may lie beyond it.
MARGIN = 0.01


@dataclass(frozen=True, eq=False)
class Approximation:
    """`interfaces` has the pairs of regions that each joins.

    The domain's last coordinates may be `ranged` constants, as those of a whole family are.
    """

    domain: Domain
    scope: Scope
    ansatz: Ansatz
    interfaces: Mapping[str, Any] = field(default_factory=dict)
    ranged: tuple[str, ...] = ()

    @property
    def fields(self) -> tuple[str, ...]:
        return self.ansatz.names.fields + self.ansatz.names.unknown_fields

    def quantity(self, function: Residual, on_edge: bool = False) -> Quantity:
        return Quantity(function, self.scope, self.ansatz, on_edge, self.ranged)

    def at(
        self, function: Callable[[np.ndarray], np.ndarray], size: int, coordinates: Mapping[str, ArrayLike]
    ) -> list[np.ndarray]:
        """The columns of `function(points)`, each in the shape to which the coordinates broadcast."""
        names, given = self.domain.coordinates, columns_of(self.domain, coordinates)
        if missing := [name for name in names if name not in given]:
            raise ValueError(f"The solution needs every coordinate, and {missing[0]!r} is missing.")
        self._warn_if_beyond(given)
        try:
            columns = np.broadcast_arrays(*(given[name] for name in names))
        except ValueError:
            shapes = ", ".join(f"{name} {given[name].shape}" for name in names)
            raise ValueError(
                f"The shapes {shapes} do not broadcast. For a grid, pass {names[0]}[:, None]."
            ) from None
        count = columns[0].size
        check_fits(
            f"Evaluating {count:,} points", 8 * count * (len(names) + 2 * size), "Ask for one part at a time."
        )
        values = function(np.stack(columns, axis=-1).reshape(count, -1)) if count else np.zeros((0, size))
        return [column.reshape(columns[0].shape) for column in values.T]

    def _warn_if_beyond(self, columns: Columns) -> None:
        for name, (low, high) in self.domain.bounds.items():
            beyond = np.abs(columns[name] - (low + high) / 2) > (0.5 + MARGIN) * (high - low)
            if name not in self.ansatz.periodic and beyond.any():
                warnings.warn(
                    f"{name} = {columns[name][beyond][0]:.6g} lies beyond the domain's {low:.6g} to "
                    f"{high:.6g}, where the values mean nothing. Solve on a larger domain.",
                    stacklevel=4,
                )
