"""A problem's weak form: which equation goes with which field, and what holds on each part of the edge."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.weak import kernels
from jaxpde.elements.weak.divergence import Divergence, by_parts
from jaxpde.elements.weak.edges import DEPENDENT, EdgeFlux
from jaxpde.elements.weak.integrands import Conditions, Integrand, Interior, Multipliers, PointEquations
from jaxpde.elements.weak.kernels import KernelData, PointBatch
from jaxpde.elements.weak.latent import LatentHeat
from jaxpde.elements.weak.pairing import Unsuited, check_orders, is_start, pairing_of
from jaxpde.elements.weak.points import Pointwise
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.recorded.recording import Axis, Input, Recording
from jaxpde.physics.scales.planes import Stops, Watched, stops_of
from jaxpde.physics.scales.survey import Survey
from jaxpde.physics.terms import Boundary, Joint, Pin, Term, Total

# Points of each boundary and joint at which its conditions are looked at.
_LOOKS = 32
# The share of the span at which a problem in time is looked at. A round number might be special.
_SOME_TIME = 0.382


@dataclass(frozen=True)
class EdgeGroup:
    """The boundaries, or the pairs of regions, on which the same `terms` hold.

    Unless it `has_flux`, the conditions fix every field there. Unless it `has_values`, they fix none.
    At a `clamp` they give a field's value and its flux, and leave another field free.
    """

    name: str
    terms: Sequence[Term]
    integrand: EdgeFlux
    boundaries: list[str] = field(default_factory=list)
    joints: list[tuple[int, int]] = field(default_factory=list)
    has_flux: bool = True
    has_values: bool = True
    clamp: bool = False


class RowKinds(NamedTuple):
    """For each row of some conditions, at each point: whether it fixes values, and its slopes in the bends.

    `spare` has the fields that are left to the rows that fix, since no other row reads their bends.
    """

    fixes: Bool[np.ndarray, "rows n"]
    bends: Float[np.ndarray, "rows sides m n"]
    spare: Bool[np.ndarray, "m n"]

    def clamps(self, slopes: Float[np.ndarray, "n rows sides m"]) -> Bool[np.ndarray, "n rows"]:
        """The rows that take away a spare field's test functions, although they read no spare field."""
        is_matched = (self.fixes.sum(axis=0) == self.spare.sum(axis=0)) & (slopes.shape[2] == 1)
        return self.fixes.T & is_matched[:, None] & ~(slopes[:, :, 0] * self.spare.T[:, None]).any(axis=2)

    def normalised(self, slopes: Float[np.ndarray, "n rows sides m"]) -> tuple[np.ndarray, np.ndarray]:
        """A matrix that scales the rows, and the direction in which each row takes the test functions away.

        That is a spare field, if there is one for each row. Otherwise it is the row's own direction on each
        side, as at a sliding wall. A scaled row has a slope of one along its direction.
        """
        fixes, spare, rows = self.fixes.T[:, :, None], self.spare.T[:, None], len(self.fixes)
        lengths = np.linalg.norm(slopes, axis=3, keepdims=True) * slopes.shape[2] ** 0.5
        directions = (slopes / np.where(lengths > 0, lengths, 1)).reshape(len(slopes), rows, -1)
        is_matched = (fixes.sum(axis=1) == spare.sum(axis=2))[:, 0] & (slopes.shape[2] == 1)
        if is_matched.any():
            in_turn = fixes & spare & (fixes.cumsum(axis=1) == spare.cumsum(axis=2))
            directions[is_matched] = in_turn[is_matched]
        products = slopes.reshape(directions.shape) @ directions.swapaxes(1, 2)
        products *= is_matched[:, None, None] | np.eye(rows, dtype=bool)
        products += np.where(self.clamps(slopes)[..., None], lengths[:, :, 0], ~fixes) * np.eye(rows)
        return np.linalg.inv(products), directions


