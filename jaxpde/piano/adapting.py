"""A trained model on new trajectories: adapted to them, meta-trained on them, or calibrated by them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxpde.data.lazy import blocks
from jaxpde.data.statistics import Statistics
from jaxpde.data.trajectories import Trajectories, check_is_trajectories
from jaxpde.piano.data import seen
from jaxpde.piano.data.conservation import Conserved
from jaxpde.piano.data.layout import cell_widths
from jaxpde.piano.data.pools import VALUES_PER_POOL, Pieces, Pool
from jaxpde.piano.data.scaling import separated
from jaxpde.piano.data.splitting import FEWEST_TO_SPLIT_BY_TRAJECTORY, VALIDATION_SHARE, Cut, cases_of
from jaxpde.piano.networks.forecaster import NetworkWeights
from jaxpde.piano.recipe import Recipe, changes_from, check_is_recipe
from jaxpde.piano.report import finite
from jaxpde.piano.train import adaptation
from jaxpde.piano.train.pushforward import Best, Pushforward
from jaxpde.piano.train.search import Found, Trial, best_of, methods_to_try, search
from jaxpde.piano.train.stages import window_embeddings
from jaxpde.piano.train.validation import Validation
from jaxpde.piano.trained import Trained
from jaxpde.training.checkpoints import Checkpoints, Result, Snapshot, fingerprint
from jaxpde.training.interruptions import resumable
from jaxpde.training.loop import Callback
from jaxpde.training.trainer import Trainer
from jaxpde.validation import check_count

Made = TypeVar("Made", bound=Result)

_VALIDATIONS, _MOST_WINDOWS_AHEAD, _CALIBRATION_CASES = 10, 10, 400


@dataclass(frozen=True)
class TrainingOptions(Generic[Made]):
    """`model` wraps what has been trained for the user."""

    steps: int | None
    recipe: Recipe | None
    seed: int
    checkpoint_dir: str | os.PathLike[str] | None
    progress: bool
    model: Callable[[Trained], Made]

    def chosen(self, allowed: Sequence[str]) -> dict[str, Any]:
        """The recipe's own settings. One that this call cannot honour is refused."""
        check_count("steps", 1 if self.steps is None else self.steps)
        check_count("seed", self.seed, minimum=0)
        recipe = check_is_recipe(Recipe() if self.recipe is None else self.recipe)
        chosen = changes_from(Recipe(backbone="gated") if recipe.backbone == "gated" else Recipe(), recipe)
        if refused := [name for name in chosen if name not in allowed]:
            raise ValueError(
                f"This call trains a model that is already built, and cannot honour the recipe's "
                f"{', '.join(refused)}. It takes {', '.join(allowed)}."
            )
        if self.steps and chosen.setdefault("steps", int(self.steps)) != self.steps:
            raise ValueError(f"steps is {self.steps}, and the recipe has {recipe.steps}. Give only one.")
        return chosen

    @contextmanager
    def trainer(self, stage: str, start: Trained, pieces: Pieces, **settings: Any) -> Iterator[Trainer]:
        trainer = Trainer(progress=self.progress)
        if self.checkpoint_dir is not None:
            identity = {stage: fingerprint((start.predictor.weights, pieces.values)), "seed": int(self.seed)}
            trainer.checkpoints = Checkpoints(self.checkpoint_dir, identity | settings, mark=stage)
        with resumable(self.checkpoint_dir):
            yield trainer


