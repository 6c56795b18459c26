"""LeIn-PINN's Tables 1 and 2: every method on convection and Helmholtz, and the interpolation tasks."""

from experiments.cells import Cell, Job, main, table
from experiments.lein import published
from experiments.lein.families import CONVECTION, HELMHOLTZ
from experiments.lein.fits import Fit, cells_of, finished
from experiments.lein.methods import METHODS, TABULATED
from experiments.lein.rows import error_row, seeds

# Each table's heading, family, cases, budget and published errors.
TABLES = (
    ("Convection, beta", CONVECTION, published.BETAS, "full", published.TABLE_1),
    ("Helmholtz, (a1, a2)", HELMHOLTZ, published.MODES, "full", published.TABLE_2),
    ("Interpolation, beta", CONVECTION, published.INTERPOLATED_BETAS, "tuning", {}),
)


def cells(job: Job) -> list[Cell]:
    return cells_of(
        fit
        for _, family, cases, budget, _ in TABLES
        for case in cases
        for method in TABULATED
        for fit in seeds(Fit(job, family, case, method, budget))
    )


def report(job: Job) -> str:
    tables = []
    for heading, family, cases, budget, theirs in TABLES:
        rows = [
            error_row(METHODS[m].title, [Fit(job, family, case, m, budget) for case in cases], theirs.get(m))
            for m in TABULATED
            if any(finished(seeds(Fit(job, family, case, m, budget))) for case in cases)
        ]
        tables.append(table([heading, *map(str, cases), "Mean"], rows))
    return "\n\n".join(tables)


if __name__ == "__main__":
    main(__doc__, cells, report, one_per_core=True)
