"""Problems with many answers, beside their well-posed twins. The fields are exact, so nothing is trained."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from physics.exact import Exact

import jaxpde as jp
from jaxpde.physics.scales.linearised import FieldScales
from jaxpde.pinn.verdict.uniqueness import EXACTLY, ROUGHLY, Perturbations
from jaxpde.solution.completeness import missing_information
from jaxpde.solution.examination import examine
from jaxpde.solution.findings import Cause

TIME, SIDES = jp.Box(t=(0, 1)), ["x_min", "x_max", "y_min", "y_max"]
SQUARE, CUBE = jp.Box(x=(0, 1), y=(0, 1)), jp.Box(**dict.fromkeys("abcef", (0, 1)), name="edge")


def stated(domain, residual, conditions, fields="u"):
    named = {str(where): jp.Condition(where, own) for where, own in conditions}
    return jp.Problem(domain, fields, residual, conditions=named)


def zero(at, c):
    return at.u


def plate(at, c):
    return sum(at.d("u", i, i, j, j) for i in "abcef" for j in "abcef") - 1


def wave(at, c):
    return at.u_tt - at.laplacian("u")


def stokes(at, c):
    return at.p_x - at.laplacian("u"), at.p_y - at.laplacian("v"), at.u_x + at.v_y


def curl_curl(at, c):
    return at.u + at.v_xy - at.u_yy - 1, at.v + at.u_xy - at.v_xx


DISK = jp.Disk(center={"x": 0, "y": 0}, radius=1, name="rim")
INFLOWS = [f"{name}_min" for name in "abce"]
CHANNEL = jp.Box(**dict.fromkeys("abce", (0, 1))) * TIME
# The domain, the residual, the fields, too few conditions, and enough of them.
COUNTED = {
    "plate": (CUBE, plate, "u", [("edge", zero)], [("edge", lambda at, c: (at.u, at.u_n))]),
    "wave": (
        CUBE * TIME,
        wave,
        "u",
        [("edge", zero), ("t_min", zero)],
        [("edge", zero), ("t_min", lambda at, c: (at.u, at.u_t - 1))],
    ),
    "transport": (
        CHANNEL,
        lambda at, c: at.u_t + at.u_a + at.u_b + at.u_c + at.u_e,
        "u",
        [(["t_min", *INFLOWS[1:], "a_max"], zero)],
        [(["t_min", *INFLOWS], zero)],
    ),
    "flow": (DISK, stokes, ("u", "v", "p"), [("rim", zero)], [("rim", lambda at, c: (at.u, at.v))]),
    "eddy currents": (
        DISK,
        curl_curl,
        ("u", "v"),
        [],
        [("rim", lambda at, c: at.u * at.normal("y") - at.v * at.normal("x"))],
    ),
}


@pytest.mark.parametrize("name", COUNTED)
def test_conditions_are_counted_against_the_order(name):
    domain, residual, fields, *conditions = COUNTED[name]
    few, enough = (stated(domain, residual, own, fields).formulation for own in conditions)
    fit = Exact(few.names, lambda first, *_: [first] * len(few.fields))
    assert missing_information(few, fit).cause in (Cause.MISSING_CONDITION, Cause.TOO_FEW_CONDITIONS)
    assert missing_information(enough, fit) is None


def free_shares(problem, function, unnoticed=EXACTLY):
    problem, rng = problem.formulation, np.random.default_rng(0)
    rows = {term: term.draw(problem, 1024, rng) for term in problem.terms}
    half = np.ptp(list(problem.domain.bounds.values()), axis=1) / 2
    with jax.enable_x64():
        scales = FieldScales(problem.names, half, dict.fromkeys(problem.fields, 1e-12))
        found = examine(problem, Exact(problem.names, function), rows, scales)
        return max(own.share for own in Perturbations(problem, found).free_changes(unnoticed).values())


def test_a_level_is_free_in_five_dimensions_until_something_feels_it():
    def insulated(loss):
        return stated(CUBE, lambda at, c: at.laplacian("u"), [("edge", lambda at, c: at.u_n + loss * at.u)])

    assert free_shares(insulated(0), lambda a, *_: [a]) > 0.5
    assert free_shares(insulated(1e-4), lambda a, *_: [a]) < 1e-3


@pytest.mark.parametrize(("pins", "is_free"), [(1, True), (2, False)])
def test_a_body_on_one_pin_can_turn(pins, is_free):
    def stress(at):
        return 3 * at.u_x + at.v_y, at.u_y + at.v_x, at.u_x + 3 * at.v_y

    def traction(at, c):
        (xx, xy, yy), x, y = stress(at), at.normal("x"), at.normal("y")
        return xx * x + xy * y, xy * x + yy * y

    def balance(at, c):
        xx, xy, yy = stress(at)
        return at.d(xx, "x") + at.d(xy, "y"), at.d(xy, "x") + at.d(yy, "y")

    held = [({"x": x, "y": 0}, lambda at, c: (at.u, at.v)) for x in (0, 1)[:pins]]
    body = stated(SQUARE, balance, [(SIDES, traction), *held], ("u", "v"))
    share = free_shares(body, lambda x, y, _: [x, y])
    assert share > 0.1 if is_free else share < 1e-5


def test_a_resonance_is_free_and_its_neighbour_is_not():
    def membrane(k):
        return stated(SQUARE, lambda at, c: at.laplacian("u") + k * np.pi**2 * at.u, [(SIDES, zero)])

    assert free_shares(membrane(13), lambda x, y, _: [x]) > 1e-2
    assert free_shares(membrane(13.1), lambda x, y, _: [x]) < 1e-5


@pytest.mark.parametrize(
    ("sensors", "is_free"), [([0.5], True), ([0.3, 0.7], True), (np.linspace(0, 1, 9), False)]
)
def test_sensors_stand_in_for_conditions_only_if_there_are_enough(sensors, is_free):
    def exact(x, t, _=None):
        return [jnp.sin(np.pi * x) * jnp.exp(-0.1 * np.pi**2 * t)]

    x, t = (own.ravel() for own in np.meshgrid(sensors, np.linspace(0, 1, 30)))
    rod = stated(jp.Box(x=(0, 1)) * TIME, lambda at, c: at.u_t - 0.1 * at.u_xx, [])
    share = free_shares(rod.with_observations({"x": x, "t": t, "u": exact(x, t)[0]}), exact, ROUGHLY)
    assert share > 0.1 if is_free else share < 0.02


@pytest.mark.parametrize(("readings", "is_free"), [(20, True), (5000, False)])
def test_velocities_alone_fix_a_flow_but_for_its_pressures_level(readings, is_free):
    def vortices(x, y, t, _=None):
        decay = jnp.exp(-0.02 * t)
        u, v = -jnp.cos(x) * jnp.sin(y) * decay, jnp.sin(x) * jnp.cos(y) * decay
        return [u, v, -(jnp.cos(2 * x) + jnp.cos(2 * y)) / 4 * decay**2]

    window = jp.Box(x=(0, 2), y=(0, 2), t=(0, 1))
    x, y, t = window.sample(readings, method="uniform").T
    u, v, _ = vortices(x, y, t)
    flow = jp.equations.navier_stokes(window, viscosity=0.01)
    share = free_shares(flow.with_observations({"x": x, "y": y, "t": t, "u": u, "v": v}), vortices, ROUGHLY)
    assert share > 0.1 if is_free else share < 0.02
