"""A stage's schedule by the clock, so that the rate has fallen to zero when its time is up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp

from jaxpde.training.loop import Callback, Streaming

_STEPS_BETWEEN_LOOKS, _VALIDATIONS = 5, 20
# The most of a stage's time that validation may take.
_VALIDATION_SHARE = 0.1


@dataclass
class TimedSchedule:
    """A stage ends after `steps`, or after its `part` of the time that its compiling leaves until `end`."""

    now: Callable[[], float]
    end: float
    steps: int
    part: float = 1.0
    _began: float | None = None
    _next_validation: float = 1 / _VALIDATIONS

    def share(self, step: int) -> float:
        return min(max(step / self.steps, self._passed()), 1.0)

    def _passed(self) -> float:
        if self._began is None:
            return 0.0
        return (self.now() - self._began) / max(self.part * (self.end - self._began), 1e-9)

    def rounds(self, data: Streaming[Any]) -> Streaming[Any]:
        def algorithm(number: int) -> Any:
            step = number * _STEPS_BETWEEN_LOOKS
            return replace(data.algorithm(step // data.steps), share=jnp.float32(self.share(step)))  # type: ignore[type-var]

        return Streaming(_STEPS_BETWEEN_LOOKS, algorithm)

    def callback(self, validate: Callable[[int, Any], tuple[Any, bool]] | None = None) -> Callback[Any]:
        def look(step: int, state: Any) -> tuple[Any, bool]:
            self._began, stop = self._began or self.now(), False
            if validate and self._next_validation <= (before := self.share(step)) < 1:
                state, stop = validate(step, state)
                cost = self.share(step) - before
                self._next_validation = before + max(1 / _VALIDATIONS, cost / _VALIDATION_SHARE)
            return state, stop or self._passed() >= 1

        return Callback(_STEPS_BETWEEN_LOOKS, look)
