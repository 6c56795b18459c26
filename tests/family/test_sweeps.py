"""A range of frequency, through resonances."""

import jax
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.family.rational import Quotient
from jaxpde.solution.findings import Cause

X, KS = np.linspace(0, 1, 21)[:, None], np.linspace(1, 9, 801)


def pipe(field, loss):
    """Driven at one end, and closed at the other. It resonates where the cosine of k is zero."""
    return jp.Problem(
        jp.Box(x=(0, 1)),
        field,
        lambda at, c: at.p_xx + (loss * c["k"]) ** 2 * at.p,
        coefficients={"k": jp.Range(1, 9)},
        conditions={
            "source": jp.Condition("x_min", lambda at, c: at.p - 1),
            "closed": jp.Condition("x_max", lambda at, c: at.p_x),
        },
    )


def errors(sweep, loss, ks):
    exact = np.cos(loss * ks * (1 - X)) / np.cos(loss * ks)
    return np.linalg.norm(sweep(x=X, k=ks)["p"] - exact, axis=0) / np.linalg.norm(exact, axis=0)


def test_undamped_resonances_are_passed_and_named(tmp_path):
    sweep, poles = jp.solve(pipe("p", 1), tolerance=1e-5), np.pi * np.array([0.5, 1.5, 2.5])
    (found,) = (own for own in sweep.report.findings if own.cause is Cause.RESONANCE)
    assert sweep.report.converged and sweep.history["members"][-1] < 40
    np.testing.assert_allclose(np.array(found.figures["values"].split(","), float), poles, rtol=1e-6)
    sweep.save(tmp_path / "sweep")
    clear = KS[np.abs(KS[:, None] - poles).min(axis=1) > 8 * found.figures["share"]]
    assert errors(jp.load(tmp_path / "sweep"), 1, clear).max() < 1e-5
    slope = np.sin(3) / np.cos(3) ** 2
    assert sweep.derivative("p", "k", x=1, k=3) == pytest.approx(slope, rel=1e-4)
    assert jax.grad(lambda k: sweep.function(x=1, k=k)["p"])(3.0) == pytest.approx(slope, rel=1e-3)


def test_sharp_damped_peaks_are_within_the_tolerance(tmp_path):
    loss = 1 - 0.005j
    sweep = jp.solve(pipe(jp.Field("p", complex=True), loss), tolerance=1e-4, method="patches")
    assert sweep.report.converged and sweep.history["members"][-1] < 30
    sweep.save(tmp_path / "sweep")
    assert errors(jp.load(tmp_path / "sweep"), loss, KS).max() < 1e-4
    assert sweep.function(x=1, k=3)["p"] == pytest.approx(1 / np.cos(3 * loss), rel=1e-4)


def test_a_quotient_has_its_derivatives_at_and_between_its_nodes():
    places = np.linspace(-1, 1, 7)
    fit = Quotient.fitted(places, 1 / (places[:, None] - 2), np.ones(7), [0, 3])
    at = np.array([[0.0], [0.4]])
    np.testing.assert_allclose(fit.at(at, {0: [0, 0, 1]}), 2 / (at - 2) ** 3)
    np.testing.assert_allclose(fit.poles, [2])
