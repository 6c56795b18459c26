"""Figures of forecasts and of embeddings."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.plot.canvas import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

_MARKERS = "os^D"
_MOST_CLASSES = 20


def forecast(
    prediction: ArrayLike, truth: ArrayLike, *, figure: "Figure | SubFigure | None" = None
) -> "Figure | SubFigure":
    """Draw the truth, a forecast and its error, on `figure` or a new one.

    Both are one channel of one trajectory: (frames, x), drawn over time, or (frames, x, y), of which
    the last frame is drawn with x down the page.
    """
    prediction, truth = np.asarray(prediction), np.asarray(truth)
    if prediction.shape != truth.shape or truth.ndim not in (2, 3):
        raise ValueError(
            f"The forecast has the shape {prediction.shape} and the truth {truth.shape}. "
            "Give both as (frames, x) or (frames, x, y), as in forecast[0, ..., 0]."
        )
    over_time = truth.ndim == 2
    prediction, truth = (prediction.T, truth.T) if over_time else (prediction[-1], truth[-1])
    error = prediction - truth
    largest = np.abs(error[np.isfinite(error)]).max(initial=0) or 1
    shared = {"vmin": np.nanmin(truth), "vmax": np.nanmax(truth)}
    panels = {
        "Truth": (truth, shared),
        "Forecast": (prediction, shared),
        "Error": (error, {"vmin": -largest, "vmax": largest, "cmap": "RdBu_r"}),
    }
    layout = {"aspect": "auto", "origin": "lower"} if over_time else {}

    figure = figure or new_figure(11, 3.2)
    row = figure.subplots(1, 3, sharey=True)
    for axes, (title, (values, colours)) in zip(row, panels.items(), strict=True):
        image = axes.imshow(values, **colours, **layout)
        axes.set(title=title, xlabel="frame of the forecast" if over_time else "y (grid point)")
        if title != "Truth":
            figure.colorbar(image, ax=axes)
    row[0].set_ylabel("x (grid point)")
    return figure


def embedding(
    embeddings: ArrayLike, labels: ArrayLike, *, figure: "Figure | SubFigure | None" = None
) -> "Figure | SubFigure":
    """Draw embeddings (n, d) on their two principal axes, coloured by a name or a number for each."""
    embeddings, labels = np.asarray(embeddings, float), np.asarray(labels)
    if embeddings.ndim != 2 or min(embeddings.shape) < 2 or labels.shape != embeddings.shape[:1]:
        raise ValueError(
            f"The embeddings have the shape {embeddings.shape} and the labels {labels.shape}. "
            "Give at least two embeddings as (n, d), and one label for each."
        )
    centred = embeddings - embeddings.mean(axis=0)
    x, y = np.linalg.svd(centred, full_matrices=False).Vh[:2] @ centred.T

    figure = figure or new_figure(6.5, 4.5)
    axes = figure.subplots()
    axes.set(title="Embedding", xlabel="first principal axis", ylabel="second principal axis")
    classes, numbers = np.unique(labels, return_inverse=True)
    if len(classes) > (_MOST_CLASSES if np.issubdtype(labels.dtype, np.number) else 10 * len(_MARKERS)):
        shades = labels if np.issubdtype(labels.dtype, np.number) else numbers
        figure.colorbar(axes.scatter(x, y, c=shades, s=16), ax=axes)
        return figure
    for number, name in enumerate(classes):
        style: dict = {"color": f"C{number % 10}", "marker": _MARKERS[number // 10 % len(_MARKERS)]}
        axes.scatter(x[labels == name], y[labels == name], s=16, label=literal(name), **style)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    return figure
