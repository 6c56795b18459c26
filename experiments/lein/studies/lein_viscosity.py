"""The viscosity of fast wakes and its standard error, by the default recipe with nothing set."""

import time
from functools import partial

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, table
from experiments.lein import published
from experiments.lein.families import INVERSE_WAKE
from experiments.lein.methods import default_budget

NAME = "lein_viscosity"


def changes(job: Job) -> dict:
    return default_budget(job.preset, INVERSE_WAKE.kind) if job.preset == "smoke" else {}


def measure(job: Job, reynolds: int) -> Figures:
    problem, began = INVERSE_WAKE.problem(reynolds), time.process_time()
    solution = jp.pinn.solve(problem, recipe=jp.pinn.Recipe(**changes(job)))
    return {
        "minutes": (time.process_time() - began) / 60,
        "converged": solution.report.converged,
        "found": solution.coefficients["viscosity"] * reynolds,
        "standard_error": solution.standard_errors["viscosity"] * reynolds,
        **INVERSE_WAKE.scores(reynolds, solution),
    }


def cells(job: Job) -> list[Cell]:
    cases = published.REYNOLDS[: 1 if job.preset == "smoke" else None]
    settings = {"recipe": changes(job), "seed": 0}
    return [Cell(f"{NAME}/re{case}", settings, partial(measure, job, case)) for case in cases]


def report(job: Job) -> str:
    rows = [
        [
            str(reynolds),
            f"{own['found']:.3f} ± {own['standard_error']:.3f}",
            f"{100 * own['advection']:.3f}",
            f"{100 * own['l2']:.2f}",
            "yes" if own["converged"] else "no",
            f"{own['minutes']:.1f}",
        ]
        for reynolds in published.REYNOLDS
        for own in job.figures([f"{NAME}/re{reynolds}"])
    ]
    errors = ["Advection's error, %", "Pressure's relative L2, %"]
    return table(["Re", "Viscosity times Re", *errors, "Converged", "Minutes"], rows)


if __name__ == "__main__":
    main(__doc__, cells, report, one_per_core=True)
