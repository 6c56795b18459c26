"""Between physical units, standard units, and what the networks read and write."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.data.statistics import Statistics

_SAMPLED_VALUES = 2_000_000


class Units(NamedTuple):
    """Each channel's mean and deviation, applied on the host in float64 so that an offset costs no digits."""

    mean: Float[np.ndarray, " c"]
    deviation: Float[np.ndarray, " c"]

    @classmethod
    def of(cls, statistics: Statistics, standardize: bool) -> "Units":
        if not standardize:
            return cls(np.zeros_like(statistics.mean), np.ones_like(statistics.mean))
        return cls(statistics.mean, np.where(statistics.most > statistics.least, statistics.deviation, 1))

    def to_standard(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.mean) / self.deviation).astype(np.float32)

    def parted(self, inputs: tuple[int, ...]) -> tuple["Units", "Units"]:
        """Those of the channels that are forecast, and of those that are given."""
        means, deviations = (separated(own, inputs) for own in self)
        return Units(means[0], deviations[0]), Units(means[1], deviations[1])

    def to_physical(self, values: np.ndarray) -> np.ndarray:
        return values * self.deviation + self.mean


class ChangeSizes(NamedTuple):
    """The typical size of a difference from a window's last frame, in standard units."""

    before: Float[Array, "window c"]
    after: Float[Array, "window c"]

    @classmethod
    def of(cls, values: np.ndarray, window: int) -> "ChangeSizes":
        n, frames = values.shape[:2]
        count = max(_SAMPLED_VALUES // values[0, : window + 1].size, 16)
        generator = np.random.default_rng(0)
        runs, starts = generator.integers(n, size=count), generator.integers(frames - window, size=count)
        windows = values[runs[:, None], starts[:, None] + np.arange(window + 1)]
        differences = windows[:, 1:] - windows[:, :1]
        by_lag = np.sqrt(mean_where_known(differences**2, (0, *range(2, values.ndim - 1)))).astype(np.float32)
        before = np.concatenate([by_lag[: window - 1][::-1], np.ones_like(by_lag[:1])])
        return cls(jnp.asarray(np.where(before > 0, before, 1)), jnp.asarray(by_lag))


def mean_where_known(values: np.ndarray, axis: tuple[int, ...]) -> np.ndarray:
    """The mean of what is not NaN, or zero if nothing is."""
    known = ~np.isnan(values)
    return values.sum(axis, float, where=known) / np.maximum(known.sum(axis), 1)


def separated(frames: Any, inputs: tuple[int, ...]) -> tuple[Any, Any]:
    """The channels that are forecast, and those that are given."""
    if not inputs:
        return frames, frames[..., :0]
    return frames[..., np.setdiff1d(np.arange(frames.shape[-1]), inputs)], frames[..., np.array(inputs)]


def joined(states: Array, given: Array, inputs: tuple[int, ...]) -> Array:
    """The inverse of `separated`."""
    if not inputs:
        return states
    others = np.setdiff1d(np.arange(states.shape[-1] + len(inputs)), inputs)
    return jnp.concatenate([states, given], axis=-1)[..., np.argsort([*others, *inputs])]


def latest(histories: np.ndarray) -> Float[np.ndarray, "batch 1 *space c"]:
    """The last value that is known at each point: what persistence forecasts."""
    age = np.argmax(~np.isnan(histories[:, ::-1]), axis=1, keepdims=True)
    return np.take_along_axis(histories[:, ::-1], age, axis=1)


def held(inputs: np.ndarray) -> np.ndarray:
    """With each empty frame, as after the end of a short case, replaced by the last one that is there."""
    there = ~np.isnan(inputs).all(axis=tuple(range(2, inputs.ndim))) if inputs.size else None
    if there is None or there.all():
        return inputs
    sources = np.maximum.accumulate(np.where(there, np.arange(inputs.shape[1]), 0), axis=1)
    return inputs[np.arange(len(inputs))[:, None], sources]


def filled(windows: Float[Array, "batch window *space c"]) -> tuple[Array, Array]:
    """With each gap closed by the frame before it, or else after it; and where all frames lack a value."""
    for reverse in False, True:
        windows = jax.lax.associative_scan(
            lambda a, b: jnp.where(jnp.isnan(b), a, b), windows, reverse, axis=1
        )
    absent = jnp.isnan(windows)
    return jnp.where(absent, 0, windows), absent


def to_features(windows: Float[Array, "batch window *space c"], changes: ChangeSizes | None = None) -> Array:
    """Frames as channels. With `changes`, all but the last become differences from it."""
    frames = jnp.moveaxis(windows, 1, -2)
    if changes is not None:
        is_earlier = np.arange(windows.shape[1])[:, None] < windows.shape[1] - 1
        frames = (frames - is_earlier * frames[..., -1:, :]) / changes.before
    return frames.reshape(*frames.shape[:-2], -1)


def with_places(features: Array, places: Any) -> Array:
    """Those of each sample, followed by the `places` (*space, k) if there are any."""
    if places is None:
        return features
    return jnp.concatenate([features, jnp.broadcast_to(places, (len(features), *places.shape))], axis=-1)


def from_features(
    features: Array, windows: Float[Array, "batch window *space c"], changes: ChangeSizes | None
) -> Float[Array, "batch window *space c"]:
    """The frames that follow `windows`, from a network's output."""
    frames = features.reshape(*features.shape[:-1], windows.shape[1], -1)
    if changes is not None:
        frames = windows[:, -1, ..., None, :] + frames * changes.after
    return jnp.moveaxis(frames, -2, 1)
