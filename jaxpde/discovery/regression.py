"""One field's law from the weak form's rows: its terms, their coefficients, and whether to believe it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage
from scipy.special import stdtrit

from jaxpde.discovery.selection import Grams, Subset, subsets

MOST_TERMS = 10
# A solver's own error is not physics: a term must explain more than this share of the rate of change.
_NEGLIGIBLE, _EXACT = 3e-3, 1e-6
# The fall in the logarithm of the unexplained power that a term must bring, or coefficients for each run.
_WORTH_A_TERM, _WORTH_OWN = 0.5, 1.0
# The chance that noise passes for a given term, and the chi-square below which two laws count as equal.
_FALSE_ALARMS, _CHANCE = 1e-4, 20
# In standard deviations: a row that misses by more counts for less, as one across an unresolved shock does.
_OUTLIER, _MEDIAN_OF_A_SQUARE = 4, 0.455
# The share of a scale's mean power above which a row counts as moving.
_MOVING = 0.05
_ROUNDS, _RUNS_TO_CHOOSE_BY, _RIDGE = 3, 12, 1e-13
# A coefficient differs among runs if they disagree by so many standard errors, and by this share.
_DISAGREEMENT, _LEAST_SPREAD = 5, 3e-3
# The noise's power may be this much above its estimate. Taking all of it off would leave a singular matrix.
_MOST_NOISE, _SHORT_OF_ALL = 1.25, 0.999
# Over the root of a scale's rows: how far chance may raise the mean square of their noise.
_SAMPLING = 8

Coefficients = Float[np.ndarray, "n terms"]


@dataclass(frozen=True)
class Rows:
    """The last column is the rate of change. `noise` has draws of what the data's noise adds to `values`."""

    values: Float[np.ndarray, "n rows columns"]
    noise: Float[np.ndarray, "draws n rows columns"]
    clear: Bool[np.ndarray, "n rows"]
    scales: np.ndarray
    wide: Bool[np.ndarray, " rows"]

    def of(self, columns: Subset) -> "Rows":
        return replace(self, values=self.values[..., [*columns, -1]], noise=self.noise[..., [*columns, -1]])

    def by_scale(self, values: np.ndarray) -> np.ndarray:
        """For each row, the mean of (n, rows) over the clear rows of its scale."""
        total, count = (
            np.bincount(self.scales, own.sum(axis=0)) for own in (values * self.clear, self.clear)
        )
        return (total / np.maximum(count, 1))[self.scales]

    def misses(self, coefficients: Coefficients) -> tuple[np.ndarray, np.ndarray]:
        """Of each row, and as the noise alone would make them in each draw."""
        signed = _signed(coefficients)
        return (self.values @ signed)[..., 0], (self.noise @ signed)[..., 0]

    @cached_property
    def powers(self) -> np.ndarray:
        """Of the entries, beyond their noise."""
        return self.values**2 - (self.noise**2).mean(axis=0)

    @cached_property
    def rate(self) -> np.ndarray:
        """The last column's power, by scale."""
        return np.maximum(self.by_scale(self.powers[..., -1]), 0) + 1e-300

    def typical(self, values: np.ndarray) -> np.ndarray:
        """By scale, the median over the rows that move, since any law is exact where nothing does."""
        moving = np.where(self.clear & (self.values[..., -1] ** 2 >= _MOVING * self.rate), self.scales, -1)
        return np.nan_to_num(ndimage.median(values, moving, np.arange(self.scales.max() + 1)))[self.scales]

    def weights(
        self, coefficients: Coefficients, misses: np.ndarray, least: float, roughness: Any = 1
    ) -> np.ndarray:
        """The inverse of each row's variance, from the noise and from `misses` that no law can mend.

        No scale is trusted beyond the usual one, or beyond the share `least`, lest a fit rest on it alone.
        A row's `roughness` multiplies the part that is not noise.
        """
        own_noise = (self.misses(coefficients)[1] ** 2).mean(axis=0)
        noise, seen = self.by_scale(own_noise) + 1e-300, self.clear.any(axis=0)
        variance = np.maximum(self.typical(misses**2) / _MEDIAN_OF_A_SQUARE, noise)
        usual = np.median(((variance - _MOST_NOISE * noise) / np.maximum(self.rate, noise))[seen])
        expected = max(usual, least**2) * self.rate
        variance = np.maximum(variance, noise + expected * roughness)
        outlying = np.maximum(misses**2 / (np.maximum(noise, own_noise) + expected) / _OUTLIER**2, 1)
        # Scales that hold mostly noise would add nothing but its bias.
        signal = self.rate + np.maximum(
            self.by_scale((self.powers[..., :-1] @ coefficients[..., None] ** 2)[..., 0]), 0
        )
        return self.clear * (signal / (signal + noise) / outlying) ** 2 / variance

    def grams(self, weights: np.ndarray) -> tuple[Grams, Grams]:
        """Of the columns, and the part of that which their noise makes."""
        plain, noise = ((own.mT * weights[:, None]) @ own for own in (self.values, self.noise))
        return plain, noise.mean(axis=0)


