"""Figures. Matplotlib is imported when one is drawn."""

from jaxpde.plot.diagnostics import box_plots, landscapes, loss_curves, spectra
from jaxpde.plot.forecasts import embedding, forecast

__all__ = ["box_plots", "embedding", "forecast", "landscapes", "loss_curves", "spectra"]
