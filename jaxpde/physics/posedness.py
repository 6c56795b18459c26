"""What the shape of a problem says, before any fit, about its solutions."""

from collections.abc import Callable

import jax
import numpy as np

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.linearised import linearise
from jaxpde.physics.terms import Boundary, Joint, Pin, Total
from jaxpde.physics.terms.joints import leading_slopes, smooth_joint

ZERO_SOLVES = (
    "Zero solves this problem, since nothing in it sets the size of the fields. For another solution, such "
    "as a mode, fix its size by jp.Integral(lambda at, c: at.u**2, equals=1) or by a Condition at a point. "
    "Otherwise look for a missing source or boundary value."
)
_PAIRS, _LEAST_JUMP = 2048, 1e-4


def is_initial_value_problem(problem: Formulation) -> bool:
    """Whether the start alone decides what follows, so that early times can be solved without later ones."""
    edges = {edge for term in problem.terms for edge in term.where}
    evolves = any(TIME in derivative for _, derivative in problem.equation.reads)
    spans = any(isinstance(t, Total) or (isinstance(t, Pin) and TIME in dict(t.fixed)) for t in problem.terms)
    forward = problem.observations is None and not problem.unknowns and not spans
    return evolves and forward and f"{TIME}_min" in edges and not edges & {f"{TIME}_max", TIME}


def missing_information(problem: Formulation) -> str | None:
    """A small residual proves nothing if other functions satisfy the problem too."""
    if problem.observations is not None:
        return None
    equation, *conditions = problem.terms
    if equation.size < len(problem.fields):
        return (
            f"There are {len(problem.fields)} fields but only {equation.size} equations, and no observations."
        )
    if gap := _missing_at_joints(problem):
        return gap
    domain, names = problem.domain, problem.names
    conditions = [term for term in conditions if not isinstance(term, Joint)]
    pins = [dict(term.fixed) for term in conditions if isinstance(term, Pin)]
    covered = {edge for term in conditions if isinstance(term, Boundary) for edge in term.where}
    covered |= {f"{coordinate}_{side}" for coordinate in problem.periodic for side in ("min", "max")}
    orders = {c: max(names.order(d, c) for _, d in equation.reads) for c in domain.coordinates}
    samples = {edge: domain.sample_boundary(edge, 16) for edge in domain.boundaries}
    faces = {edge: np.abs(normals).max(axis=0) > 0 for edge, (_, normals) in samples.items()}
    for edge, (points, _) in samples.items():
        columns = dict(zip(domain.coordinates, points.T, strict=True))
        if any(all(np.allclose(columns[c], value, atol=0) for c, value in pin.items()) for pin in pins):
            covered.add(edge)
    # An integral may stand in for an ODE's initial value.
    timed = [{TIME}] * (len(orders) == 1 and bool(conditions)) + [*map(set, pins)]
    crossed = {
        e: [c for c, crosses in zip(orders, face, strict=True) if crosses] for e, face in faces.items()
    }
    if orders.get(TIME) and {TIME} not in timed and not any(TIME in crossed[edge] for edge in covered):
        return (
            "There is no initial condition, so many functions satisfy the problem. Add a Condition on t_min."
        )
    if not conditions and any(orders.values()):
        return "There is no condition and no observation, so many functions satisfy the problem."
    for edge in domain.boundaries:
        if (
            edge not in covered
            and any(orders[c] > 1 for c in crossed[edge] if c != TIME)
            and orders.keys() - {TIME}
        ):
            if len(orders) == 1 and sum(term.size for term in conditions) >= max(orders.values()):
                continue  # an ODE may have all its conditions at one end
            return (
                f"The boundary {edge!r} has no condition, so many functions satisfy the problem. "
                "For an insulated edge or an axis of symmetry, add a Condition with the outward derivative."
            )
    return None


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


def hidden_jump(problem: Formulation) -> str | None:
    """A warning if the factor on a highest derivative jumps within a region, as `jnp.where` can make it.

    The strong form then holds on both sides for a function whose flux is not continuous.
    """
    equation, domain = problem.equation, problem.domain
    assert equation.formula
    if not equation.formula.recording.switches:
        return None
    constants = problem.known | {name: problem.unknowns[name].guess or 1.0 for name in problem.scope.sought}
    rows = equation.draw(problem, _PAIRS, np.random.default_rng(0))
    for coordinate in problem.names.space:
        axis = np.equal(domain.coordinates, coordinate)

        def factors(points: np.ndarray, crossed: str = coordinate) -> np.ndarray:
            found = leading_slopes(equation, problem.names, constants, rows | {"point": points}, [crossed], 2)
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
                "regions= and jp.ByRegion, and join them by a jp.Interface."
            )
    return None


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


def _missing_at_joints(problem: Formulation) -> str | None:
    stated = [term for term in problem.terms if isinstance(term, Joint)]
    for term in stated:
        smooth = smooth_joint(problem.equation, problem.scope, term.sides).side_reads
        # A field that is differentiated only once, such as a pressure, needs no condition of its own.
        needed = sum((name, ("n",)) in smooth for name, _ in smooth)
        if (given := sum(own.size for own in stated if set(own.sides) == set(term.sides))) < needed:
            return (
                f"The interface {term.name!r} holds {given} values equal, and the equation needs {needed}, "
                "so many functions satisfy the problem. List each field and its flux."
            )
    return None
