"""`fit`: from trajectories to a model."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jaxpde.data.lazy import Lazy, Values, blocks
from jaxpde.data.statistics import Statistics
from jaxpde.data.trajectories import Trajectories
from jaxpde.piano.data import checks
from jaxpde.piano.data.known import KnownParameter, encode
from jaxpde.piano.data.scaling import ChangeSizes, Units, periodic_axes
from jaxpde.piano.data.splitting import split
from jaxpde.piano.model import Model, Report
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.forecaster import Forecaster, Params
from jaxpde.piano.planning import check_memory, make_plan, warn_of_unused
from jaxpde.piano.predict.novelty import Novelty
from jaxpde.piano.recipe import Recipe
from jaxpde.piano.train.stages import Outcome, Stages
from jaxpde.training.checkpoints import Checkpoints, fingerprint, stored_settings
from jaxpde.training.devices import Devices
from jaxpde.training.interruptions import resumable
from jaxpde.training.trainer import Trainer
from jaxpde.validation import check_count


def fit(
    data: Trajectories,
    *,
    window: int = 20,
    invariant: str | Sequence[str] | None = "temporal",
    parameters: str | Sequence[str] = (),
    tile: int | Sequence[int] | None = None,
    validation: Trajectories | None = None,
    recipe: Recipe | None = None,
    seed: int = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: bool = False,
    devices: int = 1,
) -> Model:
    """Learn to forecast `data`, whose hidden physics may differ between trajectories.

    Args:
        data: Many trajectories, or one long series, in physical units. NaN marks missing values.
        window: The frames that the model reads, and predicts with each call.
        invariant: Where the hidden physics lies: "temporal" (fixed in time, varying in space, like a
            force), "spatiotemporal" (the same everywhere, like a viscosity), "boundary" or "global". A
            list trains one encoder for each; None trains the plain backbone.
        parameters: Names in `data.parameters` that the model is told, in place of an embedding.
        tile: Train on parts of the grid with these sides. The model then forecasts any grid that holds one.
        validation: What picks the best weights. By default a sixth of the trajectories (at most 200) is
            held out, or with fewer than six of them the last sixth of the frames.
        recipe: `Recipe()` by default.
        checkpoint_dir: Where to keep checkpoints. The same call resumes from them.
        devices: How many of JAX's devices share each batch. The result is the same, up to rounding.

    >>> import jaxpde as jp
    >>> data = jp.datasets.generate("e1", n=8, frames=12, points=16)
    >>> tiny = jp.piano.Recipe(backbone="fno", steps=10, width=4)  # leave this out for a real fit
    >>> model = jp.piano.fit(data, window=4, invariant=None, recipe=tiny)
    >>> model.forecast(data[:2, :4], frames=6).shape
    (2, 6, 16, 1)
    >>> model.evaluate(data, frames=3)["lead"].tolist()
    [1, 2, 3]
    """
    recipe = Recipe() if recipe is None else recipe
    if not isinstance(recipe, Recipe):
        raise ValueError(f"recipe must be a jp.piano.Recipe, not {recipe!r}. Try Recipe() or Recipe.paper().")
    check_count("window", window)
    check_count("seed", seed, minimum=0)
    window, seed = int(window), int(seed)
    checks.check_sets(data, validation)
    names = checks.known_names(parameters, data)
    invariants = checks.invariants(invariant, names)
    values, held_out = data.values, None if validation is None else validation.values
    trainer, resumes = Trainer(devices=Devices.first(devices), progress=progress), checkpoint_dir is not None
    earlier = [] if checkpoint_dir is None else stored_settings(checkpoint_dir)
    if first_release := any(map(_is_from_the_first_release, earlier)):
        recipe = replace(recipe, backbone="fno") if recipe.backbone == Recipe.backbone else recipe
        values, held_out = np.asarray(values), None if held_out is None else np.asarray(held_out)

    parts = split(values, window, held_out, checks.tile_shape(tile, values.shape[2:-1]))
    statistics, digested = _read_through(parts.training, digest=resumes)
    checks.check_training(statistics, parts, data)
    known = tuple(KnownParameter.of(name, data.parameters[name]) for name in names)
    encoded, of_cases = (encode(known, own.parameters, len(own)) for own in (data, validation or data))
    units = Units.of(statistics, recipe.standardize)

    @lru_cache(maxsize=1)
    def draw(number: int) -> tuple[Array, np.ndarray]:
        pieces, runs = parts.pool.draw(units, seed, number)
        return jax.device_put(pieces), encoded[parts.runs[runs]]

    sample, cases = np.asarray(draw(0)[0]), units.to_standard(parts.cases)
    periodic = periodic_axes(sample[:64, :: max(sample.shape[1] // 16, 1)].reshape(-1, *sample.shape[2:]))
    masked = bool(statistics.missing or np.isnan(cases).any())
    plan = make_plan(recipe, parts, window, invariants, periodic, masked, known)
    warn_of_unused(recipe, plan)
    check_memory(plan, devices)
    if checkpoint_dir is not None:
        identity = {"data": fingerprint((digested, parts.cases)), "told": fingerprint(encoded), "seed": seed}
        settings = identity | {"recipe": asdict(recipe), "first_release": first_release} | plan.identity()
        trainer.checkpoints = Checkpoints(checkpoint_dir, settings, mark="data")
    changes = ChangeSizes.of(sample, window) if recipe.differences else None
    del sample  # so that its round can leave memory
    novelties: dict[Architecture, Novelty] = {}

    def model(shape: Architecture, encoders: Sequence[Params], outcomes: Sequence[Outcome]) -> Model:
        *plain, (best, steps) = outcomes
        operator, encoders = best.weights.operator, list(best.weights.encoders or encoders)
        forecaster = Forecaster(shape, changes)
        report = Report(
            parameters=sum(leaf.size for leaf in jax.tree.leaves((encoders, operator))),
            steps=steps,
            best_step=int(best.step),
            validation_error=float(best.error),
            persistence_error=stages.validation(forecaster, encoders).persistence_error(),
            plain_error=float(plain[0][0].error) if plain else None,
        )
        if shape not in novelties or best.weights.encoders:  # it changes only with the encoders
            embed = partial(forecaster.embed_in_batches, encoders)
            novelties[shape] = Novelty.of(embed, window, draw(0), (cases, stages.known_of_cases))
        return Model(shape, units, changes, encoders, operator, report, novelties[shape], checks.layout(data))

    stages = Stages(plan, parts.pool, draw, cases, of_cases[parts.case_runs], changes, trainer, model)
    encoder_key, init_key, step_key = jax.random.split(jax.random.key(seed), 3)
    with resumable(checkpoint_dir):
        encoders = [stages.encoder(number, encoder_key) for number in range(len(invariants))]
        outcomes = stages.operators(encoders, init_key, step_key)
        return trainer.delivered(model(plan.architecture, encoders, outcomes))


def _is_from_the_first_release(settings: dict[str, Any]) -> bool:
    """Such a run resumes as it began: all in memory, and with an FNO as the default backbone."""
    return settings.get("first_release", "favor_early" in settings and "plain_first" not in settings)


def _read_through(training: Values, digest: bool) -> tuple[Statistics, np.ndarray]:
    """In one pass, the statistics and what a checkpoint knows the data by: itself, or its blocks' digests."""
    statistics, digests = Statistics(training.shape), []
    for run, frame, block in blocks(training):
        statistics.add(run, frame, block)
        if digest and isinstance(training, Lazy):
            digests.append(fingerprint(block))
    return statistics, np.array(digests, "S") if isinstance(training, Lazy) else training
