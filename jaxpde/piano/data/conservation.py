"""What the training data conserves, and how a forecast is made to keep it. All is in standard units."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpde.data.statistics import Statistics
from jaxpde.piano.data.scaling import Units

# A mean's change, beside that of the field: rounding, and the most that noise or sampling may explain.
_ROUNDING, _JITTER = 1e-5, 0.03
_FEWEST_POINTS, _MOST_RUNS = 4, 64


class Levels(NamedTuple):
    """What each history holds: its means, and whether it has each sign."""

    means: Float[Array, "batch 1 *ones c"]
    signed: Bool[Array, "batch 1 *ones c"]


@dataclass(frozen=True)
class Conserved:
    """By channel: the rule of a constant mean, the side of zero that it keeps to, and where zero lies.

    A rule is "cells", "nodes" (which halves the points on a wall), or "" if the mean changes.
    """

    means: tuple[str, ...] = ()
    signs: tuple[int, ...] = ()
    zeros: tuple[float, ...] = ()
    periodic: tuple[bool, ...] = ()

    @classmethod
    def of(
        cls,
        pieces: Float[np.ndarray, "n t *grid c"],
        statistics: Statistics,
        units: Units,
        periodic: tuple[bool, ...],
        inputs: tuple[int, ...],
        whole: bool,
    ) -> "Conserved":
        """Means are sought only on the `whole` of an even grid, where they are integrals."""
        moving = statistics.most > statistics.least
        signs = np.select([statistics.least >= 0, statistics.most <= 0], [1, -1]) * moving
        signs[list(inputs)] = 0
        means = tuple(
            _rule(pieces[:_MOST_RUNS, ..., channel], periodic) if whole and channel not in inputs else ""
            for channel in range(len(signs))
        )
        return cls(means, tuple(signs.tolist()), tuple((-units.mean / units.deviation).tolist()), periodic)

    def shared_with(self, other: "Conserved") -> "Conserved":
        means = tuple(ours if theirs else "" for ours, theirs in zip(self.means, other.means, strict=False))
        signs = tuple(ours * (ours == theirs) for ours, theirs in zip(self.signs, other.signs, strict=False))
        return Conserved(means, signs, self.zeros, self.periodic)

    def described(self, channels: list[str]) -> tuple[str, ...]:
        kinds = {"mean": self.means, "sign": self.signs}
        return tuple(
            f"{kind} of {channels[at]}"
            for kind, own in kinds.items()
            for at in np.flatnonzero(list(map(bool, own)))
        )

    def rules(self, grid: tuple[int, ...]) -> "Rules | None":
        if not self.means:
            return None
        weights = np.stack([_weights(rule, grid, self.periodic) for rule in self.means], axis=-1)
        has_mean = np.array(list(map(bool, self.means)))
        return Rules(weights, has_mean, np.array(self.signs, np.float32), np.array(self.zeros, np.float32))


class Rules(NamedTuple):
    """What is conserved, as arrays, so that models of other data share a compilation."""

    weights: Float[np.ndarray, "*grid c"]
    has_mean: Bool[np.ndarray, " c"]
    signs: Float[np.ndarray, " c"]
    zeros: Float[np.ndarray, " c"]

    def levels(self, windows: Float[Array, "batch window *grid c"]) -> Levels:
        means = jnp.nanmean(self._means(windows), axis=1, keepdims=True)
        # The margin is for the rounding of a true zero.
        crosses = (windows - self.zeros) * self.signs < -1e-6 * (1 + jnp.abs(self.zeros))
        return Levels(means, ~crosses.any(tuple(range(1, windows.ndim - 1)), keepdims=True))

    def imposed(self, frames: Float[Array, "batch frames *grid c"], levels: Levels) -> Array:
        frames = frames + jnp.where(self.has_mean, jnp.nan_to_num(levels.means - self._means(frames)), 0)
        heights = (frames - self.zeros) * self.signs
        lacking = jnp.where(levels.signed & (heights < 0), -heights, 0)
        # What clipping adds to a mean is taken back in proportion, which keeps the sign.
        mass, excess = (jnp.nan_to_num(self._means(own)) for own in (heights + lacking, lacking))
        share = self.has_mean * jnp.minimum(excess / jnp.maximum(mass, 1e-12), 1)
        return frames + self.signs * (lacking - share * jnp.nan_to_num(heights + lacking))

    def _means(self, frames: Array) -> Array:
        space, known = tuple(range(2, frames.ndim - 1)), ~jnp.isnan(frames)
        total = (self.weights * known).sum(space, keepdims=True)
        sums = (self.weights * jnp.where(known, frames, 0)).sum(space, keepdims=True)
        return jnp.where(total > 0, sums / jnp.maximum(total, 1e-6), jnp.nan)


def _weights(rule: str, grid: tuple[int, ...], periodic: tuple[bool, ...]) -> np.ndarray:
    along = [np.ones(size, np.float32) for size in grid]
    for own, wraps in zip(along, periodic, strict=True):
        own[[0, -1]] = 0.5 if rule == "nodes" and not wraps else 1
    return reduce(np.multiply.outer, along)


def _rule(values: Float[np.ndarray, "n t *grid"], periodic: tuple[bool, ...]) -> str:
    """A mean counts as constant if it changes by rounding, or by a little that does not add up over time."""
    grid, frames = values.shape[2:], values.shape[1]
    if np.prod(grid) < _FEWEST_POINTS:
        return ""

    def changes(lag: int, rule: str) -> tuple[Any, Any]:
        starts = np.unique(np.linspace(0, frames - 1 - lag, 8).astype(int))
        change = (values[:, starts + lag] - values[:, starts]).reshape(-1, np.prod(grid)).astype(float)
        change, weights = change[~np.isnan(change).all(axis=1)], _weights(rule, grid, periodic).ravel()
        if not change.size:
            return np.inf, 0
        means = np.nan_to_num(change) @ weights / (~np.isnan(change) @ weights)
        return np.sqrt(np.mean(means**2)), np.sqrt(np.nanmean(change**2))

    lag = max(frames // 2, 1)
    drift, field, rule = min((*changes(lag, rule), rule) for rule in ("cells", "nodes"))
    is_jitter = lag >= 8 and drift < _JITTER * field and drift < 2 * changes(lag // 8, rule)[0]
    return rule if field > 0 and (drift < _ROUNDING * field or is_jitter) else ""
