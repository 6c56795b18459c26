"""Forecasts from trajectories whose physics varies and is unknown (PIANO)."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxpde.piano import analysis
    from jaxpde.piano.fitting import fit
    from jaxpde.piano.model import Model
    from jaxpde.piano.recipe import Recipe

__all__ = ["Model", "Recipe", "analysis", "fit"]

# Names resolve on first use, so that a forecast does not wait for what only training needs.
_HOMES = {"Model": "model", "Recipe": "recipe", "fit": "fitting"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'jaxpde.piano' has no attribute {name!r}")
    module = importlib.import_module(f"jaxpde.piano.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return list(__all__)
