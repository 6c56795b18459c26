"""UMAP panels."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

import jaxpde as jp
from experiments.piano.scores import umap_columns

FORCES = (*jp.datasets.E1_FORCES, "cos 4x (unseen)", "sin 4x (unseen)")


def draw_umap(axes: Axes, record: dict[str, str], title: str, classes: Sequence[str] = FORCES) -> None:
    """Two coordinates coloured by class, or one against the logarithm of the viscosity."""
    columns = umap_columns(record)
    axes.set(title=title, xlabel="UMAP 1", ylabel="UMAP 2" if "y" in columns else "log10 viscosity")
    if "y" not in columns:
        axes.scatter(columns["x"], columns["value"], s=10)
        return
    for number, name in enumerate(classes):
        if (rows := columns["value"] == number).any():
            marker = "X" if "unseen" in name else "os"[number // 10]
            style: dict = {"color": f"C{number % 10}", "marker": marker, "s": 16, "label": name}
            axes.scatter(columns["x"][rows], columns["y"][rows], **style)


def add_legend(figure: Figure) -> None:
    """The first panel's, beside them all."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside right upper", frameon=False, fontsize="small")
