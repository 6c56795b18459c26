"""Whether a problem states enough to have one answer, by counting. It holds in any number of dimensions."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import REGION
from jaxpde.physics.derivatives import LAPLACIAN
from jaxpde.physics.fields import whole
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.posedness import pressures
from jaxpde.physics.scales.linearised import linearise
from jaxpde.physics.terms import Boundary, Joint, Pin
from jaxpde.physics.terms.joints import meetings, smooth_joint
from jaxpde.solution.ansatz import Ansatz
from jaxpde.solution.findings import Cause, Finding

_POINTS_ON_AN_EDGE = 64
# A factor this much smaller than its fellows is a rounded zero.
_NOTHING = 1e-9
# A characteristic that crosses less of the domain than this, in the whole time, does not count as entering.
_SLOWEST_INFLOW = 0.01
# Readings that could not fix even a polynomial of this degree on a boundary cannot replace a condition there.
_LEAST_DEGREE = 4


def missing_information(problem: Formulation, fit: Ansatz | None = None) -> Finding | None:
    """The first thing that the equation and the conditions lack, whatever readings there are.

    Where a flow enters may depend on the fields, so that is only looked at given a `fit`.
    """
    return next(_gaps(problem, fit), None)


def misstatement(problem: Formulation, jump: str | None) -> Finding | None:
    """What a classical method cannot see, so that no solution of it may count as converged.

    A boundary with no condition may need none, so the method judges that. One with too few can fool it.
    `jump` tells of a jump in the equation that this method would miss.
    """
    if jump:
        return Finding.of(Cause.MISSTATED, flaw=jump)
    return next((gap for gap in _gaps(problem, None) if gap.cause is Cause.MISSING_CONDITION), None)


def _gaps(problem: Formulation, fit: Ansatz | None) -> Iterator[Finding]:
    equation, *conditions = problem.stated
    if equation.size < len(problem.fields):
        yield Finding.of(Cause.TOO_FEW_EQUATIONS, fields=len(problem.fields), equations=equation.size)
    if gap := _missing_at_joints(problem):
        yield gap
    yield from _missing_at_inner_edges(problem)
    domain, names = problem.domain, problem.names
    orders = {c: max(names.order(d, c) for _, d in equation.reads) for c in domain.coordinates}
    conditions = [term for term in conditions if not isinstance(term, Joint)]
    if len(orders) == 1:  # An ordinary differential equation may have its conditions anywhere.
        ends = {name: len(np.unique(domain.sample_boundary(name, 16)[0])) for name in domain.boundaries}
        given = sum(
            t.size * (sum(ends[e] for e in t.where) if isinstance(t, Boundary) else 1) for t in conditions
        )
        order = max(orders.values())
        if given < order:
            yield Finding.of(Cause.TOO_FEW_CONDITIONS, given=given, order=order)
        return
    seams = {f"{coordinate}_{side}" for coordinate in problem.periodic for side in ("min", "max")}
    edges = []
    for region in problem.regions if REGION in problem.scope.lookups else [""]:
        shape = problem.regions.get(region, domain)
        own = [
            _Edge(problem, name, region) for name in domain.boundaries if name in {*shape.boundaries} - seams
        ]
        edges += own
        if orders.get(TIME) and TIME not in problem.periodic and (gap := _missing_at_start(problem, own)):
            yield gap
    if not conditions and any(orders.values()):
        yield Finding.of(Cause.TOO_FEW_CONDITIONS, given=0, order=max(orders.values()))
    for edge in edges:
        order = max((orders[c] for c in edge.crossed if c != TIME), default=0)
        if order > 1 and not edge.given:
            yield Finding.of(Cause.BARE_BOUNDARY, boundary=edge.title)
        elif equation.size == len(problem.fields) and edge.given < equation.size * max(order // 2, order > 0):
            needed = (edge.needed_by_order() if order > 1 else 0) + (edge.needed_by_inflow(fit) if fit else 0)
            if edge.given < needed:
                yield edge.lacking(edge.given, needed)


def too_few_readings(problem: Formulation) -> Finding | None:
    """For a problem that lacks a condition, which is a whole function on some boundary."""
    given = (
        sum(np.isfinite(problem.observations[name]).sum() for name, _ in problem.terms[-1].reads)
        if problem.observations
        else 0
    )
    needed = len(problem.fields) * math.comb(
        len(problem.domain.coordinates) - 1 + _LEAST_DEGREE, _LEAST_DEGREE
    )
    return Finding.of(Cause.TOO_FEW_READINGS, given=given, needed=needed) if given < needed else None


class _Edge:
    """A boundary, or a region's share of it, with the conditions that it is `given` and that it needs."""

    def __init__(self, problem: Formulation, name: str, region: str) -> None:
        self.problem, self.title = problem, f"{name} of {region}" if region else name
        shape, number = problem.regions.get(region, problem.domain), [*problem.regions, ""].index(region)
        self.points, self.normals = shape.sample_boundary(name, _POINTS_ON_AN_EDGE)
        coordinates = problem.domain.coordinates
        self.crossed = [c for c, own in zip(coordinates, self.normals.T, strict=True) if own.any()]
        columns = dict(zip(coordinates, self.points.T, strict=True))
        self.given = sum(
            term.size
            for term in problem.stated
            if (isinstance(term, Boundary) and name in term.where and number in (term.within or [number]))
            or (isinstance(term, Pin) and all(np.allclose(columns[c], at, atol=0) for c, at in term.fixed))
        )

    def lacking(self, given: int, needed: int) -> Finding:
        figures: dict[str, Any] = {"boundary": self.title, "given": given, "needed": needed}
        place = dict(zip(self.problem.domain.coordinates, self.points[0], strict=True))
        return Finding.of(
            Cause.MISSING_CONDITION, place=place, fields=list(self.problem.names.declared), **figures
        )

    def needed_by_order(self) -> int:
        """One for each two orders of derivative across it, in each independent combination of the fields."""
        orders, factors = self._across()
        symbol = self.slopes() * factors[:, None]
        return sum(_rank(self.problem, symbol * (orders >= order)) for order in range(2, orders.max() + 1, 2))

    def needed_by_inflow(self, fit: Ansatz) -> int:
        """One for each characteristic that enters there, of the fields that evolve at first order."""
        bounds, (in_space, factors), in_time = (
            self.problem.domain.bounds,
            self._across(),
            _in_time(self.problem),
        )
        names = np.array([name for name, _ in self.problem.equation.reads])
        is_carried = np.array([(in_space + in_time)[names == own].max() == 1 for own in names])
        if not (is_carried & (in_time > 0)).any() or TIME in self.crossed:
            return 0
        slopes = self.slopes(fit) * factors[:, None] * is_carried
        transport, storage = (
            _by_field(self.problem, slopes * own) for own in (in_space > in_time, in_time > in_space)
        )
        speeds = np.linalg.eigvals(np.linalg.pinv(storage) @ transport).real
        length = max(np.ptp(bounds[name]) for name in self.crossed)
        return int(np.sum(speeds * np.ptp(bounds[TIME]) < -_SLOWEST_INFLOW * length, axis=1).max())

    def slopes(self, fit: Ansatz | None = None) -> np.ndarray:
        """The equation's, at each point: under the fit, or else for arbitrary fields."""
        problem, reads = self.problem, self.problem.equation.reads
        rows: dict[str, Any] = {"point": self.points} | (
            {"region": problem.scope.locate(self.points)} if problem.regions else {}
        )
        values = np.random.default_rng(0).uniform(0.5, 1, (len(self.points), len(reads)))
        constants = {name: problem.unknowns[name].guess or 1.0 for name in problem.scope.sought}
        with jax.enable_x64():
            if fit:
                values, constants = fit.values(reads, self.points), dict(fit.constants())
            slopes = linearise(problem.equation, values, rows, problem.known | constants).slopes
        # Where a coefficient is singular, as on an axis of symmetry, staying finite is condition enough.
        return np.where(np.isfinite(slopes).all(axis=(1, 2), keepdims=True), slopes, 0)

    def _across(self) -> tuple[np.ndarray, np.ndarray]:
        """Each read's order in space, and the share of it that lies along the normal at each point."""
        names, reads = self.problem.names, self.problem.equation.reads
        normals = self.normals * np.isin(names.coordinates, names.space) * (np.abs(self.normals) > _NOTHING)
        powers = np.array([[d.count(c) * (c != TIME) for c in names.coordinates] for _, d in reads])
        is_laplacian = np.array([d == LAPLACIAN for _, d in reads])
        return powers.sum(axis=1) + 2 * is_laplacian, np.prod(normals[:, None] ** powers, axis=2)


