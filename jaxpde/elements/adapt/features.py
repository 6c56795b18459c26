"""A first mesh that follows what the terms hold, so that no small load or thin layer is missed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpde.drivers.budget import Budget
from jaxpde.elements.adapt.surfaces import integrands_of, surfaces_of
from jaxpde.elements.weak.form import WeakForm
from jaxpde.elements.weak.pairing import is_start
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.mesh import Mesh, simplex
from jaxpde.geometry.mesh.levels import LevelSets
from jaxpde.geometry.mesh.refinement import Refined, bisected
from jaxpde.geometry.meshing import mesh_of
from jaxpde.geometry.meshing.seams import beyond_plane_through, sphere_through
from jaxpde.physics.causality import space_of

# The step of a fourth difference across a switch and across a ramp, as a share of the cell beside it, and
# the share of a term's size above which that difference shows that the term changes there.
_STEPS, _NOTICED = {False: 1e-3, True: 0.2}, 1e-11
_HALVINGS, _ON_IT = 40, 1e-10
# Beyond so many cells, by dimension, a curved switch is followed no more closely.
_MOST_CELLS = {1: 0, 2: 15_000, 3: 4000}
# A value is a spike among at least so many in a cell, if it lies this many deviations from their mean.
_AMONG, _SPIKE = 30, 5.0
_MOST_ROUNDS, _MOST_FLAT_SEAMS = 40, 4
# A term in time is looked at between so many pairs of its stops, since a load may act only now and then.
_MOST_TIMES = 12


class FirstMesh(NamedTuple):
    """`error` is the relative one that is left by following curved switches with flat sides."""

    mesh: Mesh
    error: float


class _Crossings(NamedTuple):
    """Facets of some surfaces across which a term does change: a point of each, and the cell it is in.

    `gaps` are from the facets to the surfaces, where the equation itself changes.
    """

    points: Float[np.ndarray, "m d"]
    values: Int[np.ndarray, " m"]
    areas: Float[np.ndarray, " m"]
    cells: Int[np.ndarray, " m"]
    is_within: Bool[np.ndarray, " m"]
    gaps: Float[np.ndarray, " m"]


def first_mesh(form: WeakForm, tolerance: float, budget: Budget) -> FirstMesh:
    problem, sets = form.problem, surfaces_of(form)
    options = {"periodic": problem.periodic, "accuracy": tolerance / 100, "seconds": budget.seconds_left}
    space, regions = space_of(problem)
    mesh = mesh_of(space, regions, **options)  # type: ignore[arg-type]
    crossings = _crossings(form, mesh, sets, budget)
    seams = {own: _seams(own, found, mesh, space) for own, found in zip(sets, crossings, strict=True)}
    if shapes := [shape for own in seams.values() for shape in own]:
        mesh = mesh_of(space, regions, seams=shapes, **options)  # type: ignore[arg-type]
        sets = [own for own in sets if not seams[own] or _straddles(mesh, own)]
        crossings = _crossings(form, mesh, sets, budget)
    if (finer := _no_larger_than(mesh, crossings)) is not mesh:
        mesh, crossings = finer, _crossings(form, finer, sets, budget)
    while True:
        fitted, found = _fitted(mesh, sets, crossings, budget), list[_Crossings]()
        if mesh.dimension > 1 and (len(mesh.bends) or not all(own.is_flat for own in sets)):
            found = _crossings(form, fitted, sets, budget)
        misplaced = [
            _misplaced(own, mesh.dimension)
            for surfaces, own in zip(sets, found, strict=False)
            if not surfaces.is_ramp
        ]
        points, shares = (
            np.concatenate(own) for own in zip((np.zeros((0, mesh.dimension)), []), *misplaced, strict=True)
        )
        if shares.sum() < tolerance / 3 or len(fitted) > _MOST_CELLS[mesh.dimension]:
            return FirstMesh(_round_spikes(form, fitted), float(shares.sum()))
        # The gap falls with the square of the cells' size.
        worst, times = (
            points[shares > shares.mean() / 10],
            1 + (shares.sum() > 10 * tolerance and mesh.dimension < 3),
        )
        for _ in range(times * mesh.dimension):
            mesh = bisected(mesh, np.isin(np.arange(len(mesh)), mesh.locate(worst)[0])).mesh
        crossings = _crossings(form, mesh, sets, budget)


def _fitted(mesh: Mesh, sets: Sequence[LevelSets], crossings: Sequence[_Crossings], budget: Budget) -> Mesh:
    """Cut only where a term changes."""
    refined = Refined.unchanged(mesh)
    for surfaces, found in zip(sets, crossings, strict=True):
        if found.is_within.any():
            budget.check_time()
            active = replace(surfaces, values=surfaces.values[np.unique(found.values)])
            refined = refined.then(
                active.cut(refined.mesh, np.isin(refined.parents, found.cells[found.is_within]))
            )
    return refined.mesh


def _misplaced(found: _Crossings, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """What lies between each side and its curved surface, as a share of a ball with that surface's area."""
    enclosed = found.areas.sum() ** (dimension / (dimension - 1)) / (4 * np.pi)
    return found.points, 2 / 3 * found.gaps * found.areas / enclosed


