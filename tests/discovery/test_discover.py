"""Laws from exact solutions, and from solvers that share no code with the search."""

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import jaxpde as jp
from benchmarks.forecasting import known_laws
from jaxpde.cli.main import app

T, X, K = np.linspace(0, 1, 50), np.linspace(0, 3, 64), np.array([1, 2, 3.5, 5])


def data_of(u, t=T, **space):
    grid = {"t": t} | (space or {"x": X})
    grid = {"n": np.arange(len(u))} | grid if u.ndim > len(grid) else grid
    return jp.read_trajectories(xr.DataArray(u, grid, name="u"), axes=" ".join(grid))


def drifting(t=T, x=X, diffusivity=0.1, seed=0):
    """u_t = -0.5 u_x + diffusivity u_xx."""
    phases = np.random.default_rng(seed).uniform(0, 7, 4) + K * (x[:, None] - 0.5 * t[:, None, None])
    return (np.exp(-diffusivity * K**2 * t[:, None, None]) * np.sin(phases)).sum(axis=-1)


def burgers(t=T, x=X):
    """Cole and Hopf's solution of u_t = -u*u_x + 0.1 u_xx."""
    waves = [0.5, 0.2j, 0.1, 0.05] * np.exp(1j * K * x[:, None] - 0.1 * K**2 * t[:, None, None])
    return -0.2 * (1j * K * waves).sum(-1).real / (1 + waves.sum(-1).real)


def noisy(u, level, seed=0):
    return u + level * np.nanstd(u) * np.random.default_rng(seed).normal(size=u.shape)


BURGERS, DRIFT = {"u*u_x": -1, "u_xx": 0.1}, {"u_x": -0.5, "u_xx": 0.1}


def test_a_law_is_shown_in_the_datas_units():
    law = jp.discover(data_of(1000 * burgers(), 60 * T, x=X / 100))
    assert law.coefficients == {"u": pytest.approx({"u*u_x": -1e-5 / 60, "u_xx": 1e-5 / 60}, rel=1e-4)}
    assert str(law) == "u_t = -1.667e-07 u*u_x + 1.667e-07 u_xx"
    assert r"1.667 \cdot 10^{-7} \,u\,u_{x}" in law._repr_latex_() and not law.alternatives


def test_two_standard_errors_cover_the_truth_and_are_not_far_too_wide():
    scores = []
    for seed in range(8):
        law = jp.discover(data_of(noisy(burgers(), 0.05, seed)))
        assert law.coefficients["u"] == pytest.approx(BURGERS, rel=0.1)
        scores += [(law.coefficients["u"][k] - v) / law.standard_errors["u"][k] for k, v in BURGERS.items()]
    assert np.mean(np.abs(scores) < 2) >= 0.85 and np.std(scores) > 0.5


@pytest.mark.parametrize("kind", ["scattered", "frames", "sensor", "spikes", "ragged"])
def test_gaps_and_outliers(kind):
    u, generator = noisy(burgers(), 0.005), np.random.default_rng(0)
    if kind == "spikes":
        u[tuple(generator.integers(50, size=(2, 3)))] += 1
    elif kind != "ragged":
        u[
            {"scattered": generator.random(u.shape) < 0.2, "frames": [7, 8, 30], "sensor": np.s_[:, 20]}[kind]
        ] = np.nan
    data = jp.Trajectories([u, u[:30], u[:3]] if kind == "ragged" else u, "t x")
    law = jp.discover(data, spacing={"t": T[1], "x": X[1]})
    assert law.coefficients["u"] == pytest.approx(BURGERS, rel=0.01)


def test_uneven_falling_and_skipped_coordinates():
    t, x = np.delete(np.linspace(0, 1, 70), np.s_[30:42]), 1.5 + 1.5 * np.cos(np.linspace(0, np.pi, 80))
    assert jp.discover(data_of(burgers(t, x), t, x=x)).coefficients["u"] == pytest.approx(BURGERS, rel=1e-3)


