"""`fit`: from trajectories to a model."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np

from jaxpde.data.trajectories import Trajectories
from jaxpde.piano.data import checks, periodicity
from jaxpde.piano.data.layout import cell_widths, layout_of
from jaxpde.piano.data.places import Places
from jaxpde.piano.data.pools import Pieces
from jaxpde.piano.data.scaling import ChangeSizes
from jaxpde.piano.data.splitting import LONGEST_ROLLOUT, VALUES_IN_ROLLOUTS
from jaxpde.piano.data.stretches import evenly_stepped, time_step
from jaxpde.piano.entering import marching_plan
from jaxpde.piano.migrations import FitCall, as_begun, places_as_begun
from jaxpde.piano.model import Model
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.forecaster import NetworkWeights, Operator, Params
from jaxpde.piano.networks.marching import MARCHING
from jaxpde.piano.planning import check_memory, for_the_clock, make_plan, warn_of_unused
from jaxpde.piano.predict.intervals import with_later_starts
from jaxpde.piano.predict.novelty import Novelty
from jaxpde.piano.predict.predictor import Predictor
from jaxpde.piano.preparation import Choices, Prepared, prepared, runs_of
from jaxpde.piano.recipe import Recipe, check_is_recipe, with_a_backbone
from jaxpde.piano.report import Report, finite
from jaxpde.piano.steppers.dmd import DISTURBANCE, linear_maps
from jaxpde.piano.train.race import marching_network
from jaxpde.piano.train.search import METHODS, Found, Trial, best_of, methods_to_try, search
from jaxpde.piano.train.stages import Outcome, Stages
from jaxpde.piano.trained import Trained
from jaxpde.training.checkpoints import Checkpoints
from jaxpde.training.devices import Devices
from jaxpde.training.interruptions import resumable
from jaxpde.training.trainer import Trainer
from jaxpde.validation import check_choice, check_count, check_positive

# Of `max_seconds`: the most for the search for an equation, and what is kept for calibration.
_SEARCH_SHARE, _FINISH_SHARE = 0.4, 0.08
# On the end of a series the network must win by this factor, since those frames also picked its weights.
_NETWORKS_MARGIN = 1.1


def fit(
    data: Trajectories,
    *,
    method: str = "auto",
    window: int = 20,
    invariant: str | Sequence[str] | None = "temporal",
    parameters: str | Sequence[str] = (),
    inputs: str | Sequence[str] = (),
    periodic: bool | str | Sequence[bool] | Sequence[str] | None = None,
    resample: bool = False,
    tile: int | Sequence[int] | None = None,
    validation: Trajectories | None = None,
    recipe: Recipe | None = None,
    max_seconds: float | None = None,
    seed: int = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: bool = False,
    devices: int = 1,
) -> Model:
    """Learn to forecast `data`, whose hidden physics may differ between trajectories.

    Args:
        data: Many trajectories, or one long series, in physical units. NaN marks missing values.
            They lie on a grid, which may be uneven, or at points.
        method: What forecasts: a "network", an "equation" that is found in periodic data, a "stencil" on a
            line, or a "linear" map with a cycle's climatology. "auto" takes the best in the longest
            held-out rollouts, and trains no operator if another is all but exact. Print `model.report`.
        window: The frames that the model reads, and predicts with each call.
        invariant: Where the hidden physics lies: "temporal" (fixed in time, varying in space, like a
            force), "spatiotemporal" (the same everywhere, like a viscosity), "boundary" or "global". A
            list trains one encoder for each; None trains the plain backbone. At points and on an uneven
            grid, one encoder reads the whole domain and serves them all.
        parameters: Names in `data.parameters` that the model is told, in place of an embedding.
        inputs: Names of channels that are given and not forecast, such as a known forcing.
        periodic: Which axes wrap round: True, False, one of those for each axis, or their names. By default
            it is as the file says, or else as the fields look. `model.report.periodic` tells.
        resample: Interpolate uneven time steps to the usual one. They are refused otherwise, though a
            frame that is skipped costs only the windows that cross it.
        tile: Train on parts of the grid with these sides. The model then forecasts any grid that holds one.
        validation: What picks the best weights. By default a sixth of the trajectories (at most 200) is
            held out, or with fewer than six of them the last sixth of the frames.
        recipe: `Recipe()` by default.
        max_seconds: The time for the whole fit. The schedule then follows the clock, so that more time
            gives a better model, and a seed no longer fixes the result. Compilation cannot be cut short.
        checkpoint_dir: Where to keep checkpoints. The same call resumes from them.
        devices: How many of JAX's devices share each batch. The result is the same, up to rounding.

    >>> import jaxpde as jp
    >>> data = jp.datasets.generate("e1", n=8, frames=12, points=16)
    >>> tiny = jp.piano.Recipe(backbone="fno", steps=10, width=4)  # leave this out for a real fit
    >>> model = jp.piano.fit(data, method="network", window=4, invariant=None, recipe=tiny)
    >>> model.forecast(data[:2, :4], frames=6).shape
    (2, 6, 16, 1)
    >>> model.evaluate(data, frames=3)["lead"].tolist()
    [1, 2, 3]
    """
    began, recipe = time.monotonic(), Recipe() if recipe is None else check_is_recipe(recipe)
    check_choice("method", method, METHODS)
    check_count("window", window)
    check_count("seed", seed, minimum=0)
    check_positive("max_seconds", 1 if max_seconds is None else max_seconds)
    window, seed = int(window), int(seed)
    checks.check_sets(data, validation)
    names = checks.known_names(parameters, data)
    invariants, given = checks.invariants(invariant, names), checks.input_channels(inputs, data)
    places = places_as_begun(Places.of(data), checkpoint_dir)
    sides = checks.tile_shape(tile, data.values.shape[2:-1], places)
    stated = periodicity.stated(periodic, data, sides)
    if resample:
        step = time_step(data)
        data, validation = evenly_stepped(data, step), validation and evenly_stepped(validation, step)
    trainer, resumes = Trainer(devices=Devices.first(devices), progress=progress), checkpoint_dir is not None
    call, settings = as_begun(FitCall(data, validation, recipe, method, stated), checkpoint_dir)
    data, validation, recipe, method, stated = call

    how = Choices(window, sides, names, given, stated, recipe.standardize, seed, resumes, not places.count)
    found = prepared(data, validation, how)
    reads = found.periodic, found.masked, found.known, given
    general = with_a_backbone(recipe)
    plan = make_plan(general, found.parts, window, invariants, *reads, max_seconds is not None, places)
    shortest = found.parts.pool.stretches.lengths.min()
    rivals = methods_to_try(method, recipe.equation, plan.architecture, shortest, found.may_wrap)
    marching = marching_plan(recipe, plan, cell_widths(data), max_seconds is not None)
    if recipe.backbone != MARCHING:
        warn_of_unused(general, plan)
    check_memory(plan, devices)
    work, end = plan.work(), None
    if max_seconds is not None:
        trainer.deadline = trainer.devices.now() + max_seconds - (time.monotonic() - began)
        plan, end = for_the_clock(plan, recipe), trainer.deadline - _FINISH_SHARE * max_seconds
    if checkpoint_dir is not None:
        settings |= found.identity | plan.identity() | {"seed": seed, "timed": end is not None}
        trainer.checkpoints = Checkpoints(checkpoint_dir, settings, mark="data")

    changes = ChangeSizes.of(np.asarray(found.draw(0)[0]), window) if recipe.differences else None
    assembly = _Assembly(data, found, method)
    sources = found.parts.pool, found.draw, found.cases, found.known_of_cases, changes, found.conserved
    stages = assembly.stages = Stages(plan, *sources, places, trainer, assembly.model, end, work)
    encoder_key, init_key, step_key = jax.random.split(jax.random.key(seed), 3)
    with resumable(checkpoint_dir):
        spare = (1 - _SEARCH_SHARE) * (max_seconds or 0)
        settled = bool(rivals) and assembly.search(
            rivals, seed, progress, lambda: trainer.seconds_left > spare
        )
        if settled := settled and recipe.contrastive:  # otherwise the operator's stage trains the encoders
            stages.left = {name: own for name, own in work.items() if name.endswith("encoder")}
        enters = marching and not (settled and marching.races)
        if marching and enters and (won := marching_network(marching, stages, step_key)):
            return trainer.delivered(assembly.final(won[0], (), [won[1]], validation is None))
        if not settled:
            stages.compile_operators(init_key)
        encoders = [stages.encoder(number, encoder_key) for number in range(len(plan.encoders))]
        outcomes = [stages.untrained(init_key)] if settled else stages.operators(encoders, init_key, step_key)
        return trainer.delivered(assembly.final(plan.architecture, encoders, outcomes, validation is None))


@dataclass
class _Assembly:
    """Makes a model of what has been trained so far."""

    data: Trajectories
    found: Prepared
    method: str
    stages: Stages = field(init=False)
    rivals: dict[str, Found] = field(default_factory=dict)
    novelties: dict[Architecture, Novelty] = field(default_factory=dict)

    def search(self, methods: list[str], seed: int, progress: bool, has_time: Callable[[], bool]) -> bool:
        """Whether that settles what forecasts, so that no operator need be trained."""
        (values, _, lengths), trial = self.found.draw(0), self._trial(self.stages.plan.architecture)
        pieces = Pieces(np.asarray(values), self.found.parts.runs, lengths)
        runs = runs_of(self.data, self.found, trial.validation.window, held_out=False)
        self.rivals = search(methods, pieces, runs, cell_widths(self.data), trial, seed, progress, has_time)
        if self.method != "auto" and not np.isfinite(best_of(self.rivals).score):
            raise ValueError(
                f'Nothing by method="{self.method}" beats persistence and stays bounded on this data. '
                'Use method="auto".'
            )
        return self.method != "auto" or trial.is_convincing(best_of(self.rivals))

    def model(self, shape: Architecture, encoders: Sequence[Params], outcomes: Sequence[Outcome]) -> Model:
        """For a checkpoint, which cannot wait for the network's longest rollouts."""
        wins = self.method in self.rivals or best_of(self.rivals).error < outcomes[-1][0].error
        return Model(self._trained(shape, encoders, outcomes, best_of(self.rivals) if wins else Found(), {}))

    def final(
        self, shape: Architecture, encoders: Sequence[Params], outcomes: Sequence[Outcome], split: bool
    ) -> Model:
        """If the data was `split`, a linear map learns from all of it once its intervals are calibrated."""
        found, (best, _), winner, scores = self.found, outcomes[-1], best_of(self.rivals), dict[str, float]()
        if self.rivals:
            trial = self._trial(shape)
            scores = {"persistence": trial.longest.persistence_error()}
            scores |= {name: own.score for name, own in self.rivals.items()}
            if self.method == "auto" and np.isfinite(best.error):
                operator = Operator(trial.validation.forecaster, NetworkWeights(best.weights.operator))
                scores["network"] = trial.score(operator, best.weights.encoders or encoders)
                margin = 1 if found.parts.many_trajectories else _NETWORKS_MARGIN
                winner = Found() if margin * scores["network"] < winner.score else winner
        trained = self._trained(shape, encoders, outcomes, winner, scores)
        if found.parts.many_trajectories:
            cases, rows, later = with_later_starts(found.cases, found.parts.cases.lengths, shape.window)
            trained = trained.calibrated(
                cases, found.parts.cases.runs[rows], found.known_of_cases[rows], later
            )
        else:
            longest = found.units.to_standard(found.parts.longest.values)
            trained = trained.calibrated(longest, found.parts.longest.runs, found.known_of_longest)
        if split and trained.report.method == "linear":
            law = linear_maps(
                runs_of(self.data, found, shape.window, held_out=True), shape.window, shape.inputs
            )[0]
            report = replace(trained.report, equation=law.described(self.data.channels))
            trained = replace(trained, predictor=replace(trained.predictor, law=law), report=report)
        return Model(trained)

    def _trial(self, shape: Architecture) -> Trial:
        found, validation = self.found, self.stages.validation(shape, ())
        cases, disturbed = found.parts.longest.values, replace(validation, disturbance=DISTURBANCE)
        longest = replace(
            disturbed, cases=found.units.to_standard(cases), known=found.known_of_longest, by_octave=True
        )
        values, known, _ = found.draw(0)
        frames = min(validation.window + LONGEST_ROLLOUT, VALUES_IN_ROLLOUTS // values[:2, 0].size)
        bounded = replace(disturbed, cases=np.asarray(values[:2, :frames]), known=known[:2])
        return Trial(validation, longest, bounded if bounded.cases.shape[1] > cases.shape[1] else None)

    def _trained(
        self,
        shape: Architecture,
        encoders: Sequence[Params],
        outcomes: Sequence[Outcome],
        winner: Found,
        scores: dict[str, float],
    ) -> Trained:
        (*plain, (best, steps)), found, law = outcomes, self.found, winner.law
        operator, encoders = best.weights.operator, list(best.weights.encoders or encoders)
        weights = NetworkWeights(operator, encoders, jnp.zeros(shape.embedding_size, jnp.float32))
        predictor = Predictor(self.stages.forecaster(shape), weights, law, found.conserved)
        report = Report(
            parameters=sum({id(leaf): leaf.size for leaf in jax.tree.leaves((encoders, operator))}.values()),
            steps=steps,
            best_step=int(best.step),
            validation_error=winner.error if law else float(best.error),
            persistence_error=self.stages.validation(shape, encoders).persistence_error(),
            plain_error=float(plain[0][0].error) if plain else None,
            method=law.method if law else "network",
            backbone="" if law else shape.backbone,
            network_error=finite(best.error),
            equation_error=finite(best_of(self.rivals).error),
            equation=law.described(self.data.channels) if law else (),
            periodic=(True,) * len(shape.grid) if law and law.method == "equation" else shape.periodic,
            conserved=found.conserved.described(self.data.channels),
            candidates={name: finite(score) for name, score in scores.items()},
        )
        if shape not in self.novelties or best.weights.encoders:  # it changes only with the encoders
            held_out = found.cases, found.known_of_cases, found.parts.cases.lengths
            self.novelties[shape] = Novelty.of(predictor.embed, shape.window, found.draw(0), held_out)
        layout = layout_of(self.data)
        return Trained(
            predictor, found.units, report, self.novelties[shape], layout, found.extremes, found.seen
        )
