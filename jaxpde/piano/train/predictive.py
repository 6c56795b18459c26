"""The regression encoder's stage: the law that it reads in one window must explain another of that run."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from jaxpde.nn.layers import first_weights
from jaxpde.nn.regression import coefficients, local_features
from jaxpde.piano.data.scaling import ChangeSizes, mean_where_known
from jaxpde.piano.networks.forecaster import Params
from jaxpde.piano.train.contrastive import Contrastive
from jaxpde.piano.train.losses import in_parts
from jaxpde.training.devices import by_rows, in_common

_AGREEMENT, _SMALLNESS = 0.3, 0.01
_SAMPLED_FRAMES = 256


@struct.dataclass
class Predictive(Contrastive):
    """It draws its pairs as the contrastive stage does, and needs no projector."""

    def first_weights(self, key: PRNGKeyArray) -> dict[str, Params]:
        values, rng = np.asarray(self.values), np.random.default_rng(0)
        frames = values[tuple(rng.integers(size, size=_SAMPLED_FRAMES) for size in values.shape[:2])]
        local = np.asarray(local_features(jnp.moveaxis(frames, 0, -2), self.encoder.periodic))
        sizes = {
            "step": ChangeSizes.of(values, 1).after[0],
            "roughness": np.sqrt(mean_where_known(local**2, tuple(range(local.ndim - 1)))),
        }
        sizes = {name: jnp.where(own > 0, own, 1).astype(jnp.float32) for name, own in sizes.items()}
        params = first_weights(self.encoder.network(), key, self.one_patch)["params"]
        return {"encoder": {"params": params | sizes}}

    def loss(self, weights: dict[str, Params], features: Array) -> Array:
        network, params = self.encoder.network(), in_common(weights["encoder"])

        def rows_of(windows: Array) -> Array:
            return network.apply(params, windows, method="rows")  # type: ignore[return-value]

        with jax.default_matmul_precision("highest"):
            rows = by_rows(lambda own: in_parts(rows_of, [own], self.settings.microbatch), features)
            codes = coefficients(rows)
            partners = jnp.roll(codes, len(codes) // 2, axis=0)
            errors = rows[..., 0] - (rows[..., 2:] @ partners[..., None])[..., 0]
        # A likelihood with long tails, since no small network follows a shock.
        surprise = jnp.mean(1.5 * jnp.sqrt(1 + errors**2) - rows[..., 1])
        disagreement = jnp.mean((codes - partners) ** 2) / (codes.var(axis=0).mean() + 1e-6)
        return surprise + _AGREEMENT * disagreement + _SMALLNESS * jnp.mean(codes**2)
