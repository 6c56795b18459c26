"""What the saves and checkpoints of earlier releases need, as they are loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jaxpde.pinn.recipe import Recipe

# The first release's `Recipe.paper()` had this weight, for any problem. Its checkpoints have no "tables".
_FIXED_WEIGHT, _LATER_SETTING = 0.01, "tables"


def resumed(
    recipe: Recipe, settings: dict[str, Any], stored: Sequence[Mapping[str, Any]]
) -> tuple[Recipe, dict[str, Any]]:
    """The recipe and settings with which a run goes on from the `stored` settings of its stages."""
    first = [own for own in stored if _LATER_SETTING not in own]
    if not (
        recipe._lowered and any(["residual", _FIXED_WEIGHT] in own["recipe"]["weights"] for own in first)
    ):
        return recipe, settings
    recipe = replace(recipe, weights={**recipe.weights, "residual": _FIXED_WEIGHT})
    # It stays a run of that release, so that it can be resumed again.
    kept = {name: value for name, value in settings.items() if name != _LATER_SETTING}
    return recipe, kept | {"recipe": settings["recipe"] | {"weights": recipe._settings()["weights"]}}