def test_a_plate_with_a_hole_far_from_zero():
    t, x, y = np.linspace(0, 1, 16), np.linspace(0, 3, 40), np.linspace(0, 2, 30)
    u = 290 + sum(
        np.exp(-(0.1 * a**2 + 0.3 * b**2) * t)[:, None, None] * np.sin(a * x[:, None] + b * y + a)
        for a, b in [(1, 2), (3, -1), (2, 2.5), (0.5, 0), (4, 1), (0, 3), (-2, 1)]
    )
    u[:, np.hypot(x[:, None] - 1, y - 1) < 0.35] = np.nan
    law = jp.discover(data_of(u, t, x=x, y=y))
    assert law.coefficients["u"] == pytest.approx({"u_xx": 0.1, "u_yy": 0.3}, rel=1e-3)


def test_a_small_grid_in_three_dimensions():
    t, x, y, z = np.ogrid[:1:12j, :3:20j, :3:18j, :3:16j]
    waves = np.random.default_rng(0).uniform(-2.5, 2.5, (30, 3))
    u = sum(
        np.exp(-0.1 * (a * a + b * b + c * c) * t) * np.sin(a * x + b * y + c * z + a) for a, b, c in waves
    )
    law = jp.discover(data_of(u, t.ravel(), x=x.ravel(), y=y.ravel(), z=z.ravel()))
    assert law.coefficients["u"] == pytest.approx({"u_xx": 0.1, "u_yy": 0.1, "u_zz": 0.1}, rel=1e-3)


def test_one_mode_cannot_tell_decay_from_diffusion():
    with pytest.warns(UserWarning, match="cannot tell the law of u apart from u_t = 0.25 u_xx"):
        assert str(jp.discover(data_of(np.exp(-T)[:, None] * np.sin(2 * X)))).startswith("u_t = -1 u\n")


@pytest.mark.parametrize("level", [0, 0.02])
def test_only_the_coefficient_that_differs_is_given_by_run(level):
    diffusivities = [0.05, 0.1, 0.2, 0.15]
    runs = np.stack([drifting(diffusivity=own, seed=seed) for seed, own in enumerate(diffusivities)])
    law = jp.discover(data_of(noisy(runs, level)))
    assert law.coefficients["u"].keys() == DRIFT.keys()
    assert isinstance(law.coefficients["u"]["u_x"], float) and law.standard_errors["u"]["u_xx"].shape == (4,)
    np.testing.assert_allclose(law.coefficients["u"]["u_xx"], diffusivities, rtol=1e-4 + level)
    with pytest.raises(ValueError, match="Pass run="):
        law.problem(jp.Box(x=(0, 1), t=(0, 1)))
    assert law.problem(jp.Box(x=(0, 1), t=(0, 1)), run=2).coefficients["u_xx"] == pytest.approx(0.2, rel=0.03)


def test_a_damped_wave_is_of_second_order():
    u = np.exp(-0.15 * 3 * T)[:, None] * (
        np.cos(np.outer(3 * T, np.sqrt(K**2 - 0.15**2))) @ np.sin(np.outer(K, X))
    )
    law = jp.discover(data_of(u, 3 * T))
    assert law.orders == {"u": 2} and str(law).startswith("u_tt = ")
    assert law.coefficients["u"] == pytest.approx({"u_xx": 1, "u_t": -0.3}, rel=1e-3)


def test_the_users_own_terms_on_the_breather_of_sine_gordon():
    t, x = np.linspace(0, 10, 60), np.linspace(-6, 6, 60)
    u = 4 * np.arctan(0.8 / 0.6 * np.sin(0.6 * t)[:, None] / np.cosh(0.8 * x))
    law = jp.discover(data_of(u, t, x=x), terms=[..., "sin( u )", "x * u_x"])
    assert law.coefficients["u"] == pytest.approx({"u_xx": 1, "sin(u)": -1}, rel=1e-3)


def test_known_terms_are_kept_and_known_coefficients_held():
    kept = jp.discover(data_of(drifting()), known=["u_x*u"]).coefficients["u"]
    assert kept == pytest.approx(DRIFT | {"u*u_x": 0}, abs=1e-4)
    law = jp.discover(data_of(noisy(drifting(), 0.01)), known={"u_xx": 0.1})
    assert law.coefficients["u"] == {"u_x": pytest.approx(-0.5, rel=0.01), "u_xx": 0.1}
    assert law.standard_errors["u"]["u_xx"] == 0


