import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.optimize import least_squares

from jaxpde.optim import GaussNewtonState, gauss_newton_step, glo, linear_gate, maml_loss, scale_by_soap
from jaxpde.optim.gauss_newton import gauss_newton_matrix

pytestmark = pytest.mark.usefixtures("x64")
LAYERS = ["first", "second", "third"]


def task_loss(params, task, key):
    x = jax.random.normal(key, (16, 1))
    return jnp.mean((jnp.tanh(x * params[:3]) @ params[3:] - jnp.sin(task * x[:, 0])) ** 2), {}


@pytest.mark.parametrize(
    ("inner_steps", "direction"), [(1, None), (3, None), (2, optax.scale_by_adam(eps_root=1e-12))]
)
def test_the_meta_gradient_equals_finite_differences_and_not_the_first_order_one(inner_steps, direction):
    def meta(params, first_order=False):
        settings = {"inner_rate": 0.2, "inner_steps": inner_steps, "first_order": first_order}
        tasks = jnp.array([1.0, 2.0])
        return maml_loss(task_loss, params, tasks, jax.random.key(0), inner_direction=direction, **settings)[
            0
        ]

    params, value = np.random.default_rng(0).normal(size=6), jax.jit(meta)
    differences = np.array([(value(params + e) - value(params - e)) / 2e-6 for e in 1e-6 * np.eye(6)])
    np.testing.assert_allclose(jax.grad(meta)(params), differences, atol=1e-8)
    assert np.abs(jax.grad(meta)(params, True) - differences).max() > 1e-2


def trajectory(optimizer, steps):
    params = {name: {"kernel": jnp.array([0.3, -1.7])} for name in LAYERS}
    state, seen, update = optimizer.init(params), [params], jax.jit(optimizer.update)
    for _ in range(steps):
        updates, state = update(jax.tree.map(jnp.cos, params), state, params)
        seen.append(params := optax.apply_updates(params, updates))
    return {name: np.array([p[name]["kernel"] for p in seen]) for name in LAYERS}


def test_a_gated_layer_is_unchanged_bit_for_bit_until_its_gate_opens():
    inner = optax.adamw(0.1, weight_decay=0.5)
    gated, plain = trajectory(glo(inner, LAYERS, linear_gate(3, 10)), 10), trajectory(inner, 10)
    for layer, name in enumerate(LAYERS):
        opens = next(r for r in range(10) if layer <= r * 3 // 10)
        assert all(weights.tobytes() == gated[name][0].tobytes() for weights in gated[name][: opens + 1])
        np.testing.assert_allclose(gated[name][opens:], plain[name][: 11 - opens], rtol=1e-6)


def test_any_schedule_can_gate():
    found = trajectory(glo(optax.sgd(1.0), LAYERS, lambda step: jnp.array([step % 2, 0.5, 0])), 2)
    moves = {name: np.diff(weights[:, 0]) for name, weights in found.items()}
    np.testing.assert_allclose(moves["first"], [0, -np.cos(0.3)])
    assert moves["second"][0] == pytest.approx(-0.5 * np.cos(0.3)) and not moves["third"].any()


def decay_blocks():
    t = np.linspace(0, 3, 1001)
    y = 2 * np.exp(-1.3 * t) + 0.05 * np.random.default_rng(0).normal(size=len(t))
    blocks = {
        "data": (
            lambda p, row: p["a"] * jnp.exp(-p["b"] * row[0]) - row[1],
            (jnp.asarray(t), jnp.asarray(y)),
        ),
        "prior": (lambda p, row: jnp.stack([p["a"] - row, p["b"]]), jnp.ones(1)),
    }
    return blocks, lambda w: np.r_[w[0] * np.exp(-w[1] * t) - y, w[0] - 1, w[1]]


def test_gauss_newton_finds_scipys_minimum_and_never_climbs():
    blocks, residuals = decay_blocks()
    step = jax.jit(lambda state: gauss_newton_step(blocks, state))
    state, losses = GaussNewtonState({"a": jnp.array(0.1), "b": jnp.array(8.0)}), []
    for _ in range(30):
        state, info = step(state)
        losses.append(info["loss"])
    best = least_squares(residuals, [1, 1], jac="3-point", xtol=1e-14, ftol=1e-14)
    np.testing.assert_allclose([state.params["a"], state.params["b"]], best.x, rtol=1e-7)
    assert (np.diff(losses) <= 1e-12).all()
    matrix = gauss_newton_matrix(blocks, state.params)
    np.testing.assert_allclose(np.tril(matrix), np.tril(best.jac.T @ best.jac), rtol=1e-6)


def test_soap_finds_a_regressions_faint_directions_where_adam_cannot():
    generator = np.random.default_rng(0)
    mixing = np.linalg.qr(generator.standard_normal((6, 6)))[0] * np.logspace(0, -2, 6)
    inputs, target = generator.standard_normal((3000, 16, 6)) @ mixing.T, generator.standard_normal((6, 9))

    def distance(direction):
        optimizer = optax.chain(
            direction, optax.scale_by_learning_rate(optax.cosine_decay_schedule(0.02, 3000))
        )

        def step(state, x):
            gradient = jax.grad(lambda w: jnp.sum((x @ (w - target)) ** 2))(state[0])
            updates, moments = optimizer.update(gradient, state[1])
            return (state[0] + updates, moments), None

        start = jnp.zeros((6, 9))
        return np.abs(jax.lax.scan(step, (start, optimizer.init(start)), inputs)[0][0] - target).max()

    assert distance(scale_by_soap(every=10)) < 0.01 < 0.3 < distance(optax.scale_by_adam(0.95, 0.99))
