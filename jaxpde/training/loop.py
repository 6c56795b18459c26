"""The one training loop, which runs any algorithm in compiled chunks of steps."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Generic, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxpde.training.checkpoints import Checkpoints, Snapshot
from jaxpde.training.progress import progress_bar

State = TypeVar("State")
Info = dict[str, Array]

_SECONDS_PER_CHUNK = 2.0
_SECONDS_BETWEEN_SAVES = 30.0


class Algorithm(Protocol[State]):
    """A pytree with a pure step. Its arrays are traced, so new data causes no new compilation."""

    def step(self, key: PRNGKeyArray, state: State) -> tuple[State, Info]:
        """Advance the state. The info holds scalars: "loss", and its terms by name."""
        ...


@dataclass(frozen=True)
class Callback(Generic[State]):
    """Host code run after each `every` steps: `function(step, state) -> (state, stop)`.

    Whatever it must remember belongs in the state, where checkpoints find it.
    """

    every: int
    function: Callable[[int, State], tuple[State, bool]]


@dataclass(frozen=True)
class Rounds(Generic[State]):
    """For data that does not fit on the device: `algorithm(number)` holds the data of one round of steps."""

    steps: int
    algorithm: Callable[[int], Algorithm[State]]


class DivergenceError(FloatingPointError):
    """A loss stopped being finite. `last_good` is the latest snapshot from before that."""

    def __init__(self, message: str, last_good: Snapshot[Any] | None = None) -> None:
        super().__init__(message)
        self.last_good = last_good


def train(
    algorithm: Algorithm[State] | Rounds[State],
    state: State,
    *,
    key: PRNGKeyArray,
    steps: int,
    stage: str,
    chunk: int = 100,
    callbacks: Sequence[Callback[State]] = (),
    checkpoints: Checkpoints | None = None,
    deadline: float = math.inf,
    progress: bool = False,
) -> Snapshot[State]:
    """Run until `steps`, a callback's stop or the `deadline` (on `time.monotonic`), resuming if possible.

    Each step's key depends on its index alone, so the result does not depend on where chunks end or
    on interruptions. `stage` names the progress bar and the checkpoint; `chunk` caps the steps per call.
    """
    # A Python scalar in the state would come back as another type and compile the chunk twice.
    state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
    run = (checkpoints and checkpoints.restore(stage, state)) or Snapshot(state, 0, {})
    if run.stopped_early or run.step >= steps:
        return run

    rounds = algorithm if isinstance(algorithm, Rounds) else Rounds(steps, lambda _: algorithm)
    of_round = lru_cache(maxsize=1)(rounds.algorithm)
    intervals = rounds.steps, *(callback.every for callback in callbacks)
    saved_step, saved_at = run.step, time.monotonic()
    seconds_per_step = math.inf
    with progress_bar(stage, steps, enabled=progress) as advance:
        try:
            while run.step < steps and not run.stopped_early and (began := time.monotonic()) < deadline:
                affordable = int(min(_SECONDS_PER_CHUNK, deadline - began) / seconds_per_step)
                until_pauses = (every - run.step % every for every in intervals)
                count = min(chunk, steps - run.step, max(affordable, 1), *until_pauses)
                current = of_round(run.step // rounds.steps)
                state, info = run_chunk(current, run.state, key, run.step, count, chunk)
                new = {name: np.asarray(values)[:count] for name, values in info.items()}
                seconds_per_step = max(time.monotonic() - began, 1e-6) / count
                _check_finite(new, run, stage)
                run = _after_chunk(run, state, new, callbacks)

                now = time.monotonic()
                advance(
                    run.step,
                    new["loss"][-1],
                    min((steps - run.step) * seconds_per_step, max(deadline - now, 0)),
                )
                if checkpoints and now - saved_at > _SECONDS_BETWEEN_SAVES:
                    checkpoints.save(stage, run)
                    saved_step, saved_at = run.step, time.monotonic()
        finally:
            if checkpoints and run.step > saved_step:
                checkpoints.save(stage, run)
    return run


@partial(jax.jit, static_argnames="length")
def run_chunk(
    algorithm: Algorithm[State], state: State, key: PRNGKeyArray, first: int, count: int, length: int
) -> tuple[State, Info]:
    """Steps `first` to `first + count`. The scan idles up to `length`, so any count compiles once."""

    def work(state: State, index: Array) -> tuple[State, Info]:
        return algorithm.step(jax.random.fold_in(key, first + index), state)

    if length == 1:
        return jax.lax.scan(work, state, jnp.arange(1))
    work = jax.jit(work)  # traced once, for both its shapes and its branch
    shapes = jax.eval_shape(work, state, jnp.arange(1)[0])[1]

    def idle(state: State, index: Array) -> tuple[State, Info]:
        return state, jax.tree.map(jnp.zeros_like, shapes)

    return jax.lax.scan(lambda s, i: jax.lax.cond(i < count, work, idle, s, i), state, jnp.arange(length))


def _after_chunk(
    before: Snapshot[State], state: State, new: dict[str, np.ndarray], callbacks: Sequence[Callback[State]]
) -> Snapshot[State]:
    step, stop = before.step + len(new["loss"]), False
    for callback in callbacks:
        if step % callback.every == 0:
            state, asked_to_stop = callback.function(step, state)
            stop = stop or bool(asked_to_stop)
    history = {name: np.concatenate([before.history.get(name, new[name][:0]), new[name]]) for name in new}
    return Snapshot(state, step, history, stop)


def _check_finite(info: dict[str, np.ndarray], before: Snapshot[Any], stage: str) -> None:
    bad = {name: ~np.isfinite(values) for name, values in info.items()}
    bad_steps = np.flatnonzero(np.any(list(bad.values()), axis=0))
    if not bad_steps.size:
        return
    first = bad_steps[0]
    terms = [name for name in info if bad[name][first] and name != "loss"] or ["loss"]
    step = before.step + int(first) + 1
    remedy = (
        "Look for NaN in the data, a division by zero, or the root or logarithm of a negative number."
        if step == 1
        else "Lower the learning rate, or look for a division by zero or the root of a negative number."
    )
    found = ", ".join(f"{name!r} is {info[name][first]}" for name in terms)
    raise DivergenceError(f"Training ({stage}) stopped at step {step}: the term {found}. {remedy}", before)
