"""Figures. Matplotlib is imported when one is drawn."""

from jaxpde.plot.forecasts import embedding, forecast

__all__ = ["embedding", "forecast"]
