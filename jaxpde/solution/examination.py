"""How well an ansatz meets a problem's terms, on points that its fit never saw."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.derivatives import LAPLACIAN
from jaxpde.physics.fields import pooled
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.posedness import pressures
from jaxpde.physics.scales.linearised import FieldScales, Linearised, linearise, natural_size
from jaxpde.physics.terms import EQUATION, OBSERVATIONS, Joint, Term
from jaxpde.physics.terms.rows import Rows
from jaxpde.solution.ansatz import Ansatz

ACCEPTED_RESIDUAL = 0.02
_ROOM_FOR_SMOOTHING = 0.3
_LEAST_IN_A_REGION = 1e-3
# In many dimensions most of an error may lie in corners that few points reach.
_POINTS_TO_COMPARE, _POINTS_IN_MANY_DIMENSIONS = 2**13, 2**17


@dataclass(frozen=True)
class Examination:
    """An ansatz's terms on fresh points, and their relative residuals."""

    parts: list[Linearised]
    scales: FieldScales
    residuals: dict[str, float]
    constants: Mapping[str, Any]

    @property
    def misfit(self) -> float:
        return self.residuals.get(OBSERVATIONS, 0.0)

    @property
    def worst(self) -> tuple[str, float]:
        """The physical term with the largest relative residual."""
        names = [part.term.name for part in self.parts if part.term.name != OBSERVATIONS]
        name = max(names, key=lambda n: np.nan_to_num(self.residuals[n], nan=np.inf))
        return name, self.residuals[name]

    def size_of(self, unknown: str) -> float:
        """An unknown constant's value or, if more, the change in it that would upset some term."""
        return max(abs(float(self.constants[unknown])), natural_size(unknown, self.parts, self.scales))


def examine(
    problem: Formulation, ansatz: Ansatz, rows: Mapping[Term, Rows], least: FieldScales
) -> Examination:
    """A field's spread is its largest standard deviation over the rows of any term, or at `least` that."""
    constants = {**problem.known, **ansatz.constants()}
    parts = [_linearised(term, ansatz, constants, own) for term, own in rows.items()]
    spreads = {
        name: _spread(parts, name, floor, len(problem.regions)) for name, floor in least.spreads.items()
    }
    scales, residuals = replace(least, spreads=spreads), {term.name: 0.0 for term in problem.terms}
    for part in parts:
        ratios = [_relative(own, scales, problem.observations is None) for _, own in part.by_region()]
        residuals[part.term.name] = float(np.max(ratios))
    return Examination(parts, scales, residuals, constants)


def relative_errors(
    problem: Formulation,
    ansatz: Ansatz,
    correction: Callable[[np.ndarray], np.ndarray],
    floors: Mapping[str, float],
) -> dict[str, float]:
    """The L2 norm of a `correction` to each field, relative to the variation of the corrected field.

    A field that varies by less than its floor, as a constant one does, is measured against that.
    """
    names = problem.names
    count = _POINTS_TO_COMPARE if len(names.space) <= 3 else _POINTS_IN_MANY_DIMENSIONS
    points = problem.domain.sample(count, method="uniform")
    is_free = np.isin(names.fields, pressures(problem))

    def both(points: np.ndarray) -> np.ndarray:
        gaps = correction(points)
        return np.stack([gaps, gaps + ansatz.values([(name, ()) for name in names.fields], points)])

    values = both(points)
    if is_free.any():  # its level is arbitrary at each time
        values -= is_free * both(np.where(np.isin(names.coordinates, names.space), points[0], points))
        values -= is_free * values.mean(axis=1, keepdims=True)
    if problem.scope.homes:
        absent = ~problem.scope.presence[problem.scope.locate(points)]
        values = np.ma.masked_where(np.broadcast_to(absent, values.shape), values)
    variations = np.maximum(
        pooled(values[1].std(axis=0), names.fields), [max(floors[name], 1e-300) for name in names.fields]
    )
    return dict(
        zip(names.fields, (np.sqrt(np.mean(values[0] ** 2, axis=0)) / variations).tolist(), strict=True)
    )


