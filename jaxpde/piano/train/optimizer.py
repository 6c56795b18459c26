"""The optimiser of either stage, as plain numbers, so that equal settings share one compilation."""

from dataclasses import dataclass
from typing import Any

import jax
import optax
from jaxtyping import Array

from jaxpde.optim.soap import FIRST_TURN, TURN_EVERY, scale_by_soap
from jaxpde.training.loop import Callback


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

    @property
    def callbacks(self) -> tuple[Callback[Any], ...]:
        """For a state with an `optimizer`. In NumPy, turning SOAP's bases needs no compiling."""

        def turn(step: int, state: Any) -> tuple[Any, bool]:
            clip, soap, *rest = state.optimizer
            return state._replace(optimizer=(clip, jax.device_put(soap.turned()), *rest)), False

        return (Callback(TURN_EVERY, turn, also_after=FIRST_TURN),) if self.method == "soap" else ()

    def optimizer(self, share: Array | None = None) -> optax.GradientTransformation:
        """The `share` of the stage that has passed, if it is given, sets the rate in place of the count."""
        rates = self.rates() if share is None else lambda count: self.rates()(share * self.steps)
        if self.method == "soap":
            return optax.chain(
                optax.clip_by_global_norm(1.0),
                scale_by_soap(b2=self.b2, every=None),
                optax.add_decayed_weights(self.weight_decay),
                optax.scale_by_learning_rate(rates),
            )
        return optax.adamw(rates, b2=self.b2, weight_decay=self.weight_decay)
