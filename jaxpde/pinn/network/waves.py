"""A rough solution as a short sum of plane waves, found by matching pursuit.

It costs a second or two, and shows the frequencies and the amplitudes that a network will need.
Frequencies are in radians per half of the domain.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from itertools import product

import numpy as np
from jaxtyping import Bool, Complex, Float

from jaxpde.physics.derivatives import LAPLACIAN, NORMAL
from jaxpde.physics.scales.balance import SampledProblem
from jaxpde.physics.terms import EQUATION, Term

_ROUNDS = 10
_KEPT = 24
_SMOOTH = 40
_CANDIDATES = 1500
_SHORTLIST = 24
_HIGHEST = 256.0
_RIDGE = 1e-9
# So few waves cannot meet every term. A flat field would meet the equation, and show nothing.
_EMPHASIS_ON_DATA = 10.0
_EMPHASES_ON_ZERO_SLOPES = 0.01, _EMPHASIS_ON_DATA

Frequencies = Float[np.ndarray, "waves d"]


@dataclass(frozen=True)
class Waves:
    """The most useful frequencies first, the `fields` that they give inside, and what each term reads."""

    frequencies: Frequencies
    fields: Float[np.ndarray, "n fields"]
    values: dict[Term, np.ndarray]


class _Reader:
    """A term's reads as sums of plain derivatives, each of which only multiplies a plane wave."""

    def __init__(self, sampled: SampledProblem, term: Term, spreads: np.ndarray) -> None:
        names, rows = sampled.names, sampled.rows[term]
        self.points = (rows["point"] - sampled.center) / sampled.half
        axes = range(len(names.coordinates))
        entries: dict[tuple[int, tuple[int, ...]], np.ndarray] = {}
        for column, (name, derivative) in enumerate(term.reads):
            if name not in names.fields:
                continue
            for plain in [(c, c) for c in names.space] if derivative == LAPLACIAN else [derivative]:
                options = [axes if d == NORMAL else [names.coordinates.index(d)] for d in plain]
                for along in product(*options):
                    factor = spreads[names.fields.index(name)] / np.prod(sampled.half[list(along)])
                    for direction, axis in zip(plain, along, strict=True):
                        factor = factor * rows["normal"][:, axis] if direction == NORMAL else factor
                    key = names.fields.index(name), tuple(along.count(axis) for axis in axes)
                    entries.setdefault(key, np.zeros((len(self.points), len(term.reads))))[:, column] += (
                        factor
                    )
        self.owner = np.eye(len(names.fields))[[field for field, _ in entries]]
        self.powers = np.array([powers for _, powers in entries]).reshape(-1, len(axes))
        self.expansion = (
            np.array(list(entries.values())).reshape(-1, len(self.points), len(term.reads)).transpose(1, 2, 0)
        )

    def symbols(self, frequencies: Frequencies) -> Complex[np.ndarray, "plain waves"]:
        return np.prod((1j * frequencies) ** self.powers[:, None], axis=-1)

    def waves(self, frequencies: Frequencies) -> Complex[np.ndarray, "n waves"]:
        phases = self.points @ frequencies.T
        return np.cos(phases) + 1j * np.sin(phases)

    def values(self, frequencies: Frequencies, amplitudes: np.ndarray) -> Float[np.ndarray, "n reads"]:
        plain = (self.waves(frequencies) @ (self.symbols(frequencies).T * (amplitudes @ self.owner.T))).real
        return np.einsum("nrq,nq->nr", self.expansion, plain)

    def columns(self, slopes: np.ndarray, frequencies: Frequencies) -> Float[np.ndarray, "residuals columns"]:
        """The residuals' slopes in the real and imaginary part of each wave's amplitude in each field."""
        by_field = self.symbols(frequencies)[:, :, None] * self.owner[:, None]
        effect = np.tensordot(slopes, by_field.conj(), 1) * self.waves(frequencies).conj()[:, None, :, None]
        return effect.view(float).reshape(slopes.shape[0] * slopes.shape[1], -1)

    def correlations(
        self, slopes: np.ndarray, residuals: np.ndarray, frequencies: Frequencies
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each wave's correlation with the residuals, and its own squared effect, per field."""
        phases = self.points.astype(np.float32) @ frequencies.T.astype(np.float32)
        pulls = np.einsum("nmq,nm->qn", slopes, residuals).astype(np.float32)
        symbols = self.symbols(frequencies)
        correlation = self.owner.T @ (symbols * (pulls @ np.cos(phases) + 1j * (pulls @ np.sin(phases))))
        overlaps = np.tensordot(slopes, slopes, ([0, 1], [0, 1])) * (self.owner @ self.owner.T)
        return correlation, self.owner.T @ (symbols.conj() * (overlaps @ symbols)).real


def pursue(
    sampled: SampledProblem,
    levels: np.ndarray,
    spreads: np.ndarray,
    periodic: tuple[int, ...],
    rng: np.random.Generator,
) -> Waves:
    """A wall of zero slope can shut out every short wave, and yet may be what gives a long one its size.

    Either mistake leaves too flat a field. So such walls are tried weak and strong, and the livelier wins.
    """
    walls = {term: _zero_slopes(sampled, term, levels) for term in sampled.rows if term.name != EQUATION}
    found, again = [], deepcopy(rng)
    for emphasis, own in zip(_EMPHASES_ON_ZERO_SLOPES, (rng, again), strict=True):
        emphases = {term: np.where(is_wall, emphasis, _EMPHASIS_ON_DATA) for term, is_wall in walls.items()}
        found.append(_pursue(sampled, levels, spreads, periodic, emphases, own))
        if not any(is_wall.any() for is_wall in walls.values()):
            break
    return max(found, key=lambda waves: np.sum(waves.fields.std(axis=0) / spreads))


def _pursue(
    sampled: SampledProblem,
    levels: np.ndarray,
    spreads: np.ndarray,
    periodic: tuple[int, ...],
    emphases: Mapping[Term, np.ndarray],
    rng: np.random.Generator,
) -> Waves:
    """Each round linearises the problem, tries new frequencies, keeps the most useful and refits."""
    readers = {term: _Reader(sampled, term, spreads) for term in sampled.rows}
    weights = {}
    for term, reader in readers.items():
        sizes = sampled.typical(term, levels, spreads).sizes(sampled.field_scales(spreads))
        emphasis = emphases.get(term, 1)
        weights[term] = (
            emphasis / np.where(sizes.any(axis=0), sizes.mean(axis=0), np.inf) / np.sqrt(len(reader.points))
        )
    uniform = {term: sampled.uniform(term, levels) for term in readers}

    def evaluate(values: dict[Term, np.ndarray]) -> tuple[float, dict[Term, tuple[np.ndarray, np.ndarray]]]:
        parts = {t: sampled.at(t, values[t]) for t in readers}
        weighted = {t: (p.slopes * weights[t][:, None], p.residuals * weights[t]) for t, p in parts.items()}
        return sum(np.sum(residuals**2) for _, residuals in weighted.values()), weighted

    dimension, fields = len(sampled.half), len(levels)
    smooth = snap(rng.normal(size=(_SMOOTH, dimension)) * np.linspace(0, 4, _SMOOTH)[:, None], periodic)
    inside = next(iter(readers.values()))
    kept, values, shapes = np.zeros((0, dimension)), uniform, np.zeros((len(inside.points), fields))
    loss, weighted = evaluate(values)
    for round_ in range(_ROUNDS if loss > 0 else 0):
        plain = {t: slopes @ readers[t].expansion for t, (slopes, _) in weighted.items()}
        candidates = snap(_candidates(kept, 0.7**round_, rng), periodic)
        by_term = [
            readers[t].correlations(plain[t], residuals, candidates) for t, (_, residuals) in weighted.items()
        ]
        correlation, effect = (np.sum(parts, axis=0) for parts in zip(*by_term, strict=True))
        scores = np.sum(np.abs(correlation) ** 2 / (effect + 1e-12), axis=0)
        tried = np.concatenate([kept, candidates[np.argsort(-scores)[:_SHORTLIST]], smooth])

        gram, pull = np.zeros((2 * fields * len(tried),) * 2), np.zeros(2 * fields * len(tried))
        for term, (slopes, residuals) in weighted.items():
            columns = readers[term].columns(plain[term], tried)
            wanted = np.einsum("nmr,nr->nm", slopes, values[term] - uniform[term]) - residuals
            gram, pull = gram + columns.T @ columns, pull + columns.T @ wanted.ravel()
        gram[np.diag_indices_from(gram)] += _RIDGE * np.diag(gram) + max(1e-4 * min(loss, 1), 1e-14)
        kept = tried[_most_useful(gram, pull, 2 * fields)]
        solved = np.linalg.solve(gram, pull).view(complex).reshape(-1, fields)

        goal = {t: uniform[t] + readers[t].values(tried, solved) for t in readers}
        for share in 1, 0.5, 0.2:  # a nonlinear problem may need a shorter step
            moved = {t: values[t] + share * (goal[t] - values[t]) for t in readers}
            if (trial := evaluate(moved))[0] < loss:
                values, (loss, weighted) = moved, trial
                shapes = shapes + share * ((inside.waves(tried) @ solved).real - shapes)
                break
    return Waves(kept, levels + spreads * shapes, values)


def _zero_slopes(sampled: SampledProblem, term: Term, levels: np.ndarray) -> Bool[np.ndarray, " size"]:
    """Which residuals of a condition only hold derivatives to zero."""
    flat = sampled.at(term, sampled.uniform(term, levels))
    of_values = flat.slopes[..., [not derivative for _, derivative in term.reads]]
    return np.logical_not(of_values.any(axis=(0, 2)) | flat.residuals.any(axis=0))


def snap(frequencies: Frequencies, periodic: tuple[int, ...]) -> Frequencies:
    snapped = frequencies.copy()
    snapped[:, periodic] = np.pi * np.round(frequencies[:, periodic] / np.pi)
    return snapped


def _candidates(kept: Frequencies, reach: float, rng: np.random.Generator) -> Frequencies:
    """Frequencies of every scale, and neighbours and mirror images of the best so far."""
    shape = _CANDIDATES, kept.shape[1]
    anywhere = rng.uniform(-1, 1, shape) * _HIGHEST ** rng.uniform(size=shape)
    if not len(kept):
        return anywhere
    parents = kept[(len(kept) * rng.uniform(size=_CANDIDATES // 3) ** 3).astype(int)]
    mirrored = parents * np.where(rng.uniform(size=parents.shape) < 0.25, -1, 1)
    steps = rng.normal(size=parents.shape) * 4 * reach ** rng.uniform(size=(len(parents), 1))
    return np.concatenate([mirrored + steps, anywhere[len(parents) :]])


def _most_useful(gram: np.ndarray, pull: np.ndarray, group: int) -> list[int]:
    """Forward selection of waves, each a `group` of columns, by a pivoted Cholesky factorisation."""
    pull, diagonal = pull.copy(), np.diag(gram).copy()
    factor = np.zeros((0, len(pull)))
    order: list[int] = []
    for _ in range(_KEPT):
        gains = (pull**2 / np.maximum(diagonal, _RIDGE * np.diag(gram))).reshape(-1, group).sum(axis=1)
        gains[order] = -1
        order.append(int(gains.argmax()))
        for column in range(order[-1] * group, (order[-1] + 1) * group):
            pivot = np.sqrt(max(diagonal[column], _RIDGE * gram[column, column]))
            row = (gram[column] - factor[:, column] @ factor) / pivot
            pull, diagonal, factor = (
                pull - row * pull[column] / pivot,
                diagonal - row**2,
                np.vstack([factor, row]),
            )
    return order
