"""Refine a law by integrating it from frame to frame, and tell what differs from run to run."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.discovery.periodic.integrator import Integrator
from jaxpde.discovery.periodic.misfit import Pairs, misfit
from jaxpde.discovery.periodic.pruning import fitted, needed_terms, varying_terms
from jaxpde.discovery.periodic.terms import Derivative, candidates
from jaxpde.discovery.search import FEWEST_POINTS, law_of
from jaxpde.discovery.terms import Symbols
from jaxpde.spectral.etdrk import COURANT
from jaxpde.training.machine import cores

FEWEST_FRAMES = 4
_WINDOW, _RUNS = 12, 12
_MOST_TERMS, _MOST_ENTRIES = 150, 2**23
_ROUNDS_WITH_ANY_FORCE, _ROUNDS = 6, 9
# A stiff equation is found slowly, so this round repeats while its corrections shrink and still matter.
_REPEATED_ROUND, _SHRINKING, _SETTLED = 3, 0.9, 3e-4
_FEWEST_SUBSTEPS, _FIRST_SUBSTEPS, _MOST_SUBSTEPS = 2, 8, 48
# Two windows of a run must agree on a mode of the force this much better than its size, in power.
_AGREEMENT = 30
_ROUNDING = 1e-6
# The values that the weak form reads. A field whose zero lies more deviations away is read about its mean.
_MOST_VALUES, _FARTHEST_ZERO = 2**19, 5


class PeriodicLaw(NamedTuple):
    """Of the fields less their `zeros`, in frames and cells. It has the fields of its stepper."""

    coefficients: np.ndarray
    spread: np.ndarray
    force: np.ndarray
    free: np.ndarray
    zeros: np.ndarray
    substeps: int
    integrator: Integrator


def is_affordable(grid: tuple[int, ...], channels: int, inputs: int) -> bool:
    count = len(candidates(channels - inputs, inputs, len(grid)))
    return min(grid) >= 8 and count <= _MOST_TERMS and count * channels * math.prod(grid) <= _MOST_ENTRIES


def periodic_laws(
    values: Float[np.ndarray, "n t *grid c"],
    inputs: int,
    zeros: Float[np.ndarray, " c"],
    lengths: np.ndarray,
    cells: tuple[float, ...],
    seed: int,
    has_time: Callable[[], bool] = lambda: True,
) -> Iterator[PeriodicLaw]:
    """In standard units, with the `inputs` last. First the weak form's law, and then one from all terms.

    The weak form cannot follow frames that lie far apart, a hidden force, or the velocity of a vorticity.
    """
    grid, states = values.shape[2:-1], values.shape[-1] - inputs
    integrator = Integrator(grid, cells, states, candidates(states, inputs, len(grid)))
    windows, zeros = (
        _windows(values, lengths, seed),
        np.where(np.abs(zeros) < _FARTHEST_ZERO, zeros, 0).astype(np.float32),
    )
    some = np.random.default_rng(seed).permutation(len(values))[
        : np.clip(_MOST_VALUES // values[0].size, 2, _RUNS)
    ]
    frames = max(_MOST_VALUES // values[some, 0].size, 2 * _WINDOW)
    starts = [(integrator, np.zeros((states, len(integrator.terms))), 0 * zeros)]
    if weak := _weak_law(values[some, :frames] - zeros, integrator):
        starts.insert(0, (*weak, zeros))
    for own, coefficients, origin in starts:
        if law := _refined(own, coefficients, [window - origin for window in windows], has_time):
            yield law._replace(zeros=origin)


def _weak_law(values: np.ndarray, integrator: Integrator) -> tuple[Integrator, np.ndarray] | None:
    """The integrator of its terms and the linear ones, and their coefficients."""
    (frames, *grid, channels), states, law = values.shape[1:], integrator.states, None
    symbols = Symbols(tuple(f"u{number}" for number in range(channels)), "txyz"[: 1 + len(grid)])
    axes = [
        cell * np.arange(size) for cell, size in zip((1.0, *integrator.cells), (frames, *grid), strict=True)
    ]
    with suppress(ValueError):  # there is too little data for it
        sought: Any = {field: {} for field in symbols.fields[:states]}
        law = frames >= FEWEST_POINTS and law_of(values, axes, symbols, symbols.usual_terms(), sought, (1,))
    if not law or len(law.coefficients) < states:
        return None
    # The constant is left to the force. Linear terms are cheap, and the rollouts find far fainter ones.
    table: dict[Any, np.ndarray] = {term: np.zeros(states) for term in integrator.terms if len(term) == 1}
    for number, own in enumerate(law.coefficients.values()):
        for name, value in own.items():
            reads = [read for factor in symbols.parsed(name) for read in symbols.read_by(factor)]
            if term := tuple(Derivative(field, orders[1:]) for field, orders in reads):
                table.setdefault(term, np.zeros(states))[number] = np.nanmedian(value)
    return replace(integrator, terms=tuple(table)), np.stack([*table.values()], axis=1)


def _refined(
    integrator: Integrator, start: np.ndarray, frames: list[np.ndarray], has_time: Callable[[], bool]
) -> PeriodicLaw | None:
    """Each round integrates the last round's law from frame to frame, and regresses its miss on the terms."""
    states, substeps = integrator.states, _FIRST_SUBSTEPS if start.any() else 1
    windows = [(own[..., :states], own[..., states:]) for own in frames]
    coefficients = np.tile(start, (len(windows), 1, 1))
    forces = np.zeros((len(windows), states, len(integrator.band)), np.complex64)
    free, varies = np.ones(forces.shape[1:], bool), np.zeros(start.shape, bool)

    number, last_correction = 0, 1.0
    while number < _ROUNDS:
        if not has_time():
            return None
        with ThreadPoolExecutor(min(cores(), 4)) as threads:
            look = partial(_waited, _look, integrator, free, np.int32(substeps))
            seen = jax.device_get(list(threads.map(look, windows, coefficients.astype(np.float32), forces)))
            triangles, steady, peaks = map(np.stack, zip(*seen, strict=True))
        if not np.isfinite(triangles).all():
            return None
        before, coefficients = coefficients, np.zeros_like(coefficients)
        for channel in range(states):
            problems = triangles[:, channel].astype(float)
            problems[..., -1] += np.einsum("wij,wj->wi", problems[..., :-1], before[:, channel])
            needed = needed_terms(problems)
            varies[channel] = (
                varying_terms(problems, needed) if number >= _ROUNDS_WITH_ANY_FORCE - 2 else needed
            )
            coefficients[:, channel] = fitted(problems, needed, varies[channel])[0]
        forces += steady[..., -1] - np.einsum("wsbj,wsj->wsb", steady[..., :-1], coefficients - before)
        if number == _ROUNDS_WITH_ANY_FORCE - 1:
            free = _agreed(forces, 0)
            forces *= free
        substeps = _substeps(integrator, coefficients, peaks)
        if substeps > _MOST_SUBSTEPS:
            return None
        correction = _effect(triangles, coefficients - before) / (_effect(triangles, coefficients) + 1e-30)
        if number == _REPEATED_ROUND and _SETTLED < correction < _SHRINKING * last_correction:
            last_correction = correction
        else:
            number += 1

    if not (kept := coefficients.any(axis=(0, 1))).any():
        return None
    force = np.median(forces.real, axis=0) + 1j * np.median(forces.imag, axis=0)
    own_force, spread = _agreed(forces, force), coefficients.std(axis=0) * varies
    return PeriodicLaw(
        np.median(coefficients, axis=0)[:, kept].astype(np.float32),
        spread[:, kept].astype(np.float32),
        force.astype(np.complex64),
        own_force,
        np.zeros(frames[0].shape[-1], np.float32),
        substeps,
        replace(integrator, terms=tuple(integrator.terms[at] for at in np.flatnonzero(kept))),
    )