class LawEstimate(NamedTuple):
    """`own` marks the coefficients that differ among runs.

    `unexplained` is the share of the rate of change that is left beyond the noise.
    """

    coefficients: Coefficients
    errors: Coefficients
    own: Bool[np.ndarray, " terms"]
    unexplained: float


class _Trial(NamedTuple):
    """`ratio` is the power that a set of terms leaves, over that which its `noise` would leave."""

    coefficients: Coefficients
    ratio: float
    noise: float
    needed: bool


class _Contest:
    """Among sets of terms, under fixed weights. If `own`, each run has its own coefficients."""

    def __init__(self, rows: Rows, weights: np.ndarray, known: Subset, own: bool) -> None:
        some = np.linspace(0, len(weights) - 1, min(len(weights), _RUNS_TO_CHOOSE_BY)).astype(int)
        pulls = (rows.values[some].mT * weights[some, None]) @ rows.noise[:, some]
        wide = (rows.values[some].mT * (weights * rows.wide)[some, None]) @ rows.values[some]
        tables = [*(each[some] for each in rows.grams(weights)), wide, pulls]
        self.plain, self.noise, self.wide, self.pulls = (
            each if own else each.sum(-3, keepdims=True) for each in tables
        )
        self.known, self.own, self.grams = known, own, _denoised(self.plain, self.noise, 1)
        self.floor = _NEGLIGIBLE**2 * self.grams[:, -1, -1].sum() + 1e-300
        self.trials = self.tried(range(self.plain.shape[-1] - 1), MOST_TERMS)
        self.best = min(self.trials, key=lambda terms: self.trials[terms].ratio)
        self.least = min(self.trials[self.best].ratio, _MOST_NOISE)
        # Overlapping rows share their noise, so a term that explains nothing takes up more than one row's.
        pulls = (self.pulls @ _signed(self.trials[self.best].coefficients))[..., 0]
        by_chance = [
            _solved(self.plain, pull, np.ones(pull.shape[1] - 1, bool)) * pull[:, :-1] for pull in pulls
        ]
        self.chance = _CHANCE * np.mean(by_chance, axis=(0, 2)).sum()
        self.best = min(self.trials, key=self.score)

    def tried(self, candidates: Iterable[int], most: int) -> dict[Subset, _Trial]:
        """Of the sets that a search brings up, those in which every term is needed."""
        trials = {terms: self._trial(terms) for terms in subsets(self.grams, candidates, self.known, most)}
        return {terms: trial for terms, trial in trials.items() if trial.needed}

    def misfit(self, terms: Subset) -> float:
        _, ratio, noise, _ = self.trials[terms]
        return np.log(max(ratio - self.least, 0) * noise + self.floor + self.chance)

    def score(self, terms: Subset) -> float:
        """A tie goes to the earlier candidates, which are the simpler."""
        return self.misfit(terms) + _WORTH_A_TERM * (len(terms) + 1e-4 * sum(terms)) + _WORTH_OWN * self.own

    def rivals(self) -> list[Subset]:
        """Sets that lack one of the best terms, have at most one more, and explain the data as well."""
        found, bound = set(), self.misfit(self.best) + _WORTH_A_TERM / 2
        for gone in set(self.best) - set(self.known):
            others = set(range(self.plain.shape[-1] - 1)) - {gone}
            self.trials |= (trials := self.tried(others, len(self.best) - len(self.known) + 1))
            found |= {*sorted((terms for terms in trials if self.misfit(terms) < bound), key=self.score)[:2]}
        return sorted(found, key=self.score)

    def _trial(self, terms: Subset) -> _Trial:
        """A term is needed if noise cannot have made it, and it explains much of what would be left."""
        within = (..., *np.ix_([*terms, -1], [*terms, -1]))
        plain, noise = self.plain[within], self.noise[within]
        grams = _denoised(plain, noise, _MOST_NOISE)
        inverse, wide = _inverse(grams), self.wide[within]
        found = (inverse @ grams[:, :-1, -1:])[..., 0]
        left, noisy = (
            float((_signed(found).mT @ own @ _signed(found)).sum()) + 1e-300 for own in (plain, noise)
        )
        variances = ((inverse @ (self.pulls[within] @ _signed(found))[..., :-1, :]) ** 2).mean(axis=(0, 3))
        stands_out = (found**2 / (variances + 1e-30 * found**2 + 1e-300)).mean(axis=0) > stdtrit(
            len(self.pulls), _FALSE_ALARMS
        ) ** 2
        explained, widely = (
            (found**2 / own.diagonal(0, 1, 2)).sum(axis=0) for own in (inverse, _inverse(wide))
        )
        matters = explained > np.expm1(_WORTH_A_TERM) * max(left - _MOST_NOISE * noisy, 0)
        matters &= widely > _NEGLIGIBLE**2 * wide[:, -1, -1].sum()
        coefficients = np.zeros((len(found), self.plain.shape[-1] - 1))
        coefficients[:, terms] = found
        return _Trial(
            coefficients, left / noisy, noisy, all((stands_out & matters) | np.isin(terms, self.known))
        )