def test_two_fields_that_turn_into_each_other_give_a_system():
    z = np.exp((1j - 0.2) * T)[:, None] * (drifting() + 1j * drifting(seed=1))
    law = jp.discover(jp.Trajectories(z, "t x"), spacing={"t": T[1], "x": X[1]})
    expected = {"u0": -0.2, "u1": -1, "u0_x": -0.5, "u0_xx": 0.1}
    assert law.coefficients["u0"] == pytest.approx(expected, rel=1e-3) and len(law.coefficients["u1"]) == 4
    assert {"u0: u1", "u1: u1", "u0_xx"} <= set(law.problem(jp.Box(x=(0, 1), t=(0, 1))).coefficients)


def test_one_soliton_cannot_tell_advection_from_kdv():
    t, x = np.linspace(0, 5, 40), np.linspace(-8, 12, 100)
    with pytest.warns(UserWarning, match="cannot tell"):
        law = jp.discover(data_of(0.5 / np.cosh((x - t[:, None]) / 2) ** 2, t, x=x))
    assert law.coefficients["u"] == pytest.approx({"u_x": -1}, rel=1e-3) and "cannot tell" in str(law)
    assert law.alternatives["u"] == [pytest.approx({"u*u_x": -6, "u_xxx": -1}, rel=1e-3)]


@pytest.mark.parametrize("kind", known_laws.LAWLESS)
def test_no_law_is_given_where_there_is_none(kind):
    with pytest.warns(UserWarning, match="No short law"):
        law = jp.discover(known_laws.lawless(kind, 101).data())
    assert not law and not law.coefficients
    with pytest.raises(ValueError, match="no law to solve"):
        law.problem(jp.Box(x=(0, 1), t=(0, 1)))


def test_a_shock_that_the_grid_cannot_resolve_adds_no_term(reference_data):
    system = known_laws.burgers(reference_data)
    assert jp.discover(system.data()).coefficients["u"] == pytest.approx(system.law["u"], rel=1e-3)


def test_its_problem_is_solved_on_another_domain():
    import jax.numpy as jnp

    def exact(t, x, library):
        return library.exp(-0.1 * t) * library.sin(x - 0.5 * t)

    edges = {"edges": jp.Condition(("t_min", "x_min", "x_max"), lambda at, c: at.u - exact(at.t, at.x, jnp))}
    problem = jp.discover(data_of(drifting())).problem(jp.Box(x=(-2, 0), t=(0, 2)), conditions=edges)
    assert problem.coefficients == pytest.approx(DRIFT, rel=1e-4)
    assert jp.solve(problem, progress=False)(x=-1.0, t=2.0)["u"] == pytest.approx(exact(2, -1, np), abs=1e-3)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (drifting(), {}, "must be Trajectories"),
        (jp.Trajectories(drifting(), "t x"), {}, "no coordinates along t"),
        (data_of(drifting()[:3], T[:3]), {}, "3 points along t"),
        (data_of(np.nan * drifting()), {}, "No point has a value"),
        (data_of(drifting()), {"terms": ["v_x"]}, "cannot hold 'v_x'"),
        (data_of(drifting()), {"terms": ["open('file')"]}, "cannot hold"),
        (data_of(drifting()), {"terms": ["u *"]}, "not a term"),
        (data_of(drifting()), {"terms": ["log(u)"]}, "not finite"),
        (data_of(drifting()), {"terms": []}, "0 candidates"),
        (data_of(drifting()), {"known": {"u_x": np.nan}}, "finite number"),
        (data_of(drifting()), {"known": ["u_tt"]}, "u_tt"),
        (data_of(drifting()), {"inputs": "u"}, "Every channel"),
        (data_of(drifting()), {"spacing": {"y": 1}}, "axis"),
    ],
)
def test_bad_input_is_refused(data, options, cause):
    with pytest.raises(ValueError, match=cause):
        jp.discover(data, **options)


def test_the_command(tmp_path):
    np.save(tmp_path / "u.npy", drifting())
    steps = f"--spacing t={T[1]} --spacing x={X[1]} --axes tx".split()
    done = CliRunner().invoke(app, ["discover", str(tmp_path / "u.npy"), *steps])
    assert done.exit_code == 0 and done.output.startswith("u_t = -0.5 u_x + 0.1 u_xx\n")
    done = CliRunner().invoke(app, ["discover", str(tmp_path / "u.npy"), *steps, "--term", "u"])
    assert done.exit_code == 1 and "No short law" in done.output
