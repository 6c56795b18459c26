"""What the shape of a problem says, before any fit, about its solutions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.causality import is_causal
from jaxpde.physics.derivatives import LAPLACIAN, NORMAL
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.recorded.recording import Axis
from jaxpde.physics.scales.linearised import linearise
from jaxpde.physics.scales.planes import axis_of
from jaxpde.physics.scales.survey import Survey, TermPoints
from jaxpde.physics.terms import Boundary, Seam, Term
from jaxpde.physics.terms.joints import leading_slopes

_PAIRS, _CORNERS, _LEAST_JUMP = 2048, 128, 1e-4


def is_initial_value_problem(problem: Formulation) -> bool:
    """Whether the start alone decides what follows, so that early times can be solved without later ones."""
    has_start = any(f"{TIME}_min" in term.where for term in problem.stated)
    return problem.observations is None and not problem.unknowns and has_start and is_causal(problem, TIME)


def pressures(problem: Formulation) -> list[str]:
    """The fields of a system that act by their gradient alone, so that their level means nothing."""
    if len(problem.fields) < 2 or len(problem.names.space) < 2:
        return []
    gradient = {(name,) for name in (*problem.names.space, NORMAL)}
    reads = [read for term in problem.terms if not isinstance(term, Seam) for read in term.reads]
    return [field for field in problem.fields if all(d in gradient for name, d in reads if name == field)]


def zero_solves(problem: Formulation) -> bool:
    """Whether fields that are zero everywhere meet every term."""
    guesses = {name: unknown.guess or 1.0 for name, unknown in problem.unknowns.items()}
    constants = problem.known | {name: guesses[name] for name in problem.scope.sought}
    for term in reversed(problem.terms):
        rows = term.draw(problem, 4096, np.random.default_rng(0))
        values = [0.0 if derivative else guesses.get(name, 0.0) for name, derivative in term.reads]
        with jax.enable_x64():
            if linearise(term, np.tile(values, (len(rows["point"]), 1)), rows, constants).residuals.any():
                return False
    return True


def is_smooth(problem: Formulation) -> bool:
    """Whether no term reads a table, or has a switch, a ramp or a pole that the place or a field decides.

    A condition may have a kink along one coordinate, as a clipped profile does: a cut is made there.
    """
    scope, formulas = problem.scope, [term.formula for term in problem.stated if term.formula]
    tables = {n for n, lookup in scope.lookups.items() if any(own.axes for own in (lookup, *lookup.parts))}
    return not any(tables & {*formula.coefficients} for formula in formulas) and not any(
        own.sources.coordinates or own.sources.fields
        for formula in formulas
        for kind in ("switches", "ramps", "poles")
        for own in formula.recording.watched(kind)
        if kind != "switches" or own.jumps or not formula.on_edge or axis_of(own, scope) is None
    )


def starts_abruptly(survey: Survey) -> bool:
    """Whether the values that a start gives break those of a wall, or a wall has a rate of its own."""
    problem, axis = survey.problem, survey.problem.domain.coordinates.index(TIME)
    conditions = [term for term in survey.samples if isinstance(term, Boundary)]
    starts = [term for term in conditions if f"{TIME}_min" in term.where]
    walls = [term for term in conditions if term not in starts or len(term.where) > 1]
    if any(TIME in along for term in walls if term not in starts for _, along in term.reads):
        return True

    def rows(term: Term, at: TermPoints) -> np.ndarray:
        """Each one's slopes in the values and then its miss, or zeros if it reads a derivative."""
        found = survey.linearise(term, survey.uniform(term, survey.levels), at).transpose(2, 0, 1)
        picks = np.array([[read == (name, ()) for name in problem.fields] for read in term.reads], float)
        slopes = np.nan_to_num(found[..., 1 : 1 + len(term.reads)])
        values = slopes @ picks
        is_by_value = ~slopes[..., ~picks.any(axis=1)].any(axis=2, keepdims=True)
        sizes = np.abs(values).max(axis=2, keepdims=True)
        return (
            np.dstack([values, np.nan_to_num(found[..., :1])]) * is_by_value / np.where(sizes, sizes, np.inf)
        )

    for wall in walls if starts else ():
        at = survey.samples[wall][:_CORNERS]
        at = replace(at, points=np.where(np.arange(at.points.shape[1]) == axis, survey.low[axis], at.points))
        both = np.hstack([rows(term, at) for term in (wall, *starts)])
        left = both[..., -1:] - both[..., :-1] @ np.linalg.pinv(both[..., :-1]) @ both[..., -1:]
        spread = max(
            np.abs(rows(term, survey.samples[term][:_CORNERS])[..., -1]).max() for term in (wall, *starts)
        )
        if np.abs(left).max() > _LEAST_JUMP * spread + 1e-12 * np.abs(survey.levels).max():
            return True
    return False


