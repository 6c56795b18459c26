"""Modes against closed forms: none is skipped, and each one's error is within what it reports."""

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy.optimize import brentq
from scipy.special import j0, j1, jn_zeros

import jaxpde as jp

LINE, SQUARE = jp.Box(x=(0, 1), name="edge"), jp.Box(x=(0, 1), y=(0, 1), name="edge")
DISK = jp.Disk({"x": 0, "y": 0}, 1, name="edge")


def held(at, c):
    return at.u


def string(at, c):
    return at.u_xx + c["e"] * at.u


def membrane(at, c):
    return at.laplacian("u") + c["e"] * at.u


def stated(domain=LINE, residual=string, edge=held, fields="u", conditions=(), e=None, **more):
    conditions = ({"edge": jp.Condition("edge", edge)} if edge else {}) | dict(conditions)
    coefficients = {"e": e or jp.Unknown(1.0)} | more.pop("coefficients", {})
    return jp.Problem(domain, fields, residual, coefficients=coefficients, conditions=conditions, **more)


def checked(problem, exact, **options):
    found = jp.modes(problem, len(exact), progress=False, **options)
    (name,) = problem.formulation.unknowns
    for mode, true in zip(found, exact, strict=True):
        assert mode.report.converged, mode.report.reason
        assert mode.report.error[name] <= options.get("tolerance", 1e-6)
        assert mode.coefficients[name] == pytest.approx(true, rel=max(2 * mode.report.error[name], 1e-9))
    return found


def roots(function, count, step=0.1):
    grid = np.arange(step, 40, step)
    return [brentq(function, x, x + step) for x in grid if function(x) * function(x + step) < 0][:count]


@pytest.fixture(scope="module")
def square():
    return checked(stated(SQUARE, membrane), np.pi**2 * np.array([2, 5, 5, 8, 10, 10]))


def test_a_repeated_eigenvalue_has_orthogonal_shapes(square):
    x, y = np.meshgrid(*[(np.arange(20) + 0.5) / 20] * 2)
    shapes = np.array([mode(x=x, y=y)["u"].ravel() for mode in square])
    unit = shapes / np.linalg.norm(shapes, axis=1, keepdims=True)
    np.testing.assert_allclose(unit @ unit.T, np.eye(6), atol=1e-4)
    np.testing.assert_allclose(shapes[0], (np.sin(np.pi * x) * np.sin(np.pi * y)).ravel(), atol=1e-2)
    assert "no mode was skipped" in square[-1].report.reason


def test_a_mode_is_saved_and_swings_when_loaded(square, tmp_path):
    square[3].save(tmp_path / "mode")
    loaded = jp.load(tmp_path / "mode")
    assert loaded.coefficients == square[3].coefficients and loaded.report == square[3].report
    assert loaded(x=0.2, y=0.3) == square[3](x=0.2, y=0.3)
    film = loaded.animate(y=0.25)
    film._func(0)
    first = film._fig.axes[0].lines[0].get_ydata()
    film._func(12)
    np.testing.assert_allclose(film._fig.axes[0].lines[0].get_ydata(), -first, atol=1e-12)
    film._draw_was_started = True
    assert np.abs(first).max() > 0.9


def test_the_modes_near_a_value():
    checked(stated(), (np.pi * np.array([19, 20, 21])) ** 2, near=4000)


def test_a_periodic_string_has_a_mode_at_zero_and_then_pairs():
    ring = stated(jp.Box(x=(0, 1)), edge=None, conditions={"ring": jp.Periodic("x")})
    checked(ring, (2 * np.pi * np.array([0, 1, 1, 2, 2])) ** 2)


def test_a_squared_eigenvalue_in_a_condition_is_a_mass_on_a_rod():
    ends = {
        "root": jp.Condition("x_min", held),
        "mass": jp.Condition("x_max", lambda at, c: at.u_n - c["e"] ** 2 * at.u),
        "size": jp.Condition({"x": 1.0}, lambda at, c: at.u - 0.01),
    }
    rod = stated(jp.Box(x=(0, 1)), lambda at, c: at.u_xx + c["e"] ** 2 * at.u, None, conditions=ends)
    found = checked(rod, roots(lambda k: np.cos(k) - k * np.sin(k), 3))
    assert [mode(x=1)["u"] for mode in found] == pytest.approx([0.01] * 3)


def test_a_column_that_is_clamped_and_pinned_buckles_at_eulers_loads():
    ends = {
        "clamp": jp.Condition("x_min", lambda at, c: (at.u, at.u_x)),
        "pin": jp.Condition("x_max", lambda at, c: (at.u, at.u_xx)),
    }
    column = stated(jp.Box(x=(0, 2)), lambda at, c: 3e4 * at.u_xxxx + c["e"] * at.u_xx, None, conditions=ends)
    found = checked(column, 3e4 / 4 * np.square(roots(lambda k: np.sin(k) - k * np.cos(k), 3)))
    assert found[0].fields == ("u",)