def _spread(parts: list[Linearised], name: str, floor: float, regions: int) -> Any:
    columns = [(part.fields[name][:, 0], part.rows.get("region", ())) for part in parts if part.fields]
    overall = float(max(floor, *(np.std(values) for values, _ in columns)))
    # A good conductor is nearly uniform, and yet its small gradient carries all the flux.
    within = [
        max(np.std(v[own == region]) for v, own in columns if region in own) for region in range(regions)
    ]
    return np.maximum(within, _LEAST_IN_A_REGION * overall) if regions else overall


def _relative(part: Linearised, scales: FieldScales, is_unobserved: bool) -> np.ndarray:
    size = np.where(np.isfinite(sizes := part.sizes(scales)), sizes, 0).mean(axis=0)
    if part.term.name == EQUATION:
        if is_unobserved:
            size = np.fmin(size, _drift_size(part, scales))
        size = np.fmax(size, _ROOM_FOR_SMOOTHING * _smoothing_size(part, scales))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(part.residuals == 0, 0, np.abs(part.residuals) / size).mean(axis=0)


def _linearised(term: Term, ansatz: Ansatz, constants: Mapping[str, Any], rows: Rows) -> Linearised:
    values = term.read(lambda *place: ansatz.values(*place).T, rows).T
    part = linearise(term, values, rows, constants)
    if isinstance(term, Joint):  # its sides have different gradients
        return part
    names, directions = (
        ansatz.names.fields + ansatz.names.unknown_fields,
        [(), *zip(ansatz.names.coordinates)],
    )
    table = ansatz.values(
        [(name, d) for name in names for d in directions], rows["point"], None, rows.get("region")
    )
    fields = dict(zip(names, np.split(table, len(names), axis=1), strict=True))
    return replace(part, fields=fields)


def _smoothing_size(part: Linearised, scales: FieldScales) -> np.ndarray:
    """The size of the diffusive parts at each row.

    They are unbounded at a corner where conditions jump, and so is the residual of any smooth function.
    It does little harm there, since diffusion keeps it local.
    """
    return np.einsum("nmr,nr->nm", np.abs(part.slopes), part.magnitudes(scales) * _is_diffusive(part, scales))


def _is_diffusive(part: Linearised, scales: FieldScales) -> np.ndarray:
    """Which reads are higher derivatives in space. None are, in a wave equation, which forgets nothing."""
    in_time = np.array([scales.names.order(d, TIME) for _, d in part.term.reads])
    higher = np.array([d == LAPLACIAN or len(d) in (2, 4) for _, d in part.term.reads])
    return higher & (in_time == 0) & (in_time.max() < 2)


def _drift_size(part: Linearised, scales: FieldScales) -> np.ndarray:
    """The residual that would change a field by its whole spread over the time span; NaN if steady.

    An evolution equation accumulates its residual. A wave that wrongly dies out leaves a residual that
    is small beside u_t, but not beside this. Only diffusion, which forgets errors, earns more room.
    """
    names = scales.names
    if TIME not in names.coordinates:
        return np.full(part.term.size, np.nan)
    slopes = np.abs(part.slopes).mean(axis=0)
    least = part.least_magnitudes(scales).mean(axis=0)
    actual = part.magnitudes(scales).mean(axis=0)
    in_time = np.array([names.order(d, TIME) for _, d in part.term.reads])
    # For u_tt this is the size of u_t over the time span; for u_t, of u.
    share = 1 / np.maximum(in_time, 1)
    drift = slopes @ np.where(in_time > 0, least**share * actual ** (1 - share), 0)
    return np.where(drift > 0, drift + slopes @ (least * _is_diffusive(part, scales)), np.nan)