def _missing_at_start(problem: Formulation, edges: list[_Edge]) -> Finding | None:
    """Each order in time needs a condition at one time. A pressure's constraint stands in for one."""
    ends, orders = [edge for edge in edges if TIME in edge.crossed], _in_time(problem)
    pins = [term for term in problem.stated if isinstance(term, Pin) and dict(term.fixed).keys() == {TIME}]
    inner = [term for term in pins if dict(term.fixed)[TIME] not in problem.domain.bounds[TIME]]
    if not (given := sum(edge.given for edge in ends) + sum(term.size for term in inner)):
        return Finding.of(Cause.NO_START)
    if not ends or given >= len(problem.fields) * orders.max() or problem.equation.size > len(problem.fields):
        return None
    slopes = ends[0].slopes()
    needed = sum(_rank(problem, slopes * (orders > order)) for order in range(orders.max()))
    return ends[0].lacking(given, needed) if given < needed - len(pressures(problem)) else None


def _missing_at_joints(problem: Formulation) -> Finding | None:
    stated = [term for term in problem.terms if isinstance(term, Joint) and not term.is_one_sided]
    for term in stated:
        smooth = smooth_joint(problem.equation, problem.scope, term.sides).side_reads
        # A field that is differentiated only once, such as a pressure, needs no condition of its own.
        needed = sum((name, ("n",)) in smooth for name, _ in smooth)
        if (given := sum(own.size for own in stated if set(own.sides) == set(term.sides))) < needed:
            return Finding.of(Cause.INCOMPLETE_INTERFACE, term=term.name, given=given, needed=needed)
    return None


