"""A problem with its known answer, and the error of a solution against that."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import jaxpde as jp

Columns = dict[str, np.ndarray]
Score = Callable[[Any], dict[str, float]]

SIDES = ["x_min", "x_max", "y_min", "y_max"]


@dataclass(frozen=True)
class Case:
    """`score` gives a solution's true errors by name. The worst may be `target`, by default the tolerance.

    `facts` go into the result file as they are.
    """

    title: str
    problem: jp.Problem
    tolerance: float
    score: Score
    seconds: float = math.inf
    target: float | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    """True `values` at `points`, which broadcast. `error` is the values' own pooled relative error."""

    points: Columns
    values: Columns
    weights: np.ndarray | float = 1.0
    error: float = 0.0

    def errors(self, solution: Callable) -> dict[str, float]:
        """The relative L2 error of each field."""
        found = solution(**self.points)
        return {name: self.distance(found, [name]) for name in self.values}

    def pooled(self, solution: Callable) -> float:
        """One relative L2 error over all points and fields."""
        return self.distance(solution(**self.points))

    def distance(self, found: Columns, names: Sequence[str] | None = None) -> float:
        names = names or list(self.values)
        wrong = sum(np.sum(self.weights * (found[name] - self.values[name]) ** 2) for name in names)
        return float(np.sqrt(wrong / sum(np.sum(self.weights * self.values[name] ** 2) for name in names)))

    def save(self, path: Path) -> None:
        points = {f"at {name}": column for name, column in self.points.items()}
        path.parent.mkdir(exist_ok=True)
        np.savez_compressed(path, error=self.error, **points, **self.values)

    @classmethod
    def load(cls, path: Path) -> "Sample":
        with np.load(path) as file:
            arrays = {name: file[name].astype(float) for name in file}
        points = {name[3:]: arrays.pop(name) for name in list(arrays) if name.startswith("at ")}
        error = float(arrays.pop("error"))
        return cls(points, arrays, error=error)


@dataclass(frozen=True)
class Exact:
    """A score against `answer(**coordinates)`, which gives the fields by name, or the array of `u`.

    The points crowd `toward` the given values of coordinates and are weighted to make up for it, so the
    norm is the domain's and yet no layer or corner slips between them.
    """

    domain: Any
    answer: Callable[..., Any]
    toward: Mapping[str, Sequence[float]] = field(default_factory=dict)
    count: int = 2**15

    def fields(self, **points: np.ndarray) -> Columns:
        values = self.answer(**points)
        return values if isinstance(values, dict) else {"u": values}

    def sample(self) -> Sample:
        points, weights = scattered(self.domain, self.count, self.toward)
        return Sample(points, self.fields(**points), weights)

    def __call__(self, solution: Callable) -> dict[str, float]:
        return self.sample().errors(solution)


def scattered(
    domain: Any, count: int, toward: Mapping[str, Sequence[float]] | None = None
) -> tuple[Columns, np.ndarray]:
    """Those of `count` quasi-random points that lie in the domain, and their weights."""
    from scipy.stats import qmc  # slow to import, and needed only once the clock has stopped

    unit = qmc.Sobol(len(domain.bounds), rng=0).random(count)
    points, weights = {}, np.ones(count)
    for (name, (low, high)), share in zip(domain.bounds.items(), unit.T, strict=True):
        steps = (high - low) * np.geomspace(1e-8, 0.1, 22)
        near = [place + side * steps for place in (toward or {}).get(name, ()) for side in (-1, 1)]
        knots = np.unique(np.clip(np.concatenate([np.linspace(low, high, 41), *near]), low, high))
        cell, within = np.divmod(share * (len(knots) - 1), 1)
        width = np.diff(knots)[cell.astype(int)]
        points[name], weights = knots[cell.astype(int)] + within * width, weights * width / (high - low)
    inside = domain.contains(points)
    return {name: column[inside] for name, column in points.items()}, weights[inside]


def reference_file(name: str) -> Path:
    """A third party's file, which is not part of the project."""
    path = Path(os.environ.get("JAXPDE_REFERENCE_DATA", ".")) / name
    if not path.exists():
        raise FileNotFoundError(f"Set JAXPDE_REFERENCE_DATA to a folder that holds {name}.")
    return path