def moving_ranges(problem: Formulation, kind: str) -> list[str]:
    """The ranges that decide where in space some of its "switches" or "ramps" lie."""
    scope, formulas = problem.scope, [term.formula for term in problem.stated if term.formula]
    return [
        own.name
        for formula in formulas
        for sources, *_ in formula.recording.watched(kind)
        if not sources.fields and (sources.coordinates or any(map(scope.varies, sources.coefficients)))
        for name in sorted(sources.coefficients)
        for own in scope.lookups[name].parts or [scope.lookups[name]]
        if own.name in problem.ranges
    ]


def is_linear(problem: Formulation) -> bool:
    return all(term.formula.recording.is_linear(problem.fields) for term in problem.stated if term.formula)


def hidden_jump(problem: Formulation, conserved: Sequence[Any] = ()) -> str | None:
    """A warning if the factor on a highest derivative jumps within a region, as `jnp.where` can make it.

    The strong form then holds on both sides for a function whose flux is not continuous. For a method that
    takes the `conserved` inputs of the recording whole, only the factors in front of those count.
    """
    equation, domain = problem.equation, problem.domain
    assert equation.formula
    recording = equation.formula.recording
    if not recording.switches or (conserved and not recording.factors(-1, conserved)[1]):
        return None
    constants = problem.known | {name: problem.unknowns[name].guess or 1.0 for name in problem.scope.sought}
    rows = equation.draw(problem, _PAIRS, np.random.default_rng(0))
    in_front = jax.jit(jax.vmap(partial(_factors_in_front, problem, constants, conserved)))
    for coordinate in problem.names.space:
        axis = np.equal(domain.coordinates, coordinate)

        def factors(points: np.ndarray, crossed: str = coordinate) -> np.ndarray:
            if conserved:
                across = [key[1] == LAPLACIAN or crossed in key[1] for key in conserved]
                with jax.enable_x64():
                    found = np.nan_to_num(in_front(points, rows.get("region")), posinf=0, neginf=0) * across
            else:
                there = rows | {"point": points}
                found = leading_slopes(equation, problem.names, constants, there, [crossed], 2)
            return found.reshape(len(points), -1)

        shuffled = np.random.default_rng(0).permutation(rows["point"])
        low, high, jumps = _bisect(factors, rows["point"], np.where(axis, shuffled, rows["point"]))
        step = 1e-6 * axis * np.ptp(domain.bounds[coordinate])
        for side in low - step, high + step:
            jumps &= domain.contains(dict(zip(domain.coordinates, side.T, strict=True)), 0)
            jumps &= problem.scope.locate(side) == rows["region"] if problem.regions else True
        if jumps.any():
            return (
                f"The factor on the highest derivative jumps at {problem.names.place(low[jumps][0], 4)}, "
                "and the equation alone does not keep the flux continuous there. State the materials by "
                "regions= and jp.ByRegion, and join them by a jp.Interface. In a steady problem, elements "
                'also take the factor inside the derivative, as in at.d(k * at.T_x, "x").'
            )
    return None


def _factors_in_front(
    problem: Formulation, constants: Mapping[str, Any], inputs: Sequence[Any], point: Array, region: Array
) -> Float[Array, "size inputs"]:
    """The equation's slopes in those inputs, for arbitrary fields."""
    assert problem.equation.formula
    recording = problem.equation.formula.recording
    arbitrary = np.random.default_rng(0).uniform(0.5, 1, len(recording.inputs))

    def fetch(varied: Array, key: Any) -> Any:
        if isinstance(key, str):
            return problem.scope.lookups[key](
                lambda leaf: jnp.asarray(constants.get(leaf, 1.0)), point, region
            )
        if isinstance(key, Axis):
            return point[problem.names.coordinates.index(key.name)]
        return varied[inputs.index(key)] if key in inputs else arbitrary[recording.inputs.index(key)]

    return jax.jacfwd(lambda varied: recording.expression(-1, partial(fetch, varied)))(jnp.ones(len(inputs)))


def _bisect(
    function: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Close in on the steepest change between pairs of points. Only across a jump does it remain."""
    at_low, at_high = function(low), function(high)
    size = np.abs(at_low).mean(axis=0) + 1e-300
    for _ in range(40):
        at_middle = function(middle := (low + high) / 2)
        first, second = (
            np.max(np.abs(at_middle - end) / size, axis=1, keepdims=True) for end in (at_low, at_high)
        )
        low, at_low = (np.where(first > second, *pair) for pair in ((low, middle), (at_low, at_middle)))
        high, at_high = (np.where(first > second, *pair) for pair in ((middle, high), (at_middle, at_high)))
    return low, high, np.max(np.abs(at_high - at_low) / size, axis=1) > _LEAST_JUMP
