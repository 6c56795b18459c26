"""How a PINN is trained."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

from jaxpde.geometry.primitives.sampling import SAMPLINGS
from jaxpde.optim.gating import Gate, linear_gate
from jaxpde.physics.problem import Problem
from jaxpde.pinn.tasks import Task, identity, listed_tasks
from jaxpde.validation import check_choice, check_count, check_mapping, check_positive

GAUSS_NEWTON, ADAM, LBFGS = "gauss-newton", "adam", "lbfgs"
FRESH, FIXED, R3, RAD = RESAMPLINGS = "fresh", "fixed", "r3", "rad"
DAMPED = "damped-annealing"
BALANCINGS = "annealing", DAMPED
_AT_MOST = "at most"
_MAML = (
    "meta_steps",
    "tasks_per_step",
    "inner_steps",
    "inner_rate",
    "outer_rate",
    "first_order",
    "inner_direction",
    "outer_optimizer",
    "gate",
)


class AtMost(float):
    """An equation's weight, which is lowered where its source is large. To a caller it is a plain number."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Settings of `solve` and `learn_init`. `Recipe()` needs no tuning; `Recipe.paper()` is LeIn-PINN.

    Attributes:
        optimizer: "gauss-newton", "adam", "lbfgs" or an optax transformation.
        steps: The most steps to take. None lets Gauss-Newton decide, and gives the others 20,000.
        tolerance: Gauss-Newton stops at this relative residual. None stops when more accuracy
            would cost much more time or, given `max_seconds`, when the error no longer falls.
        learning_rate: Adam's first rate, which decays to zero along a cosine.
        network: A Flax module from one point to one value per field. None builds one.
        hidden: The layer widths of the built network. None starts small and grows as needed.
        auto_scale: Find the scales of the inputs, fields and residuals, and the frequencies of a
            first layer of sines. False trains a tanh network on the raw problem.
        weights: Factors on the mean squares of "residual", "observations" and conditions by name.
        points, boundary_points: Points inside, and on all boundaries together. None follows the network.
        sampling: "halton" or "uniform".
        resampling: How `solve` renews the points of Adam or an optax optimiser: "fresh" at each step,
            "fixed" for never, or towards large residuals by "r3" or "rad".
        balancing: "annealing" or "damped-annealing" lets `solve` adapt the weights of the conditions and
            observations, with those same optimisers.
        curriculum: Easier members, as for `learn_init`, that `solve` goes through first, each from the one
            before. A gradient optimiser shares its steps equally among them and the problem.
        precision: "float64" or "float32".
        fused: Take derivatives in one forward pass, where the network allows, not by nested forward mode.
        standard_errors: False leaves them out, which saves time on a large network.
        meta_steps, tasks_per_step, inner_steps, inner_rate, outer_rate, first_order: MAML's settings,
            which `learn_init` uses with every optimizer but Gauss-Newton.
        inner_direction: An optax transformation of MAML's inner gradients. None is plain descent.
        outer_optimizer: An optax transformation for MAML's outer update, in place of Adam at `outer_rate`.
        gate: `gate(layers, meta_steps)` makes GLO's schedule. None trains all layers throughout.
    """

    optimizer: str | optax.GradientTransformation = GAUSS_NEWTON
    steps: int | None = None
    tolerance: float | None = None
    learning_rate: float = 5e-3
    network: nn.Module | None = None
    hidden: tuple[int, ...] | None = None
    auto_scale: bool = True
    weights: Mapping[str, float] = field(default_factory=dict, hash=False)
    points: int | None = None
    boundary_points: int | None = None
    sampling: str = "halton"
    resampling: str = FRESH
    balancing: str | None = None
    curriculum: Sequence[Task] = field(default=(), hash=False)
    precision: str = "float64"
    fused: bool = True
    standard_errors: bool = True
    meta_steps: int = 6000
    tasks_per_step: int = 3
    inner_steps: int = 1
    inner_rate: float = 1e-4
    outer_rate: float = 5e-3
    first_order: bool = False
    inner_direction: optax.GradientTransformation | None = None
    outer_optimizer: optax.GradientTransformation | None = None
    gate: Callable[[int, int], Gate] | None = linear_gate

    @classmethod
    def paper(cls, **overrides: Any) -> "Recipe":
        """The published method. The paper gives no loss weight and no inner or outer rate: those are ours.

        The residual's weight is 0.03, or less for a large source: 0.01 if the residual of zero fields has a
        root mean square of 10 to 100, 1e-4 from 100 to 1,000, and so on. `weights=` is taken as it is.
        """
        published: dict[str, Any] = {
            "optimizer": ADAM,
            "steps": 50_000,
            "hidden": None if overrides.get("network") else (50,) * 5,
            "auto_scale": False,
            "weights": {"residual": AtMost(0.03)},
            "points": 1000,
            "boundary_points": 1000,
            "precision": "float32",
        }
        return cls(**published | overrides)

    def __post_init__(self) -> None:
        if not isinstance(self.optimizer, optax.GradientTransformation):
            check_choice("optimizer", self.optimizer, (GAUSS_NEWTON, ADAM, LBFGS))
        check_choice("sampling", self.sampling, SAMPLINGS)
        check_choice("precision", self.precision, ("float64", "float32"))
        if self.optimizer == GAUSS_NEWTON and self.precision != "float64":
            raise ValueError('Gauss-Newton needs precision="float64". For float32, pass optimizer="adam".')
        self._check_methods()
        if not isinstance(self.network, nn.Module | None):
            raise ValueError(f"network must be a flax.linen Module, not {self.network!r}.")
        if self.hidden is not None:
            if self.network is not None:
                raise ValueError("Pass network or hidden, not both.")
            if not isinstance(self.hidden, tuple | list) or not self.hidden:
                raise ValueError(f"hidden must list layer widths, as in (50, 50), not {self.hidden!r}.")
            object.__setattr__(self, "hidden", tuple(self.hidden))
            for width in self.hidden:
                check_count("A width in hidden", width)
        for name in "steps", "points", "boundary_points", "meta_steps", "tasks_per_step":
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        check_count("inner_steps", self.inner_steps, minimum=0)
        for name in "tolerance", "learning_rate", "inner_rate", "outer_rate":
            if getattr(self, name) is not None:
                check_positive(name, getattr(self, name))
        for name in "auto_scale", "fused", "standard_errors", "first_order":
            if isinstance(text := getattr(self, name), str):
                raise ValueError(f"{name} must be True or False, not {text!r}.")
        if self.optimizer == ADAM:
            check_positive("learning_rate", self.learning_rate)
        check_mapping("weights", self.weights, '{"residual": 0.01}')
        for name, weight in self.weights.items():
            check_positive(f"The weight of {name!r}", weight)

    def _check_methods(self) -> None:
        check_choice("resampling", self.resampling, RESAMPLINGS)
        if self.balancing is not None:
            check_choice("balancing", self.balancing, BALANCINGS)
        usable = {GAUSS_NEWTON: (FRESH,), LBFGS: (FRESH, FIXED)}.get(str(self.optimizer))
        if usable and (self.balancing or self.resampling not in usable):
            option = f"balancing={self.balancing!r}" if self.balancing else f"resampling={self.resampling!r}"
            raise ValueError(f'{option} does not apply to {self.optimizer}. Pass optimizer="adam".')
        empty = isinstance(self.curriculum, tuple | list) and not self.curriculum
        object.__setattr__(self, "curriculum", () if empty else listed_tasks("curriculum", self.curriculum))
        if self.steps and isinstance(self.steps, int) and self.steps <= len(self.curriculum):
            raise ValueError(f"{self.steps} steps cannot be shared among a curriculum this long. Take more.")
        for name in "inner_direction", "outer_optimizer":
            if not isinstance(getattr(self, name), optax.GradientTransformation | None):
                raise ValueError(f"{name} must be an optax transformation, not {getattr(self, name)!r}.")

    def _unused(self) -> dict[str, str]:
        """The settings that this optimiser has no use for, each with what makes it so."""
        name = self.optimizer if isinstance(self.optimizer, str) else "an optax optimiser"
        unused = {GAUSS_NEWTON: ("sampling", "learning_rate", *_MAML), ADAM: ("tolerance",)}
        causes = dict.fromkeys(unused.get(name, ("tolerance", "learning_rate")), name)
        return ({"outer_rate": "outer_optimizer"} if self.outer_optimizer else {}) | causes

    def _refuse_unused(self, starts: Sequence[Any] = ()) -> None:
        """A start's own network takes the place of the recipe's, with a warning."""
        defaults = {entry.name: entry.default for entry in fields(self)}
        for setting, cause in self._unused().items():
            if getattr(self, setting) != defaults[setting]:
                raise ValueError(f"The recipe's {setting} has no effect with {cause}. Leave it out.")
        for start in starts:
            for setting, own in (
                ("network", start.network),
                ("hidden", getattr(start.network, "hidden", None)),
            ):
                if getattr(self, setting) not in (None, own):
                    message = f"The recipe's {setting} has no effect on init, which brings its own network."
                    warnings.warn(f"{message} Leave it out.", stacklevel=4)

    def _settings(self) -> dict[str, Any]:
        """The recipe as JSON. Code cannot be stored, so it appears by name."""

        def plain(value: Any) -> Any:
            if isinstance(value, optax.GradientTransformation | nn.Module) or callable(value):
                return f"<{getattr(value, '__name__', type(value).__name__)}>"
            if isinstance(value, Mapping):
                return [[name, float(weight)] for name, weight in sorted(value.items())]
            if isinstance(value, tuple):
                return [int(width) for width in value]
            return value.item() if hasattr(value, "item") else value

        settings = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        settings["curriculum"] = [
            f"<Problem {identity(task.formulation)}>"
            if isinstance(task, Problem)
            else {name: np.asarray(value).tolist() for name, value in task.items()}
            for task in self.curriculum
        ]
        stored = {name: plain(value) for name, value in settings.items()}
        stored["weights"] = [
            [*pair, _AT_MOST] if pair[0] in self._lowered else pair for pair in stored["weights"]
        ]
        return stored

    @property
    def _lowered(self) -> list[str]:
        return [name for name, weight in self.weights.items() if isinstance(weight, AtMost)]

    def _behaviour(self) -> dict[str, str]:
        """What a checkpoint knows the user's own code by: a module's fields, an optimiser's first steps."""
        found = {"network": " ".join(re.sub(r" at 0x\w+", "", repr(self.network)).split())}
        for name in "optimizer", "inner_direction", "outer_optimizer":
            if isinstance(own := getattr(self, name), optax.GradientTransformation):
                found[f"{name}'s steps on a parabola"] = _first_steps(own)
        return found

    @classmethod
    def _from_settings(cls, settings: Mapping[str, Any]) -> "Recipe":
        """The stored recipe, with Adam in place of a user's own optimiser and the default for other code."""
        plain = {name: value for name, value in settings.items() if not str(value).startswith("<")}
        plain["weights"] = {name: AtMost(w) if mark else w for name, w, *mark in settings["weights"]}
        plain["curriculum"] = [task for task in settings.get("curriculum", ()) if isinstance(task, Mapping)]
        plain.setdefault("optimizer", ADAM)
        unused = cls(**plain)._unused()
        return cls(**{name: value for name, value in plain.items() if name not in unused})


def _first_steps(optimizer: optax.GradientTransformation) -> str:
    try:
        with jax.enable_x64():
            start = place = jnp.ones((1, 1))
            moments = optimizer.init(start)
            for _ in range(3):
                step, moments = optimizer.update(place, moments, place)
                place = place + step
            return f"{(place - start).item():.5g}"
    except Exception:  # it may need the network's own tree, or the loss
        return "unknown"
