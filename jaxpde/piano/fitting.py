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
from jaxpde.piano import checks
from jaxpde.piano.inputs import layout
from jaxpde.piano.known import Known, encode
from jaxpde.piano.model import Model, Report
from jaxpde.piano.novelty import Novelty
from jaxpde.piano.recipe import Recipe
from jaxpde.piano.scaling import Changes, Units
from jaxpde.piano.sizing import make_plan, periodic_axes
from jaxpde.piano.splitting import split
from jaxpde.piano.stages import Stages
from jaxpde.training.checkpoints import Checkpoints, fingerprint, stored_settings
from jaxpde.training.loop import train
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
    """
    recipe = Recipe() if recipe is None else recipe
    check_count("window", window)
    check_count("seed", seed, minimum=0)
    window, seed = int(window), int(seed)
    checks.check_sets(data, validation)
    names = checks.known_names(parameters, data)
    invariants = checks.invariants(invariant, recipe, names)
    values, held_out = data.values, None if validation is None else validation.values
    if checkpoint_dir is not None and _is_from_the_first_release(stored_settings(checkpoint_dir)):
        recipe = replace(recipe, backbone="fno") if recipe.backbone == Recipe.backbone else recipe
        values, held_out = np.asarray(values), None if held_out is None else np.asarray(held_out)

    parts = split(values, window, held_out, checks.tile_shape(tile, values.shape[2:-1]))
    statistics = Statistics.of(parts.training)
    checks.check_training(statistics, parts, data)
    known = tuple(Known.of(name, data.parameters[name]) for name in names)
    told, told_of_cases = (encode(known, own.parameters, len(own)) for own in (data, validation or data))
    units = Units.of(statistics, recipe.standardize)

    @lru_cache(maxsize=1)
    def draw(number: int) -> tuple[Array, np.ndarray]:
        pieces, runs = parts.pool.draw(units, seed, number)
        return jax.device_put(pieces), told[parts.runs[runs]]

    sample, cases = np.asarray(draw(0)[0]), units.to_standard(parts.cases)
    periodic = periodic_axes(sample[:64, :: max(sample.shape[1] // 16, 1)].reshape(-1, *sample.shape[2:]))
    masked = bool(statistics.missing or np.isnan(cases).any())
    plan = make_plan(recipe, parts, window, invariants, periodic=periodic, masked=masked, known=known)
    checkpoints = None
    if checkpoint_dir is not None:
        identity = {"data": _fingerprint(parts.training, parts.cases), "seed": seed, "recipe": asdict(recipe)}
        checkpoints = Checkpoints(checkpoint_dir, identity | {"told": fingerprint(told)} | asdict(plan))
    changes = Changes.of(sample, window) if recipe.differences else None
    del sample  # so that its round can leave memory
    trainer = partial(train, checkpoints=checkpoints, progress=progress)
    stages = Stages(plan, recipe, parts, draw, cases, told_of_cases[parts.case_runs], changes, trainer)

    encoder_key, init_key, step_key = jax.random.split(jax.random.key(seed), 3)
    encoders = stages.encoders(encoder_key)
    *plain, (best, steps) = stages.operators(encoders, init_key, step_key)
    operator, encoders = best.weights.operator, list(best.weights.encoders or encoders)
    report = Report(
        parameters=sum(leaf.size for leaf in jax.tree.leaves((encoders, operator))),
        steps=steps,
        best_step=int(best.step),
        validation_error=float(best.error),
        persistence_error=stages.validation(plan.architecture.plain(), ()).persistence_error(),
        plain_error=float(plain[0][0].error) if plain else None,
    )
    novelty = Novelty.of(plan.architecture, encoders, draw(0), (cases, stages.known_of_cases))
    return Model(plan.architecture, units, changes, encoders, operator, report, novelty, layout(data))


def _is_from_the_first_release(settings: dict[str, Any]) -> bool:
    """Such a run resumes as it began: all in memory, and with an FNO as the default backbone."""
    return "favor_early" in settings and "plain_first" not in settings


def _fingerprint(training: Values, cases: np.ndarray) -> str:
    if not isinstance(training, Lazy):
        return fingerprint((training, cases))
    return fingerprint((np.array([fingerprint(block) for *_, block in blocks(training)], "S"), cases))
