"""Fit a linear map. Its cycle, delays and rank are those that best forecast frames which were left out."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jaxpde.piano.data.scaling import mean_where_known, separated
from jaxpde.piano.steppers.linear import Cycle, Dynamics, LinearStepper, waves

# Runs in standard units, each with the number of its first frame on a clock that they share.
Runs = list[tuple[int, np.ndarray]]

# In standard units: noise that is added to histories, to show which steppers magnify it.
DISTURBANCE = 1e-4
# What keeps a fit to seconds: the modes of frames and of inputs, and the sides of the decomposed matrices.
_MOST_MODES, _MOST_DRIVES, _MOST_FRAMES, _MOST_COLUMNS, _MOST_ROWS = 160, 32, 800, 480, 3000
_RANKS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20, 25, 32, 44, 64, 100, 160)
_DECAYS = (1, 0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.997)
# Noise damps the modes of a fit, so those that lose less than this a frame are also tried as lasting.
_NEARLY_LASTING = 0.02
# Data grows if its last third has so many times the power of its first.
_GROWING = 1.5
_FOLDS, _STARTS, _LEADS, _MOST_LEAD = 3, 12, 12, 400
_FEWEST_CYCLES, _MOST_HARMONICS, _LONGEST_WHOLE_PERIOD, _MOST_PHASES = 2.2, 12, 60, 400
# A richer map must cut the error to this share, since the best of many is partly the luckiest.
_WORTH_MORE = 0.95
# A mode with less than this share of the first one's power is rounding.
_ROUNDING = 1e-12


class Amplitudes(NamedTuple):
    """A run as modes."""

    clock: Float[np.ndarray, " t"]
    states: Float[np.ndarray, "t modes"]
    drives: Float[np.ndarray, "t drives"]

    def between(self, first: int, end: int) -> "Amplitudes":
        return Amplitudes(*(own[first:end] for own in self))


# Runs to fit, and runs to forecast.
Fold = tuple[list[Amplitudes], list[Amplitudes]]


def linear_maps(runs: Runs, window: int, inputs: tuple[int, ...]) -> tuple[LinearStepper, LinearStepper]:
    """The best one, and the climatology alone."""
    states, given = (
        np.concatenate([own.reshape(len(own), own[0].size) for own in part])
        for part in zip(*(separated(values, inputs) for _, values in runs), strict=True)
    )
    mean, ends = (
        mean_where_known(states, (0,)).astype(np.float32),
        np.cumsum([len(own) for _, own in runs])[:-1],
    )
    states, given = _bridged(states - mean), _bridged(given)
    modes, input_modes = _modes(states, _MOST_MODES), _modes(given, _MOST_DRIVES)
    parts = (np.split(own.astype(float), ends) for own in (states @ modes.T, given @ input_modes.T))
    whole = [
        Amplitudes(first + np.arange(len(z)), z, g) for (first, _), z, g in zip(runs, *parts, strict=True)
    ]
    folds = _folds(whole, window)

    def best(shapes: list[tuple[float, int]], delays: list[int]) -> tuple[Any, ...]:
        """Of the maps that every fold can fit, the simplest that no other clearly beats."""
        errors: dict[tuple[Any, ...], list[float]] = {}
        for training, held_out in folds:
            for shape in shapes:
                score = _scorer(cycle := _cycle(training, *shape), held_out, window)
                for name, dynamics in _candidates(_anomalies(training, cycle), delays):
                    errors.setdefault((shape, *name), []).append(score(dynamics))
        means = {name: np.mean(own) for name, own in errors.items() if len(own) == len(folds)}
        return min(
            means, key=lambda own: means[own] / _WORTH_MORE ** bool(own[1]), default=(shapes[0], 0, 0, 1)
        )

    def stepper(shape: tuple[float, int], *name: Any) -> LinearStepper:
        cycle = _cycle(whole, *shape)
        found = dict(_candidates(_anomalies(whole, cycle), [name[0]] * bool(name[0]), name[1]))
        parts = mean, modes, input_modes, cycle, found.get(name, found[0, 0, 1])
        return LinearStepper(*jax.tree.map(lambda own: np.asarray(own, np.float32), parts), inputs)  # type: ignore[call-arg]

    shape = best([(1, 0), *_cycles(max(whole, key=lambda run: len(run.clock)).states)], [])[0]
    chosen = best(list(dict.fromkeys([(1, 0), shape])), sorted({1, min(2, window), window}))
    return stepper(*chosen), stepper(shape, 0, 0, 0)


def _bridged(frames: np.ndarray) -> np.ndarray:
    """A gap takes the value before it, as it does in a history."""
    if not (gaps := np.isnan(frames)).any():
        return frames
    sources = np.maximum.accumulate(np.where(gaps, 0, np.arange(len(frames), dtype=np.int32)[:, None]))
    return np.nan_to_num(np.take_along_axis(frames, sources, axis=0))


def _modes(frames: np.ndarray, most: int) -> Float[np.ndarray, "modes values"]:
    """The leading right singular vectors, from the smaller of the two Gram matrices."""
    if is_wide := frames.shape[1] > min(len(frames), _MOST_FRAMES):
        frames = frames[np.random.default_rng(0).permutation(len(frames))[:_MOST_FRAMES]]
    frames = frames.astype(float)
    powers, vectors = np.linalg.eigh(frames @ frames.T if is_wide else frames.T @ frames)
    vectors = vectors[:, ::-1][:, : min(most, np.sum(powers > _ROUNDING * powers.max(initial=0)))]
    return (np.linalg.qr(frames.T @ vectors)[0] if is_wide else vectors).T


def _folds(runs: list[Amplitudes], window: int) -> list[Fold]:
    """Of many runs some are left out. Of few, what follows a half, two thirds or five sixths of each."""
    if len(runs) >= 2 * _FOLDS:
        return [
            ([own for at, own in enumerate(runs) if at % (2 * _FOLDS) != k], runs[k :: 2 * _FOLDS])
            for k in range(_FOLDS)
        ]
    folds = []
    for share in 0.5 + np.arange(_FOLDS) / (2 * _FOLDS):
        cuts = [(run, max(int(share * len(run.clock)), window + 1)) for run in runs]
        if later := [run.between(cut - window, len(run.clock)) for run, cut in cuts if cut < len(run.clock)]:
            folds.append(([run.between(0, cut) for run, cut in cuts], later))
    return folds


def _cycles(states: np.ndarray) -> list[tuple[float, int]]:
    """Periods near the spectrum's peak, with few harmonics and with many. Slow drifts count less."""
    count = 32 * len(states)
    rates = np.fft.rfftfreq(count)
    power = (np.abs(np.fft.rfft(states[:, :16] - states[:, :16].mean(axis=0), count, axis=0)) ** 2).sum(
        axis=1
    )
    if not (scores := power * rates * (rates * len(states) >= _FEWEST_CYCLES)).any():
        return []
    peak = 1 / rates[scores.argmax()]
    periods = {math.floor(peak), math.ceil(peak)} if peak < _LONGEST_WHOLE_PERIOD else {peak}
    return sorted({(own, min(int(own // 2), most)) for own in periods for most in (2, _MOST_HARMONICS)})


def _cycle(runs: list[Amplitudes], period: float, harmonics: int) -> Cycle:
    clock, states, _ = map(np.concatenate, zip(*runs, strict=True))
    columns = waves(clock / period, 2 * harmonics + 1, np)
    found = np.linalg.lstsq(columns, states, rcond=1e-3)[0]
    anomalies, phases = (
        states - columns @ found,
        np.linspace(0, period, min(math.ceil(period), _MOST_PHASES), False),
    )
    return Cycle(period, found, _memory(anomalies[:-1], anomalies[1:]), phases)


def _memory(before: np.ndarray, after: np.ndarray) -> float:
    return float(np.clip((before * after).sum() / ((before**2).sum() + 1e-30), 0, 1))


def _anomalies(runs: list[Amplitudes], cycle: Cycle) -> list[Amplitudes]:
    return [run._replace(states=run.states - cycle.at(run.clock, np)) for run in runs]


def _candidates(runs: list[Amplitudes], delays: list[int], only: int = 0) -> Iterator[tuple[Any, Dynamics]]:
    """Each is named by its delays, its rank (which may be the `only` one), and its decay or its kind."""
    _, states, drives = map(np.concatenate, zip(*runs, strict=True))
    ages, reads = np.concatenate([np.arange(len(run.clock)) for run in runs]), 1 + 2 * drives.shape[1]
    for decay in _DECAYS:
        yield (0, 0, decay), Dynamics(np.zeros((1, 0, 0)), np.zeros((reads, 0)), decay)
    thirds = [np.array_split(np.sum(run.states**2, axis=1), 3) for run in runs]
    grows = sum(own[2].sum() for own in thirds) > _GROWING * sum(own[0].sum() for own in thirds)
    for count in delays:
        ends, leading = np.flatnonzero(ages >= count), min(states.shape[1], max(_MOST_COLUMNS // count, 1))
        ends = np.random.default_rng(0).permutation(ends)[:_MOST_ROWS]
        before, after = (
            states[ends[:, None] + np.arange(-count, 0) + shift, :leading].reshape(len(ends), count * leading)
            for shift in (0, 1)
        )
        basis = _modes(before, only or _RANKS[-1]).T
        columns = np.hstack([np.ones((len(ends), 1)), drives[ends - 1], drives[ends], before @ basis])
        sizes, after = np.linalg.norm(columns, axis=0) + 1e-30, after @ basis
        gram, pulls = (columns / sizes).T @ (columns / sizes), (columns / sizes).T @ after
        for rank in [only] if only else sorted({*_RANKS, basis.shape[1]}):
            if not 0 < rank <= min(basis.shape[1], len(ends) / 2):
                continue
            size, encoded = reads + rank, basis[:, :rank].reshape(count, leading, rank)
            step = (
                np.linalg.solve(gram[:size, :size] + 1e-10 * np.eye(size), pulls[:size, :rank])
                / sizes[:size, None]
            )
            omitted = states[ends - 1], states[ends]
            for own, state in zip(omitted, (columns[:, reads:size], after[:, :rank]), strict=True):
                own[:, :leading] -= state @ encoded[-1].T
            for kind, matrix in _tamed(step[reads:], grows).items():
                yield (
                    (count, rank, kind),
                    Dynamics(encoded, np.vstack([step[:reads], matrix]), _memory(*omitted)),
                )


def _tamed(matrix: np.ndarray, grows: bool) -> dict[str, np.ndarray]:
    """No mode may grow unless the data does."""
    values, vectors = np.linalg.eig(matrix)
    sizes, inverse = np.abs(values) + 1e-30, np.linalg.pinv(vectors)

    def lasting_from(least: float) -> np.ndarray:
        return matrix + ((vectors * values * (sizes > least) * (1 / sizes - 1)) @ inverse).real

    bounded = lasting_from(1)
    return {
        "bounded": bounded,
        "lasting": lasting_from(1 - _NEARLY_LASTING),
        "free": matrix if grows else bounded,
    }


def _scorer(cycle: Cycle, runs: list[Amplitudes], window: int) -> Any:
    """The mean error of some dynamics, at leads that are spread evenly in their logarithm."""
    runs = [run for run in runs[: 2 * _STARTS] if len(run.clock) > window]
    longest = min(max(len(run.clock) for run in runs), window + _MOST_LEAD)
    cases = [
        run.between(first, first + longest)
        for run in runs
        for first in np.unique(
            np.linspace(0, 0.75 * (len(run.clock) - window - 1), -(-_STARTS // len(runs))).astype(int)
        )
    ]
    lengths = np.array([len(case.clock) for case in cases])
    states, drives = (
        np.stack([np.pad(case[part], ((0, longest - len(case.clock)), (0, 0))) for case in cases])
        for part in (1, 2)
    )
    states[:, :window] += DISTURBANCE * np.random.default_rng(0).normal(size=states[:, :window].shape)
    phases = np.array([cycle.phase_of(own[:window], np) for own in states])
    states -= cycle.at(phases[:, None] + np.arange(longest) - window + 1, np)
    drives = np.concatenate([drives[:, :-1], drives[:, 1:]], axis=-1)
    scored = set((window - 1 + np.geomspace(1, longest - window, _LEADS)).round().astype(int).tolist())

    def score(dynamics: Dynamics) -> float:
        decoder = np.pad(dynamics.encoded[-1], ((0, states.shape[-1] - dynamics.encoded.shape[1]), (0, 0))).T
        state, errors = dynamics.state_of(states[:, :window]), []
        omitted = states[:, window - 1] - state @ decoder
        with np.errstate(over="ignore", invalid="ignore"):
            for frame in range(window, longest):
                state = dynamics.following(state, drives[:, frame - 1], np) if state.size else state
                if frame in scored:
                    misses = (
                        state @ decoder + dynamics.decay ** (frame - window + 1) * omitted - states[:, frame]
                    )
                    errors.append(np.linalg.norm(misses[lengths > frame], axis=1).mean())
        return float(np.nan_to_num(np.mean(errors), nan=np.inf))

    return score
