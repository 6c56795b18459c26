"""Gauss points on ranges and boxes, and on ranges with square-root ends."""

import cmath
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce

import numpy as np
from jaxtyping import Float

Floats = Sequence[float]
Orders = Sequence[int]


@dataclass(frozen=True, slots=True)
class Rule:
    """Points and positive weights; on a boundary, also outward unit normals.

    `full` says that it is the tensor Gauss rule of the whole window, in C order.
    """

    points: Float[np.ndarray, "n d"]
    weights: Float[np.ndarray, " n"]
    normals: Float[np.ndarray, "n d"] | None = None
    full: bool = False

    def __len__(self) -> int:
        return len(self.weights)


@cache
def gauss(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre points and weights on (0, 1)."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2


@lru_cache(maxsize=128)
def _unit_rule(order: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    points, weights = zip(*map(gauss, order), strict=True)
    grid = np.stack(np.meshgrid(*points, indexing="ij")).reshape(len(order), -1)
    return grid, reduce(np.multiply.outer, weights).ravel()


def tensor_rule(low: Floats, high: Floats, order: Orders) -> Rule:
    widths = [end - start for start, end in zip(low, high, strict=True)]
    points, weights = _unit_rule(tuple([n if width else 1 for n, width in zip(order, widths, strict=True)]))
    start, size = np.array([low, widths])[:, :, None]
    return Rule((start + size * points).T, weights * math.prod(filter(None, widths)), None, True)


def empty_rule(dimension: int) -> Rule:
    return Rule(np.empty((0, dimension)), np.empty(0))


def joined(rules: Sequence[Rule]) -> Rule:
    if len(rules) == 1:
        return rules[0]
    normals = [rule.normals for rule in rules if rule.normals is not None]
    return Rule(
        np.concatenate([rule.points for rule in rules]),
        np.concatenate([rule.weights for rule in rules]),
        np.concatenate(normals) if normals else None,
    )


def share_of(order: float, share: float) -> float:
    """The points for a share of a range that `order` resolve: a root, as polynomials crowd at the ends."""
    return min(order, order * math.sqrt(share) + 2) if share <= 1 else order * share


def rooted(
    start: float, end: float, count: float, roots: Iterable[float], slack: float, folds: float
) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights on a range, for a function with square-root branch points at `roots`.

    The nearest root on either side is mapped away by x = a + (b - a) sin(angle)^2. For the others, the count
    rises or the range is halved, until the error is about exp(-folds).
    """
    width = end - start
    roots = [start if abs(x - start) <= slack else end if abs(x - end) <= slack else x for x in roots]
    roots = [x for x in roots if not start < x < end]
    needed = max((_points_for((x - start) / width, folds) for x in roots), default=0.0)
    if needed <= count + 2:
        points, weights = gauss(math.ceil(max(count, needed)))
        return start + width * points, width * weights
    a = max([start - 4 * width] + [x for x in roots if x <= start])
    b = min([end + 4 * width] + [x for x in roots if x >= end])
    others = [cmath.asin(cmath.sqrt((x - a) / (b - a))) for x in roots if min(abs(x - a), abs(x - b)) > slack]
    first, last = (math.atan2(math.sqrt(x - a), math.sqrt(b - x)) for x in (start, end))
    # The map spreads the points unevenly, and bends what was a polynomial.
    stretch = (b - a) * math.sin(2 * min(max(math.pi / 4, first), last)) * (last - first) / width
    count = count * (1 + stretch) / 2 + folds / 9 * (last - first) + folds / 14
    angles, steps, ranges = [], [], [(first, last)]
    while ranges:
        low, high = ranges.pop()
        needed = max((_points_for((x - low) / (high - low), folds) for x in others), default=0.0)
        planned = share_of(count, (high - low) / (last - first))
        if needed > planned + folds / 2:
            ranges += [(low, (low + high) / 2), ((low + high) / 2, high)]
            continue
        shares, unit = gauss(math.ceil(max(planned, needed)))
        angles.append(low + (high - low) * shares)
        steps.append((high - low) * unit)
    angle = np.concatenate(angles)
    points = start + (b - a) * np.sin(angle - first) * np.sin(angle + first)
    return points, (b - a) * np.sin(2 * angle) * np.concatenate(steps)


def _points_for(root: complex, folds: float) -> float:
    """The Gauss points that (0, 1) needs with a branch point at `root`, from its Bernstein ellipse."""
    return folds / max(2 * math.acosh(max(abs(root) + abs(root - 1), 1.0)), 1e-9)