def adapted(start: Trained, data: Trajectories, part: str, options: TrainingOptions[Made]) -> Made:
    chosen, predictor, shape = options.chosen(adaptation.SETTINGS), start.predictor, start.shape
    whole, known = _pieces(start, "examples", data, options.seed)
    training, rows, cases, case_rows = _held_back(whole, shape.window, shape.inputs)
    conserved, extremes = _widened(start, whole)
    judge = Validation(
        predictor.forecaster, predictor.weights, cases, known[case_rows], conserved, chosen.get("patience", 0)
    )
    found, trial = Found(), Trial(judge, judge)
    if predictor.law:
        # It never saw the examples, so all their frames can judge it. Their ends may be too calm to tell.
        on_all = replace(
            judge, cases=whole.values[:, : (1 + _MOST_WINDOWS_AHEAD) * shape.window], known=known
        )
        found = Trial(on_all, on_all).judged(predictor.law)
        if Trial(on_all, on_all).is_convincing(found):
            judge, trial = on_all, Trial(on_all, on_all)
        else:
            found = trial.judged(predictor.law)
            if part == "weights":
                fresh = _rival(
                    start, training, cell_widths(data), trial, chosen.get("equation", True), options
                )
                found = min(found, fresh, key=lambda own: own.error)
    frames_seen = seen.digests(block for _, _, block in blocks(data.values))
    frames_seen = frames_seen if start.seen is None else np.append(start.seen, frames_seen)
    novelty = start.novelty and start.novelty.including(
        predictor.embed, shape.window, (whole.values, known, whole.lengths)
    )

    def result(best: Best | None, steps: int) -> Trained:
        error, weights = float(best.error) if best else np.inf, predictor.weights
        law = found.law if found.law and found.error <= error else None
        if best and best.weights.operator:
            weights = weights._replace(operator=best.weights.operator)
        elif best:
            weights = weights._replace(shift=best.weights.shifted(weights.shift))  # type: ignore[arg-type]
        report = replace(
            start.report,
            steps=steps,
            best_step=int(best.step) if best else 0,
            validation_error=found.error if law else error,
            persistence_error=judge.persistence_error(),
            plain_error=None,
            method=law.method if law else "network",
            backbone="" if law else shape.backbone,
            network_error=finite(error),
            equation_error=finite(found.error),
            candidates={},
            equation=law.described(start.reader.channels) if law else (),
            conserved=conserved.described(start.reader.channels),
        )
        changed = replace(predictor, weights=weights, law=law, conserved=conserved)
        return Trained(
            changed, start.units, report, novelty, start.layout, extremes, seen.remembered(frames_seen)
        )

    with options.trainer("adapt", start, whole, part=part, recipe=sorted(chosen.items())) as trainer:
        if trial.is_convincing(found):
            final = result(None, 0)
        else:
            examples = _examples(start, training, known[rows], chosen, hidden=len(rows) == len(whole.values))
            weights = NetworkWeights(predictor.weights.operator)
            if part == "context":
                examples = replace(examples, frozen=weights.operator)
                weights = NetworkWeights(None, shift=jnp.zeros(shape.embedding_size, jnp.float32))
            elif "learning_rate" not in chosen:
                examples = adaptation.at_fitting_rate(examples, weights.operator)

            def so_far(run: Snapshot[Any]) -> Trained:
                return result(judge(run.step, run.state)[0].best, run.step)

            steps = examples.settings.descent.steps
            run = trainer.train(
                examples,
                judge(0, examples.start(weights))[0],
                key=jax.random.key(options.seed),
                steps=steps,
                stage="adapt",
                callbacks=[Callback(max(steps // _VALIDATIONS, 10), judge)],
                so_far=lambda run: options.model(so_far(run)),
            )
            final = so_far(run)
        return trainer.delivered(
            options.model(final.calibrated(cases, whole.runs[case_rows], known[case_rows]))
        )


def _rival(
    start: Trained,
    examples: Pieces,
    cells: tuple[float, ...],
    trial: Trial,
    allowed: bool,
    options: TrainingOptions[Any],
) -> Found:
    """The examples' own equation, stencil or linear map. NaN stands for the frames that are held back."""
    shape, states = start.shape, separated(examples.values, start.shape.inputs)[0]
    lengths = states.shape[1] - np.argmin(np.isnan(states).all(tuple(range(2, states.ndim)))[:, ::-1], axis=1)
    methods = methods_to_try("auto", allowed, shape, lengths.min(), all(start.report.periodic or [False]))
    runs = [(0, own[:end]) for own, end in zip(examples.values, lengths, strict=True)]
    return best_of(
        search(
            methods, examples._replace(lengths=lengths), runs, cells, trial, options.seed, options.progress
        )
    )


def meta_trained(start: Trained, data: Trajectories, options: TrainingOptions[Made]) -> Made:
    chosen, predictor = options.chosen(adaptation.META_SETTINGS), start.predictor
    pieces, known = _pieces(start, "data", data, options.seed)
    examples, operator = _examples(start, pieces, known, chosen), predictor.weights.operator
    algorithm = adaptation.meta_training(examples, operator, chosen.get("learning_rate"))

    def so_far(run: Snapshot[Any]) -> Made:
        changed = replace(predictor, weights=predictor.weights._replace(operator=run.state[0]))
        calibration = start.calibration if predictor.law else None  # it was of other weights
        return options.model(replace(start, predictor=changed, calibration=calibration))

    with options.trainer("meta", start, pieces, recipe=sorted(chosen.items())) as trainer:
        state, key = (operator, algorithm.optimizer.init(operator)), jax.random.key(options.seed)
        steps = examples.settings.descent.steps
        run = trainer.train(algorithm, state, key=key, steps=steps, stage="meta", so_far=so_far)
        return trainer.delivered(so_far(run))


def calibrated(start: Trained, data: Trajectories, frames: int | None) -> Trained:
    check_count("frames", 1 if frames is None else frames)
    window = start.shape.window
    values, stretches = _cut(start, "data", data, window + (frames or 1))
    length = window + (frames or min(stretches.lengths.max() - window, _MOST_WINDOWS_AHEAD * window))
    most = 4 * VALUES_PER_POOL // (length * int(np.prod(start.shape.grid)) * start.shape.channels)
    cases = cases_of((values, stretches), length, start.shape.grid, _CALIBRATION_CASES, max(most, 2), window)
    for case, end in zip(cases.values, cases.lengths, strict=True):
        start.reader.check_values("The data", case[None, :end])
    known = start.reader.known(data, None, len(values))[cases.runs]
    return start.calibrated(start.units.to_standard(cases.values), cases.runs, known)


def _cut(start: Trained, name: str, data: Trajectories, fewest: int) -> Cut:
    check_is_trajectories(name, data)
    values, stretches = start.reader.frames(f"The {name}", data), start.reader.stretches(f"The {name}", data)
    if (frames := stretches.lengths.max()) < fewest:
        raise ValueError(
            f"The {name} has {frames} frames, and this model needs {fewest}: "
            "a history and a target. Give longer trajectories."
        )
    return values, stretches.at_least(min(fewest, 2 * start.shape.window))


def _pieces(start: Trained, name: str, data: Trajectories, seed: int) -> tuple[Pieces, np.ndarray]:
    """With their known parameters."""
    shape = start.shape
    values, stretches = _cut(start, name, data, 2 * shape.window)
    tile = None if values.shape[2:-1] == shape.grid else shape.grid
    pool = Pool.of(values, stretches, shape.window, tile, stream=values.size > VALUES_PER_POOL)
    pieces = pool.draw(start.units, seed, 0)
    there = np.arange(pool.frames) < _lengths(pieces)[:, None]
    start.reader.check_values(
        f"The {name}", np.where(np.expand_dims(there, tuple(range(2, values.ndim))), pieces.values, 0)
    )
    return pieces, start.reader.known(data, None, len(values))[pieces.runs]


def _lengths(pieces: Pieces) -> np.ndarray:
    return np.full(len(pieces.runs), pieces.values.shape[1]) if pieces.lengths is None else pieces.lengths


def _held_back(
    whole: Pieces, window: int, inputs: tuple[int, ...]
) -> tuple[Pieces, np.ndarray, np.ndarray, np.ndarray]:
    """What trains and its rows, and the validation cases and theirs.

    Of many trajectories some are held back whole, and of few the last frames of each.
    """
    runs, lengths, rows = np.unique(whole.runs), _lengths(whole), np.arange(len(whole.runs))
    if len(runs) >= FEWEST_TO_SPLIT_BY_TRAJECTORY:
        held = np.isin(
            whole.runs, np.random.default_rng(0).permutation(runs)[: round(len(runs) * VALIDATION_SHARE)]
        )
        rest = lengths[~held]
        training = Pieces(
            whole.values[~held, : rest.max()], whole.runs[~held], rest if np.ptp(rest) else None
        )
        return training, rows[~held], whole.values[held, : (1 + _MOST_WINDOWS_AHEAD) * window], rows[held]
    counts = np.clip((lengths * VALIDATION_SHARE).astype(int), 1, _MOST_WINDOWS_AHEAD * window)
    values, states = whole.values.copy(), separated(np.arange(whole.values.shape[-1]), inputs)[0]
    cases = np.full((len(rows), window + counts.max(), *values.shape[2:]), np.nan, np.float32)
    for own, case, length, count in zip(values, cases, lengths, counts, strict=True):
        case[: window + count] = own[length - count - window : length]
        own[length - count :, ..., states] = np.nan
    # A short example keeps its length, and its target then lacks the frames that are held back.
    kept = np.maximum(lengths - counts, 2 * window)
    return Pieces(values[:, : kept.max()], whole.runs, kept if np.ptp(kept) else None), rows, cases, rows


def _widened(start: Trained, examples: Pieces) -> tuple[Conserved, np.ndarray | None]:
    """What both the training data and the examples conserve, and the range of both."""
    shape, units, conserved = start.shape, start.units, start.predictor.conserved
    statistics = Statistics.of(examples.values)
    reached = np.stack([statistics.least, statistics.most])
    statistics.least, statistics.most = units.to_physical(reached + [[1e-6], [-1e-6]] * (1 + np.abs(reached)))
    if conserved.means:
        theirs = Conserved.of(
            examples.values, statistics, units, conserved.periodic, shape.inputs, any(conserved.means)
        )
        conserved = conserved.shared_with(theirs)
    if start.extremes is None:
        return conserved, None
    return conserved, np.stack(
        [np.fmin(start.extremes[0], reached[0]), np.fmax(start.extremes[1], reached[1])]
    )


def _examples(
    start: Trained, pieces: Pieces, known: np.ndarray, chosen: dict[str, Any], hidden: bool = False
) -> Pushforward:
    forecaster, weights = start.predictor.forecaster, start.predictor.weights
    embeddings = weights.shifted(window_embeddings(forecaster, weights.encoders, pieces.values, known))
    return adaptation.on_examples(forecaster, pieces, embeddings, chosen, hidden)
