"""`learn_operator`: from pairs of fields to the map between them."""

import os
import time
from dataclasses import asdict
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpde.data.axes import SPACE
from jaxpde.data.statistics import Statistics
from jaxpde.data.trajectories import Trajectories
from jaxpde.nn.layers import first_weights
from jaxpde.piano import planning
from jaxpde.piano.data import periodicity
from jaxpde.piano.data.places import Places, bounds_of
from jaxpde.piano.data.scaling import Units, mean_where_known
from jaxpde.piano.data.splitting import FEWEST_TO_SPLIT_BY_TRAJECTORY, held_out
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.forecaster import NetworkWeights
from jaxpde.piano.predict import intervals
from jaxpde.piano.recipe import Recipe, check_is_recipe, with_a_backbone
from jaxpde.piano.steady.mapping import SteadyMap, outputs
from jaxpde.piano.steady.operator import LearnedOperator, Report, Seen, signs_of
from jaxpde.piano.steady.refining import has_quiet_ends, walls_of
from jaxpde.piano.steady.samples import SampleSet, wanted_for
from jaxpde.piano.train.losses import errors_of, gradient_in_parts, mean_squares, microbatch
from jaxpde.piano.train.optimizer import OptimizerSettings
from jaxpde.piano.train.pacing import TimedSchedule
from jaxpde.piano.train.pushforward import OperatorState
from jaxpde.training.checkpoints import Checkpoints, Snapshot, fingerprint
from jaxpde.training.devices import Devices
from jaxpde.training.interruptions import resumable
from jaxpde.training.loop import Callback, Info, Streaming
from jaxpde.training.trainer import Trainer
from jaxpde.validation import check_count, check_positive

# What a recipe can set. The rest of it is about time and embeddings.
_SETTINGS = (
    *("backbone", "sizes", "steps", "batch", "learning_rate", "microbatch", "width", "modes"),
    *("optimizer", "loss", "patience", "schedule", "standardize"),
)
# Of `max_seconds`, what is kept for calibration.
_FINISH_SHARE = 0.02
_VALIDATIONS, _SAMPLES_JUDGED = 20, 256