def chosen(rows: Rows, known: Subset) -> list[tuple[Subset, Coefficients]]:
    """The best terms, and then their rivals. The weights and the law depend on each other, so take turns."""
    powers, (runs, _, count) = rows.wide @ rows.values**2, rows.values[..., :-1].shape
    coefficients = np.sqrt(powers[:, -1:] / np.where(powers > 0, powers, np.inf)[:, :-1] / count)
    weights = strict = rows.weights(coefficients, np.zeros(rows.clear.shape), 1)

    def solution(terms: Subset) -> Coefficients:
        grams = _denoised(*rows.of(terms).grams(weights), 1)
        return _solved(grams, grams[..., -1], np.full(len(terms), contest.own))

    for _ in range(_ROUNDS):
        # Outliers are judged with all the terms, since one that is left out may act in few places.
        for _ in range(2):
            plain = rows.grams(strict)[0]
            misses = rows.misses(_solved(plain, plain[..., -1], np.ones(count, bool)))[0]
            strict = rows.weights(coefficients, misses, _EXACT)
        weights = rows.weights(coefficients, misses, _NEGLIGIBLE)
        contests = [_Contest(rows, weights, known, own) for own in (False, True)[:runs]]
        contest = min(contests, key=lambda own: own.score(own.best))
        coefficients = np.zeros((runs, count))
        coefficients[:, contest.best] = solution(contest.best)
    return [(terms, solution(terms)) for terms in (contest.best, *contest.rivals())]


