"""Fit stencils by least squares, and sort the runs into kinds that share one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from jaxpde.piano.data.scaling import separated
from jaxpde.piano.steppers.stencil import LAGS, STEPS_READ, StencilStepper, neighbours, reaches, steps_of

_MOST_KINDS, _FEWEST_OF_A_KIND, _MOST_STEPS = 6, 3, 200
_MOST_ENTRIES, _FEWEST_RUNS = 2**25, 12
# A ridge stands for noise in the frames, in standard units. Without one, waves that the data lacks may grow.
_RIDGES, _SORTING_RIDGE = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6), 1e-3
# The fall in the mean logarithm of the misses that one more kind must bring.
_WORTH_A_KIND, _SORTINGS = 0.4, 6
_LIMIT = 1.5

# At each point, the weights of the features, and below them -1 for each channel's own change.
Taps = Float[np.ndarray, "x columns states"]


def runs_that_fit(points: int, channels: int, inputs: tuple[int, ...]) -> int:
    """How many runs' sums the memory that is set aside can hold, or 0 if they are too few."""
    columns, changes = steps_of(np.zeros((LAGS + 1, points, channels)), np.array([LAGS]), inputs, 1, np)
    runs = _MOST_ENTRIES // (points * (columns.shape[-1] + changes.shape[-1]) ** 2)
    return runs if runs >= _FEWEST_RUNS else 0


@dataclass(frozen=True)
class _Sums:
    """Each run's products of features and changes. With `own_force`, its means over time are left out."""

    products: Float[np.ndarray, "runs x columns columns"]
    states: int
    own_force: bool = False

    def times(self, weights: Taps) -> Float[np.ndarray, "runs x columns states"]:
        found, means = self.products @ weights, self.products[..., :1]
        return found - self.own_force * means / means[..., :1, :] * found[..., :1, :]

    def misses(self, weights: Taps) -> Float[np.ndarray, "runs x"]:
        return np.maximum((self.times(weights) * weights).sum(axis=(2, 3)), 1e-16)

    def pooled(self, shares: Float[np.ndarray, "runs x"]) -> Float[np.ndarray, "x columns columns"]:
        shares, pooled = shares / shares.sum(axis=0), np.zeros(self.products.shape[1:])
        for run in np.flatnonzero(shares.any(axis=1)):
            pooled += shares[run, :, None, None] * self.products[run]
        means = (self.products[..., 0] * np.sqrt(shares / self.products[..., 0, 0])[..., None]).swapaxes(0, 1)
        return pooled - self.own_force * means.swapaxes(1, 2) @ means

    def solved(self, pooled: np.ndarray, ridge: float) -> Taps:
        """The ridge pulls towards a next frame of zero, which damps what the data does not show."""
        points, states, count = len(pooled), self.states, pooled.shape[-1] - self.states
        itself = neighbours(points, reaches(states)[0]) == np.arange(points)[:, None]
        prior = np.zeros((points, count, states))
        prior[:, 1:][:, : itself.shape[1] * states] = -np.kron(itself[..., None], np.eye(states))
        matrix = _with_ridge(pooled[:, :count, :count], ridge)
        found = np.linalg.solve(matrix, pooled[:, :count, count:] + ridge**2 * prior)
        return np.concatenate([found, np.broadcast_to(-np.eye(states), (points, states, states))], axis=1)

    def plainly(self, members: np.ndarray) -> Taps:
        return self.solved(self.pooled(members[:, None] * np.ones(self.products.shape[1])), _SORTING_RIDGE)

    def robustly(self, members: np.ndarray) -> list[Taps]:
        """For each ridge. A run counts less where it is missed more than the usual one."""
        misses = self.misses(self.plainly(members))
        pooled = self.pooled(members[:, None] / (misses + np.median(misses[members], axis=0)))
        return [self.solved(pooled, ridge) for ridge in _RIDGES]


def _with_ridge(matrices: np.ndarray, ridge: float) -> np.ndarray:
    """Beside the cube of a spike, the ridge alone would be rounded away."""
    return matrices + (ridge**2 + 1e-14 * matrices) * np.eye(matrices.shape[-1])


