"""Choose an equation's terms, and tell which of its coefficients differ from run to run."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.piano.data.scaling import separated
from jaxpde.piano.equation.integrator import COURANT, Integrator
from jaxpde.piano.equation.law import EquationStepper
from jaxpde.piano.equation.misfit import Pairs, misfit
from jaxpde.piano.equation.selection import fitted, needed_terms, varying_terms
from jaxpde.piano.equation.terms import candidates
from jaxpde.training.machine import cores

FEWEST_FRAMES = 4
_WINDOW, _RUNS = 12, 12
_MOST_TERMS, _MOST_ENTRIES = 150, 2**23
_ROUNDS_WITH_ANY_FORCE, _ROUNDS = 6, 9
# A stiff equation is found slowly, so this round repeats while its corrections shrink and still matter.
_REPEATED_ROUND, _SHRINKING, _SETTLED = 3, 0.9, 3e-4
_FEWEST_SUBSTEPS, _MOST_SUBSTEPS = 2, 48
# Two windows of a run must agree on a mode of the force this much better than its size, in power.
_AGREEMENT = 30
_ROUNDING = 1e-6


def is_affordable(grid: tuple[int, ...], channels: int, inputs: int) -> bool:
    count = len(candidates(channels - inputs, inputs, len(grid)))
    return min(grid) >= 8 and count <= _MOST_TERMS and count * channels * math.prod(grid) <= _MOST_ENTRIES


def discover(
    values: Float[np.ndarray, "n t *grid c"],
    lengths: np.ndarray,
    inputs: tuple[int, ...],
    cells: tuple[float, ...],
    seed: int,
    has_time: Callable[[], bool] = lambda: True,
) -> EquationStepper | None:
    """From two windows of each of some runs, in standard units. None if no equation could be integrated.

    Each round integrates the last round's equation from frame to frame, and regresses its miss on all the
    candidates.
    """
    grid, states = values.shape[2:-1], values.shape[-1] - len(inputs)
    integrator = Integrator(grid, cells, states, candidates(states, len(inputs), len(grid)))
    windows = [separated(window, inputs) for window in _windows(values, lengths, seed)]
    coefficients = np.zeros((len(windows), states, len(integrator.terms)))
    forces = np.zeros((len(windows), states, len(integrator.band)), np.complex64)
    free, varies, substeps = np.ones(forces.shape[1:], bool), np.zeros(coefficients.shape[1:], bool), 1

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
    return EquationStepper(
        jnp.asarray(np.median(coefficients, axis=0)[:, kept], jnp.float32),
        spread[:, kept].astype(np.float32),
        force.astype(np.complex64),
        jnp.asarray(own_force),
        substeps,
        replace(integrator, terms=tuple(integrator.terms[at] for at in np.flatnonzero(kept))),
        inputs,
        fits_history=bool(own_force.any() or spread.any()),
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
    peaks = integrator.factor_peaks(integrator.fields(pairs.after[-1], pairs.drives[-1], 1.0))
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
