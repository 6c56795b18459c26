"""The one training loop, which runs any algorithm in compiled chunks of steps."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any, Generic, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxpde.training.checkpoints import Checkpoints, Result, Snapshot
from jaxpde.training.devices import Devices
from jaxpde.training.interruptions import postponed
from jaxpde.training.machine import check_fits, cores, on_cpu, release_memory
from jaxpde.training.progress import progress_bar

State = TypeVar("State")
Info = dict[str, Array]
# What the call would return, were it to end at this snapshot. Only the leading process runs it.
SoFar = Callable[[Snapshot[Any]], Result | Sequence[Result]]

_SECONDS_PER_CHUNK = 2.0
SECONDS_BETWEEN_SAVES = 30.0
_ONE_DEVICE = Devices()


class Algorithm(Protocol[State]):
    """A pytree with a pure step. Its arrays are traced, so new data causes no new compilation.

    It may have `callbacks` of its own, for rare work that would be a branch in every step.
    One that is `on_host` takes its steps in NumPy, and is never compiled.
    """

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
    also_after: int = 0

    def steps_until_due(self, step: int) -> int:
        return min(
            self.every - step % self.every, self.also_after - step if self.also_after > step else self.every
        )


@dataclass(frozen=True)
class Streaming(Generic[State]):
    """For data that does not fit on the device: `algorithm(number)` holds the data of one round of steps."""

    steps: int
    algorithm: Callable[[int], Algorithm[State]]


class DivergenceError(FloatingPointError):
    """A loss stopped being finite. `last_good` is the latest snapshot from before that.

    `result` is the solution, start or model that the call makes of that snapshot, or None if it is of step 0.
    """

    def __init__(self, message: str, last_good: Snapshot[Any] | None = None) -> None:
        super().__init__(message)
        self.last_good = last_good
        self.result: Any = None


def train(
    algorithm: Algorithm[State] | Streaming[State],
    state: State,
    *,
    key: PRNGKeyArray,
    steps: int,
    stage: str,
    chunk: int = 100,
    callbacks: Sequence[Callback[State]] = (),
    checkpoints: Checkpoints | None = None,
    so_far: SoFar | None = None,
    devices: Devices = _ONE_DEVICE,
    deadline: float = math.inf,
    progress: bool = False,
    later: float = 0,
) -> Snapshot[State]:
    """Run until `steps`, a callback's stop or the `deadline` (on `devices.now`), resuming if possible.

    Each step's key depends on its index alone, so the result does not depend on where chunks end or
    on interruptions. `stage` names the progress bar and the checkpoint; `chunk` caps the steps per call.
    What `so_far` makes of a snapshot is saved with its checkpoint, for `jp.load`. The progress
    bar's time left includes `later` stages, whose work is that multiple of this one's.
    """
    # A Python scalar in the state would come back as another type and compile the chunk twice.
    state = jax.device_put(jax.tree.map(_strongly_typed, state))
    run = (checkpoints and checkpoints.restore(stage, state)) or Snapshot(state, 0, {})
    if run.stopped_early or run.step >= steps:
        return run

    rounds = algorithm if isinstance(algorithm, Streaming) else Streaming(steps, lambda _: algorithm)
    of_round = lru_cache(maxsize=1)(lambda number: devices.replicated(rounds.algorithm(number)))
    callbacks = [*getattr(of_round(run.step // rounds.steps), "callbacks", ()), *callbacks]
    keeper = _CheckpointWriter(checkpoints if devices.leads else None, stage, run.step, so_far)
    earlier, seconds_per_step = run, math.inf
    with (
        postponed(enabled=checkpoints is not None) as signals,
        progress_bar(stage, steps, enabled=progress and devices.leads) as advance,
    ):
        if devices.now() < deadline:
            _check_memory(stage, of_round(run.step // rounds.steps), run.state, key, _length(chunk), devices)
        try:
            while run.step < steps and not run.stopped_early and (began := devices.now()) < deadline:
                if received := devices.largest(max(signals, default=0)):
                    signals.append(received)
                    break
                affordable = int(min(_SECONDS_PER_CHUNK, deadline - began) / seconds_per_step)
                pauses = (
                    rounds.steps - run.step % rounds.steps,
                    *(own.steps_until_due(run.step) for own in callbacks),
                )
                count = min(chunk, steps - run.step, max(affordable, 1), *pauses)
                state, new = _chunk(of_round(run.step // rounds.steps), run, key, count, chunk, devices)
                seconds_per_step = max(devices.now() - began, 1e-6) / count
                if (bad := _first_bad_step(new)) is not None:
                    # A loss is that of the state before its step, so that state is spoilt already.
                    step, run = run.step + bad + 1, run if bad else earlier
                    raise _divergence({name: values[bad] for name, values in new.items()}, step, stage, run)
                earlier, run = run, _after_chunk(run, state, new, callbacks, devices)
                seconds_left = min((steps * (1 + later) - run.step) * seconds_per_step, deadline - began)
                advance(run.step, new["loss"][-1], seconds_left)
                keeper.save(run, after_seconds=SECONDS_BETWEEN_SAVES)
        finally:
            keeper.save(run)
    return run


def compile_ahead(algorithm: Algorithm[State], state: State, devices: Devices, chunk: int = 100) -> None:
    """Start compiling a later stage on a spare core. Only the shapes of its arrays matter."""
    if cores() > 1:
        state, key = jax.device_put(jax.tree.map(_strongly_typed, state)), jax.random.key(0)
        lowered = run_chunk.lower(devices.replicated(algorithm), state, key, 0, 1, _length(chunk), devices)
        _compiler().submit(lowered.compile)


@cache
def _compiler() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "jaxpde-compiler")


@partial(jax.jit, static_argnames=("length", "devices"))
def run_chunk(
    algorithm: Algorithm[State],
    state: State,
    key: PRNGKeyArray,
    first: int,
    count: int,
    length: int,
    devices: Devices = _ONE_DEVICE,
) -> tuple[State, Info]:
    """Steps `first` to `first + count`. The scan idles up to `length`, so any count compiles once."""
    return devices.on_each(partial(_scan, length))(algorithm, state, key, first, count)


def _scan(
    length: int, algorithm: Algorithm[State], state: State, key: PRNGKeyArray, first: int, count: int
) -> tuple[State, Info]:
    def work(state: State, index: Array) -> tuple[State, Info]:
        return algorithm.step(jax.random.fold_in(key, first + index), state)

    if length == 1:
        return jax.lax.scan(work, state, jnp.arange(1))
    work = jax.jit(work)  # traced once, for both its shapes and its branch
    shapes = jax.eval_shape(work, state, jnp.arange(1)[0])[1]

    def idle(state: State, index: Array) -> tuple[State, Info]:
        return state, jax.tree.map(jnp.zeros_like, shapes)

    return jax.lax.scan(lambda s, i: jax.lax.cond(i < count, work, idle, s, i), state, jnp.arange(length))


@dataclass
class _CheckpointWriter:
    """Saves a stage's snapshots, each at most once."""

    checkpoints: Checkpoints | None
    stage: str
    step: int
    so_far: SoFar | None
    saved_at: float = field(default_factory=time.monotonic)

    def save(self, run: Snapshot[Any], after_seconds: float = 0) -> None:
        if self.checkpoints and run.step != self.step and time.monotonic() - self.saved_at >= after_seconds:
            try:
                if self.so_far:  # first, so that a kill never leaves a checkpoint without its result
                    self.checkpoints.save_result(self.so_far(run))
            finally:
                self.checkpoints.save(self.stage, run)
                self.step, self.saved_at = run.step, time.monotonic()


