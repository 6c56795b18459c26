"""The state at the first time, as Fourier modes, from the conditions there."""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import Boundary, Pin, Seam
from jaxpde.physics.terms.rows import in_chunks
from jaxpde.physics.terms.tracing import Formula
from jaxpde.spectral.features import Features
from jaxpde.spectral.grid import FourierGrid, powers, wave_counts
from jaxpde.spectral.system import Constants, EvolutionSystem

# By the number of axes: the points along each at first, and at most.
_FIRST_POINTS, _MOST_POINTS = {1: 512, 2: 64, 3: 32}, {1: 2**15, 2: 2**11, 3: 2**8}
# Of a cell. No whole number of waves takes one grid's phases to the other's.
_SHIFT = (math.sqrt(5) - 1) / 2
# Of the largest amplitude.
_ROUNDING = 1e-14


class Start(NamedTuple):
    """Its `grid` covers one of the box's `repeats`. `error` is the largest share that sampling gets wrong."""

    spectra: Complex[np.ndarray, "members state *modes"]
    grid: FourierGrid
    repeats: tuple[int, ...]
    error: float


def starting_formulas(problem: Formulation) -> tuple[Formula, ...]:
    return tuple(term.formula for term in problem.stated[1:] if term.formula)


def unfit_conditions(problem: Formulation) -> str | None:
    """Why the conditions are not just the seams and a value for each variable of the state."""
    first = ((TIME, problem.domain.bounds[TIME][0]),)
    for term in problem.stated[1:]:
        is_start = (
            term.fixed == first
            if isinstance(term, Pin)
            else isinstance(term, Boundary) and term.where == (f"{TIME}_min",)
        )
        if not (is_start or isinstance(term, Seam)):
            return f"It takes only jp.Periodic and conditions at {TIME}_min, and {term.name!r} is neither."
    return _unfit_start(EvolutionSystem.of(problem), starting_formulas(problem))


@lru_cache(maxsize=32)
def _unfit_start(system: EvolutionSystem, formulas: tuple[Formula, ...]) -> str | None:
    wanted = [(name, (TIME,) * n) for name, n in system.state]
    is_whole = {read for own in formulas for read in own.reads} == {*wanted}
    is_whole &= sum(own.size for own in formulas) == len(wanted)
    if is_whole and all(own.recording.is_linear(system.names.fields) for own in formulas):
        return None
    listed = ", ".join(f"{name}_{''.join(along)}" if along else name for name, along in wanted)
    return f"It needs the values of {listed} at {TIME}_min, and nothing else there."


def start_of(features: Features, share: float, patience: float = 1.0) -> Start:
    """Sampled finely enough to be right within this share of its variation, if it can be.

    Less `patience` lowers the most points along an axis.
    """
    problem, formulas = features.problem, starting_formulas(features.problem)
    space = problem.names.space
    low, high = np.array([problem.domain.bounds[name] for name in space]).T
    most, paces = (
        patience * _MOST_POINTS[len(space)],
        [max(features.ramp_pace(own, name) for own in formulas) for name in space],
    )
    points = 2 ** np.ceil(np.log2(np.clip(paces, _FIRST_POINTS[len(space)], 2 * most)))
    grid = FourierGrid(
        tuple(map(int, points.clip(max=most))), tuple((high - low).tolist()), tuple(low.tolist())
    )
    while True:
        spectra, shifted = (_sampled(features, grid, shift) for shift in (0, _SHIFT))
        sizes = np.abs(spectra).max(axis=grid.axes, keepdims=True)
        missed = powers(spectra - shifted).sum(axis=grid.axes, keepdims=True)
        variance = powers(spectra * (sum(map(np.abs, grid.counts)) > 0)).sum(axis=grid.axes, keepdims=True)
        error = np.max((np.sqrt(missed) - _ROUNDING * sizes).clip(0) / (np.sqrt(variance) + 1e-290))
        error = math.inf if points.max() > most else float(error)
        if not error > share or max(grid.points) >= most:
            return _one_period(
                features, Start(spectra, grid, (1,) * len(space), error), np.abs(spectra) > _ROUNDING * sizes
            )
        grid = grid.with_points([2 * size for size in grid.points])


def _one_period(features: Features, start: Start, is_present: np.ndarray) -> Start:
    """A start that repeats within the box does so for ever, unless the equation reads that coordinate."""
    spectra, grid, repeats = start.spectra, start.grid, []
    for axis, name, counts in zip(grid.axes, features.names.space, wave_counts(grid.modes), strict=True):
        present = counts[np.moveaxis(is_present, axis, 0).reshape(len(counts), -1).any(axis=1)]
        repeats.append(1 if features.reads(name) else max(int(np.gcd.reduce(present)), 1))
        spectra = np.compress(counts % repeats[-1] == 0, spectra, axis)
    points = *spectra.shape[2:-1], 2 * spectra.shape[-1] - 1
    lengths = tuple(length / count for length, count in zip(grid.lengths, repeats, strict=True))
    return Start(spectra, FourierGrid(points, lengths, grid.origin), tuple(repeats), start.error)


def _sampled(features: Features, grid: FourierGrid, shift: float) -> np.ndarray:
    """The spectra, from points that are shifted by this share of a cell."""
    names, problem = features.names, features.problem
    places = [own + shift * (own[1] - own[0]) for own in grid.places]
    columns = dict(zip(names.space, np.meshgrid(*places, indexing="ij"), strict=True))
    columns[TIME] = np.full(grid.points, float(problem.domain.bounds[TIME][0]))
    points = np.stack([columns[name].ravel() for name in names.coordinates], axis=1)
    values = in_chunks(
        partial(_values, features.system, starting_formulas(problem), features.constants), points
    )
    values = np.moveaxis(values, 0, -1).reshape(*values.shape[1:], *grid.points)
    turns = sum(count / size for count, size in zip(grid.counts, grid.points, strict=True))
    return np.fft.rfftn(values, axes=grid.axes, norm="forward") * np.exp(-2j * np.pi * shift * turns)


@partial(jax.jit, static_argnums=(0, 1))
def _values(
    system: EvolutionSystem, formulas: tuple[Formula, ...], constants: Constants, points: Float[Array, "n d"]
) -> Float[Array, "n members state"]:
    numbers = {(name, (TIME,) * n): number for number, (name, n) in enumerate(system.state)}
    normal = -1.0 * np.equal(system.names.coordinates, TIME)

    def at_point(own: Constants, point: Array) -> Array:
        def residuals(state: Array) -> Array:
            row = {"point": point, "normal": normal}
            return jnp.concatenate(
                [f(jnp.array([state[numbers[read]] for read in f.reads]), row, own) for f in formulas]
            )

        zero = jnp.zeros(len(numbers))
        slopes = jax.jacfwd(residuals)(zero)
        return -residuals(zero) / slopes[0] if len(zero) == 1 else -jnp.linalg.solve(slopes, residuals(zero))

    return jax.vmap(jax.vmap(at_point, (0, None)), (None, 0))(constants, points)