def learn_operator(
    given: Any,
    wanted: Any,
    *,
    points: Any = None,
    grid: Any = None,
    periodic: Any = None,
    recipe: Recipe | None = None,
    max_seconds: float | None = None,
    seed: int = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: bool = False,
    devices: int = 1,
) -> LearnedOperator:
    """Learn a steady map, such as from a permeability to its pressure.

    A sixth of the samples (at most 200) is held out, to pick the weights and to calibrate the intervals.
    `periodic` and the arguments from `max_seconds` on are as for `jp.piano.fit`.

    Args:
        given, wanted: Arrays (n, *space, channels), in physical units. NaN marks missing values. If each
            sample has its own points, they may be lists of (p, channels), and `given` may be None.
        points: For values on no grid: (p, dimensions), or one such array for each sample.
        grid: The coordinates along each axis of a grid, as in (x, y). An uneven grid needs them.
        recipe: A `jp.piano.Recipe`, for the backbone and its training.

    >>> import jaxpde as jp
    >>> load = np.random.default_rng(0).normal(size=(20, 8, 1))
    >>> tiny = jp.piano.Recipe(backbone="fno", steps=10, width=4)  # leave this out for a real fit
    >>> operator = jp.learn_operator(load, load.cumsum(axis=1), recipe=tiny)
    >>> operator(load[:3]).shape
    (3, 8, 1)
    """
    began, recipe = time.monotonic(), _checked(Recipe() if recipe is None else check_is_recipe(recipe))
    check_count("seed", seed, minimum=0)
    check_positive("max_seconds", 1 if max_seconds is None else max_seconds)
    trainer, samples = (
        Trainer(devices=Devices.first(devices), progress=progress),
        SampleSet.of(given, points, grid),
    )
    wanted = wanted_for(samples, wanted)
    check_count("The number of samples", len(wanted), FEWEST_TO_SPLIT_BY_TRAJECTORY)
    held = held_out(len(wanted))
    sizes = planning.sizes_of(recipe, wanted.shape[1:-1], samples.points is not None)
    mapping = _mapping(samples, wanted, ~held, periodic, recipe, sizes)
    standard = mapping.units[0].to_standard(samples.values)
    features = mapping.features(standard, samples.points)
    wanted = np.where(mapping.there(features), mapping.units[1].to_standard(wanted), np.nan)
    algorithm = _algorithm(mapping, features[~held], wanted[~held], sizes, max_seconds is not None)
    seen = _seen(mapping, features[~held], wanted[~held], samples.lengths)
    usual = mean_where_known(wanted[~held], tuple(range(wanted.ndim - 1 if mapping.shape.moving else 1)))
    standard, features, wanted = standard[held], features[held], wanted[held]

    def validate(step: int, state: OperatorState) -> tuple[OperatorState, bool]:
        error = mapping.errors(mapping.answers(state.weights.operator, features), wanted).mean()
        return state.judged(error, step, sizes["patience"])

    def result(run: Snapshot[OperatorState], calibrate: bool = False) -> LearnedOperator:
        best, calibration = validate(run.step, run.state)[0].best, None
        weights, baseline = best.weights.operator, float(mapping.errors(usual, wanted).mean())
        if calibrate:
            answers = mapping.answers(weights, features)
            signs, by_place = signs_of(standard, answers), not mapping.shape.moving
            calibration = intervals.of_samples(signs, np.abs(answers - wanted), by_place)
        count = sum(leaf.size for leaf in jax.tree.leaves(weights))
        report = Report(count, run.step, int(best.step), float(best.error), baseline, mapping.shape.periodic)
        return LearnedOperator(mapping, weights, seen, report, calibration)

    steps, (init_key, key) = algorithm.descent.steps, jax.random.split(jax.random.key(seed))
    rounds, callback = (
        Streaming(steps, lambda _: algorithm),
        Callback(max(steps // _VALIDATIONS, 10), validate),
    )
    if max_seconds is not None:
        trainer.deadline = trainer.devices.now() + max_seconds - (time.monotonic() - began)
        pace = TimedSchedule(trainer.devices.now, trainer.deadline - _FINISH_SHARE * max_seconds, steps)
        rounds, callback = pace.rounds(rounds), pace.callback(validate)
    if checkpoint_dir is not None:
        settings = {name: sizes[name] for name in ("batch", "loss", "patience")} | asdict(algorithm.descent)
        settings |= {
            "samples": fingerprint((algorithm, features, wanted)),
            "architecture": mapping.shape.to_json(),
        }
        settings |= {"seed": int(seed), "timed": max_seconds is not None}
        trainer.checkpoints = Checkpoints(checkpoint_dir, settings, mark="samples")
    weights = NetworkWeights(first_weights(mapping.shape.operator(), init_key, *mapping.shape.read(1)))
    with resumable(checkpoint_dir):
        state = OperatorState.at_start(weights, algorithm.descent)
        run = trainer.train(
            rounds, state, key=key, steps=steps, stage="steady operator", callbacks=[callback], so_far=result
        )
        return trainer.delivered(result(run, calibrate=True))


@struct.dataclass
class Supervised:
    """`wanted` is in standard units, with NaN where it is not scored. A clock may give the `share`."""

    features: Float[Array, "n *space inputs"]
    wanted: Float[Array, "n *space c"]
    squared_sizes: Float[Array, " n"]
    shape: Architecture = struct.field(pytree_node=False)
    descent: OptimizerSettings = struct.field(pytree_node=False)
    batch: int = struct.field(pytree_node=False)
    microbatch: int = struct.field(pytree_node=False)
    loss: str = struct.field(pytree_node=False)
    share: Array | None = None

    @property
    def callbacks(self) -> tuple[Callback[Any], ...]:
        return self.descent.callbacks

    def step(self, key: PRNGKeyArray, state: OperatorState) -> tuple[OperatorState, Info]:
        chosen = jax.random.randint(key, (self.batch,), 0, len(self.wanted))

        def errors(weights: NetworkWeights, rows: Array) -> Array:
            own = chosen[rows]
            answers, wanted = (
                outputs(self.shape, weights.operator, self.features[own]),
                self.wanted[own, None],
            )
            squares = mean_squares(answers[:, None], wanted, ~jnp.isnan(wanted))
            return errors_of(squares.at[:, 0, 1].set(self.squared_sizes[own]), self.loss)

        value, gradient = gradient_in_parts(errors, state.weights, self.batch, self.microbatch, self.loss)
        return state.updated(gradient, self.descent.optimizer(self.share)), {"loss": value}


def _checked(recipe: Recipe) -> Recipe:
    """A setting counts as chosen if it differs from both presets."""
    if recipe.backbone == "marching":
        raise ValueError('The backbone "marching" steps in time, which a steady map lacks. Use "gated".')
    unused = [name for name in vars(recipe) if name not in _SETTINGS]
    unused += ["width", "modes"] * (not isinstance(recipe.backbone, str))
    unused += ["modes"] * (recipe.backbone in ("unet", "lordnet"))
    presets = vars(Recipe()), vars(Recipe.paper())
    if refused := [name for name in unused if vars(recipe)[name] not in [own[name] for own in presets]]:
        raise ValueError(
            f"A steady operator with this backbone has no use for the recipe's {', '.join(refused)}. "
            "Leave that out."
        )
    return with_a_backbone(recipe)


def _mapping(
    samples: SampleSet,
    wanted: np.ndarray,
    trains: np.ndarray,
    periodic: Any,
    recipe: Recipe,
    sizes: dict[str, Any],
) -> SteadyMap:
    points, grid, both = samples.points, wanted.shape[1:-1], (samples.values[trains], wanted[trains])
    if points is not None and points.ndim == 3 and (points == points[0]).all():
        points = points[0]
    moving = points is not None and points.ndim == 3
    if not (moving or (np.fmax.reduce(both[0]) > np.fmin.reduce(both[0])).any()):
        raise ValueError(
            "All samples are given the same, so there is no map to learn. Check the axes of given."
        )
    units = tuple(Units.of(Statistics.of(own[:, None]), recipe.standardize) for own in both)
    places, bounds = Places.on_grid(samples.axes or (), grid), None
    if points is None:
        said = periodicity.stated(periodic, Trajectories(wanted, f"t{SPACE[: len(grid)]}c"), None)
        said = tuple(
            False if own is None and has_quiet_ends(both[1][:_SAMPLES_JUDGED], axis) else own
            for axis, own in enumerate(said)
        )
        each = (
            periodicity.settled(said, u.to_standard(own[:_SAMPLES_JUDGED]))
            for u, own in zip(units, both, strict=True)
        )
        wraps = tuple(map(all, zip(*each, strict=True)))
    else:
        bounds = bounds_of((points[trains] if moving else points).reshape(-1, points.shape[-1]))
        places, wraps = Places(bounds, scattered=True), periodicity.at_points(periodic)
    count = samples.values.shape[-1]
    shape = planning.architecture_of(
        recipe,
        sizes,
        grid,
        places,
        window=1,
        channels=count + wanted.shape[-1],
        inputs=tuple(range(count)),
        encoders=(),
        kernels=1,
        differences=False,
        periodic=wraps,
        masked=moving or bool(np.isnan(samples.values).any()),
        moving=moving,
        steady=True,
    )
    return SteadyMap(shape, units, bounds, None if moving else points, samples.axes)  # type: ignore[arg-type]


def _algorithm(
    mapping: SteadyMap, features: np.ndarray, wanted: np.ndarray, sizes: dict[str, Any], timed: bool
) -> Supervised:
    shape, batch = mapping.shape, sizes["batch"]
    backbone = planning.OWN if shape.module else planning.BACKBONES[shape.backbone]
    steps = planning.budget(backbone.points[0], shape.grid, batch, planning.MOST_PASSES * len(wanted))
    descent = planning.descent_of(sizes, sizes.get("steps") or steps * (planning.STRETCH if timed else 1))
    part = sizes.get("microbatch") or microbatch(shape.grid, free=True, in_cache=backbone.points_in_cache)
    inputs, targets, squares = jax.device_put((features, wanted, np.float32(mapping.squared_sizes(wanted))))
    return Supervised(inputs, targets, squares, shape, descent, batch, part, sizes["loss"])


def _seen(mapping: SteadyMap, features: np.ndarray, wanted: np.ndarray, counts: np.ndarray) -> Seen:
    known = np.where(mapping.there(features), features, np.nan).reshape(-1, features.shape[-1])
    return Seen(bounds_of(known), bounds_of(counts), walls_of(wanted[:_SAMPLES_JUDGED]))
