"""The data, models and budgets of each preset."""

from dataclasses import dataclass, field, replace
from typing import Any

from jaxpde.piano import Recipe

WINDOW = 20
INVARIANTS = {
    "e1": ("temporal",),
    "e2": ("temporal",),
    "e3": ("boundary",),
    "e4": ("spatiotemporal",),
    "e5": ("spatiotemporal", "temporal"),
    "e6": ("spatiotemporal",),
}
TITLES = {
    "fno": "FNO",
    "piano+fno": "PIANO+FNO",
    "unet": "U-Net",
    "piano+unet": "PIANO+U-Net",
    "ffno": "F-FNO",
    "piano+ffno": "PIANO+F-FNO",
    "mwt": "MWT",
    "lordnet": "LordNet-style",
}
MODELS_1D = tuple(model for model in TITLES if "ffno" not in model)
PAIR = ("fno", "piano+fno")


@dataclass(frozen=True)
class Study:
    """One data set's part of a preset.

    `counts` are the trajectories for training, validation and test, and `frames` those of the training and
    of the future domain. `seeds` says how many each model gets.
    """

    recipe: Recipe
    seeds: dict[str, int]
    widths: dict[str, int] = field(default_factory=dict)
    counts: tuple[int, int, int] = (1000, 200, 200)
    frames: tuple[int, int] = (200, 40)
    grid: dict[str, Any] = field(default_factory=dict)


def _paper(models: tuple[str, ...]) -> Study:
    return Study(Recipe.paper(), dict.fromkeys(models, 3))


# The default recipe for each backbone, at one budget for a whole data set,
# with widths that give its models about one size.
_CPU_1D = Study(
    Recipe(steps=16_000),
    dict.fromkeys(MODELS_1D, 1) | dict.fromkeys(PAIR, 3),
    {"fno": 51, "piano+fno": 32, "unet": 12, "piano+unet": 10, "mwt": 9, "lordnet": 21},
    counts=(1000, 100, 200),
)
_CPU_2D = Study(
    # On training data, the default's 5,000 encoder updates left viscosities under 1e-4 unordered.
    Recipe(steps=6000, encoder_steps=16_000),
    dict.fromkeys(PAIR, 1),
    dict(zip(TITLES, (24, 16, 9, 8, 52, 39, 3, 62), strict=True)),
    counts=(1000, 16, 200),
    grid={"points": 32, "solver_points": 64},
)
_SMOKE = Study(
    Recipe(backbone="fno", steps=2, encoder_steps=2, width=2, modes=2, batch=2, encoder_batch=2, unroll=1),
    dict.fromkeys(PAIR, 1),
    counts=(16, 16, 16),
    frames=(40, 20),
    grid={"points": 8, "solver_points": 8},
)

PRESETS: dict[str, dict[str, Study]] = {
    "smoke": {"e1": _SMOKE, "e4": replace(_SMOKE, seeds={"piano+fno": 1})},
    "cpu": {
        "e1": replace(_CPU_1D, recipe=Recipe(steps=24_000)),
        "e2": _CPU_1D,
        "e3": _CPU_1D,
        "e4": replace(_CPU_2D, seeds=dict.fromkeys(TITLES, 1)),
        "e5": replace(_CPU_2D, widths={"fno": 25, "piano+fno": 16}),
        "e6": _CPU_2D,
    },
    "paper": {name: _paper(MODELS_1D if name < "e4" else tuple(TITLES)) for name in INVARIANTS},
}
