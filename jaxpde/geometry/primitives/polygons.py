"""Whether vertices, given as complex numbers, make a polygon."""

import numpy as np

from jaxpde.geometry.primitives.outline import overlapping


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (np.conj(a) * b).imag


def check_simple(corners: np.ndarray) -> None:
    if len(corners) < 3:
        raise ValueError("A Polygon needs at least three distinct vertices.")
    ends = np.roll(corners, -1)
    sides = ends - corners
    noise = 1e-12 * np.abs(sides)

    def side_of(side: np.ndarray, points: np.ndarray) -> np.ndarray:
        left = cross(sides[side], points - corners[side])
        return np.sign(left) * (np.abs(left) > noise[side])

    def straddles(side: np.ndarray, other: np.ndarray) -> np.ndarray:
        return side_of(side, corners[other]) * side_of(side, ends[other]) < 0

    boxes = np.stack([corners, ends]).view(float).reshape(2, -1, 2)
    for one, other in overlapping(boxes.min(axis=0), boxes.max(axis=0)):
        if (crossed := straddles(one, other) & straddles(other, one)).any():
            first, second = min(np.sort([one[crossed] + 1, other[crossed] + 1], axis=0).T.tolist())
            raise ValueError(
                f"Sides {first} and {second} of the Polygon cross. List the vertices in order around it."
            )
    if not side_of(np.argmax(np.abs(sides), keepdims=True), corners).any():
        raise ValueError("The Polygon's vertices lie on one line, so it is empty.")
