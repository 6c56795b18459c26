"""LeIn-PINN's Tables 7 to 10, on convection: R3 from its start, its choice of tasks, and longer baselines."""

from dataclasses import replace

from experiments.cells import Cell, Job, main, table
from experiments.lein import published
from experiments.lein.families import CONVECTION
from experiments.lein.fits import Fit, cells_of, over
from experiments.lein.methods import METHODS
from experiments.lein.rows import error_row, seeds


def rows(job: Job) -> dict[str, list[Fit]]:
    def fit(method: str, **changes: object) -> Fit:
        return Fit(job, CONVECTION, None, method, "reduced", **changes)

    recipe = fit("lein").recipe
    longer = {"variant": "longer", "changes": {"steps": recipe.steps + recipe.meta_steps}}
    fits = {METHODS[method].title: fit(method) for method in ("lein", "dynamic", "r3")}
    fits["7: R3 from the learned start"] = fit("r3-learned")
    for k in 2, 4:
        fits[f"8: LeIn-PINN, {k} tasks a step"] = fit("lein", variant=f"k{k}", changes={"tasks_per_step": k})
    for first in 10, 15:
        tasks = tuple(range(first, first + 25, 5))
        fits[f"9: LeIn-PINN, tasks {first} to {tasks[-1]}"] = replace(
            fit("lein"), variant=f"from{first}", tasks=tasks
        )
    for method in "curriculum", "r3":
        fits[f"10: {METHODS[method].title}, with the meta-steps added"] = fit(method, **longer)
    return {title: over(one, "case", published.HARD_BETAS) for title, one in fits.items()}


def cells(job: Job) -> list[Cell]:
    return cells_of(each for fits in rows(job).values() for fit in fits for each in seeds(fit))


def report(job: Job) -> str:
    lines = [
        error_row(title, fits, published.TABLES_7_TO_10[fits[0].method, fits[0].variant])
        for title, fits in rows(job).items()
    ]
    return table(["Convection, beta", *map(str, published.HARD_BETAS), "Mean"], lines)


if __name__ == "__main__":
    main(__doc__, cells, report, one_per_core=True)