def _waited(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that each thread computes its own call."""
    return jax.block_until_ready(function(*arguments))


def _windows(values: np.ndarray, lengths: np.ndarray, seed: int) -> list[np.ndarray]:
    """Each run's are next to each other in the list: one from its first half, and one from its second."""
    generator, frames = np.random.default_rng(seed), int(np.clip(lengths.min() // 2, FEWEST_FRAMES, _WINDOW))
    windows = []
    for run in np.resize(generator.permutation(len(values)), _RUNS):
        shares = generator.random() ** 3 / 2, 1 - generator.random() ** 2 / 2
        windows += [
            values[run, start:][:frames] for start in (np.array(shares) * (lengths[run] - frames)).astype(int)
        ]
    return windows


@partial(jax.jit, static_argnums=0)
def _look(
    integrator: Integrator,
    free: Array,
    substeps: Array,
    window: tuple[Array, Array],
    coefficients: Array,
    force: Array,
) -> tuple[Array, Array, Array]:
    """The misfit as triangular factors, whose squares float32 would not hold; and each factor's peak."""
    pairs = Pairs.of(integrator, *window)
    found = misfit(integrator, pairs, coefficients, force, free, substeps, _ROUNDING)
    fields = integrator.fields(pairs.after[-1], pairs.drives[-1], 1.0)
    peaks = integrator.factor_peaks(fields) if integrator.factors else jnp.zeros(0)
    return jnp.linalg.qr(found.rows, "r"), found.steady, peaks


def _effect(triangles: np.ndarray, coefficients: np.ndarray) -> float:
    """What these coefficients add to the weighted miss of the usual window."""
    added = np.einsum("wsij,wsj->wsi", triangles[..., :-1], coefficients)
    return float(np.median(np.linalg.norm(added, axis=(1, 2))))


def _agreed(forces: np.ndarray, level: Any) -> np.ndarray:
    """The modes in which the force differs from `level`, alike in both windows of a run."""
    sizes, apart = np.abs(forces - level) ** 2, np.abs(forces[::2] - forces[1::2]) ** 2
    return np.quantile(sizes, 0.75, axis=0) > _AGREEMENT * np.quantile(apart, 0.75, axis=0)


def _substeps(integrator: Integrator, coefficients: np.ndarray, peaks: np.ndarray) -> int:
    """From a bound on the rate at which the explicit terms change the shortest wave."""
    peak, rates = dict(zip(integrator.factors, peaks.T, strict=True)), np.zeros(coefficients.shape[:2])
    for number, factor, others in integrator.feedbacks:
        sizes = np.abs(coefficients[..., number]) * ~integrator.diagonal[:, number]
        strength = np.reshape(math.prod(peak[other] for other in others), (-1, 1))
        rates += sizes * strength * np.abs(integrator.symbol(factor)).max()
    return max(math.ceil(rates.max() / COURANT), _FEWEST_SUBSTEPS)
