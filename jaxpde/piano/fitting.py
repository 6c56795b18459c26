"""`fit`: from trajectories to a model."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from jaxpde.data.trajectories import Trajectories
from jaxpde.piano.data import checks, periodicity
from jaxpde.piano.data.layout import cell_widths, layout_of
from jaxpde.piano.data.pools import Pieces
from jaxpde.piano.data.scaling import ChangeSizes
from jaxpde.piano.data.stretches import evenly_stepped, time_step
from jaxpde.piano.migrations import FitCall, as_begun
from jaxpde.piano.model import Model, trained_of
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.forecaster import Forecaster, NetworkWeights, Params
from jaxpde.piano.planning import check_memory, for_the_clock, make_plan, warn_of_unused
from jaxpde.piano.predict.intervals import with_later_starts
from jaxpde.piano.predict.novelty import Novelty
from jaxpde.piano.predict.predictor import Predictor
from jaxpde.piano.preparation import Choices, Prepared, prepared
from jaxpde.piano.recipe import Recipe, check_is_recipe
from jaxpde.piano.report import Report
from jaxpde.piano.train.search import METHODS, Found, methods_to_try, search
from jaxpde.piano.train.stages import Outcome, Stages
from jaxpde.piano.trained import Trained
from jaxpde.training.checkpoints import Checkpoints
from jaxpde.training.devices import Devices
from jaxpde.training.interruptions import resumable
from jaxpde.training.trainer import Trainer
from jaxpde.validation import check_choice, check_count, check_positive

# Of `max_seconds`: the most for the search for an equation, and what is kept for calibration.
_SEARCH_SHARE, _FINISH_SHARE = 0.4, 0.08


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
        method: What forecasts: a "network", an "equation" that is found in periodic data, or a "stencil" on
            a line. "auto" takes whichever validates best, and trains no operator if another is all but exact.
        window: The frames that the model reads, and predicts with each call.
        invariant: Where the hidden physics lies: "temporal" (fixed in time, varying in space, like a
            force), "spatiotemporal" (the same everywhere, like a viscosity), "boundary" or "global". A
            list trains one encoder for each; None trains the plain backbone.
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
    sides = checks.tile_shape(tile, data.values.shape[2:-1])
    stated = periodicity.stated(periodic, data, sides)
    if resample:
        step = time_step(data)
        data, validation = evenly_stepped(data, step), validation and evenly_stepped(validation, step)
    trainer, resumes = Trainer(devices=Devices.first(devices), progress=progress), checkpoint_dir is not None
    call, settings = as_begun(FitCall(data, validation, recipe, method, stated), checkpoint_dir)
    data, validation, recipe, method, stated = call

    how = Choices(window, sides, names, given, stated, recipe.standardize, seed, resumes)
    found = prepared(data, validation, how)
    reads = found.periodic, found.masked, found.known, given
    plan = make_plan(recipe, found.parts, window, invariants, *reads, timed=max_seconds is not None)
    rivals = methods_to_try(
        method, recipe.equation, plan.architecture, found.parts.pool.stretches.lengths.min()
    )
    warn_of_unused(recipe, plan)
    check_memory(plan, devices)
    work, end = plan.work(), None
    if max_seconds is not None:
        trainer.deadline = trainer.devices.now() + max_seconds - (time.monotonic() - began)
        plan, end = for_the_clock(plan, recipe), trainer.deadline - _FINISH_SHARE * max_seconds
    if checkpoint_dir is not None:
        settings |= found.identity | plan.identity() | {"seed": seed, "timed": end is not None}
        trainer.checkpoints = Checkpoints(checkpoint_dir, settings, mark="data")

    changes = ChangeSizes.of(np.asarray(found.draw(0)[0]), window) if recipe.differences else None
    assembly = _Assembly(data, found)
    sources = found.parts.pool, found.draw, found.cases, found.known_of_cases, changes, found.conserved
    stages = assembly.stages = Stages(plan, *sources, trainer, assembly.model, end, work)
    encoder_key, init_key, step_key = jax.random.split(jax.random.key(seed), 3)
    with resumable(checkpoint_dir):
        judge, (values, _, lengths) = stages.validation(plan.architecture, ()), found.draw(0)
        if rivals:
            spare = (1 - _SEARCH_SHARE) * (max_seconds or 0)
            pieces, has_time = (
                Pieces(np.asarray(values), found.parts.runs, lengths),
                lambda: trainer.seconds_left > spare,
            )
            assembly.equation = search(rivals, pieces, cell_widths(data), judge, seed, progress, has_time)
        del values  # so that its round can leave memory
        if method in rivals and not assembly.equation.law:
            raise ValueError(f'No {method} forecasts this data better than persistence. Use method="auto".')
        assembly.forced = method in rivals
        if settled := (assembly.forced or assembly.equation.is_convincing(judge)) and recipe.contrastive:
            stages.left = {name: own for name, own in work.items() if name.endswith("encoder")}
        encoders = [stages.encoder(number, encoder_key) for number in range(len(plan.encoders))]
        outcomes = [stages.untrained(init_key)] if settled else stages.operators(encoders, init_key, step_key)
        return trainer.delivered(assembly.calibrated(assembly.model(plan.architecture, encoders, outcomes)))


@dataclass
class _Assembly:
    """Makes a model of what has been trained so far."""

    data: Trajectories
    found: Prepared
    stages: Stages = field(init=False)
    equation: Found = field(default_factory=Found)
    forced: bool = False
    novelties: dict[Architecture, Novelty] = field(default_factory=dict)

    def model(self, shape: Architecture, encoders: Sequence[Params], outcomes: Sequence[Outcome]) -> Model:
        (*plain, (best, steps)), found, (law, law_error) = outcomes, self.found, self.equation
        operator, encoders = best.weights.operator, list(best.weights.encoders or encoders)
        chosen = law if self.forced or law_error < best.error else None
        weights = NetworkWeights(operator, encoders, jnp.zeros(shape.embedding_size, jnp.float32))
        predictor = Predictor(Forecaster(shape, self.stages.changes), weights, chosen, found.conserved)
        report = Report(
            parameters=sum(leaf.size for leaf in jax.tree.leaves((encoders, operator))),
            steps=steps,
            best_step=int(best.step),
            validation_error=law_error if chosen else float(best.error),
            persistence_error=self.stages.validation(shape, encoders).persistence_error(),
            plain_error=float(plain[0][0].error) if plain else None,
            method=chosen.method if chosen else "network",
            network_error=float(best.error) if np.isfinite(best.error) else None,
            equation_error=law_error if np.isfinite(law_error) else None,
            equation=chosen.described(self.data.channels) if chosen else (),
            periodic=shape.periodic,
            conserved=found.conserved.described(self.data.channels),
        )
        if shape not in self.novelties or best.weights.encoders:  # it changes only with the encoders
            held_out = found.cases, found.known_of_cases, found.parts.cases.lengths
            self.novelties[shape] = Novelty.of(predictor.embed, shape.window, found.draw(0), held_out)
        novelty = self.novelties[shape]
        return Model(Trained(predictor, found.units, report, novelty, layout_of(self.data), found.extremes))

    def calibrated(self, model: Model) -> Model:
        found, held_out = self.found, self.found.parts.cases
        cases, rows, later = found.cases, np.arange(len(found.cases)), None
        if found.parts.many_trajectories:
            cases, rows, later = with_later_starts(cases, held_out.lengths, model.window)
        return Model(
            trained_of(model).calibrated(cases, held_out.runs[rows], found.known_of_cases[rows], later)
        )
