"""The model from which training starts: a fresh one, or an earlier one fitted to a new problem."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from jaxpde.nn.mlp import MLP
from jaxpde.physics.problem import Problem
from jaxpde.pinn.network.model import UNKNOWN_FIELD, NetworkAnsatz, Scales, cast
from jaxpde.pinn.network.seeding import WIDTHS, seed_weights
from jaxpde.pinn.network.survey import periodic_axes, survey
from jaxpde.pinn.recipe import GAUSS_NEWTON
from jaxpde.pinn.run import Run
from jaxpde.solution.ansatz import UnknownForm

_TANH_WIDTHS = (50,) * 5


def fresh_model(problem: Problem, run: Run) -> NetworkAnsatz:
    recipe, inputs, outputs = run.recipe, len(problem.domain.coordinates), len(problem.fields)
    network: nn.Module
    if recipe.auto_scale and recipe.network is None:
        found = survey(problem, run.rng("survey"))
        hidden = recipe.hidden or WIDTHS[0 if recipe.optimizer == GAUSS_NEWTON else 2]
        network = MLP(hidden, outputs, waves=True, periodic=periodic_axes(problem))
        weights = seed_weights(network, inputs, found.waves.frequencies, run.rng("network"))
        scales = found.scales
    else:
        network = recipe.network or MLP(recipe.hidden or _TANH_WIDTHS, outputs)
        weights = _module_weights(network, problem, run)
        scales = _scales(problem, run)
    params = {"network": weights, "unknowns": _unknown_weights(problem, run)}
    return cast(
        NetworkAnsatz(params, scales, problem._names, network, _forms(problem), recipe.fused), "float64"
    )


def adopt(start: NetworkAnsatz, problem: Problem, run: Run) -> NetworkAnsatz:
    """The start's network and scales. Unknowns that it has not sought begin at their guesses."""
    _check_fit(start, problem)
    params, scales = start.params, start.scales
    if start.unknowns != _forms(problem):
        params = {"network": params["network"], "unknowns": _unknown_weights(problem, run)}
        own = _scales(problem, run)
        scales = scales.replace(guess=own.guess, step=own.step)  # type: ignore[attr-defined]
    return cast(
        NetworkAnsatz(params, scales, problem._names, start.network, _forms(problem), run.recipe.fused),
        "float64",
    )


def _check_fit(start: NetworkAnsatz, problem: Problem) -> None:
    then, now = start.names, problem._names
    if (then.coordinates, then.fields) != (now.coordinates, now.fields):
        raise ValueError(
            f"init is for the fields {then.fields} over {then.coordinates}, but the problem has "
            f"{now.fields} over {now.coordinates}. The names and their order must match."
        )
    if isinstance(start.network, MLP) and start.network.periodic:
        axes = list(start.network.periodic)
        periods = np.ptp(list(problem.domain.bounds.values()), axis=1)[axes]
        same = np.allclose(periods, 2 * start.scales.half[axes], rtol=1e-12, atol=0)
        if not same or start.network.periodic != periodic_axes(problem):
            raise ValueError(
                f"init is periodic in {', '.join(now.coordinates[axis] for axis in axes)}, and the problem "
                "is not, or has another period. Learn a start on this problem's family."
            )


def _scales(problem: Problem, run: Run) -> Scales:
    if run.recipe.auto_scale:
        return survey(problem, run.rng("survey")).scales
    inputs, outputs = np.zeros(len(problem.domain.coordinates)), np.zeros(len(problem.fields))
    guesses = {name: np.asarray(unknown.guess) for name, unknown in problem._unknowns.items()}
    return Scales(
        inputs, inputs + 1, outputs, outputs + 1, outputs, guesses, dict.fromkeys(guesses, np.ones(()))
    )


def _forms(problem: Problem) -> tuple[UnknownForm, ...]:
    return tuple(UnknownForm(name, u.positive, tuple(u.of)) for name, u in sorted(problem._unknowns.items()))


def _unknown_weights(problem: Problem, run: Run) -> dict:
    return {
        s.name: seed_weights(UNKNOWN_FIELD, len(s.of), np.zeros((0, len(s.of))), run.rng("unknown", s.name))
        if s.of
        else np.zeros(())
        for s in _forms(problem)
    }


def _module_weights(network: nn.Module, problem: Problem, run: Run) -> dict:
    point = jnp.zeros(len(problem.domain.coordinates))
    needed = f"The network must map one point, of shape {point.shape}, to shape ({len(problem.fields)},)"
    try:
        output, variables = jax.jit(network.init_with_output)(run.key("network"), point)
    except Exception as error:  # whatever a user's module raises is a fault in their input
        raise ValueError(f"{needed}, but it failed: {error}") from error
    if np.shape(output) != (len(problem.fields),):
        raise ValueError(f"{needed}, but it returns shape {np.shape(output)}.")
    if set(variables) != {"params"}:
        raise ValueError(f"The network must keep all its state in 'params', but it has {sorted(variables)}.")
    return variables["params"]