def _missing_at_inner_edges(problem: Formulation) -> Iterator[Finding]:
    """A field that diffuses needs a condition on each side of a joint on which it exists."""
    scope, regions = problem.scope, list(problem.regions)
    for sides in meetings(scope) if scope.homes else ():
        joints = [term for term in (*problem.stated, *problem.smooth_joints) if isinstance(term, Joint)]
        given, needed = sum(term.size for term in joints if {*term.sides} == {*sides}), 0
        for side in sides:
            reads = smooth_joint(problem.equation, scope, sides, among=[side]).side_reads
            needed += sum(len(along) % 2 for _, along in reads)
        if given < needed:
            ending = np.compress(np.not_equal(*scope.presence[list(sides)]), problem.fields).tolist()
            yield Finding.of(
                Cause.MISSING_CONDITION,
                fields=list(dict.fromkeys(map(whole, ending or problem.fields))),
                boundary=" against ".join(regions[side] for side in sides),
                given=given,
                needed=needed,
            )


def _in_time(problem: Formulation) -> np.ndarray:
    return np.array([derivative.count(TIME) for _, derivative in problem.equation.reads])


def _by_field(problem: Formulation, slopes: np.ndarray) -> np.ndarray:
    return slopes @ np.equal.outer([name for name, _ in problem.equation.reads], problem.fields)


def _rank(problem: Formulation, slopes: np.ndarray) -> int:
    """Of the matrix of equations by fields at most of the points, whatever their units."""
    matrices = _by_field(problem, slopes)
    for axis in 2, 1:
        matrices = matrices / np.maximum(np.abs(matrices).max(axis=axis, keepdims=True), 1e-300)
    return int(np.median(np.linalg.matrix_rank(matrices, tol=_NOTHING)))
