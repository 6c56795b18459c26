"""An outcome as a `Solution`, with the report that says whether to trust it."""

from collections.abc import Iterator, Sequence

import numpy as np

from jaxpde.drivers.fitting.readings import Sensors
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.scheme import Outcome, Scheme
from jaxpde.physics.scales.survey import Survey
from jaxpde.physics.terms import OBSERVATIONS
from jaxpde.solution import Report, Solution
from jaxpde.solution.ansatz import Ansatz
from jaxpde.solution.findings import MANY_SOLUTIONS, NO_SOLUTION, Cause, Finding, reason

# Readings may be noisy, so only a fit that explains little of them fails.
_ACCEPTED_MISFIT = 0.5
_POINTS = 2048
# With these, the fields are near no one solution, so their error has no meaning.
_NO_ERROR = {
    *NO_SOLUTION,
    *MANY_SOLUTIONS,
    *(Cause.SHOCK, Cause.DIVERGED, Cause.UNSETTLED, Cause.NOT_FINITE, Cause.NO_FINITE_SLOPE, Cause.MISSTATED),
}


def solution_of(scheme: Scheme, outcome: Outcome, stop: Sequence[Finding], tolerance: float) -> Solution:
    """`stop` says why the solve fell short, and is empty if it did not."""
    problem, history = scheme.survey.problem, scheme.history.columns()
    residuals = relative_residuals(scheme.survey, outcome.ansatz, outcome.parameters)
    if sensors := Sensors.of(problem):
        residuals[OBSERVATIONS] = sensors.relative_misfit(outcome.ansatz)
        if not stop and residuals[OBSERVATIONS] > _ACCEPTED_MISFIT and sensors.counts.max() > 1:
            stop = [Finding(Cause.UNEXPLAINED)]
    is_void = bool(stop) and stop[0].cause in _NO_ERROR
    errors = np.where(np.isnan(outcome.errors) | is_void, np.inf, outcome.errors)
    figures = {"error": errors.max(), "tolerance": tolerance}
    if stop:
        above = [Finding.of(Cause.ABOVE_TOLERANCE, **figures)] * bool(tolerance < errors.max() < np.inf)
        findings = [*above, *stop, *outcome.findings]
    else:
        mesh = scheme.history.describe(*scheme.size_of(outcome.ansatz))
        within = Finding.of(Cause.WITHIN_TOLERANCE, mesh=mesh, **figures)
        findings = [within, *outcome.findings, *_remarks(scheme.survey, outcome.ansatz)]
    error = dict(zip(problem.fields, errors.tolist(), strict=True))
    if outcome.noise and not is_void:
        error = {name: float(np.hypot(error.get(name, 0), own)) for name, own in outcome.noise.items()}
        if tolerance < outcome.noise[name := max(outcome.noise, key=outcome.noise.__getitem__)] < np.inf:
            findings.append(Finding.of(Cause.NOISE, name, error=outcome.noise[name]))
    steps, seconds = int(history["steps"].sum()), scheme.history.seconds
    report = Report(
        not stop, reason(findings), residuals, steps, seconds, scheme.name, error, tuple(findings)
    )
    return Solution.of(problem, outcome.ansatz, report, outcome.standard_errors, history)


def relative_residuals(survey: Survey, ansatz: Ansatz, parameters: Parameters) -> dict[str, float]:
    """Each term's mean residual, over the size of the parts that should cancel in it."""
    spreads = dict(zip(survey.problem.fields, sampled(survey, ansatz).std(axis=0), strict=True))
    length, residuals = np.max(survey.high - survey.low), {}
    for term, samples in survey.samples.items():
        at = samples[:_POINTS]
        values = ansatz.values(term.reads, at.points, at.normals, at.regions).T
        found = parameters.linearise(term, values, at)
        # A field's own zero is arbitrary, so its value counts by its spread.
        sizes = [
            np.maximum(
                np.abs(own) * (bool(along) or not spreads.get(name)),
                spreads.get(name, 0) / length ** len(along),
            )
            for own, (name, along) in zip(values, term.reads, strict=True)
        ]
        parts = np.einsum("erm,rm->e", np.abs(found[:, 1 : 1 + len(sizes)]), sizes)
        residuals[term.name] = float(np.max(np.abs(found[:, 0]).sum(axis=1) / (parts + 1e-300)))
    return residuals


def sampled(survey: Survey, ansatz: Ansatz) -> np.ndarray:
    """The fields (points, fields) at even points of the domain."""
    inside = survey.samples[survey.problem.equation][:_POINTS]
    return ansatz.values([(name, ()) for name in survey.problem.fields], inside.points, None, inside.regions)


def _remarks(survey: Survey, ansatz: Ansatz) -> Iterator[Finding]:
    if not sampled(survey, ansatz).any():
        yield Finding(Cause.UNDRIVEN)
    for field in survey.free_levels:
        yield Finding.of(Cause.FREE_LEVEL, survey.problem.fields[field], survey.place(survey.anchor))
