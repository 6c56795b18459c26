"""Which faces of a domain pass the tests that are given to `Domain.named`."""

from collections.abc import Callable, Mapping
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np

from jaxpde.geometry.pointset import NUDGE, Bounds, Columns, PointSet, fill_box, rows_of
from jaxpde.geometry.primitives.sampling import unit_points

Test = Callable[[Any], Any]
Faces = tuple[Columns, Columns, np.ndarray]

# A face's points that leave this share of its length empty, and many times their spacing, are in pieces.
_GAP, _GAP_IN_SPACINGS = 1 / 256, 16
# The values of other coordinates, such as the height of an extrusion, at which each point is tried.
_SWEEPS, _SWEPT_POINTS = 16, 4096


class Picker:
    def __init__(self, domain: PointSet, tests: Mapping[str, Test]) -> None:
        for name, test in tests.items():
            if not callable(test):
                raise ValueError(
                    f"A face is picked by a function, as in {name}=lambda at: at.x > 0.99, not {test!r}."
                )
        self.domain, self.tests = domain, tests
        self.used: set[str] = set()

    def on_boundary(self, shape: PointSet, faces: Faces, reach: Bounds) -> tuple[Columns, np.ndarray]:
        """Those points of a shape's faces that are on the whole domain's boundary, and their faces."""
        points, normals, numbers = faces
        if shape is self.domain:
            return points, numbers
        if lacking := {name: ends for name, ends in reach.items() if name not in shape.bounds}:
            rows = np.arange(len(numbers)).repeat(_SWEEPS if len(shape.bounds) > 1 else 1)
            unit = to_the_ends(len(lacking), _SWEPT_POINTS)
            unit = unit[np.random.default_rng(0).permutation(len(rows)) % len(unit)]
            points, normals, numbers = (
                rows_of(points, rows) | fill_box(lacking, unit),
                rows_of(normals, rows),
                numbers[rows],
            )
        inner, outer = (self.domain._inside(self.domain._moved(points, normals, s)) for s in (-NUDGE, NUDGE))
        return rows_of(points, inner != outer), numbers[inner != outer]

    def names(self, points: Columns, faces: np.ndarray) -> dict[int, str]:
        """The last name whose test each face passes at all its points."""
        found: dict[int, str] = {}
        for name, test in self.tests.items() if len(faces) else ():
            try:
                passed = np.broadcast_to(test(SimpleNamespace(**points)), faces.shape)
            except (AttributeError, ValueError) as error:
                raise ValueError(
                    f"The test for {name!r} failed: {error} It gets arrays of {', '.join(points)}: join "
                    "comparisons as in (at.x > 0) & (at.y < 1)."
                ) from error
            if passed.dtype != bool:
                raise ValueError(
                    f"The test for {name!r} must be a comparison, as in at.x > 0.99, not a number."
                )
            found |= dict.fromkeys(np.setdiff1d(faces, faces[~passed]).tolist(), name)
        self.used |= set(found.values())
        return found


def to_the_ends(dimension: int, count: int) -> np.ndarray:
    """Even points in the unit cube, with some all but at its corners."""
    corners = list(product((1e-6, 1 - 1e-6), repeat=dimension)) if dimension < 4 else np.zeros((0, dimension))
    return np.vstack([corners, unit_points(dimension, 0, "halton")(count)])


def gaps_in(values: np.ndarray, length: float) -> np.ndarray:
    """The middles of the stretches that even points along a `length` leave empty."""
    values = np.sort(values)
    steps = np.diff(values)
    least = max(_GAP * length, _GAP_IN_SPACINGS * np.ptp(values) / len(values))
    return (values[:-1] + steps / 2)[steps > least]
