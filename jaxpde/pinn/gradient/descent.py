"""One step of training by gradients: Adam or any optax optimiser, and L-BFGS."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import EQUATION
from jaxpde.physics.terms.rows import Rows, take
from jaxpde.pinn.gradient.annealing import ANNEAL_EVERY, annealed
from jaxpde.pinn.gradient.objective import Objective
from jaxpde.pinn.network.model import NetworkAnsatz, cast
from jaxpde.pinn.recipe import DAMPED, FIXED, FRESH, LBFGS, R3, RAD
from jaxpde.pinn.run import Run
from jaxpde.pinn.sampling.resampling import RAD_EVERY, draw_by_residual, retain_and_resample
from jaxpde.training.devices import by_rows, in_common
from jaxpde.training.loop import Info

_CANDIDATES_AT_ONCE = 2048


class State(NamedTuple):
    """What a recipe does not use is None, and so takes no place in a checkpoint."""

    params: Any
    moments: Any
    step: Any = None
    chosen: Any = None  # the interior points, as indices into their pool
    weights: Any = None  # the adapted factor on each term but the equation


@struct.dataclass
class GradientDescent:
    """One optimiser step, with the points renewed and the terms balanced as the recipe says."""

    objective: Objective
    known: Mapping[str, Array]
    optimizer: optax.GradientTransformation = struct.field(pytree_node=False)
    resampling: str = struct.field(pytree_node=False, default=FRESH)
    balancing: str | None = struct.field(pytree_node=False, default=None)

    @staticmethod
    def of(problem: Formulation, model: NetworkAnsatz, run: Run, steps: int) -> "GradientDescent":
        recipe = run.recipe
        parts = Objective.build(problem, model, run), cast(problem.known, recipe.precision)
        if recipe.optimizer == LBFGS:
            return QuasiNewton(*parts, _lbfgs())
        own = recipe.optimizer
        optimizer = _cosine_adam(recipe.learning_rate, steps) if isinstance(own, str) else own
        return GradientDescent(*parts, optimizer, recipe.resampling, recipe.balancing)

    def init(self) -> State:
        objective, params = self.objective, self.objective.model.params
        one = jnp.ones((), objective.factors[EQUATION].dtype)
        return State(
            params,
            self.optimizer.init(params),
            step=0 if self.balancing or self.resampling == RAD else None,
            chosen=jnp.arange(objective.counts[0], dtype=jnp.int32) if self.resampling in (R3, RAD) else None,
            weights={term.name: one for term in objective.terms[1:]} if self.balancing else None,
        )

    def step(self, key: PRNGKeyArray, state: State) -> tuple[State, Info]:
        pool, move = self.objective.pools[EQUATION], jax.random.fold_in(key, 1)
        if self.resampling == RAD:
            due = (state.step > 0) & (state.step % RAD_EVERY == 0)
            state = jax.lax.cond(due, lambda s: self._redrawn(move, s), lambda s: s, state)
        rows = self.objective.draw(key, fixed=self.resampling == FIXED)
        if state.chosen is not None:
            rows[EQUATION] = take(pool, state.chosen)
        if self.balancing:
            due = state.step % ANNEAL_EVERY == 0
            state = jax.lax.cond(due, lambda s: self._balanced(rows, s), lambda s: s, state)

        def loss(params: Any) -> tuple[Array, dict[str, Array]]:
            squares, weights = self._squares(params, rows), state.weights or {}
            return jnp.stack([weights.get(n, 1) * part.mean() for n, part in squares.items()]).sum(), squares

        (value, squares), gradient = jax.value_and_grad(loss, has_aux=True)(state.params)
        updates, moments = optax.with_extra_args_support(self.optimizer).update(
            gradient, state.moments, state.params, value=value, grad=gradient, value_fn=lambda p: loss(p)[0]
        )
        state = state._replace(params=optax.apply_updates(state.params, updates), moments=moments)
        if self.resampling == R3:
            magnitudes = jnp.sqrt(squares[EQUATION])
            state = state._replace(
                chosen=retain_and_resample(move, state.chosen, magnitudes, len(pool["point"]))
            )
        if state.step is not None:
            state = state._replace(step=state.step + 1)
        return state, {"loss": value, **jax.tree.map(jnp.mean, squares)}

    def _squares(self, params: Any, rows: Mapping[str, Rows]) -> dict[str, Array]:
        params = in_common(params)

        def of_term(name: str, own: Rows) -> Array:
            return self.objective.squares(params, self.known, {name: own})[name]

        return {name: by_rows(partial(of_term, name), own) for name, own in rows.items()}

    def _redrawn(self, key: PRNGKeyArray, state: State) -> State:
        def squares(rows: Any) -> Array:
            return self.objective.squares(state.params, self.known, {EQUATION: rows})[EQUATION]

        pool = self.objective.pools[EQUATION]
        whole = len(pool["point"]) // _CANDIDATES_AT_ONCE * _CANDIDATES_AT_ONCE
        pieces = {name: c[:whole].reshape(-1, _CANDIDATES_AT_ONCE, *c.shape[1:]) for name, c in pool.items()}
        found = jax.lax.map(squares, pieces)
        return state._replace(chosen=draw_by_residual(key, jnp.sqrt(found.ravel()), len(state.chosen)))

    def _balanced(self, rows: Mapping[str, Rows], state: State) -> State:
        def gradient(name: str) -> Any:
            return jax.grad(lambda p: self.objective.loss(p, self.known, {name: rows[name]})[0])(state.params)

        gradients = {name: gradient(name) for name in rows}
        return state._replace(weights=annealed(state.weights, gradients, self.balancing == DAMPED))


@struct.dataclass
class QuasiNewton(GradientDescent):
    """L-BFGS on one fixed set of points. A step that would not lower the loss is counted, not taken."""

    def init(self) -> State:
        params, memory, *_ = super().init()
        return State(params, (memory, 0))

    def step(self, key: PRNGKeyArray, state: State) -> tuple[State, Info]:
        before, (memory, failures) = state.params, state.moments
        (params, memory, *_), info = super().step(jax.random.key(0), State(before, memory))
        lower = optax.tree.get(memory, "value") < info["loss"]
        # After a failed search the curvature pairs are suspect, so they are forgotten.
        taken = State(params, (memory, 0 * failures))
        refused = State(before, (self.optimizer.init(before), failures + 1))
        return jax.tree.map(lambda a, b: jnp.where(lower, a, b), taken, refused), info

    @staticmethod
    def is_stuck(state: State) -> bool:
        """Whether a line search failed with no memory to forget: the next would fail in the same way."""
        return bool(state.moments[1] > 1)


# Optimisers are compared by identity, so equal settings must give the same one to share compiled code.
@lru_cache(maxsize=32)
def _cosine_adam(rate: float, steps: int) -> optax.GradientTransformation:
    return optax.adam(optax.cosine_decay_schedule(rate, steps))


@lru_cache(maxsize=1)
def _lbfgs() -> optax.GradientTransformation:
    return optax.lbfgs(memory_size=50)
