"""The pieces of PIANO, each against the paper or a direct computation."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxpde.piano import Recipe
from jaxpde.piano.data import cropping
from jaxpde.piano.data.conservation import Conserved
from jaxpde.piano.data.splitting import split
from jaxpde.piano.networks.forecaster import Forecaster, NetworkWeights, Operator
from jaxpde.piano.networks.rollout import Rollout
from jaxpde.piano.planning import make_plan
from jaxpde.piano.train.contrastive import Contrastive, contrastive_loss
from jaxpde.piano.train.pushforward import Best, OperatorState, Pushforward
from jaxpde.piano.train.validation import Validation

KEY = jax.random.key(0)


def numbered(n, frames, *grid):
    """Each value is 1000 times its trajectory's number plus its frame's."""
    values = np.float32(1000 * np.arange(n)[:, None] + np.arange(frames))
    return np.broadcast_to(values.reshape(n, frames, *[1] * len(grid), 1), (n, frames, *grid, 1))


def paper_plan(grid, *invariants, backbone="fno"):
    return make_plan(
        Recipe.paper(backbone=backbone), split(numbered(6, 200, *grid), 20, None), 20, invariants
    )


def count(module, *shapes):
    weights = jax.eval_shape(module.init, KEY, *(np.zeros(shape, np.float32) for shape in shapes))
    return sum(leaf.size for leaf in jax.tree.leaves(weights))


@pytest.mark.parametrize(
    ("grid", "invariants", "operator", "encoders", "embedding"),
    [
        ((64,), (), 756_758, [], 0),
        ((64,), ("temporal",), 709_412, [46_924], 128),
        ((64,), ("boundary",), 709_412, [48_224], 128),
        ((64, 64), (), 2_084_558, [], 0),
        ((64, 64), ("spatiotemporal",), 1_835_763, [184_100], 256),
        ((64, 64), ("spatiotemporal", "temporal"), 1_702_900, [184_100, 184_100], 512),
    ],
)
def test_the_paper_recipe_has_the_published_sizes(grid, invariants, operator, encoders, embedding):
    shape = paper_plan(grid, *invariants).architecture
    assert shape.embedding_size == embedding
    assert count(shape.operator(), (1, *grid, 20), (1, embedding)) == operator
    assert [count(e.network(), (1, *e.patch, 20)) for e in shape.encoders] == encoders


@pytest.mark.parametrize(
    ("backbone", "dimensions", "encoders", "published"),
    [
        ("unet", 1, 0, 859_754),
        ("unet", 1, 1, 712_904),
        ("unet", 2, 0, 3_037_600),
        ("unet", 2, 1, 1_756_554),
        ("unet", 2, 2, 1_789_322),
        ("ffno", 2, 0, 2_012_868),
        ("ffno", 2, 1, 1_704_252),
        ("ffno", 2, 2, 1_629_070),
        ("mwt", 1, 0, pytest.approx(789_000, abs=500)),
        ("mwt", 2, 0, pytest.approx(2_295_000, abs=500)),
        ("lordnet", 1, 0, pytest.approx(810_000, rel=0.01)),
        ("lordnet", 2, 0, pytest.approx(2_069_000, rel=0.01)),
    ],
)
def test_the_other_backbones_have_the_published_sizes(backbone, dimensions, encoders, published):
    grid = (64,) * dimensions
    shape = paper_plan(grid, *("spatiotemporal", "temporal")[:encoders], backbone=backbone).architecture
    assert count(shape.operator(), (1, *grid, 20), (1, shape.embedding_size)) == published


def test_the_paper_recipe_has_the_published_schedules():
    plan = paper_plan((64,), "temporal")
    assert (plan.operator.unroll, plan.operator.batch, plan.encoders[0].batch) == (3, 100, 512)
    rates = plan.operator.descent.rates()(jnp.array([0, 4999, 5000, 10_000]))
    np.testing.assert_allclose(rates, [2e-3, 2e-3, 1.6e-3, 1.28e-3], rtol=1e-5)
    assert plan.encoders[0].descent.rates()(8000) == pytest.approx(2.5e-4)


def test_each_invariant_crops_by_its_rule():
    def corners(invariant):
        patch = cropping.patch_shape(invariant, (64,))
        draw = jax.jit(cropping.pair_corners, static_argnums=(1, 2, 3, 4))
        return np.asarray(draw(KEY, invariant, (64,), patch, 1000))[..., 0]

    for invariant, places in {"temporal": set(range(33)), "boundary": {0, 44}, "global": {0}}.items():
        first, second = corners(invariant)
        assert (first == second).all()
        assert set(first) == places
    first, second = corners("spatiotemporal")
    assert set(first) == set(second) == set(range(33))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1


def test_tiles_cover_an_odd_grid_or_its_walls():
    def covered(invariant):
        patch, seen = cropping.patch_shape(invariant, (33, 49)), np.zeros((33, 49), bool)
        for x, y in cropping.tile_corners(invariant, (33, 49), patch):
            assert x + patch[0] <= 33 and y + patch[1] <= 49
            seen[x : x + patch[0], y : y + patch[1]] = True
        return seen

    assert covered("temporal").all()
    walls = covered("boundary")
    assert walls[[0, -1]].all() and walls[:, [0, -1]].all() and not walls[16, 24]


def test_the_contrastive_loss_is_nt_xent_with_the_positive_in_the_denominator():
    z = np.random.default_rng(0).standard_normal((6, 4))
    unit = z / np.linalg.norm(z, axis=1, keepdims=True)
    scores = np.exp(unit @ unit.T / 0.5)
    expected = -np.mean([np.log(scores[i, (i + 3) % 6] / np.delete(scores[i], i).sum()) for i in range(6)])
    loss = jax.jit(jax.value_and_grad(contrastive_loss))
    assert loss(z, 0.5)[0] == pytest.approx(expected, rel=1e-5)
    assert optax.losses.ntxent(z, np.arange(6) % 3, 0.5) == pytest.approx(expected, rel=1e-5)
    assert np.isfinite(loss(0 * z, 0.5)[1]).all()


def test_a_pair_comes_from_one_trajectory_within_the_span():
    plan = paper_plan((8,), "temporal")
    settings = replace(plan.encoders[0], span=50, batch=2000)
    algorithm = Contrastive(numbered(3, 200, 8), plan.architecture.encoders[0], settings)
    first, second = np.asarray(jax.jit(Contrastive.pairs)(algorithm, KEY))[:, 0, 0, 0].reshape(2, -1)
    assert 25 < np.abs(first - second).max() <= 30
    assert (first % 1000).max() > 170


def test_pushforward_targets_lie_as_many_windows_ahead_as_there_are_calls():
    plan, values = paper_plan((8,), "temporal"), numbered(3, 200, 8)
    embeddings = values[:, :180:20, 0]  # each is the number of its window's first frame
    settings = replace(plan.operator, span=60, batch=500, unroll=3)
    algorithm = Pushforward(values, embeddings, Forecaster(plan.architecture, None), settings)
    batches = [jax.jit(Pushforward.sample)(algorithm, jax.random.key(seed)) for seed in range(12)]
    assert {int(batch.calls) for batch in batches} == {1, 2, 3}
    for batch in batches:
        history, target = jax.jit(Pushforward.frames)(algorithm, batch)
        assert (target - history == 20 * batch.calls).all()
        assert (algorithm.values[batch.runs, batch.embedded_from, 0] == batch.embedding).all()
        age = history[:, 0, 0] - batch.embedding
        assert age.min() == 0 and 40 < age.max() < 60


def test_one_series_is_split_by_time_without_leakage():
    parts = split(numbered(1, 576, 3), 24, None)
    assert parts.training.max() == 479
    assert parts.cases.values[:, 24:].min() == 480 and parts.cases.values.max() == 575


def test_many_trajectories_are_split_whole():
    parts = split(numbered(60, 40, 3), 10, None)
    training, held_out = (set(part[:, 0, 0, 0] // 1000) for part in (parts.training, parts.cases.values))
    assert len(held_out) == 10 and training == set(range(60)) - held_out
    assert min(held_out) < 30 < max(held_out)


def test_a_few_trajectories_too_short_to_split_by_time_give_up_one():
    parts = split(numbered(3, 25, 3), 10, None)
    assert len(parts.training) == 2 and not np.intersect1d(parts.training, parts.cases.values).size


def test_validation_keeps_the_best_weights_and_runs_out_of_patience(model, waves):
    cases, predictor = model._trained.units.to_standard(waves.values[:8]), model._trained.predictor
    operator = predictor.weights.operator
    validate = Validation(predictor.forecaster, predictor.weights, cases, np.zeros((8, 0)), Conserved(), 20)
    good, bad = NetworkWeights(operator), NetworkWeights(jax.tree.map(np.zeros_like, operator))

    state, stop = validate(10, OperatorState(good, None, Best(bad, np.inf, 0)))
    assert not stop
    assert not validate(29, state._replace(weights=bad))[1]
    state, stop = validate(30, state._replace(weights=bad))
    assert stop and state.best.step == 10 and state.best.weights is good


def test_a_rollout_feeds_back_its_output_and_keeps_its_embedding(model, waves):
    history, predictor = model._trained.units.to_standard(waves.values[:8, :4]), model._trained.predictor
    embedding = model.embed(waves[:8, :4])

    def run(windows, calls):
        rollout = Rollout(Operator(predictor.forecaster, predictor.weights))
        return rollout(windows, embedding, np.zeros((8, 4 * calls, 15, 0), np.float32))

    np.testing.assert_allclose(run(history, 2)[:, 4:], run(run(history, 1), 1), atol=1e-5)