class WeakForm:
    """It raises `Unsuited`. A field without second derivatives is one of the `pressures`, a degree lower.

    In time it is that of one instant, and `order` is the highest of its derivatives in time. Places are in
    space, whose `axes` are those of the problem's coordinates. `spare` has the conditions on unknowns alone.
    The `lumped` fields are those of time alone, and some have their equations `at_points`.
    """

    def __init__(self, survey: Survey) -> None:
        self.survey, self.problem = survey, survey.problem
        self.axes = np.flatnonzero(np.not_equal(self.problem.domain.coordinates, TIME))
        self.fields, self.dimension = len(self.problem.fields), len(self.axes)
        check_orders(survey)
        self.pairing = pairing_of(survey)
        self.pressures = self.pairing.pressures
        self.spare = [t for t in self.problem.stated if not {*self.problem.fields} & {*dict(t.reads)}]
        if not all(isinstance(term, Boundary | Pin) for term in self.spare):
            raise Unsuited("Elements take a condition on the unknowns alone only on an edge or at a point.")
        self.terms = [t for t in self.problem.stated if t not in self.spare]
        self.order = max(along.count(TIME) for term in self.terms for _, along in term.reads)
        function = replace(self.pointwise(self.problem.equation), latent=self._latent_heat())
        slots = by_parts(function.recording, [self.problem.fields[number] for number in self.pressures])
        if slots is None:
            raise Unsuited(
                "Elements need an equation that is linear in its second derivatives, with factors that read "
                "no gradient and do not jump with a field. Write it as at.d(flux, axis)."
            )
        divided = self._has_a_table_in_front(function.recording, slots)
        self.interior = Interior(Divergence(function, self.pairing.equations, slots, divided))
        self.rows = self.pairing.signs * survey.signs[:, self.pairing.equations]
        self.edges = [*self._on_boundaries(), *self._at_joints()]
        self.lumped = [self.problem.fields.index(name) for name in self.problem.lumped]
        later = [term for term in self.terms if isinstance(term, Total | Pin) and not is_start(term)]
        self.at_points = {term: own for term in later if (own := self._of_lumped_fields(term))}
        self.totals = [term for term in later if term not in self.at_points]
        if any(TIME in along for term in self.totals for _, along in term.reads):
            raise Unsuited("Elements take a rate at a point only in the equation of a field of time alone.")

    @cached_property
    def is_linear(self) -> bool:
        recordings = {
            term.formula.digest: term.formula.recording for term in self.problem.stated if term.formula
        }
        return all(own.is_linear(self.problem.fields) for own in recordings.values())

    @cached_property
    def stops(self) -> Stops:
        return stops_of(self.survey)

    @property
    def stores(self) -> bool:
        """Whether its equation has the rate of an amount, which is then conserved."""
        return bool(self.interior.equation.function.stored)

    @property
    def has_clamps(self) -> bool:
        return any(edge.clamp for edge in self.edges)

    @cached_property
    def rough_starts(self) -> list[Term]:
        """Those that may change abruptly from place to place."""
        starts = (term for term in self.terms if is_start(term) and term in self.survey.varying)
        return [t for t in starts if t in self.survey.rough or t.formula.recording.watched("ramps")]  # type: ignore[union-attr]

    @cached_property
    def is_invariant(self) -> bool:
        """Whether it has one Jacobian, for all fields and at all times."""
        later = [term for term in self.terms if term.formula and (not is_start(term) or len(term.where) > 1)]
        return all(_is_invariant(term.formula.recording, self.problem) for term in later)  # type: ignore[union-attr]

    @cached_property
    def forgets(self) -> bool:
        """Whether fine ripples die out soon, as they do by diffusion and do not in waves."""
        is_local = self.pairing.orders == 0
        return self.order == 1 and bool(self.pairing.diffuses.any()) and not np.any(self.carried & ~is_local)

    @cached_property
    def carried(self) -> Bool[np.ndarray, " m"]:
        """The fields that do not diffuse, and whose equations have derivatives in space."""
        in_space = self._slopes[:, 1:].any(axis=(1, 2, 3, 4)) | self._slopes[:, :, :, 1:].any(
            axis=(1, 2, 3, 4)
        )
        return in_space & ~self.pairing.diffuses & (self.pairing.orders > 0)

    @cached_property
    def has_fronts(self) -> bool:
        """Whether the factors on rates or on derivatives in space change with the fields, as in soil."""
        if self.order != 1 or self.pressures:
            return False
        at, data = self.survey.samples[self.problem.equation][:_LOOKS], self.coefficients(self._first)
        still, each = data._replace(scales=data.scales._replace(shift=0 * data.scales.shift)), []
        for jets in self._generic, 1.1 * self._generic:
            batch = self.batch_at(at.points, None, at.regions[None], jets)
            whole, steady = (
                kernels.evaluate(self.interior, own, batch)[1][0, :, :, 0] for own in (data, still)
            )
            whole[:, 0, :, 0] -= steady[:, 0, :, 0]
            each.append(whole)
        return not np.allclose(each[0], each[1], 1e-6, 0)

    @cached_property
    def thresholded(self) -> list[int]:
        """The fields whose values alone decide a switch or a ramp, as in a change of phase."""
        read = [own.switch.sources.fields for own in Watched.all(self.survey)]
        return [number for number, name in enumerate(self.problem.fields) if {name} in read]

    @cached_property
    def is_conservative(self) -> bool:
        """Whether the equation says how fast a jump moves. A lone field is taken as what is conserved."""
        recording = self.interior.equation.function.recording
        keys = [key for key in recording.needs(-1) if not isinstance(key, str | Axis) and key[1]]
        keys = [key for key in keys if self.fields > 1 or TIME in key[1]]
        inputs = recording.factors(-1, keys)[0]
        return self.order == 1 and all(isinstance(key, str | Axis) for key in inputs)

    @cached_property
    def reads_slopes_of_rates(self) -> bool:
        return any(TIME in along and set(along) - {TIME} for term in self.terms for _, along in term.reads)

    @cached_property
    def has_rates_in_conditions(self) -> bool:
        return any(TIME in along for edge in self.edges for term in edge.terms for _, along in term.reads)

    @cached_property
    def has_conditions_that_switch(self) -> bool:
        """In time, between a given value and a given flux."""
        unsure = (term for edge in self.edges if edge.has_values and edge.has_flux for term in edge.terms)
        return any(term.formula and term.formula.is_piecewise(self.problem.scope) for term in unsure)

    @cached_property
    def has_wind(self) -> bool:
        """Whether some field's own equation reads its gradient, outside the diffusive flux."""
        own = np.einsum("mambq->mabq", self._slopes)
        return bool(own[:, 0, 1:].any() or own[:, 1:, 0].any()) and not np.allclose(
            own[:, 0, 1:], own[:, 1:, 0], atol=0
        )

    @cached_property
    def diffusivities(self) -> Float[np.ndarray, " m"]:
        """A typical factor on each field's second derivatives."""
        return np.abs(np.einsum("mamaq->maq", self._slopes)[:, 1:]).mean(axis=(1, 2))

    @cached_property
    def _slopes(self) -> Float[np.ndarray, "m 1+d m 1+d n"]:
        at = self.survey.samples[self.problem.equation][: kernels.chunk_of(self.interior)]
        slopes = self.probe(self.interior, at.points, None, at.regions[None])[1][0, :, :, 0]
        return np.nan_to_num(slopes, posinf=0, neginf=0)

    def diffuses_at(self, levels: np.ndarray) -> bool:
        """Whether constant fields give the equation a value, and each field its second derivatives."""
        at, jets = self.survey.samples[self.problem.equation][:_LOOKS], self._generic.copy()
        jets[: self.fields] = levels[:, None] * np.eye(1 + self.dimension)[0]
        values, slopes = self.probe(self.interior, at.points, None, at.regions[None], jets)
        felt = np.einsum("mamaq->maq", slopes[0, :, :, 0])[:, 1:].any(axis=(1, 2))
        return bool(np.isfinite(values.sum() + slopes.sum()) and np.delete(felt, self.pressures).all())

    def place(self, point: np.ndarray) -> dict[str, float]:
        return self.survey.place(dict(zip(self.problem.names.space, point, strict=True)))

    def pointwise(self, term: Term) -> Pointwise:
        return Pointwise.of(term, self.problem.scope)

    def conditions(self, terms: Sequence[Term]) -> Conditions:
        stated = [term for term in terms if term.formula]
        smooth = [
            read for term in terms if isinstance(term, Joint) and not term.formula for read in term.side_reads
        ]
        matched = tuple((self.problem.fields.index(name), bool(along)) for name, along in smooth)
        return Conditions(tuple(map(self.pointwise, stated)), tuple(term.size for term in stated), matched)

    def coefficients(self, parameters: Parameters, degree: float = math.inf) -> KernelData:
        shift = parameters.instant.shift if parameters.instant else self._generic_shift
        scales: Any = self.rows, *np.array([parameters.diffusion, 1 / degree, shift])
        return KernelData(parameters.constants, Multipliers(*scales))

    def probe(
        self,
        integrand: Integrand,
        places: np.ndarray,
        normals: np.ndarray | None,
        regions: np.ndarray,
        jets: np.ndarray | None = None,
        time: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `kernels.evaluate`, for these `jets`, or ones at which no part of a term vanishes by chance.

        `regions` has a row for each side. Gradients are in space. Places may have all the coordinates.
        """
        batch = self.batch_at(places, normals, regions, jets, time)
        return kernels.evaluate(integrand, self.coefficients(self._first), batch)

    def batch_at(
        self,
        places: np.ndarray,
        normals: np.ndarray | None,
        regions: np.ndarray,
        jets: np.ndarray | None = None,
        time: Any = None,
    ) -> PointBatch:
        if places.shape[1] > self.dimension:
            places, time = places[:, self.axes], np.delete(places, self.axes, axis=1)[:, 0]
        (count, dimension), sides = places.shape, len(regions)
        jets = np.broadcast_to(
            (self._generic if jets is None else jets)[..., None], (sides, *self._generic.shape, count)
        )
        inverses = np.broadcast_to(np.eye(dimension)[..., None], (sides, dimension, dimension, count))
        normals = np.full(places.shape, dimension**-0.5) if normals is None else normals
        batch = PointBatch(
            places.T,
            normals.T,
            np.ones(count),
            1.0 * regions,
            inverses,
            jets[:, : self.fields],
            jets[0, self.fields :],
        )
        if self.order:
            low, high = self.problem.domain.bounds[TIME]
            times = np.full(count, low + _SOME_TIME * (high - low) if time is None else time)
            batch = batch._replace(times=times, rates=np.tile(0 * batch.jets, (1, self.order, 1, 1)))
        return batch

    def kinds(
        self,
        conditions: Conditions,
        places: np.ndarray,
        normals: np.ndarray,
        regions: np.ndarray,
        time: float | None = None,
    ) -> RowKinds:
        slopes = self.probe(conditions, places, normals, regions, time=time)[1][0, :, 0]
        slopes = np.nan_to_num(slopes, nan=1, posinf=1, neginf=1)
        bends = self._by_bends(slopes, normals)
        reads_slope = slopes[:, :, :, 1:].any(axis=(1, 2, 3)) | bends.any(axis=(1, 2))
        across = np.abs(bends).max(axis=(1, 2)) > DEPENDENT * np.abs(slopes[:, :, :, 1:]).max(axis=(1, 2, 3))
        if (reads_slope & ~across).any():
            raise Unsuited("Elements take no condition on a derivative along the edge alone.")
        spare = ~bends.any(axis=(0, 1)) & ~np.isin(range(self.fields), self.pressures)[:, None]
        kinds = RowKinds(~reads_slope & slopes[:, :, :, 0].any(axis=(1, 2)), bends, spare)
        try:
            kinds.normalised(np.moveaxis(slopes[:, :, :, 0] * kinds.fixes[:, None, None], -1, 0))
        except np.linalg.LinAlgError:
            raise Unsuited(
                "Elements take no field with both its value and its flux given on one edge."
            ) from None
        return kinds

    @cached_property
    def _first(self) -> Parameters:
        return Parameters.first(self.problem)

    @cached_property
    def _generic(self) -> Float[np.ndarray, "fields 1+d"]:
        survey = self.survey
        levels = np.array(
            [*survey.levels, *(survey.guesses[name] for name in self.problem.names.unknown_fields)]
        )
        shares = np.random.default_rng(0).uniform(0.1, 0.3, (len(levels), 1 + self.dimension))
        jets = shares * np.where(levels != 0, np.abs(levels), 1)[:, None] / [1, *self.lengths]
        return jets + levels[:, None] * np.eye(1 + self.dimension)[0]

    @property
    def lengths(self) -> Float[np.ndarray, " d"]:
        return (self.survey.high - self.survey.low)[self.axes]

    @property
    def _generic_shift(self) -> float:
        return float(np.pi / np.ptp(self.problem.domain.bounds[TIME])) if self.order else 0.0

    def _latent_heat(self) -> LatentHeat | None:
        reads_time = partial(_reads_time, self.problem)
        each = (
            LatentHeat.of(self.survey, n, self.pairing.equations[n], reads_time) for n in self.thresholded
        )
        return next(filter(None, each), None) if self.order == 1 else None

    def _of_lumped_fields(self, term: Term) -> PointEquations | None:
        rows = sorted(
            (own.number, name) for name, own in self.problem.lumped.items() if own.condition == term.name
        )
        if rows and len(rows) < term.size:
            raise Unsuited(f"Elements need the equation of {rows[0][1]!r} in a condition of its own.")
        fields = tuple(self.problem.fields.index(name) for _, name in rows)
        return PointEquations((self.pointwise(term),), fields, self.fields) if rows else None

    def _has_a_table_in_front(self, recording: Recording, slots: Sequence[Input]) -> bool:
        """Its slope would enter the source, and may be far too rough for any quadrature."""
        scope, inputs = self.problem.scope, recording.factors(-1, slots)[0] if slots else []
        if (
            self.fields > 1
            or len(slots) > 1
            or scope.regions
            or not all(own in scope.known for own in inputs)
        ):
            return False
        names = list(map(str, inputs))
        return any(map(scope.varies, names)) and all(np.all(scope.known[name] > 0) for name in names)

    def _by_bends(self, slopes: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """From slopes in the jets to those in each normal derivative, or in a pressure's value."""
        bends = np.sum(slopes[..., 1:, :] * normals.T, axis=-2)
        bends[..., self.pressures, :] = slopes[..., self.pressures, 0, :]
        return bends

    def _stiffness(self, places: np.ndarray, normals: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """The slopes (m, m, n) of the flux through an edge in the bends."""
        slopes = np.nan_to_num(
            self.probe(self.interior, places, normals, regions[None])[1][0, :, 1:, 0], nan=1
        )
        return self._by_bends(np.einsum("manbq,qa->mnbq", slopes, normals), normals)

    def _edge(
        self, name: str, terms: Sequence[Term], places: np.ndarray, normals: np.ndarray, regions: np.ndarray
    ) -> EdgeGroup:
        conditions, free = self.conditions(terms), np.delete(np.arange(self.fields), self.pressures)
        fixes, bends, _ = kinds = self.kinds(conditions, places, normals, regions)
        slopes = self.probe(conditions, places, normals, regions)[1][0, :, 0, :, :, 0]
        natural = bends.any(axis=(1, 2))
        # No flux crosses an axis of symmetry, so it needs no condition.
        needed = sum(self._stiffness(places, normals, own)[free, free].any(axis=0) for own in regions)
        given = (fixes | natural).sum(axis=0)
        most = len(regions) * len(free) + bends[:, :, self.pressures].any(axis=(0, 1)).sum(axis=0)
        is_joint = len(regions) > 1
        if (given < needed).any() or (given > most).any():
            raise Unsuited(
                f"Elements need one condition for each field on {name!r}{', and its flux' * is_joint}."
            )
        integrand = EdgeFlux(self.interior, conditions, self.pressures)
        is_sure = not any(
            term.formula
            and term.formula.is_piecewise(self.problem.scope)
            and (self.fields > 1 or any(set(along) - {TIME} for _, along in term.reads))
            for term in terms
        )
        has_flux = not (is_sure and not is_joint and (fixes.sum(axis=0) == len(free)).all())
        return EdgeGroup(
            terms[0].name if terms else name,
            terms,
            integrand,
            [],
            [],
            has_flux,
            not is_sure or bool(fixes.any()),
            bool(kinds.clamps(np.moveaxis(slopes, -1, 0)).any()),
        )

    def _on_boundaries(self) -> Iterator[EdgeGroup]:
        domain, groups = self.problem.domain, dict[tuple[Term, ...], list[str]]()
        seams = {f"{name}_{end}" for name in self.problem.periodic for end in ("min", "max")}
        for name in (name for name in domain.boundaries if name not in (f"{TIME}_min", f"{TIME}_max")):
            terms: tuple[Term, ...] = tuple(
                t for t in self.terms if isinstance(t, Boundary) and name in t.where
            )
            if name not in seams:
                groups.setdefault(terms, []).append(name)
            elif terms:
                raise Unsuited(f"Elements take no condition on {name!r}, which is periodic.")
        for terms, names in groups.items():
            drawn = [domain.sample_boundary(name, _LOOKS, method="uniform") for name in names]
            places, normals = map(np.concatenate, zip(*drawn, strict=True))
            regions = self.problem.scope.locate(places)
            edge = self._edge(
                names[0],
                terms,
                places[:, self.axes],
                normals[:, self.axes],
                np.zeros((1, len(places))) if regions is None else regions[None],
            )
            edge.boundaries.extend(names)
            yield edge

    def _at_joints(self) -> list[EdgeGroup]:
        """They also scale each region's equations, so that their fluxes are the stated ones."""
        groups: dict[frozenset[int], list[Joint]] = {}
        for term in (*self.problem.stated, *self.problem.smooth_joints):
            if isinstance(term, Joint):
                groups.setdefault(frozenset(term.sides), []).append(term)
        edges: dict[Conditions, EdgeGroup] = {}
        links, steps = np.zeros((len(groups), len(self.rows))), np.zeros((len(groups), self.fields))
        for number, terms in enumerate(groups.values()):
            if len({term.sides for term in terms}) > 1:
                raise Unsuited(f"Elements need the interfaces of {terms[0].where} to name them in one order.")
            rows = terms[0].draw(self.problem, _LOOKS, np.random.default_rng(0), "uniform")
            places, normals = rows["point"][:, self.axes], rows["normal"][:, self.axes]
            there = places, normals, np.stack([rows["region"], rows["other"]])
            if (conditions := self.conditions(terms)) not in edges:
                edges[conditions] = self._edge(terms[0].name, terms, *there)
            edges[conditions].joints.append(terms[0].sides)
            links[number, terms[0].sides], steps[number] = (1, -1), self._flux_ratios(conditions, *there)
        if steps.any():
            self.rows = self.rows * np.exp(np.linalg.lstsq(links, steps)[0])
        return list(edges.values())

    def _flux_ratios(
        self, conditions: Conditions, places: np.ndarray, normals: np.ndarray, regions: np.ndarray
    ) -> np.ndarray:
        """The logarithm of what each field's equation must be multiplied by on one side, beside the other."""
        stated = np.abs(self.kinds(conditions, places, normals, regions).bends).sum(axis=-1)
        # A row that reads the bends of one side alone is a jump.
        stated = stated[stated.any(axis=2).all(axis=1)].sum(axis=0)
        own = np.array([np.abs(self._stiffness(places, normals, side)).sum(axis=(0, 2)) for side in regions])
        ratios = np.nan_to_num(np.log(stated[0] / own[0] * own[1] / stated[1]), nan=0, posinf=0, neginf=0)
        ratios[list(self.pressures)] = 0
        return ratios * (np.abs(ratios) > DEPENDENT)


def _is_invariant(recording: Recording, problem: Formulation) -> bool:
    return recording.is_linear(problem.fields) and not any(
        _reads_time(problem, key) for key in recording.in_front_of(problem.fields)
    )


def _reads_time(problem: Formulation, key: Input) -> bool:
    if not isinstance(key, str):
        return key == Axis(TIME, False)
    parts = problem.scope.lookups[key].parts or [problem.scope.lookups[key]]
    unknowns = [problem.unknowns[own.name] for own in parts if own.name in problem.unknowns]
    axes = [problem.names.coordinates[axis] for own in parts for axis in own.axes]
    return TIME in axes or any(TIME in own.of for own in unknowns)
