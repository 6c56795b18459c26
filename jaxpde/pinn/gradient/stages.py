"""Gradient descent on one problem or on several at once, through any curriculum."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from jaxpde.physics.formulation import Formulation
from jaxpde.pinn.gradient.descent import GradientDescent, QuasiNewton, State
from jaxpde.pinn.network.initial import adopt, fresh_model, on_the_way_to
from jaxpde.pinn.network.model import NetworkAnsatz, cast
from jaxpde.pinn.run import Run
from jaxpde.pinn.tasks import members_for
from jaxpde.solution.findings import Cause, Finding
from jaxpde.training.checkpoints import Result, Snapshot
from jaxpde.training.loop import Callback, Info

_DEFAULT_STEPS = 20_000
_LOOKS = 50
# A shared step keeps work that is done now and then from being done, and masked, at every step.
_AXES = State(params=0, moments=0, step=None, chosen=0, weights=0)


@dataclass(frozen=True)
class Training:
    """One problem on its way. `watch(step, model)` is called at 50 even steps of its last stage."""

    problem: Formulation
    run: Run
    start: NetworkAnsatz | None
    watch: Callable[[int, NetworkAnsatz], None] | None = None


@struct.dataclass
class StackedDescents:
    """Stacked descents, each with the random numbers that it would have alone."""

    members: GradientDescent
    keys: PRNGKeyArray

    def init(self) -> tuple[Any, State]:
        return 0, jax.vmap(type(self.members).init, out_axes=_AXES)(self.members)

    def step(self, key: PRNGKeyArray, state: tuple[Array, State]) -> tuple[tuple[Array, State], Info]:
        step, states = state

        def one(member: GradientDescent, key: PRNGKeyArray, own: State) -> tuple[State, Info]:
            return member.step(jax.random.fold_in(key, step), own)

        states, info = jax.vmap(one, (0, 0, _AXES), (_AXES, 0))(self.members, self.keys, states)
        each = {_label(name, i): values[i] for name, values in info.items() for i in range(len(values))}
        return (step + 1, states), {"loss": info["loss"].mean(), **each}


def descend(trainings: Sequence[Training]) -> tuple[list[NetworkAnsatz], Finding]:
    """The trained models, and why training ended. The trainings share a recipe."""
    recipe = trainings[0].run.recipe
    steps = recipe.steps or _DEFAULT_STEPS
    share = steps // (len(recipe.curriculum) + 1)
    paths = [members_for(a.problem, recipe.curriculum) if recipe.curriculum else [] for a in trainings]
    for number, members in enumerate(zip(*paths, strict=True), start=1):
        easier = [
            Training(member, on_the_way_to(a.problem, a.run), a.start)
            for a, member in zip(trainings, members, strict=True)
        ]
        models, _ = descend_stage(f"task {number}", easier, share)
        trainings = [replace(a, start=model) for a, model in zip(trainings, models, strict=True)]
    left = steps - share * len(recipe.curriculum)
    models, final = descend_stage("solve", trainings, left)
    if final.stopped_early:
        return models, Finding.of(Cause.LINE_SEARCH_STALLED)
    return models, Finding.of(Cause.TIME) if final.step < left else Finding.of(Cause.STEPS_USED, steps=steps)


def descend_stage(
    stage: str, trainings: Sequence[Training], steps: int, callbacks: Sequence[Callback[Any]] = ()
) -> tuple[list[NetworkAnsatz], Snapshot[Any]]:
    starts = [
        adopt(a.start, a.problem, a.run) if a.start else fresh_model(a.problem, a.run) for a in trainings
    ]
    descents = [
        GradientDescent.of(a.problem, start, a.run, steps) for a, start in zip(trainings, starts, strict=True)
    ]
    run, alone = trainings[0].run, len(trainings) == 1

    def models(state: Any) -> list[NetworkAnsatz]:
        params = cast(state.params if alone else state[1].params, "float64")
        return [
            start.with_params(params if alone else jax.tree.map(lambda leaf, i=i: leaf[i], params))
            for i, start in enumerate(starts)
        ]

    def look(step: int, state: Any) -> tuple[Any, bool]:
        for training, model in zip(trainings, models(state), strict=True):
            if training.watch:
                training.watch(step, model)
        return state, False

    def own(snapshot: Snapshot[Any], index: int) -> Snapshot[Any]:
        if alone:
            return snapshot
        names = ["loss", *(term.name for term in descents[0].objective.terms)]
        return Snapshot(None, snapshot.step, {name: snapshot.history[_label(name, index)] for name in names})

    def so_far(snapshot: Snapshot[Any]) -> Result | list[Result]:
        pairs = enumerate(zip(trainings, models(snapshot.state), strict=True))
        results = [training.run.result_at([model], own(snapshot, i)) for i, (training, model) in pairs]
        return results[0] if alone else results

    callbacks = [*callbacks, *[Callback(max(steps // _LOOKS, 1), look)] * any(a.watch for a in trainings)]
    if isinstance(descents[0], QuasiNewton):
        callbacks.append(Callback(10, lambda step, state: (state, QuasiNewton.is_stuck(state))))
    with jax.enable_x64(run.recipe.precision == "float64"):
        if alone:
            final = run.train(
                stage, descents[0], descents[0].init(), steps, callbacks=callbacks, so_far=so_far
            )
            return models(final.state), final
        together: Any = StackedDescents(_stacked(descents), jnp.stack([a.run.key(stage) for a in trainings]))
        final = replace(run, snapshots=[]).train(
            stage, together, together.init(), steps, callbacks=callbacks, so_far=so_far
        )
    for i, training in enumerate(trainings):
        training.run.snapshots.append(own(final, i))
    return models(final.state), final


def _stacked(descents: Sequence[GradientDescent]) -> GradientDescent:
    forms = [(jax.tree.structure(d), [np.shape(leaf) for leaf in jax.tree.leaves(d)]) for d in descents]
    for number, form in enumerate(forms, start=1):
        if form != forms[0]:
            raise ValueError(
                f"Problem {number} has another network or another number of readings than problem 1, "
                "so they cannot be trained at once. Solve them one by one."
            )
    return jax.tree.map(lambda *leaves: np.stack(leaves), *descents)


def _label(name: str, index: int) -> str:
    return f"{name} of problem {index + 1}"
