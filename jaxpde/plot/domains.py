"""A domain's faces, each in the colour of its name."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxpde.plot.canvas import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Points with their outward normals, by the name of the face.
Dots = Mapping[str, tuple[np.ndarray, np.ndarray]]

# Two opposite views show every face that can be seen from outside.
_EYE = np.array([0.58, -0.68, 0.45])
# A view is this many pixels across in the search for a visible place for each name.
_PIXELS = 100
_LONGEST_TRUE_SHAPE = 30
# As a share of the view: a name needs no more room than this from other faces.
_CLEAR = 0.08


def faces(coordinates: Sequence[str], dots: Dots) -> "Figure":
    """A line or a plane shape once, and a solid from two opposite sides."""
    from matplotlib import colormaps

    count = len(coordinates)
    points, normals = (np.concatenate([own[k] for own in dots.values()]) for k in (0, 1))
    labels = np.repeat(np.arange(len(dots)), [len(own[0]) for own in dots.values()])
    colours = np.array(colormaps["tab20"].colors)[np.r_[0:20:2, 1:20:2]][np.arange(len(dots)) % 20]  # type: ignore[attr-defined]
    figure = new_figure(*{1: (7, 2), 2: (7, 5), 3: (12, 6)}[count])
    if count == 3:
        views = [
            _solid(axes, coordinates, points, normals, colours[labels], eye)
            for axes, eye in zip(figure.subplots(1, 2), (_EYE, -_EYE), strict=True)
        ]
    else:
        axes, flat = figure.subplots(), np.pad(points, [(0, 0), (0, 2 - count)])
        axes.scatter(flat[:, 0], flat[:, 1], s=5 if count == 2 else 80, c=colours[labels], linewidths=0)
        axes.set(xlabel=coordinates[0], ylabel=coordinates[1] if count == 2 else "")
        axes.yaxis.set_visible(count == 2)
        axes.margins(0.1)
        if np.ptp(flat, axis=0).max() < _LONGEST_TRUE_SHAPE * np.ptp(flat, axis=0).min():
            axes.set_aspect("equal")
        views = [(axes, flat, np.ones(len(flat), bool))]
    for label, name in enumerate(dots):
        style: dict[str, Any] = {
            "fontsize": 9,
            "ha": "center",
            "va": "center",
            "bbox": {"fc": "white", "ec": colours[label], "pad": 1.5},
        }
        counts = [np.sum(seen & (labels == label)) for _, _, seen in views]
        for (axes, flat, seen), dots_seen in zip(views, counts, strict=True):
            if dots_seen and 3 * dots_seen >= max(counts):
                axes.text(*_clear_place(flat[seen], labels[seen] == label), literal(name), **style)
        if not any(counts):
            axes, flat, _ = views[0]
            axes.text(*flat[labels == label].mean(axis=0), f"{literal(name)} (hidden)", **style)
    return figure


def _clear_place(flat: np.ndarray, own: np.ndarray) -> np.ndarray:
    """One of a face's dots that is clear of the other faces, and near its own middle."""
    from scipy.spatial import KDTree

    tried, others = (each[:: len(each) // 2000 + 1] for each in (flat[own], flat[~own]))
    clearance = (
        KDTree(others).query(tried)[0].clip(max=_CLEAR * np.ptp(flat, axis=0).max()) if len(others) else 0
    )
    return tried[np.argmax(clearance - np.linalg.norm(tried - tried.mean(axis=0), axis=1) / 2)]


def _solid(
    axes: Any,
    coordinates: Sequence[str],
    points: np.ndarray,
    normals: np.ndarray,
    colours: np.ndarray,
    eye: np.ndarray,
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Draws the dots from far to near. Returns their places in the view, and whether each can be seen."""
    right = np.cross([0, 0, 1], eye) / np.linalg.norm(eye[:2])
    screen = np.column_stack([right, np.cross(eye, right)])
    points = (points - points.min(axis=0)) / np.ptp(points, axis=0).max()
    flat, height, facing = points @ screen, points @ eye, normals @ eye > 0
    order = np.flatnonzero(facing)[np.argsort(height[facing])]
    light = 0.6 + 0.4 * np.abs(normals @ (0.8 * eye + 0.6 * screen[:, 1])).clip(max=1)
    axes.scatter(*flat[order].T, s=7, c=(colours * light[:, None])[order], linewidths=0, rasterized=True)
    pixels = np.unique(np.floor(flat * _PIXELS) @ [4 * _PIXELS, 1], return_inverse=True)[1]
    nearest = np.full(pixels.max() + 1, -np.inf)
    np.maximum.at(nearest, pixels, height)
    for name, step in zip(coordinates, 0.12 * screen, strict=True):
        start = flat.min(axis=0) - 0.05
        axes.plot(*np.column_stack([start, start + step]), color="black", linewidth=1)
        axes.text(*start + 1.25 * step, name, ha="center", va="center")
    axes.set_aspect("equal")
    axes.set_axis_off()
    return axes, flat, facing & (height > nearest[pixels] - 3 / _PIXELS)
