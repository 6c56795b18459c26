"""Radau IIA collocation in time, and the iteration that solves for the stages of a step.

It is of order 2s - 1 with s stages, damps what is stiff, holds constraints at every stage, and needs nothing
of earlier steps, so a step may follow a switch or a change of mesh.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.polynomial import legendre

# The earlier iterates that Anderson's acceleration mixes.
_MEMORY = 6
# An iteration is given up once its correction has grown by this factor.
_DIVERGING = 10.0


def series_at(shares: np.ndarray, degree: int, derivative: int = 0) -> Float[np.ndarray, "n modes"]:
    """Legendre's polynomials on a step from 0 to 1, each with a mean square of one."""
    modes = legendre.legder(np.diag(np.sqrt(2 * np.arange(degree + 1) + 1)), derivative, 2.0)
    return legendre.legvander(2 * np.asarray(shares) - 1, len(modes) - 1) @ modes


@dataclass(frozen=True, eq=False)
class Tableau:
    """`nodes` are the stages' shares of a step. The last is one."""

    nodes: Float[np.ndarray, " s"]

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def to_series(self) -> Float[np.ndarray, "s+1 s+1"]:
        """From the values at the start and at the stages."""
        return np.linalg.inv(series_at(np.array([0, *self.nodes]), len(self)))

    @cached_property
    def to_modes(self) -> Float[np.ndarray, "s s"]:
        """From those at the stages alone, which hold even if the start breaks a constraint."""
        return np.linalg.inv(series_at(self.nodes, len(self) - 1))

    @cached_property
    def weights(self) -> Float[np.ndarray, " s"]:
        return self.to_modes[0]

    @cached_property
    def slopes(self) -> Float[np.ndarray, "s s"]:
        """From the stages' changes since the start to their rates, on a step of length one."""
        return (series_at(self.nodes, len(self), 1) @ self.to_series)[:, 1:]

    @cached_property
    def slopes_alone(self) -> Float[np.ndarray, "s s"]:
        """The same, without the start."""
        return series_at(self.nodes, len(self) - 1, 1) @ self.to_modes

    @cached_property
    def decoupled(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The eigenvalues of `slopes`, one of each conjugate pair, and the maps to their parts and back."""
        values, vectors = np.linalg.eig(self.slopes)
        kept = values.imag >= 0
        return values[kept], np.linalg.inv(vectors)[kept], (vectors * (1 + (values.imag > 0)))[:, kept]


@cache
def radau(stages: int) -> Tableau:
    roots = legendre.legroots(np.eye(stages + 1)[-1] - np.eye(stages + 1)[-2])
    return Tableau(np.append((np.sort(roots.real)[:-1] + 1) / 2, 1.0))


def mixed(matrix: np.ndarray, stages: np.ndarray) -> np.ndarray:
    """The product along the first axis."""
    return (matrix @ stages.reshape(len(stages), -1)).reshape(*matrix.shape[:-1], *stages.shape[1:])


class Iterate(NamedTuple):
    """The best that was found, and its correction's size in units of what was allowed."""

    stages: np.ndarray
    has_converged: bool
    iterations: int
    size: float


def accelerated(
    correction: Callable[[np.ndarray], np.ndarray],
    guess: Float[np.ndarray, "*n m"],
    allowed: Callable[[np.ndarray], Float[np.ndarray, " m"]],
    most: int,
) -> Iterate:
    """Add corrections, with Anderson's acceleration, until the error left in each field is `allowed`.

    That is a root mean square, and is asked once, of the guess with its first correction.
    """
    now, sizes, changes, results = guess, list[float](), list[np.ndarray](), list[np.ndarray]()
    best, scales = Iterate(guess, False, most, np.inf), np.ones(guess.shape[-1])
    for count in range(1, most + 1):
        if not np.isfinite((change := correction(now)).sum()):
            break
        scales = allowed(now + change) if count == 1 else scales
        scaled = (change / scales).reshape(-1, len(scales))
        sizes.append(size := float(np.sqrt(np.einsum("nm,nm->m", scaled, scaled).max() / len(scaled))))
        rate = max(size / sizes[-2], (size / sizes[0]) ** (1 / (count - 1))) if count > 1 else 0.5
        if size <= 1 or (rate < 1 and size * rate / (1 - rate) <= 1):
            return Iterate(now + change, True, count, size)
        best = min(best, Iterate(now, False, most, size), key=lambda own: own.size)
        trend = (best.size / sizes[0]) ** (1 / max(count - 1, 1))
        if size > _DIVERGING * best.size or (count > 3 and best.size * trend ** (2 * (most - count)) > 1):
            break
        changes, results = [*changes[-_MEMORY:], scaled.ravel()], [*results[-_MEMORY:], now + change]
        now = results[-1]
        if count > 1:
            gaps = changes[-1] - np.array(changes[:-1])
            gaps /= (lengths := np.linalg.norm(gaps, axis=1) + 1e-300)[:, None]
            shares = np.linalg.lstsq(gaps @ gaps.T, gaps @ changes[-1], rcond=1e-10)[0] / lengths
            now = now + sum(share * (own - now) for share, own in zip(shares, results, strict=False))
    return best
