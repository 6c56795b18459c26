"""The methods that are compared, the budgets that they get, and the settings that tuning chose."""

from dataclasses import dataclass, field
from typing import Any

Changes = dict[str, Any]


@dataclass(frozen=True)
class Method:
    """`changes` are to `Recipe.paper()`."""

    title: str
    changes: Changes = field(default_factory=dict)
    learned: bool = False
    curriculum: bool = False


METHODS = {
    "vanilla": Method("Fixed points (vanilla)", {"resampling": "fixed"}),
    "curriculum": Method("Curriculum", curriculum=True),
    "dynamic": Method("PINN-Dynamic"),
    "balanced": Method("PINN-Dynamic, balanced", {"balancing": "damped-annealing"}),
    "r3": Method("R3", {"resampling": "r3"}),
    "rad": Method("RAD", {"resampling": "rad"}),
    "ungated": Method("LeIn-PINN without GLO", {"gate": None}, learned=True),
    "lein": Method("LeIn-PINN", learned=True),
    "r3-learned": Method("R3 from the learned start", {"resampling": "r3"}, learned=True),
    "default": Method("jaxpde's default recipe"),
    "zero": Method("Predicting zero"),
}
# The paper's ablation: without its learned start, LeIn-PINN is PINN-Dynamic.
ABLATION = ("dynamic", "ungated", "lein")
TABULATED = tuple(name for name in METHODS if name != "r3-learned")
TUNED = ("vanilla", "curriculum", "dynamic", "balanced", "r3", "rad", "lein")
_TUNED_AS = {"ungated": "lein", "r3-learned": "r3"}
# These get the weight that `Recipe.paper()` takes by itself.
AS_SHIPPED = ("lein", "ungated")

# The weights on the residual that each tuned method tries.
WEIGHTS = {
    "convection": (0.01, 0.03, 0.1),
    "helmholtz": (1e-4, 1e-3, 1e-2, 0.1),
    "wake": (0.01, 0.03, 0.1, 1.0),
}
# In the order of TUNED: each baseline's best in `lein_tuning`, and then the weight that LeIn-PINN takes.
_CHOSEN = {
    "convection": (0.01, 0.03, 0.03, 0.1, 0.01, 0.03, 0.03),
    "helmholtz": (1e-2, 1e-3, 1e-2, 0.1, 1e-4, 1e-4, 1e-4),
    "wake": (1.0, 0.1, 0.1, 1.0, 0.1, 0.1, 0.03),
}

_QUARTER = {"points": 250, "boundary_points": 250}
_WAKE = {"hidden": (50,) * 7, "points": 5000}
_SMOKE = {"steps": 20, "meta_steps": 6, "hidden": (8,), "points": 32, "boundary_points": 32}
_CPU = {
    "full": {},
    "reduced": _QUARTER,
    "tuning": _QUARTER | {"steps": 20_000},
    "wake": _WAKE | {"points": 250, "steps": 10_000, "meta_steps": 1200},
}


def budget(preset: str, kind: str, name: str) -> Changes:
    """The named budget for a kind of family. The preset `paper` reduces nothing."""
    if preset == "smoke":
        return _SMOKE
    if preset == "paper":
        return _WAKE if kind == "wake" else {}
    return _CPU["wake" if kind == "wake" else name]


def default_budget(preset: str, kind: str) -> Changes:
    """Changes to the default recipe, which would go on widening its network for a wake."""
    if preset == "smoke":
        return {"steps": 2, "hidden": (4,)}
    return {"steps": 200} if (preset, kind) == ("cpu", "wake") else {}


def chosen_weight(kind: str, method: str) -> float:
    return _CHOSEN[kind][TUNED.index(_TUNED_AS.get(method, method))]
