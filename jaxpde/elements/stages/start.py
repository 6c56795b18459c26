"""The fields at the first time, from the conditions that hold there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra.spaces import LagrangeSpace, moments, shapes
from jaxpde.elements.stages.equations import MarchState
from jaxpde.elements.weak.form import WeakForm
from jaxpde.elements.weak.pairing import Unsuited, is_start
from jaxpde.geometry.mesh import simplex
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.derivatives import NORMAL
from jaxpde.physics.scales.survey import TermPoints
from jaxpde.physics.terms import Pin, Term
from jaxpde.solution.findings import Cause, NotConverged

_NEWTON_STEPS, _SETTLED = 60, 1e-13
# A row that Newton's method leaves above this share of the size of its parts cannot hold with the others.
_CONTRADICTORY = 1e-8
# A node is at a place if it is this near, as a share of the domain.
_THERE = 1e-9
# The start is integrated this many degrees more exactly than the fields need, since it may be rough.
_FURTHER_DEGREES = {1: 8, 2: 4, 3: 2}


@dataclass
class InitialValues:
    """A start at one place alone is that of a wall with a store of its own, and holds only at the nodes."""

    form: WeakForm

    def __post_init__(self) -> None:
        terms = [term for term in self.form.terms if is_start(term)]
        self.local = [term for term in terms if isinstance(term, Pin) and len(term.fixed) > 1]
        self.everywhere = [term for term in terms if term not in self.local]
        self.time = self.form.problem.domain.bounds[TIME][0]

    def check(self) -> None:
        form, at = self.form, self.form.survey.samples[self.form.problem.equation][:8]
        points = self._points(at.points[:, form.axes], at.regions)
        generic = self._levels(len(at.points)) + np.random.default_rng(0).uniform(
            0.1, 0.3, (len(at.points), 1)
        )
        slopes = np.nan_to_num(
            self._rows(self.everywhere, generic, points, Parameters.first(form.problem))[1]
        )
        is_given = np.einsum("nij,nji->ni", _inverse(slopes), slopes).max(axis=0) > 1 - 1e-6
        is_needed = (np.arange(form.order)[:, None] < form.pairing.orders).ravel()
        if (is_lacking := is_needed & ~is_given).any():
            rate, field = divmod(int(is_lacking.argmax()), form.fields)
            raise Unsuited(
                f"Elements need a start for {'the rate of ' * rate}{form.problem.fields[field]!r}."
            )

    def state(self, space: LagrangeSpace, parameters: Parameters) -> MarchState:
        mesh, count = space.mesh, self.form.fields
        rule = simplex.quadrature(mesh.dimension, 2 * space.degree + _FURTHER_DEGREES[mesh.dimension])
        places = mesh.place(rule.points).reshape(-1, mesh.dimension)
        inside = self.solved(
            self.everywhere, self._points(places, np.repeat(mesh.regions, len(rule.points))), parameters
        )
        inside = inside.reshape(len(mesh), len(rule.points), -1)
        tested = shapes(rule.points, space.degree)[0].T * rule.weights / rule.weights.sum()
        projection = np.linalg.solve(moments(mesh.dimension, space.degree)[0, :, 0], tested)
        local = inside[:, :1] + projection @ (inside - inside[:, :1])
        values, at_nodes = space.averaged(local), self._points(space.places, space.regions)
        for column in (level * count + own for level in range(self.form.order) for own in self.form.lumped):
            if np.ptp(own := values[:, column]) > _CONTRADICTORY * np.abs(own).max():
                term = next(
                    t for t in self.everywhere if self.form.problem.fields[column % count] in dict(t.reads)
                )
                raise self._failure(Cause.CONTRADICTION, term, at_nodes.points[own.argmax()])
        for term in self.local:
            there = self.holds(term, space.places)
            values[there] = self.solved([term], at_nodes[there], parameters, values[there])
        levels = (np.moveaxis(own.reshape(*own.shape[:-1], -1, count), -2, 0) for own in (values, local))
        return MarchState(self.time, *levels)

    def holds(self, term: Term, places: Float[np.ndarray, "n d"]) -> Bool[np.ndarray, " n"]:
        assert isinstance(term, Pin)
        fixed = [dict(term.fixed).get(name, np.nan) for name in self.form.problem.names.space]
        return ~np.any(np.abs(places - fixed) > _THERE * self.form.lengths, axis=1)

    def solved(
        self, terms: list[Term], at: TermPoints, parameters: Parameters, first: np.ndarray | None = None
    ) -> Float[np.ndarray, "n order*m"]:
        """The fields and then their rates, by Newton's method at each point."""
        values = self._levels(len(at.points)) if first is None else first
        is_linear = all(term.formula.recording.is_linear(self.form.problem.fields) for term in terms)  # type: ignore[union-attr]
        for _ in range(_NEWTON_STEPS):
            misses, slopes = self._rows(terms, values, at, parameters)
            if (is_bad := ~np.isfinite(misses.sum(axis=1) + slopes.sum(axis=(1, 2)))).any():
                raise self._failure(Cause.NOT_FINITE, terms[0], at.points[is_bad.argmax()])
            change = np.einsum(
                "nij,nj->ni", _inverse(slopes[: 1 if (slopes == slopes[:1]).all() else None]), -misses
            )
            values, left = values + change, np.abs(misses + np.einsum("nij,nj->ni", slopes, change))
            if is_linear or (np.abs(change) <= _SETTLED * np.abs(values).max(axis=0)).all():
                break
        else:
            left = np.abs(misses)
        parts = (np.abs(slopes) @ np.abs(values).max(axis=0) + np.abs(misses)).max(axis=0)
        if (is_bad := (left > _CONTRADICTORY * parts).any(axis=1)).any():
            raise self._failure(Cause.CONTRADICTION, terms[-1], at.points[is_bad.argmax()])
        return values

    def reads(
        self, term: Term, values: np.ndarray, at: TermPoints, parameters: Parameters
    ) -> Float[np.ndarray, "reads n"]:
        found, basis = self._picks[term] @ values.T, parameters.unknowns
        for own, (name, _) in zip(found, term.reads, strict=True):
            if name in parameters.problem.names.unknown_fields:
                own[:] = parameters.vector[basis.places[name]] @ basis.table(name, at.points)
        return found

    def _rows(
        self, terms: list[Term], values: np.ndarray, at: TermPoints, parameters: Parameters
    ) -> tuple[Float[np.ndarray, "n rows"], Float[np.ndarray, "n rows order*m"]]:
        misses, slopes = [np.zeros((len(values), 0))], [np.zeros((len(values), 0, values.shape[1]))]
        for term in terms:
            found = parameters.linearise(term, self.reads(term, values, at, parameters), at).transpose(
                2, 0, 1
            )
            misses.append(found[..., 0])
            slopes.append(found[..., 1 : 1 + len(term.reads)] @ self._picks[term])
        return np.hstack(misses), np.hstack(slopes)

    @cached_property
    def _picks(self) -> dict[Term, Float[np.ndarray, "reads order*m"]]:
        """From the fields and their rates to what each term reads. The outward normal points back in time."""
        entries = [(name, order) for order in range(self.form.order) for name in self.form.problem.fields]
        return {
            term: np.array(
                [
                    [(-1.0) ** d.count(NORMAL) * (own == (name, len(d))) for own in entries]
                    for name, d in term.reads
                ]
            )
            for term in (*self.everywhere, *self.local)
        }

    def _levels(self, count: int) -> np.ndarray:
        return np.tile(
            np.pad(self.form.survey.levels, (0, (self.form.order - 1) * self.form.fields)), (count, 1)
        )

    def _points(self, places: np.ndarray, regions: np.ndarray) -> TermPoints:
        axis = self.form.problem.domain.coordinates.index(TIME)
        return TermPoints(
            np.insert(places, axis, self.time, axis=1), np.insert(0 * places, axis, -1, axis=1), regions
        )

    def _failure(self, cause: Cause, term: Term, point: np.ndarray) -> NotConverged:
        place = dict(zip(self.form.problem.domain.coordinates, point, strict=True))
        return NotConverged.of(cause, None, self.form.survey.place(place), term=term.name)


def _inverse(slopes: Float[np.ndarray, "n rows k"]) -> Float[np.ndarray, "n k rows"]:
    """In the sense of least squares, whatever the rows' units."""
    sizes = np.abs(slopes).max(axis=2, keepdims=True, initial=0) + 1e-300
    return np.linalg.pinv(slopes / sizes) / sizes.swapaxes(1, 2)
