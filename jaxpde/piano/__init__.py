"""Forecasts from trajectories whose physics varies and is unknown (PIANO)."""

from typing import TYPE_CHECKING, Any

from jaxpde.piano.model import Model
from jaxpde.piano.recipe import Recipe

if TYPE_CHECKING:
    import jaxpde.piano.analysis as analysis
    from jaxpde.piano.fitting import fit

__all__ = ["Model", "Recipe", "analysis", "fit"]


def __getattr__(name: str) -> Any:
    """These two load on first use, so that a forecast does not wait for what only training needs."""
    if name == "fit":
        from jaxpde.piano.fitting import fit

        return fit
    if name == "analysis":
        import jaxpde.piano.analysis as analysis

        return analysis
    raise AttributeError(f"module 'jaxpde.piano' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