def stencils(
    values: Float[np.ndarray, "n t x c"],
    lengths: np.ndarray,
    inputs: tuple[int, ...],
    window: int,
    seed: int,
) -> Iterator[list[StencilStepper]]:
    """Candidates in standard units, in groups of ever more kinds."""
    most = runs_that_fit(values.shape[2], values.shape[3], inputs)
    chosen = np.random.default_rng(seed).permutation(len(values))[:most]
    runs = [values[run, : lengths[run]] for run in chosen]
    limit = _LIMIT * np.max([np.abs(separated(run, inputs)[0]).max(axis=(0, 1)) for run in runs], axis=0)
    first = _products(runs[0], window, inputs, limit)
    shared = _Sums(np.empty((len(runs), *first.shape)), len(limit))
    for own, run in zip(shared.products, runs, strict=True):
        own[...] = _products(run, window, inputs, limit)

    sortings = [(sums, _sortings(sums)) for sums in (shared, replace(shared, own_force=True))]
    for _ in range(_MOST_KINDS):
        for sums, sorting in sortings:
            if (labels := next(sorting, None)) is None:
                continue
            kinds = np.array([sums.robustly(labels == kind) for kind in range(labels.max() + 1)], np.float32)
            facts = np.float32(sums.own_force), np.float32(limit), np.int32(len(kinds)), inputs
            # Filled up with repeats, so that all candidates share a compilation.
            size = _MOST_KINDS * len(_RIDGES), *kinds[0, 0, :, : -len(limit)].shape
            yield [
                StencilStepper(np.resize(kinds[:, :levels, :, : -len(limit)], size), *facts)  # type: ignore[arg-type]
                for levels in range(1, len(_RIDGES) + 1)
            ]


def _products(run: np.ndarray, window: int, inputs: tuple[int, ...], limit: np.ndarray) -> np.ndarray:
    """No forecast reads a run's first frames, its roughest. A faint run counts as much as a strong one."""
    ends = np.arange(min(max(window - STEPS_READ, LAGS), len(run) - 1), len(run))
    ends = ends[:: -(-len(ends) // _MOST_STEPS)]
    rows = np.concatenate(steps_of(run.astype(float), ends, inputs, limit, np), axis=-1).swapaxes(0, 1)
    return rows.swapaxes(1, 2) @ rows / (len(ends) * (np.mean(separated(run, inputs)[0] ** 2) + 1e-3))


def _sortings(sums: _Sums) -> Iterator[np.ndarray]:
    """Each run's kind, with one more kind each time, for as long as that explains them better."""
    score, labels = _sorted(sums, np.zeros(len(sums.products), int))
    while True:
        yield labels
        large = [kind for kind in np.argsort(-np.bincount(labels))[:2] if np.sum(labels == kind) >= 8]
        tries = [_sorted(sums, _split(sums, labels, kind)) for kind in large]
        before, (score, labels) = score, min(tries, key=lambda own: own[0], default=(np.inf, labels))
        if not score < before - _WORTH_A_KIND:
            return


def _split(sums: _Sums, labels: np.ndarray, kind: int) -> np.ndarray:
    """In two, along the direction in which its runs pull the weights apart the most."""
    members, count = labels == kind, sums.products.shape[-1] - sums.states
    weights, pooled = sums.plainly(members), sums.pooled(members[:, None] * np.ones(sums.products.shape[1]))
    misses = sums.misses(weights)[members]
    pulls = sums.times(weights)[members, :, :count] / np.sqrt(misses + np.median(misses))[..., None, None]
    factor = np.linalg.cholesky(_with_ridge(pooled[:, :count, :count], _SORTING_RIDGE))
    pulls = (np.linalg.inv(factor) @ pulls).reshape(len(pulls), -1)
    pulls /= np.linalg.norm(pulls, axis=1, keepdims=True) + 1e-30
    side = np.linalg.svd(pulls - pulls.mean(axis=0), full_matrices=False)[0][:, 0] > 0
    labels = labels.copy()
    labels[np.flatnonzero(members)[side]] = labels.max() + 1
    return labels


def _sorted(sums: _Sums, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Move each run to the kind that explains it best. The score is infinite if a kind grows too rare."""
    kinds = range(labels.max() + 1)
    for _ in range(_SORTINGS):
        logs = np.log([sums.misses(sums.plainly(labels == kind)).sum(axis=1) for kind in kinds])
        before, labels = labels, logs.argmin(axis=0)
        if len(kinds) > 1 and np.bincount(labels, minlength=len(kinds)).min() < _FEWEST_OF_A_KIND:
            return np.inf, labels
        if (labels == before).all():
            break
    return float(logs.min(axis=0).mean()), labels
