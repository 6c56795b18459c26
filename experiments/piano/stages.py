"""The two stages as `fit` builds them, each on its own, so that their updates can be timed."""

import jax.numpy as jnp
import numpy as np

from jaxpde.piano import Recipe
from jaxpde.piano.data.scaling import ChangeSizes
from jaxpde.piano.data.splitting import split
from jaxpde.piano.networks.forecaster import Forecaster
from jaxpde.piano.planning import make_plan
from jaxpde.piano.train.contrastive import Contrastive
from jaxpde.piano.train.pushforward import Pushforward


def operator_of(values: np.ndarray, recipe: Recipe, window: int, invariants: tuple = ()) -> Pushforward:
    plan = make_plan(recipe, split(values, window, values[:1]), window, invariants)
    embeddings = jnp.ones((len(values), 1, plan.architecture.embedding_size))
    changes = ChangeSizes.of(values, window) if recipe.differences else None
    return Pushforward(jnp.asarray(values), embeddings, Forecaster(plan.architecture, changes), plan.operator)


def encoder_of(values: np.ndarray, recipe: Recipe, window: int, invariants: tuple) -> Contrastive:
    plan = make_plan(recipe, split(values, window, values[:1]), window, invariants)
    return Contrastive(jnp.asarray(values), plan.architecture.encoders[0], plan.encoders[0])