def _crossings(form: WeakForm, mesh: Mesh, sets: Sequence[LevelSets], budget: Budget) -> list[_Crossings]:
    """Cut a copy by all the surfaces, so that no piece of one has a further switch on it."""
    pieces, found = Refined.unchanged(mesh), []
    for surfaces in sets:
        budget.check_time()
        pieces = pieces.then(surfaces.cut(pieces.mesh))
    cut, count = pieces.mesh, mesh.dimension + 1
    for surfaces in sets:
        middles, neighbours = cut.place(np.full((1, count), 1 / count))[:, 0], cut.neighbours // count
        sides = surfaces.sides(middles, cut.regions)
        cells, facets = np.nonzero((neighbours >= 0) & (sides[:, None] < sides[neighbours]))
        points = cut.place((1 - np.eye(count))[facets, None] / (count - 1), cells)[:, 0]
        steps, shares = middles[cells] - points, np.zeros((len(cells), 1))
        for halving in range(0 if surfaces.is_flat and not len(mesh.bends) else _HALVINGS):
            is_own = surfaces.sides(points + shares * steps, cut.regions[cells]) == sides[cells]
            shares += np.where(is_own, -0.5, 0.5)[:, None] * 0.5**halving
        points, parents = points + shares * steps, pieces.parents[cells]
        slopes = simplex.inverted(cut.corners[cells, 1:] - cut.corners[cells, :1])[0] * mesh.units[:, None]
        across = np.linalg.norm((slopes @ simplex.side_normals(count - 1)[facets, :, None])[..., 0], axis=1)
        areas = mesh.dimension * cut.volumes[cells] / mesh.units.prod() * across
        is_within = parents == pieces.parents[neighbours[cells, facets]]
        # The step may not pass over a thin cell on the other side.
        steps *= np.minimum(cut.volumes[neighbours[cells, facets]] / cut.volumes[cells], 1)[:, None]
        in_equation, kept = _changes(form, mesh, points, _STEPS[surfaces.is_ramp] * steps, parents)
        gaps = in_equation * np.abs(shares[:, 0]) / (count * across)
        found.append(
            _Crossings(*(own[kept] for own in (points, sides[cells], areas, parents, is_within, gaps)))
        )
    return found


