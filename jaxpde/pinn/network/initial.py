"""The model from which training starts: a fresh one, or an earlier one fitted to a new problem."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from jaxpde.nn.mlp import MLP
from jaxpde.physics.formulation import Formulation
from jaxpde.pinn.network.host import UNKNOWN_FIELD
from jaxpde.pinn.network.model import NetworkAnsatz, NetworkScales, Regions, cast
from jaxpde.pinn.network.seeding import WIDTHS, seed_weights
from jaxpde.pinn.network.survey import periodic_axes, survey
from jaxpde.pinn.recipe import GAUSS_NEWTON
from jaxpde.pinn.run import Run
from jaxpde.solution.ansatz import UnknownForm

_TANH_WIDTHS = (50,) * 5
# A ratio of sizes, and a sum of relative residuals.
_FAR, _NEAR = 10, 0.3


def fresh_model(problem: Formulation, run: Run) -> NetworkAnsatz:
    recipe, inputs, regions = run.recipe, len(problem.domain.coordinates), Regions.of(problem)
    outputs = len(problem.fields) * (len(regions.parts) or 1)
    network: nn.Module
    if recipe.auto_scale and recipe.network is None:
        found = survey(problem, run.seed)
        hidden = recipe.hidden or WIDTHS[0 if recipe.optimizer == GAUSS_NEWTON else 2]
        network = MLP(hidden, outputs, waves=True, periodic=periodic_axes(problem))
        weights = seed_weights(network, inputs, found.waves.frequencies, run.rng("network"))
        scales = found.scales
    else:
        network = recipe.network or MLP(recipe.hidden or _TANH_WIDTHS, outputs)
        weights = _module_weights(network, problem, outputs, run)
        scales = _scales(problem, run)
    params = {"network": weights, "unknowns": _unknown_weights(problem, run)}
    return cast(
        NetworkAnsatz(params, scales, problem.names, network, _forms(problem), recipe.fused, regions),
        "float64",
    )


def adopt(start: NetworkAnsatz, problem: Formulation, run: Run) -> NetworkAnsatz:
    """The start's network and scales. Unknowns that it has not sought begin at their guesses."""
    check_fit(start, problem)
    params, scales = start.params, start.scales
    if start.unknowns != _forms(problem):
        params = {"network": params["network"], "unknowns": _unknown_weights(problem, run)}
        own = _scales(problem, run)
        scales = scales.replace(guess=own.guess, step=own.step)  # type: ignore[attr-defined]
    return cast(
        NetworkAnsatz(
            params,
            scales,
            problem.names,
            start.network,
            _forms(problem),
            run.recipe.fused,
            Regions.of(problem),
        ),
        "float64",
    )


def _at_own_scale(model: NetworkAnsatz, problem: Formulation, run: Run) -> list[NetworkAnsatz]:
    """A start from a member of quite another size, both as it is and rescaled. Otherwise the start alone.

    Its floor goes down in either case, or the zero field would pass for a far smaller solution.
    """
    if not model.scales.floor.any():  # it was trained on the raw problem
        return [model]
    old, own = model.scales, survey(problem, run.seed).scales
    if not (far := np.abs(np.log(own.size / old.size)) > np.log(_FAR)).any():
        return [model]
    kept = replace(old, floor=np.where(far, np.minimum(old.floor, own.floor), old.floor))
    changes = {
        name: np.where(far, getattr(own, name), getattr(old, name)) for name in ("offset", "size", "floor")
    }
    return [replace(model, scales=scales) for scales in (kept, replace(old, **changes))]


def begin_from(starts: Sequence[NetworkAnsatz], problem: Formulation, run: Run) -> NetworkAnsatz | None:
    """Of the members that a start has solved, the one that comes closest to solving this problem."""

    @cache
    def distance(number: int) -> float:
        return sum(models[number].examine(problem, run.rng("nearest")).residuals.values())

    models = [adopt(start, problem, run) for start in starts]
    # One that is near has the right size, which spares a survey.
    if not min(map(distance, range(len(models))), default=0) < _NEAR:
        models += [own for model in models for own in _at_own_scale(model, problem, run)]
        return models[min(range(len(starts), len(models)), key=distance)]
    return models[min(range(len(models)), key=distance)] if models else None


def check_fit(start: NetworkAnsatz, problem: Formulation) -> None:
    then, now = start.names, problem.names
    if (then.coordinates, then.fields) != (now.coordinates, now.fields):
        raise ValueError(
            f"init is for the fields {then.fields} over {then.coordinates}, but the problem has "
            f"{now.fields} over {now.coordinates}. The names and their order must match."
        )
    if (had := list(start.regions.parts)) != (has := list(Regions.of(problem).parts)):
        raise ValueError(f"init is for the regions {had}, but the problem has {has}. Leave init out.")
    if isinstance(start.network, MLP) and start.network.periodic:
        axes = list(start.network.periodic)
        periods = np.ptp(list(problem.domain.bounds.values()), axis=1)[axes]
        same = np.allclose(periods, 2 * start.scales.half[axes], rtol=1e-12, atol=0)
        if not same or start.network.periodic != periodic_axes(problem):
            raise ValueError(
                f"init is periodic in {', '.join(now.coordinates[axis] for axis in axes)}, and the problem "
                "is not, or has another period. Learn a start on this problem's family."
            )


def _scales(problem: Formulation, run: Run) -> NetworkScales:
    if run.recipe.auto_scale:
        return survey(problem, run.seed).scales
    inputs, outputs = np.zeros(len(problem.domain.coordinates)), np.zeros(len(problem.fields))
    guesses = {name: np.asarray(unknown.guess) for name, unknown in problem.unknowns.items()}
    return NetworkScales(
        inputs, inputs + 1, outputs, outputs + 1, outputs, guesses, dict.fromkeys(guesses, np.ones(()))
    )


def _forms(problem: Formulation) -> tuple[UnknownForm, ...]:
    return tuple(UnknownForm(name, u.positive, tuple(u.of)) for name, u in sorted(problem.unknowns.items()))


def _unknown_weights(problem: Formulation, run: Run) -> dict:
    return {
        s.name: seed_weights(UNKNOWN_FIELD, len(s.of), np.zeros((0, len(s.of))), run.rng("unknown", s.name))
        if s.of
        else np.zeros(())
        for s in _forms(problem)
    }


def _module_weights(network: nn.Module, problem: Formulation, outputs: int, run: Run) -> dict:
    point = jnp.zeros(len(problem.domain.coordinates))
    needed = f"The network must map one point, of shape {point.shape}, to shape ({outputs},)"
    needed += ", the fields of each region in turn" * (outputs > len(problem.fields))
    try:
        output, variables = jax.jit(network.init_with_output)(run.key("network"), point)
    except Exception as error:  # whatever a user's module raises is a fault in their input
        raise ValueError(f"{needed}, but it failed: {error}") from error
    if np.shape(output) != (outputs,):
        raise ValueError(f"{needed}, but it returns shape {np.shape(output)}.")
    if set(variables) != {"params"}:
        raise ValueError(f"The network must keep all its state in 'params', but it has {sorted(variables)}.")
    return variables["params"]


def on_the_way_to(problem: Formulation, run: Run) -> Run:
    """The run for an easier member. The result that it saves is still an answer to `problem`."""
    unfinished = run.unfinished
    if unfinished is None:
        return run
    return replace(run, unfinished=lambda models, now: unfinished([adopt(models[-1], problem, run)], now))