@pytest.mark.slow
def test_a_cantilever_rings():
    ends = {
        "clamp": jp.Condition("x_min", lambda at, c: (at.u, at.u_x)),
        "tip": jp.Condition("x_max", lambda at, c: (at.u_xx, at.u_xxx)),
    }
    beam = stated(jp.Box(x=(0, 1)), lambda at, c: at.u_xxxx - c["e"] ** 2 * at.u, None, conditions=ends)
    checked(beam, np.square(roots(lambda k: np.cos(k) + 1 / np.cosh(k), 4)))


@pytest.mark.slow
def test_a_well_has_negative_levels_whatever_the_guess():
    def particle(at, c):
        return -at.u_xx - 12 / jnp.cosh(at.x) ** 2 * at.u - c["e"] * at.u

    checked(stated(jp.Box(x=(-20, 20), name="edge"), particle, e=jp.Unknown(50.0)), [-9, -4, -1])


@pytest.mark.slow
def test_a_wind_makes_the_matrices_unsymmetric():
    checked(stated(residual=lambda at, c: string(at, c) - 6 * at.u_x), 9 + (np.pi * np.arange(1, 5)) ** 2)


@pytest.mark.slow
def test_steklovs_eigenvalue_stands_only_in_the_condition():
    tank = stated(DISK, lambda at, c: at.laplacian("u"), lambda at, c: at.u_n - c["e"] * at.u)
    checked(tank, [0, 1, 1, 2, 2], tolerance=1e-5)


@pytest.mark.slow
def test_a_round_drum_has_its_pairs():
    exact = np.sort(np.concatenate([jn_zeros(abs(order), 3) for order in range(-5, 6)]))[:12]
    checked(stated(DISK, membrane), exact**2)


@pytest.mark.slow
def test_a_clamped_plate_as_two_fields():
    def plate(at, c):
        return at.laplacian("m") - c["e"] ** 2 * at.u, at.laplacian("u") - at.m

    problem = stated(SQUARE, plate, lambda at, c: (at.u, at.u_n), ("u", "m"))
    # The roots of the eigenvalues of Bjørstad and Tjøstheim.
    found = [mode.coefficients["e"] for mode in jp.modes(problem, 3, tolerance=1e-4, progress=False)]
    assert found == pytest.approx(np.sqrt([1294.93398, 5386.65656, 5386.65656]), rel=1e-4)


def test_a_long_cylinder_breathes():
    modulus, shear = 210e9 * 0.7 / (1.3 * 0.4), 210e9 / 2.6
    waves = np.array(roots(lambda k: modulus * k * j0(k) - 2 * shear * j1(k), 3)) / 0.1
    bar = jp.equations.vibration(jp.Box(r=(0, 0.1)), 210e9, 0.3, 7850)
    checked(bar, waves * np.sqrt(modulus / 7850) / (2 * np.pi))


@pytest.mark.slow
def test_a_free_square_has_three_modes_at_zero_and_lames_mode(tmp_path):
    found = jp.modes(jp.equations.vibration(SQUARE, 2.6, 0.3, 1.0), 7, tolerance=1e-4, progress=False)
    values = np.array([mode.coefficients["frequency"] for mode in found])
    assert all(mode.report.converged for mode in found) and not values[:3].any() and values[3] > 0.1
    assert np.abs(values - 0.5**0.5).min() < 1e-4
    found[3].animate(tmp_path / "mode.gif", jp.equations.von_mises)
    assert Image.open(tmp_path / "mode.gif").n_frames == 24


@pytest.mark.slow
def test_a_room_has_its_triples():
    room = stated(jp.Box(x=(0, 1), y=(0, 1), z=(0, 1), name="edge"), membrane, lambda at, c: at.u_n)
    checked(room, np.pi**2 * np.array([0, 1, 1, 1, 2, 2, 2, 3]), tolerance=1e-4)


def test_modes_that_run_out_of_time_say_so():
    found = jp.modes(stated(), 2, max_seconds=1e-3, progress=False)
    assert len(found) == 2 and not any(mode.report.converged for mode in found)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"residual": lambda at, c: string(at, c) + at.u**3}, {}, "not linear in the fields"),
        ({"residual": lambda at, c: string(at, c) + 1}, {}, "The residual has a load"),
        ({"edge": lambda at, c: at.u - 1}, {}, "'edge' has a load"),
        ({"residual": lambda at, c: string(at, c) + c["e"] ** 2 * at.u}, {}, "linearly or squared"),
        ({"residual": lambda at, c: at.u_xx + 0 * c["e"]}, {}, "multiplies no field"),
        ({"residual": lambda at, c: string(at, c) + 1j * at.u}, {}, "real fields"),
        ({"e": 2.0}, {}, "exactly one jp.Unknown"),
        ({"e": jp.Unknown(1.0, of="x")}, {}, "is a field"),
        ({"domain": jp.Box(x=(0, 1), t=(0, 1), name="edge")}, {}, "no time"),
        ({"coefficients": {"k": jp.Range(1, 2)}}, {}, "is a Range"),
        ({}, {"count": 0}, "count"),
        ({}, {"near": float("nan")}, "near must be"),
    ],
)
def test_what_is_no_eigenproblem_is_refused_with_the_cause(changes, options, message):
    with pytest.raises(ValueError, match=message):
        jp.modes(stated(**changes), **options)


def test_solve_points_to_modes():
    with pytest.raises(ValueError, match=r"Call jp\.modes"):
        jp.solve(stated())
