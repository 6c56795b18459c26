"""How far a quantity of a solution may be from that of the true one."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxpde.geometry.domain import sampled_volume
from jaxpde.physics.fields import pooled, whole
from jaxpde.solution.ansatz import Nodes
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.quantities import Quantity
from jaxpde.solution.sites.site import SiteRule

# A richer solution is taken to have at most half the error, so the step to it is at least half of that.
_PER_STEP_TO_RICHER = 2.0
_SAMPLES = 2048


class Estimator:
    """Compares with a richer or a poorer solution; or else builds on the fields' relative L2 `error`.

    That says nothing of slopes, edges or single points, for which there must also be a truncation.
    """

    def __init__(self, approximation: Approximation, quantity: Quantity, error: Mapping[str, float]) -> None:
        self.approximation, self.quantity, self.error = approximation, quantity, error
        richer = getattr(approximation.ansatz, "richer", None)
        self.factor = 1.0 if richer is None else _PER_STEP_TO_RICHER
        self.second = getattr(approximation.ansatz, "poorer", None) if richer is None else richer
        self.rival = approximation.truncation if self.second is None else self.second

    def obstacle(self, is_volume: bool) -> str | None:
        """Why there is no estimate. A volume is an integral with no edge and no fixed coordinate."""
        reads = self.quantity.formula.reads
        if self.second is not None or not reads:
            return None
        if missing := [whole(name) for name, _ in reads if whole(name) not in self.error]:
            return (
                f"The solve could not estimate the error of {missing[0]!r}, so a quantity of it has none. "
                "Compare with a second solve, by another method or seed."
            )
        if self.rival is None and (not is_volume or any(derivative for _, derivative in reads)):
            return (
                "The error of a network, or of a solve that stopped early, is known only as a mean over the "
                "domain. That does not bound the error of a slope, an edge, a section or a peak. Solve to "
                'convergence with method="elements" or "patches".'
            )
        return None

    def changes(self, nodes: Nodes, values: Float[np.ndarray, "n size"]) -> Float[np.ndarray, "n size"]:
        """The rival's values less the solution's own, which are given."""
        if self.rival is None or not self.quantity.formula.reads:
            return np.zeros_like(values)
        if getattr(self.rival, "mesh", None) is not self.approximation.mesh:
            nodes = nodes._replace(cells=None)
        return self.quantity.of(self.rival).at(nodes) - values

    def of_integral(self, samples: SiteRule, values: np.ndarray) -> Float[np.ndarray, "3 size"]:
        """Sums over some windows, which `combined` takes once they are added up."""
        changes, weights = self.changes(samples.nodes, values), samples.weights
        if self.second is not None:
            by_window = samples.sums(changes, 0)
            return np.array([weights @ changes, np.sum(by_window**2, axis=0), 0 * values[0]])
        # A truncation keeps each box's mean, so its changes would cancel. It is no second opinion on those.
        shifts = self._shifts(samples.nodes, values)
        return np.array([weights @ np.abs(changes), 0 * values[0], weights @ shifts**2])

    def combined(self, sums: Float[np.ndarray, "3 size"], measure: float) -> Float[np.ndarray, " size"]:
        """The windows' scatter guards against a total that cancels by chance.

        The shifts are bounded by Cauchy and Schwarz. With no rival, all the error may lie within the site.
        """
        if self.rival is None and sums[2].any():
            measure = sampled_volume(self.approximation.domain, 16 * _SAMPLES)
        return self.factor * (np.abs(sums[0]) + np.sqrt(sums[1])) + np.sqrt(sums[2] * measure)

    def distance(self, nodes: Nodes, values: Float[np.ndarray, "n 1"]) -> float:
        """From the rival's peak, by nodes round the first. At one point the two may agree by chance."""
        changes = self.changes(nodes, values)
        moved = np.nanmax(values + changes) - values[0, 0]
        return float(np.nanmax([abs(changes[0, 0]), abs(moved), np.sqrt(np.nanmean(changes**2))]))

    def of_peak(self, nodes: Nodes, values: Float[np.ndarray, "n 1"]) -> float:
        if self.obstacle(is_volume=False) or not np.isfinite(values[0, 0]):
            return np.nan
        shift = self._shifts(nodes.take([0]), values[:1]).item() if self.second is None else 0.0
        return self.factor * self.distance(nodes, values) + shift

    def _shifts(self, nodes: Nodes, values: np.ndarray) -> np.ndarray:
        """How far the quantity moves if each thing that it reads is off by its field's error."""
        reads, shifts = self.quantity.reads_at(nodes), np.zeros_like(values)
        for number, (name, derivative) in enumerate(self.quantity.formula.reads):
            moved = reads.copy()
            size = np.abs(reads[:, number]) if derivative else self._variations[name]
            moved[:, number] += self.error.get(whole(name), 0.0) * size
            shifts += np.abs(self.quantity.from_reads(moved, nodes) - values)
        return shifts

    @cached_property
    def _variations(self) -> dict[str, float]:
        names, points = self.approximation.fields, self.approximation.domain.sample(_SAMPLES)
        reads = tuple((name, ()) for name in names)
        values = self.approximation.ansatz.values(
            reads, points, None, self.approximation.scope.locate(points)
        )
        return dict(zip(names, pooled(values.std(axis=0), names), strict=True))
