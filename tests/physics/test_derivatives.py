import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxpde.nn import MLP
from jaxpde.physics.derivatives import LAPLACIAN, adjoint, fused, nested
from jaxpde.physics.trigonometry import sine_and_cosine

pytestmark = pytest.mark.usefixtures("x64")
AXES = dict(zip("xyt", np.eye(3), strict=True))


@settings(max_examples=8)
@given(
    seed=st.integers(0, 1000),
    hidden=st.sampled_from([(5,), (5, 5), (5, 5, 5)]),
    waves=st.booleans(),
    wanted=st.lists(st.lists(st.sampled_from("xytn"), max_size=4), min_size=1, max_size=2),
)
def test_fused_and_nested_derivatives_equal_full_jacobians(seed, hidden, waves, wanted):
    rng = np.random.default_rng(seed)
    network, point = MLP(hidden, 2, waves=waves), jnp.asarray(rng.normal(size=3))
    shapes = jax.eval_shape(network.init, jax.random.key(0), point)
    params = jax.tree.map(lambda leaf: 0.7 * rng.normal(size=leaf.shape), shapes)
    directions = AXES | {"n": rng.normal(size=3)}
    wanted = [*{tuple(sorted(d)) for d in wanted}, LAPLACIAN, ("n", "t", "x", "x")]

    def function(x):
        return network.apply(params, x)

    tensors, current = [], function
    for _ in range(5):
        tensors.append(np.asarray(current(point)))
        current = jax.jacfwd(current)

    def oracle(derivative):
        if derivative == LAPLACIAN:
            return oracle("xx") + oracle("yy")
        tensor = tensors[len(derivative)]
        for name in derivative:
            tensor = tensor @ directions[name]
        return tensor

    for path in fused, nested:
        for derivative, value in path(function, point, wanted, directions, "xy").items():
            np.testing.assert_allclose(value, oracle(derivative), rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize(
    ("path", "wanted"), [(adjoint, [(), ("t",), ("n",)]), (fused, [("n", "x"), LAPLACIAN])]
)
def test_columns_of_points_get_the_derivatives_of_each_point(path, wanted):
    points, normals = np.random.default_rng(0).normal(size=(2, 3, 5))
    network = MLP((5, 5), 1, waves=True)  # as wide as the batch, so that a wrong axis would not raise
    shapes = jax.eval_shape(network.init, jax.random.key(0), points[:, 0])
    params = jax.tree.map(lambda leaf: np.random.default_rng(1).normal(size=leaf.shape), shapes)

    def function(x):
        return network.apply(params, x)

    columns = {name: axis[:, None] for name, axis in AXES.items()} | {"n": normals}
    found = path(function, jnp.asarray(points), wanted, columns, "xy")
    expected = jax.vmap(lambda p, n: nested(function, p, wanted, AXES | {"n": n}, "xy"), 1, 1)(
        points, normals
    )
    for derivative in wanted:
        np.testing.assert_allclose(found[derivative], expected[derivative], rtol=1e-10)


def test_the_polynomial_sine_is_exact_to_rounding():
    x = np.linspace(-300, 300, 100_001)
    np.testing.assert_allclose(sine_and_cosine(jnp.asarray(x)), [np.sin(x), np.cos(x)], rtol=0, atol=1e-15)
