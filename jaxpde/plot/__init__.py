"""Figures. Matplotlib is imported when one is drawn."""

from jaxpde.plot.diagnostics import box_plots, landscapes, loss_curves, spectra
from jaxpde.plot.forecasts import embedding, forecast
from jaxpde.plot.trajectories import animation, frames

__all__ = [
    "animation",
    "box_plots",
    "embedding",
    "forecast",
    "frames",
    "landscapes",
    "loss_curves",
    "spectra",
]
