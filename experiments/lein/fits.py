"""One fit: a method on a case, with a seed and a budget. Experiments share fits and their results."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxpde as jp
from experiments.cells import Cell, Figures, Job
from experiments.lein.families import Family
from experiments.lein.methods import (
    ABLATION,
    AS_SHIPPED,
    METHODS,
    Changes,
    budget,
    chosen_weight,
    default_budget,
)

_OF_THE_FIT_ALONE = ("steps", "learning_rate", "resampling", "standard_errors")


@dataclass(frozen=True, eq=False)
class Fit:
    """A `variant` is named for its `changes` to the recipe, its own `tasks` or its `weight`.

    `code` holds changes that JSON cannot.
    """

    job: Job
    family: Family
    case: Any
    method: str
    budget: str = "full"
    seed: int = 0
    variant: str = ""
    changes: Mapping[str, Any] = field(default_factory=dict)
    code: Mapping[str, Any] = field(default_factory=dict)
    tasks: tuple = ()
    weight: float | None = None

    @property
    def name(self) -> str:
        case = "x".join(map(str, np.atleast_1d(self.case)))
        parts = case, self.method, self.variant, self.budget, f"seed{self.seed}"
        return f"lein_fits/{self.family.name}/{'-'.join(filter(None, parts))}"

    @property
    def settings(self) -> Changes:
        """All that decides the result, as changes to `Recipe.paper()` and cases."""
        method = METHODS[self.method]
        if self.method == "zero":
            return {"recipe": {}}
        if self.method == "default":
            return {"recipe": default_budget(self.job.preset, self.family.kind)}
        weight = self.weight or chosen_weight(self.family.kind, self.method)
        recipe = budget(self.job.preset, self.family.kind, self.budget) | self.family.changes
        settings = {"recipe": {**recipe, "weights": {"residual": weight}, **method.changes, **self.changes}}
        if method.curriculum:
            settings["curriculum"] = self.family.easier(self.case)
        if method.learned:
            settings["tasks"] = self.tasks or self.family.tasks
        return settings | ({"code": self.variant} if self.code else {})

    @property
    def recipe(self) -> jp.pinn.Recipe:
        if self.method == "default":
            return jp.pinn.Recipe(**self.settings["recipe"], **self.family.changes)
        curriculum = [self.family.task(case) for case in self.settings.get("curriculum", ())]
        return self.paper_with(self.settings["recipe"], curriculum=curriculum)

    def paper_with(self, changes: Changes, **more: Any) -> jp.pinn.Recipe:
        """LeIn-PINN runs as shipped. Its settings only record the weight that it takes by itself."""
        if self.method in AS_SHIPPED and not self.weight:
            changes = {name: value for name, value in changes.items() if name != "weights"}
        return jp.pinn.Recipe.paper(**changes, **self.code, **more)

    @property
    def problem(self) -> jp.Problem:
        return self.family.problem(self.case)

    def figures(self) -> Figures | None:
        return next(iter(self.job.figures([self.name])), None)

    def start(self) -> jp.pinn.LearnedStart | None:
        """Learned once for all the fits that differ only in what comes after."""
        if not METHODS[self.method].learned:
            return None
        settings = self.settings
        recipe = {name: value for name, value in settings["recipe"].items() if name not in _OF_THE_FIT_ALONE}
        decisive = [settings | {"recipe": recipe}, self.seed, self.weight]
        name = f"lein_starts/{self.family.name}-{_digest(decisive)}"
        with self.job.lock(name):
            return jp.pinn.learn_init(
                self.family.problem(self.family.tasks[-1]),
                [self.family.task(case) for case in settings["tasks"]],
                recipe=self.paper_with(recipe),
                seed=self.seed,
                checkpoint_dir=self.job.checkpoints(name),
            )

    def solved(self) -> jp.pinn.Solution | None:
        """A finished fit is read from its checkpoints."""
        if self.method == "zero":
            return None
        return jp.pinn.solve(
            self.problem,
            init=self.start(),
            recipe=self.recipe,
            seed=self.seed,
            checkpoint_dir=self.job.checkpoints(self.name),
            monitor=self.monitor(),
        )

    def monitor(self) -> Callable[[int, jp.pinn.Solution], None] | None:
        """The ablation's errors on the way go to a file, where a resumed run finds the earlier ones."""
        if self.method not in ABLATION or self.budget != "full":
            return None

        def record(step: int, solution: jp.pinn.Solution) -> None:
            self.errors_file.parent.mkdir(parents=True, exist_ok=True)
            with open(self.errors_file, "a") as file:
                print(step, self.family.scores(self.case, solution)["mae"], file=file)

        return record

    def measure(self, solution: jp.pinn.Solution | None) -> Figures:
        figures = self.family.scores(self.case, solution)
        if solution and self.monitor():
            compared, space = self.family.compared(self.case, solution), self.family.space
            figures["log_energy"] = jp.metrics.mean_log_energy(*compared, axis=space)
            figures["spectrum"] = _packed(jp.metrics.error_spectrum(*compared, axis=space))
            figures["curves"] = {name: _packed(curve) for name, curve in self.curves(solution).items()}
        return figures

    def curves(self, solution: jp.pinn.Solution) -> dict[str, Iterable[float]]:
        """Each loss is the median since the look before."""
        errors = dict(sorted(map(tuple, np.loadtxt(self.errors_file, ndmin=2))))
        steps = np.array(list(errors), int)
        terms = dict(solution.history)
        total, residual = terms.pop("loss"), terms.pop("residual")
        # Not the total less the residual, which rounds to zero in a collapsed run.
        data = np.sum(list(terms.values()), axis=0)
        losses = {"total loss": total, "data loss": data, "residual loss": residual}
        medians = {name: map(np.median, np.split(values, steps)[:-1]) for name, values in losses.items()}
        return {"step": steps, **medians, "mean absolute error": errors.values()}

    @property
    def errors_file(self) -> Path:
        return self.job.checkpoints(f"{self.name}-errors.txt")