def _check_memory(
    stage: str, algorithm: Algorithm[State], state: State, key: PRNGKeyArray, length: int, devices: Devices
) -> None:
    """By the compiler's own count. The first chunk reuses this compilation."""
    if getattr(algorithm, "on_host", False):
        return
    plan = run_chunk.lower(algorithm, state, key, 0, 1, length, devices).compile().memory_analysis()
    release_memory()
    if plan:
        needed = plan.argument_size_in_bytes + plan.output_size_in_bytes + plan.temp_size_in_bytes
        remedy = "Use fewer points, a smaller batch or microbatch, tiles, or a smaller network."
        check_fits(f"A step of training ({stage})", needed, remedy, on_device=True)


def _chunk(
    algorithm: Algorithm[State],
    run: Snapshot[State],
    key: PRNGKeyArray,
    count: int,
    length: int,
    devices: Devices,
) -> tuple[State, dict[str, np.ndarray]]:
    on_host = getattr(algorithm, "on_host", False)
    state, infos, length = run.state, [], 1 if on_host else _length(length)
    for done in range(0, count, length):
        if on_host:
            state, info = algorithm.step(jax.random.fold_in(key, run.step + done), state)
            info = jax.tree.map(np.atleast_1d, info)
        else:
            state, info = run_chunk(
                algorithm, state, key, run.step + done, min(count - done, length), length, devices
            )
        infos.append(info)
    state, infos = devices.local((state, infos))
    return state, {name: np.concatenate([info[name] for info in infos])[:count] for name in infos[0]}


def _length(chunk: int) -> int:
    """A GPU would wait for the host at each step's branch, so it is sent single steps, ahead of its work."""
    return chunk if on_cpu() else 1


def _strongly_typed(leaf: Any) -> Any:
    is_weak = getattr(leaf, "weak_type", not isinstance(leaf, np.ndarray))
    return np.asarray(leaf, jnp.result_type(leaf)) if is_weak else leaf


def _after_chunk(
    before: Snapshot[State],
    state: State,
    new: dict[str, np.ndarray],
    callbacks: Sequence[Callback[State]],
    devices: Devices,
) -> Snapshot[State]:
    step, stop = before.step + len(new["loss"]), False
    for callback in callbacks:
        if step % callback.every == 0 or step == callback.also_after:
            state, asked_to_stop = devices.agreed(callback.function(step, state))
            stop = stop or bool(asked_to_stop)
    history = {name: np.concatenate([before.history.get(name, new[name][:0]), new[name]]) for name in new}
    return Snapshot(state, step, history, stop)


def _first_bad_step(info: dict[str, np.ndarray]) -> int | None:
    return next(map(int, np.flatnonzero(~np.isfinite(list(info.values())).all(axis=0))), None)


def _divergence(info: dict[str, float], step: int, stage: str, last_good: Snapshot[Any]) -> DivergenceError:
    terms = [name for name, value in info.items() if not np.isfinite(value) and name != "loss"] or ["loss"]
    remedy = (
        "Look for NaN in the data, a division by zero, or the root or logarithm of a negative number."
        if step == 1
        else "Lower the learning rate, or look for a division by zero or the root of a negative number."
    )
    found = ", ".join(f"{name!r} is {info[name]}" for name in terms)
    return DivergenceError(
        f"Training ({stage}) stopped at step {step}: the term {found}. {remedy}", last_good
    )
