"""`fit`: from trajectories to a model, through both stages."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxpde.data.trajectories import Trajectories, check_finite
from jaxpde.piano import inference
from jaxpde.piano.backbones import BACKBONES
from jaxpde.piano.contrastive import Contrastive
from jaxpde.piano.cropping import INVARIANTS
from jaxpde.piano.model import Model, Report
from jaxpde.piano.pushforward import Pushforward
from jaxpde.piano.recipe import Recipe
from jaxpde.piano.scaling import Changes, Units
from jaxpde.piano.selection import Validation
from jaxpde.piano.sizing import Plan, make_plan
from jaxpde.piano.splitting import split
from jaxpde.training.checkpoints import Checkpoints, Snapshot, fingerprint
from jaxpde.training.loop import Callback, train
from jaxpde.validation import check_choice, check_count

Trainer = Callable[..., Snapshot[Any]]


def fit(
    data: Trajectories,
    *,
    window: int = 20,
    invariant: str | Sequence[str] | None = "temporal",
    validation: Trajectories | None = None,
    recipe: Recipe | None = None,
    seed: int = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Model:
    """Learn to forecast `data`, whose hidden physics may differ between trajectories.

    Args:
        data: Many trajectories, or one long series, in physical units.
        window: The frames that the model reads, and predicts with each call.
        invariant: Where the hidden physics lies: "temporal" (fixed in time, varying in space, like a
            force), "spatiotemporal" (the same everywhere, like a viscosity), "boundary" or "global". A
            list trains one encoder for each; None trains the plain backbone.
        validation: What picks the best weights. By default a sixth of the trajectories (at most 200) is
            held out, or with fewer than six of them the last sixth of the frames.
        recipe: `Recipe()` by default.
        checkpoint_dir: Where to keep checkpoints. The same call resumes from them.
    """
    recipe = Recipe() if recipe is None else recipe
    invariants = _check_arguments(data, validation, window, invariant, recipe, seed)
    window, seed = int(window), int(seed)
    parts = split(data.values, window, None if validation is None else validation.values)
    if not np.ptp(parts.training, axis=1).any():
        raise ValueError(
            "The training frames are constant in time, so there is nothing to learn. Check the axes."
        )
    plan = make_plan(recipe, parts, window, invariants)
    architecture = plan.architecture

    checkpoints = None
    if checkpoint_dir is not None:
        identity = {
            "data": fingerprint((parts.training, parts.cases)),
            "seed": seed,
            "recipe": asdict(recipe),
        }
        checkpoints = Checkpoints(checkpoint_dir, identity | asdict(plan))
    trainer = partial(train, checkpoints=checkpoints, progress=progress)

    units = Units.of(parts.training, recipe.standardize)
    training, cases = units.to_standard(parts.training), units.to_standard(parts.cases)
    changes = Changes.of(training, window) if recipe.differences else None
    values = jnp.asarray(training)
    encoder_key, init_key, step_key = jax.random.split(jax.random.key(seed), 3)
    encoders = _train_encoders(trainer, plan, recipe, values, encoder_key)
    embed = partial(inference.in_batches, partial(inference.embed, architecture, encoders))

    embedded = 1 if recipe.embed_from == "start" else training.shape[1] // window - 1
    windows = training[:, : embedded * window].reshape(-1, window, *training.shape[2:])
    embeddings = jnp.asarray(embed(windows).reshape(len(training), embedded, architecture.embedding_size))
    descent, batch = plan.operator.descent, plan.operator.batch
    algorithm = Pushforward(
        values, embeddings, changes, architecture, descent, plan.span, batch, plan.unroll, plan.favor_early
    )
    histories, futures = cases[:, :window], cases[:, window:]
    validate = Validation(architecture, changes, histories, embed(histories), futures, plan.patience)

    start, _ = validate(0, algorithm.init(init_key, () if recipe.contrastive else encoders))
    callbacks = [Callback(plan.validate_every, validate)]
    run = trainer(algorithm, start, key=step_key, steps=descent.steps, stage="operator", callbacks=callbacks)
    best = (validate(run.step, run.state)[0] if run.step % plan.validate_every else run.state).best
    operator, encoders = best.weights.operator, list(best.weights.encoders or encoders)
    report = Report(
        parameters=sum(leaf.size for leaf in jax.tree.leaves((encoders, operator))),
        steps=run.step,
        best_step=int(best.step),
        validation_error=float(best.error),
        persistence_error=validate.error(histories[:, -1:]),
    )
    return Model(architecture, units, changes, encoders, operator, report)


def _train_encoders(
    trainer: Trainer, plan: Plan, recipe: Recipe, values: Array, key: PRNGKeyArray
) -> list[inference.Weights]:
    weights, window = [], plan.architecture.window
    for number, (shape, stage) in enumerate(zip(plan.architecture.encoders, plan.encoders, strict=True)):
        init_key, step_key = jax.random.split(jax.random.fold_in(key, number))
        algorithm = Contrastive(
            values, recipe.temperature, shape, stage.descent, window, plan.span, stage.batch, plan.favor_early
        )
        name = f"{shape.invariant} encoder"
        run = trainer(
            algorithm, algorithm.init(init_key), key=step_key, steps=stage.descent.steps, stage=name
        )
        weights.append(run.state.weights["encoder"])
    return weights


def _check_arguments(
    data: Trajectories,
    validation: Trajectories | None,
    window: int,
    invariant: Any,
    recipe: Recipe,
    seed: int,
) -> tuple[str, ...]:
    """Refuse bad input, and return the invariants as a tuple."""
    check_count("window", window)
    check_count("seed", seed, minimum=0)
    if not isinstance(recipe, Recipe):
        raise ValueError(f"recipe must be a jp.piano.Recipe, not {recipe!r}. Try Recipe() or Recipe.paper().")
    for name, given in {"data": data, "validation": validation}.items():
        if given is None and name == "validation":
            continue
        if not isinstance(given, Trajectories):
            raise ValueError(
                f"{name} must be Trajectories, not {type(given).__name__}. "
                'Name the axes of an array, as in jp.Trajectories(array, axes="n t x").'
            )
        if given.values.shape[2:] != data.values.shape[2:]:
            raise ValueError(
                f"validation is {given} and data is {data}. Give both the same grid and channels."
            )
        check_finite(f"The {name}", given.values)

    if invariant is None:
        return ()
    invariants = tuple(invariant) if isinstance(invariant, list | tuple) else (invariant,)
    if invariants and not BACKBONES[recipe.backbone].personal:
        raise ValueError(f"The backbone {recipe.backbone!r} takes no embedding. Set the invariant to None.")
    for name in invariants:
        check_choice("invariant", name, INVARIANTS)
    if len(set(invariants)) < len(invariants):
        raise ValueError(f"invariant={invariant!r} repeats a name. Give each once.")
    return invariants