def trains_at_once() -> bool:
    return jax.default_backend() != "cpu"


def cells_of(fits: Iterable[Fit]) -> list[Cell]:
    """On an accelerator, the first cell of the fits that share a recipe trains them all, by `vmap`."""
    groups: dict[str, list[Fit]] = {}
    listed = list({fit.name: fit for fit in fits}.values())
    for fit in listed:
        shared = trains_at_once() and fit.method not in ("default", "zero")
        groups.setdefault(_digest([fit.family.name, fit.settings]) if shared else fit.name, []).append(fit)
    group_of = {fit: tuple(group) for group in groups.values() for fit in group}
    return [Cell(fit.name, fit.settings, partial(_measure, fit, group_of[fit])) for fit in listed]


def over(fit: Fit, name: str, values: Iterable[Any]) -> list[Fit]:
    """The fit at each value of one of its fields."""
    return [replace(fit, **{name: value}) for value in values]


def finished(fits: Iterable[Fit]) -> list[Figures]:
    return [figures for fit in fits if (figures := fit.figures())]


def unpacked(text: str) -> np.ndarray:
    return np.array(text.split(), float)


def _packed(values: Iterable[float]) -> str:
    """On one line of a result file."""
    return " ".join(f"{value:.3g}" for value in values)


def _measure(fit: Fit, group: Sequence[Fit]) -> Figures:
    return fit.measure(fit.solved() if len(group) == 1 else _solved_together(group)[group.index(fit)])


@cache
def _solved_together(fits: Sequence[Fit]) -> list[jp.pinn.Solution]:
    name = f"lein_groups/{_digest([fit.name for fit in fits])}"
    with fits[0].job.lock(name):
        return jp.pinn.solve_many(
            [fit.problem for fit in fits],
            recipe=fits[0].recipe,
            init=[fit.start() for fit in fits],
            seed=[fit.seed for fit in fits],
            checkpoint_dir=fits[0].job.checkpoints(name),
            monitor=[fit.monitor() for fit in fits],
        )


def _digest(settings: Any) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]
