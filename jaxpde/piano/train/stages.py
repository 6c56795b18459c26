"""The order of training: each encoder, then the plain operator, then the personalised one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, PRNGKeyArray

from jaxpde.piano.data.conservation import Conserved
from jaxpde.piano.data.places import Places
from jaxpde.piano.data.pools import Pool
from jaxpde.piano.data.scaling import ChangeSizes
from jaxpde.piano.networks.architecture import REGRESSION, Architecture
from jaxpde.piano.networks.forecaster import Forecaster, NetworkWeights, Params
from jaxpde.piano.train.contrastive import Contrastive, ContrastiveSettings
from jaxpde.piano.train.pacing import TimedSchedule
from jaxpde.piano.train.predictive import Predictive
from jaxpde.piano.train.pushforward import Best, Pushforward, PushforwardSettings
from jaxpde.piano.train.validation import Validation
from jaxpde.training.checkpoints import Result, Snapshot
from jaxpde.training.loop import Callback, SoFar, Streaming, compile_ahead
from jaxpde.training.trainer import Trainer

# An operator's stage: its best weights, and the steps that it took.
Outcome = tuple[Best, int]
# A round's pieces on the device, their known parameters, and their lengths if those differ.
Drawn = tuple[Array, np.ndarray, np.ndarray | None]

_ENCODER_COST = 0.8
_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class TrainingPlan:
    """A recipe with nothing left open. `encoders` follows `architecture.encoders`."""

    architecture: Architecture
    encoders: tuple[ContrastiveSettings, ...]
    operator: PushforwardSettings
    patience: int
    validate_every: int
    plain_first: bool
    contrastive: bool
    embed_from: str

    def identity(self) -> dict[str, Any]:
        """What a checkpoint must agree with, by the names that it stores. Microbatches follow the machine."""
        plain = replace(self, architecture=replace(self.architecture, module=None))
        plan = asdict(plain, dict_factory=lambda items: {k: v for k, v in items if k != "microbatch"})
        return plan | plan["operator"]

    def work(self) -> dict[str, float]:
        """Of each stage by name, in order. The unit is a grid point that the operator sees."""
        shape, operator = self.architecture, self.operator
        work = {
            own.stage: _ENCODER_COST * settings.descent.steps * settings.batch * math.prod(own.computed)
            for own, settings in zip(shape.encoders, self.encoders, strict=True)
        }
        names = ["plain operator"] * self.plain_first + ["operator"]
        return work | dict.fromkeys(
            names, float(operator.descent.steps * operator.batch * math.prod(shape.grid))
        )


@dataclass
class Stages:
    """All in standard units. `draw(round)` gives that round's data.

    `model(architecture, encoders, outcomes)` makes the result that is saved with an operator's checkpoints.
    If there is an `end` on the trainer's clock, the stages that are `left` share the time until then.
    """

    plan: TrainingPlan
    pool: Pool
    draw: Callable[[int], Drawn]
    cases: np.ndarray
    known_of_cases: np.ndarray
    changes: ChangeSizes | None
    conserved: Conserved
    places: Places
    trainer: Trainer
    model: Callable[[Architecture, Sequence[Params], Sequence[Outcome]], Result]
    end: float | None = None
    left: dict[str, float] = field(default_factory=dict)

    def encoder(self, number: int, key: PRNGKeyArray) -> Params:
        shape, settings = self.plan.architecture.encoders[number], self.plan.encoders[number]

        def algorithm(round_: int) -> Contrastive:
            values, _, lengths = self.draw(round_)
            kind = Predictive if shape.kind == REGRESSION else Contrastive
            ends = None if lengths is None else jnp.asarray(lengths)
            return kind(
                values, shape, settings, ends, points=self.places.features if shape.dimensions else None
            )

        init_key, key = jax.random.split(jax.random.fold_in(key, number))
        name, steps = shape.stage, settings.descent.steps
        rounds = Streaming(self.pool.steps_per_round(settings.window, settings.batch, steps), algorithm)
        return self.train(name, rounds, algorithm(0).init(init_key), key, steps).state.weights["encoder"]

    def operators(
        self, encoders: Sequence[Params], init_key: PRNGKeyArray, key: PRNGKeyArray
    ) -> list[Outcome]:
        shape = self.plan.architecture
        if not self.plan.plain_first:
            return [self._operator(shape, encoders, None, init_key, key, "operator")]
        plain = self._operator(shape.plain(), (), None, init_key, key, "plain operator")
        key = jax.random.fold_in(key, self.plan.operator.descent.steps)
        return [plain, self._operator(shape, encoders, plain, init_key, key, "operator")]

    def plain_trial(self, key: PRNGKeyArray, share: float) -> Best:
        """What the plain operator reaches in this share of the time that is left, or else of its steps."""
        plan, descent = self.plan, self.plan.operator.descent
        if self.end is None:
            descent = replace(descent, steps=math.ceil(share * descent.steps))
        short = replace(self, plan=replace(plan, operator=replace(plan.operator, descent=descent)))
        return short._operator(plan.architecture.plain(), (), None, key, key, "plain trial", share)[0]

    def untrained(self, key: PRNGKeyArray) -> Outcome:
        """An operator that repeats the last frame, for a model that forecasts by an equation."""
        return self._blank(self.plan.architecture).init(key).best, 0

    def compile_operators(self, key: PRNGKeyArray) -> None:
        """While the encoders train, unless the operators' programs depend on those."""
        plan, shape = self.plan, self.plan.architecture
        for own in [shape.plain()] * plan.plain_first + [shape] if plan.contrastive and plan.encoders else []:
            self.compile_ahead(stage := self._blank(own), stage.init(key))

    def compile_ahead(self, algorithm: Any, state: Any) -> None:
        timed = algorithm if self.end is None else replace(algorithm, share=jnp.float32(0))
        compile_ahead(timed, state, self.trainer.devices)

    def _blank(self, shape: Architecture) -> Pushforward:
        """An operator's stage with zeros for its embeddings."""
        values, _, lengths = self.draw(0)
        count = _windows_embedded(shape, values, self.plan.embed_from == "start")
        embeddings = jnp.zeros((len(values), count, shape.embedding_size), jnp.float32)
        ends = None if lengths is None else jnp.asarray(lengths)
        return Pushforward(values, embeddings, self.forecaster(shape), self.plan.operator, lengths=ends)

    def forecaster(self, shape: Architecture) -> Forecaster:
        return Forecaster(
            shape, self.changes if shape.differences else None, jax.device_put(self.places.features)
        )

    def validation(self, shape: Architecture, encoders: Sequence[Params]) -> Validation:
        forecaster, fixed = self.forecaster(shape), NetworkWeights(None, encoders)
        return Validation(
            forecaster, fixed, self.cases, self.known_of_cases, self.conserved, self.plan.patience
        )

    def _operator(
        self,
        shape: Architecture,
        encoders: Sequence[Params],
        plain: Outcome | None,
        init_key: PRNGKeyArray,
        key: PRNGKeyArray,
        name: str,
        share: float | None = None,
    ) -> Outcome:
        plan, forecaster = self.plan, self.forecaster(shape)

        @lru_cache(maxsize=1)
        def algorithm(round_: int) -> Pushforward:
            values, known, lengths = self.draw(round_)
            embeddings = window_embeddings(forecaster, encoders, values, known, plan.embed_from == "start")
            ends = None if lengths is None else jnp.asarray(lengths)
            return Pushforward(values, embeddings, forecaster, plan.operator, lengths=ends)

        state = algorithm(0).init(init_key, () if plan.contrastive else encoders)
        if plain is not None:
            fresh, trained = map(
                traverse_util.flatten_dict, (state.weights.operator, plain[0].weights.operator)
            )
            operator = traverse_util.unflatten_dict(fresh | trained)
            state = algorithm(0).start(NetworkWeights(operator, state.weights.encoders))
        validate, steps = self.validation(shape, encoders), plan.operator.descent.steps
        rounds = Streaming(self.pool.steps_per_round(shape.window, plan.operator.batch, steps), algorithm)

        def outcome(run: Snapshot[Any]) -> Outcome:
            is_due = run.step % plan.validate_every or (run.step and self.end is not None)
            return (validate(run.step, run.state)[0] if is_due else run.state).best, run.step

        def so_far(run: Snapshot[Any]) -> Result:
            return self.model(shape, encoders, [plain, outcome(run)] if plain else [outcome(run)])

        saved = None if share else so_far  # a trial would replace its rival's better result
        return outcome(self.train(name, rounds, validate(0, state)[0], key, steps, validate, saved, share))

    def train(
        self,
        name: str,
        rounds: Streaming[Any],
        state: Any,
        key: PRNGKeyArray,
        steps: int,
        validate: Callable[[int, Any], tuple[Any, bool]] | None = None,
        so_far: SoFar | None = None,
        share: float | None = None,
    ) -> Snapshot[Any]:
        """A stage that is not among those `left` says what `share` of the time it may take."""
        work, now = self.left.pop(name, 0), self.trainer.devices.now
        later = 1 / share - 1 if share else sum(self.left.values()) / max(work, 1)
        callbacks = [Callback(self.plan.validate_every, validate)] if validate else []
        if self.end is not None:
            pace = TimedSchedule(now, self.end, max(steps, 1), 1 / (1 + later))
            rounds, callbacks = pace.rounds(rounds), [pace.callback(validate)]
        return self.trainer.train(
            rounds, state, key=key, steps=steps, stage=name, callbacks=callbacks, so_far=so_far, later=later
        )


def _windows_embedded(shape: Architecture, values: Any, first: bool) -> int:
    return 1 if first or not shape.encoders else values.shape[1] // shape.window - 1


def window_embeddings(
    forecaster: Forecaster, encoders: Sequence[Params], values: Any, known: np.ndarray, first: bool = False
) -> Array:
    """Of the `first` window, or else of all but the last, counted without overlap, as (n, windows, d)."""
    shape = forecaster.architecture
    count = _windows_embedded(shape, values, first)
    found = []
    for rows in np.array_split(np.arange(len(values)), min(values.size // _VALUES_AT_ONCE + 1, len(values))):
        windows = np.asarray(values)[rows, : count * shape.window].reshape(
            -1, shape.window, *values.shape[2:]
        )
        found.append(forecaster.embed_in_batches(encoders, windows, known[rows].repeat(count, axis=0)))
    return jnp.asarray(np.concatenate(found).reshape(len(values), count, shape.embedding_size))
