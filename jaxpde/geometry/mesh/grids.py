"""The mesh of a box, which needs no mesher."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from jaxpde.geometry.mesh.mesh import INSIDE, Mesh


def grid_mesh(axes: Sequence[np.ndarray], boundaries: Sequence[str], periodic: Sequence[int] = ()) -> Mesh:
    """Kuhn's simplices on a grid. `boundaries` names the low and the high end of each axis in turn."""
    dimension, counts = len(axes), np.array([len(axis) - 1 for axis in axes])
    steps = np.eye(dimension, dtype=int)
    paths = np.cumsum(
        [[0 * steps[0], *steps[list(order)]] for order in permutations(range(dimension))], axis=1
    )
    index = (np.indices(counts.tolist()).reshape(dimension, -1).T[:, None, None] + paths).reshape(
        -1, *paths.shape[1:]
    )
    wraps = np.isin(np.arange(dimension), periodic)
    cells = np.ravel_multi_index(tuple(np.moveaxis(index, -1, 0)), tuple(counts + ~wraps), mode="wrap")
    corners = np.stack([axis[index[..., k]] for k, axis in enumerate(axes)], axis=-1)
    tags = np.full(cells.shape, INSIDE)
    for axis in np.flatnonzero(~wraps):
        for end, value in enumerate((0, counts[axis])):
            there = index[..., axis] == value
            tags[(there.sum(axis=1, keepdims=True) == dimension) & ~there] = 2 * axis + end
    lengths = np.array([axis[-1] - axis[0] for axis in axes])
    return Mesh.of(
        cells,
        corners,
        np.zeros(len(cells)),
        tags,
        boundaries,
        periods=lengths * wraps,
        units=lengths / counts,
    )