def estimated(rows: Rows, coefficients: Coefficients) -> LawEstimate:
    """The errors are the spread that the draws of noise cause, and wider if more than noise is missed."""

    # A grid errs most where a term is far above its usual size, and such rows would decide its coefficient.
    squares = np.moveaxis(rows.values**2, -1, 0)
    roughness = np.max(
        [own / (rows.typical(own) + 1e-8 * rows.by_scale(own) + 1e-300) for own in squares], axis=0
    )

    def fitted(coefficients: Coefficients, own: np.ndarray) -> LawEstimate:
        for least in np.geomspace(_NEGLIGIBLE, _EXACT, _ROUNDS + 1):
            weights = rows.weights(coefficients, rows.misses(coefficients)[0], least, roughness)
            grams = _denoised(*rows.grams(weights), _MOST_NOISE)
            coefficients = _solved(grams, grams[..., -1], own)
        misses, draws = rows.misses(coefficients)
        changes = [_solved(grams, ((weights * draw)[:, None] @ rows.values)[:, 0], own) for draw in draws]
        excess = (weights * misses**2).sum() / ((weights * draws**2).mean(axis=0).sum() + 1e-300)
        errors = np.sqrt(max(excess, 1) * np.mean(np.square(changes), axis=0))
        return LawEstimate(coefficients, errors, own, _unexplained(rows, misses, draws))

    found = fitted(coefficients, np.full(coefficients.shape[1], len(coefficients) > 1))
    if len(coefficients) == 1:
        return found
    seen = rows.clear.any(axis=1)
    each, errors = found.coefficients[seen], found.errors[seen] + 1e-300
    middle = np.median(each, axis=0)
    strays = np.abs(each - middle) > _DISAGREEMENT * errors + _LEAST_SPREAD * np.abs(middle)
    found = fitted(found.coefficients, strays.any(axis=0))
    for table in found[:2]:
        table[np.ix_(~seen, found.own)] = np.nan
    return found


def _unexplained(rows: Rows, misses: np.ndarray, draws: np.ndarray) -> float:
    """At the usual scale of those where the rate of change stands out from the noise, or 1 if none does."""
    counts = np.bincount(rows.scales, rows.clear.sum(axis=0))[rows.scales] + 1e-9
    rate, noise = rows.rate, rows.by_scale((draws**2).mean(axis=0))
    noise *= _MOST_NOISE + _SAMPLING / np.sqrt(counts)
    left, firsts = (
        np.maximum(rows.by_scale(misses**2) - noise, 0),
        np.unique(rows.scales, return_index=True)[1],
    )
    stands_out = firsts[rate[firsts] > noise[firsts]]
    return float(np.sqrt(np.median(left[stands_out] / rate[stands_out]))) if len(stands_out) else 1.0


def _inverse(grams: Grams) -> Grams:
    """Without the last row and column."""
    sizes = np.sqrt(np.abs(grams.diagonal(0, 1, 2))[:, :-1, None]) + 1e-100
    return (
        np.linalg.inv(grams[:, :-1, :-1] / sizes / sizes.mT + _RIDGE * np.eye(sizes.shape[1]))
        / sizes
        / sizes.mT
    )


def _signed(coefficients: Coefficients) -> np.ndarray:
    """What turns a row into its miss, as a column."""
    return np.concatenate([-coefficients, np.ones((len(coefficients), 1))], axis=1)[..., None]


def _denoised(plain: Grams, noise: Grams, most: float) -> Grams:
    """Noise in the columns would shrink the coefficients, so as much of it as is there is taken off."""
    sizes = np.sqrt(plain.diagonal(0, 1, 2)) + 1e-150
    scale, ridge = sizes[:, :, None] * sizes[:, None], 1e3 * _RIDGE * np.eye(plain.shape[-1])
    whiten = np.linalg.inv(np.linalg.cholesky(plain / scale + ridge))
    ratios = np.linalg.eigvalsh(whiten @ (noise / scale) @ whiten.mT)[:, -1]
    return plain - noise * _SHORT_OF_ALL / np.maximum(ratios, 1 / most)[:, None, None]


def _solved(grams: Grams, wanted: Float[np.ndarray, "n columns"], own: np.ndarray) -> Coefficients:
    """Normal equations, in which only the `own` coefficients may differ among runs."""
    sizes = np.sqrt(np.abs(grams.diagonal(0, 1, 2)[:, :-1]).mean(axis=0)) + 1e-150
    matrices = grams[:, :-1, :-1] / np.outer(sizes, sizes) + _RIDGE * np.eye(len(own))
    table = np.concatenate([matrices[..., ~own], (wanted[:, :-1] / sizes)[..., None]], axis=-1)
    within = np.linalg.solve(matrices[:, own][..., own], table[:, own])
    pooled = (table[:, ~own] - matrices[:, ~own][..., own] @ within).sum(axis=0)
    shared, found = np.linalg.solve(pooled[:, :-1], pooled[:, -1]), np.empty((len(grams), len(own)))
    found[:, ~own], found[:, own] = shared, within @ np.append(-shared, 1)
    return found / sizes
