"""Between physical units, standard units, and what the networks read and write."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_SAMPLED_VALUES = 2_000_000


class Units(NamedTuple):
    """Each channel's mean and deviation, applied on the host in float64 so that an offset costs no digits."""

    mean: Float[np.ndarray, " c"]
    deviation: Float[np.ndarray, " c"]

    @classmethod
    def of(cls, values: np.ndarray, standardize: bool) -> "Units":
        if not standardize:
            return cls(np.zeros(values.shape[-1]), np.ones(values.shape[-1]))
        axes = tuple(range(values.ndim - 1))
        varies = values.max(axes) > values.min(axes)
        return cls(values.mean(axes, float), np.where(varies, values.std(axes, float), 1))

    def to_standard(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.mean) / self.deviation).astype(np.float32)

    def to_physical(self, values: np.ndarray) -> np.ndarray:
        return values * self.deviation + self.mean


class Changes(NamedTuple):
    """The typical size of a difference from a window's last frame, in standard units."""

    before: Float[Array, "window c"]
    after: Float[Array, "window c"]

    @classmethod
    def of(cls, values: np.ndarray, window: int) -> "Changes":
        n, frames = values.shape[:2]
        count = max(_SAMPLED_VALUES // values[0, : window + 1].size, 16)
        generator = np.random.default_rng(0)
        runs, starts = generator.integers(n, size=count), generator.integers(frames - window, size=count)
        windows = values[runs[:, None], starts[:, None] + np.arange(window + 1)]
        differences = windows[:, 1:] - windows[:, :1]
        by_lag = np.sqrt(np.mean(differences**2, (0, *range(2, values.ndim - 1)), float)).astype(np.float32)
        before = np.concatenate([by_lag[: window - 1][::-1], np.ones_like(by_lag[:1])])
        return cls(jnp.asarray(np.where(before > 0, before, 1)), jnp.asarray(by_lag))


def to_features(windows: Float[Array, "batch window *space c"], changes: Changes | None = None) -> Array:
    """Frames as channels. With `changes`, all but the last become differences from it."""
    frames = jnp.moveaxis(windows, 1, -2)
    if changes is not None:
        is_earlier = np.arange(windows.shape[1])[:, None] < windows.shape[1] - 1
        frames = (frames - is_earlier * frames[..., -1:, :]) / changes.before
    return frames.reshape(*frames.shape[:-2], -1)


def from_features(
    features: Array, windows: Float[Array, "batch window *space c"], changes: Changes | None
) -> Float[Array, "batch window *space c"]:
    """The frames that follow `windows`, from a network's output."""
    frames = features.reshape(*features.shape[:-1], windows.shape[1], -1)
    if changes is not None:
        frames = windows[:, -1, ..., None, :] + frames * changes.after
    return jnp.moveaxis(frames, -2, 1)