def _changes(
    form: WeakForm, mesh: Mesh, points: np.ndarray, steps: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether the equation, and whether any term that holds near each point, is less than smooth there."""
    changes, times = [], [None]
    if form.order:
        stops = form.stops.landings
        middles = (stops[1:] + stops[:-1]) / 2
        times += list(np.random.default_rng(0).permutation(middles)[:_MOST_TIMES]) if len(middles) > 1 else []
    for integrand, boundaries in integrands_of(form):
        own: Any = np.ones(len(points), bool)
        if boundaries:
            own = np.isin(mesh.cells[cells], mesh.cells[mesh.on_boundary(boundaries).cells]).any(axis=1)
        if own.any():
            places = points[own, None] + (np.arange(5) - 1.7)[:, None] * steps[own, None]
            regions = np.repeat(mesh.regions[cells[own]], 5)[None]
            there = integrand, places.reshape(-1, mesh.dimension), None, regions
            values = np.array([form.probe(*there, time=time)[0] for time in times])
            values = np.nan_to_num(values, posinf=0, neginf=0).reshape(-1, own.sum(), 5)
            sizes = np.abs(values).max(axis=(1, 2))[:, None]
            own[own] = (np.abs(np.diff(values, 4)[..., 0]) > _NOTICED * sizes).any(axis=0)
        changes.append(own)
    return changes[0], np.any(changes, axis=0)


def _seams(surfaces: LevelSets, found: _Crossings, mesh: Mesh, domain: Domain) -> list[Domain]:
    """Shapes with those surfaces. A plane needs one only in a solid's curved cells."""
    if surfaces.is_ramp or not len(found.points):
        return []
    # A sliver's facet can lie too far from the surface for its point to have reached it.
    misses = surfaces.level(found.points, mesh.regions[found.cells]) - surfaces.values[found.values]
    is_on_it = np.abs(misses) <= _ON_IT * np.ptp(surfaces.sampled(mesh)[1])
    found = _Crossings(*(own[is_on_it] for own in found))
    if not surfaces.is_flat and (disk := sphere_through(found.points, domain)):
        return [disk]
    values = np.unique(found.values[found.is_within & (mesh.bent[found.cells] >= 0)])
    if mesh.dimension < 3 or len(values) > _MOST_FLAT_SEAMS:
        return []
    return list(
        filter(None, (beyond_plane_through(found.points[found.values == own], domain) for own in values))
    )


def _straddles(mesh: Mesh, surfaces: LevelSets) -> bool:
    """A surface that the mesh has missed altogether counts too."""
    sides = np.searchsorted(surfaces.values, surfaces.sampled(mesh, 0.01)[1])
    return bool(np.ptp(sides, axis=1).any() or not np.ptp(sides))


def _no_larger_than(mesh: Mesh, crossings: Sequence[_Crossings]) -> Mesh:
    """Cells about as small as the features in them, which a cut then leaves in good shape."""
    if mesh.dimension == 1 or not any(len(own.points) for own in crossings):
        return mesh
    points = np.concatenate([own.points for own in crossings])
    areas = np.concatenate([np.bincount(own.values, own.areas)[own.values] for own in crossings])
    volumes = areas ** (mesh.dimension / (mesh.dimension - 1)) * mesh.units.prod()
    for _ in range(_MOST_ROUNDS):
        cells = mesh.locate(points)[0]
        if not (is_large := mesh.volumes[cells] > volumes).any():
            break
        mesh = bisected(mesh, mesh.dimension * np.isin(np.arange(len(mesh)), cells[is_large])).mesh
    return mesh


def _round_spikes(form: WeakForm, mesh: Mesh) -> Mesh:
    """Check the loads apart from the solve: refine each cell in which a few values stand out."""
    for points, values in _witnesses(form):
        values = values - np.median(values)
        for _ in range(_MOST_ROUNDS):
            cells = mesh.locate(points)[0]
            counts = np.bincount(cells, minlength=len(mesh))
            gaps = values - (np.bincount(cells, values, len(mesh)) / counts.clip(1))[cells]
            deviations = np.sqrt(np.bincount(cells, gaps**2, len(mesh)) / counts.clip(1))
            stand_out = np.abs(gaps) > np.maximum(_SPIKE * deviations[cells], 1e-3 * np.ptp(values))
            if not (due := np.isin(np.arange(len(mesh)), cells[stand_out]) & (counts > _AMONG)).any():
                break
            points, values, mesh = points[due[cells]], values[due[cells]], bisected(mesh, due).mesh
    return mesh


def _witnesses(form: WeakForm) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The equation and the start at random places, and each table of all of space at its own."""
    problem, survey = form.problem, form.survey
    for term in (term for term in survey.varying if term is problem.equation or is_start(term)):
        at, integrand = survey.samples[term], form.conditions([term]) if is_start(term) else form.interior
        values = form.probe(integrand, places := at.points[:, form.axes], None, at.regions[None])[0]
        values = np.nan_to_num(values, posinf=0, neginf=0).reshape(-1, len(places))
        yield places, (1 / np.where((spans := np.ptp(values, axis=1)) > 0, spans, np.inf)) @ values
    for points, values in problem.table_rows:
        if set(points) >= set(problem.names.space):
            named = {name: points[name] for name in problem.names.space}
            inside = space_of(problem)[0].contains(named)
            yield np.column_stack(list(named.values()))[inside], values[inside]
