"""A steady operator as a pure function of its weights, which training and its calls share."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.piano.data.places import Places, scaled
from jaxpde.piano.data.scaling import Units, mean_where_known
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.batches import in_batches
from jaxpde.piano.networks.forecaster import Params, applied

# Keeps a relative error finite where all that is wanted is zero: a hundredth of a deviation, squared.
_LEAST_SQUARE = 1e-4


@partial(jax.jit, static_argnums=0)
def outputs(shape: Architecture, weights: Params, features: Array) -> Array:
    return applied(shape.operator(), weights, features, jnp.zeros((len(features), 0), features.dtype))


@dataclass(frozen=True)
class SteadyMap:
    """`units` are those of what is given and of what is wanted. `bounds` scale the coordinates of points.

    Training had the `points`, unless each sample had its own, or the `axes`, if it was told them.
    """

    shape: Architecture
    units: tuple[Units, Units]
    bounds: np.ndarray | None = None
    points: np.ndarray | None = None
    axes: tuple[np.ndarray, ...] | None = None

    def features(self, standard: Any, points: np.ndarray | None = None) -> Any:
        """What the backbone reads. Where that has NaN, it is told that there is no value."""
        library = jnp if isinstance(standard, jax.Array) else np
        places = Places.on_grid(self.axes or (), self.shape.grid).features
        if self.bounds is not None:
            places = scaled(points if self.shape.moving else self.points, self.bounds)  # type: ignore[arg-type]
        parts = [
            standard,
            *[np.ones(1, np.float32)] * self.shape.masked,
            *([] if places is None else [places]),
        ]
        parts = [library.broadcast_to(own, (*standard.shape[:-1], own.shape[-1])) for own in parts]
        features = library.concatenate(parts, axis=-1)
        absent = library.isnan(features).any(axis=-1, keepdims=True)
        return library.where(absent, 0, features) if self.shape.masked else features

    def answers(self, weights: Params, features: Any) -> Float[Any, "n *space c"]:
        """In standard units, and NaN wherever nothing was given."""
        if isinstance(features, jax.Array):
            return jnp.where(self.there(features), outputs(self.shape, weights, features), jnp.nan)
        found = in_batches(lambda own: outputs(self.shape, weights, own[:, 0]), features[:, None])
        return np.where(self.there(features), found, np.nan)

    def there(self, features: Any) -> Any:
        return features[..., len(self.shape.inputs), None] > 0 if self.shape.masked else True

    def squared_sizes(self, standard: np.ndarray) -> Float[np.ndarray, " n"]:
        """Of what is wanted, from its physical zero, with each channel in its own deviations."""
        mean, deviation = self.units[1]
        return (
            mean_where_known((standard + mean / deviation) ** 2, tuple(range(1, standard.ndim)))
            + _LEAST_SQUARE
        )

    def errors(self, answers: np.ndarray, wanted: np.ndarray) -> Float[np.ndarray, " n"]:
        """Each sample's relative l2 error, from standard units."""
        squares = np.where(
            np.isnan(wanted), np.nan, np.nan_to_num(answers - wanted, nan=np.inf).astype(float) ** 2
        )
        return np.sqrt(mean_where_known(squares, tuple(range(1, wanted.ndim))) / self.squared_sizes(wanted))
