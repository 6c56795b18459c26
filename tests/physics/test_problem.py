import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp

SQUARE = jp.Box(x=(0, 1), y=(0, 1))


def problem(residual=lambda at, c: at.laplacian("u"), domain=SQUARE, **others):
    return jp.Problem(domain=domain, fields=("u",), residual=residual, **others)


@pytest.mark.parametrize(
    ("residual", "message"),
    [
        (lambda at, c: at.v, "at.v is not"),
        (lambda at, c: at.u_z, "at.u_z is not"),
        (lambda at, c: at.u_n, "only on a boundary"),
        (lambda at, c: at.u - c["k"], "no coefficient 'k'"),
        (lambda at, c: np.sin(at.u), "jax.numpy"),
        (lambda at, c: at.u if at.x > 0 else -at.u, "jnp.where"),
        (lambda at, c: at.u == 1, "comparison"),
        (lambda at, c: None, "return"),
        (lambda at, c: at.x, "reads no field"),
    ],
)
def test_a_mistake_in_the_residual_is_named_at_once(residual, message):
    with pytest.raises(ValueError, match=message):
        problem(residual)


def test_an_array_coefficient_never_broadcasts_over_points():
    with pytest.raises(ValueError, match=r"shape \(50,\)"):
        problem(lambda at, c: c["k"] * at.u_xx, coefficients={"k": np.ones(50)})


def test_a_condition_without_points_is_named():
    far = jp.Disk(center={"x": 5, "y": 5}, radius=0.1, name="hole")
    with pytest.raises(ValueError, match=r"'cooling'.*no points"):
        problem(domain=SQUARE - far, conditions={"cooling": jp.Condition("hole", lambda at, c: at.u)})
    with pytest.raises(ValueError, match=r"'left'.*x_min"):
        problem(conditions={"left": jp.Condition("xmin", lambda at, c: at.u)})


def test_a_family_member_leaves_the_original_alone():
    original = problem(lambda at, c: c["k"] * at.u_xx - jnp.sin(at.y), coefficients={"k": 1.0})
    assert original.with_coefficients(k=2).coefficients == {"k": 2} and original.coefficients == {"k": 1}
    with pytest.raises(ValueError, match="'kk'"):
        original.with_coefficients(kk=2)
    with pytest.raises(ValueError, match="finite"):
        original.with_coefficients(k=np.nan)


def test_a_residual_may_hold_a_numpy_array_in_both_precisions():
    weights = np.array([0.5, 1.5])
    problem = jp.Problem(jp.Box(x=(0, 1)), "u", lambda at, c: at.d((at.x * weights).sum() * at.u, "x"))
    for dtype in "float32", "float64":
        with jax.enable_x64(dtype == "float64"):
            values, row = np.ones(2, dtype), {"point": np.array([0.25], dtype)}
            assert jax.jit(problem.formulation.terms[0].evaluate)(values, row, {}) == pytest.approx([2.5])
