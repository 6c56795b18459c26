"""The optimiser of either stage, as plain numbers, so that equal settings share one compilation."""

from dataclasses import dataclass

import optax
from jaxtyping import Array

from jaxpde.optim.soap import scale_by_soap


@dataclass(frozen=True)
class OptimizerSettings:
    """AdamW or SOAP. A "staircase" multiplies the rate by `drop` after each `interval` updates."""

    schedule: str
    rate: float
    steps: int
    drop: float
    interval: int
    b2: float
    weight_decay: float = 0.0
    method: str = "adam"

    def rates(self) -> optax.Schedule:
        if self.schedule == "staircase":
            return optax.exponential_decay(self.rate, self.interval, self.drop, staircase=True)
        return optax.warmup_cosine_decay_schedule(
            self.rate / 100, self.rate, self.steps // 20, self.steps + 1
        )

    def optimizer(self, share: Array | None = None) -> optax.GradientTransformation:
        """The `share` of the stage that has passed, if it is given, sets the rate in place of the count."""
        rates = self.rates() if share is None else lambda count: self.rates()(share * self.steps)
        if self.method == "soap":
            return optax.chain(
                optax.clip_by_global_norm(1.0),
                scale_by_soap(b2=self.b2),
                optax.add_decayed_weights(self.weight_decay),
                optax.scale_by_learning_rate(rates),
            )
        return optax.adamw(rates, b2=self.b2, weight_decay=self.weight_decay)
