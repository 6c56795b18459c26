"""How often a fit collapses with GLO and without it, over ten seeds on the hardest convection speed."""

import numpy as np
from scipy.stats import fisher_exact

from experiments.cells import Cell, Job, main, table
from experiments.lein import published
from experiments.lein.families import CONVECTION
from experiments.lein.fits import Fit, cells_of, finished, over
from experiments.lein.methods import AS_SHIPPED, METHODS

BETA = published.BETAS[-1]
# A sixth of the error of predicting zero. A fit above it has not carried the wave to the last time.
COLLAPSED = 0.1


def fits(job: Job, method: str) -> list[Fit]:
    return over(
        Fit(job, CONVECTION, BETA, method, "reduced"), "seed", range(1 if job.preset == "smoke" else 10)
    )


def cells(job: Job) -> list[Cell]:
    pairs = zip(*(fits(job, method) for method in AS_SHIPPED), strict=True)
    return cells_of(fit for pair in pairs for fit in pair)


def report(job: Job) -> str:
    rows, counts = [], []
    for method in AS_SHIPPED:
        errors = np.array([figures["mae"] for figures in finished(fits(job, method))])
        counts.append([np.sum(errors > COLLAPSED), np.sum(errors <= COLLAPSED)])
        each = ", ".join(f"{error:.4f}" for error in errors)
        rows.append([METHODS[method].title, f"{counts[-1][0]} of {len(errors)}", each])
    chance = f"Fisher's exact test gives p = {fisher_exact(counts).pvalue:.2f} for the difference."
    return f"{table([f'Convection, beta = {BETA}', 'Collapsed', 'Each seed'], rows)}\n\n{chance}"


if __name__ == "__main__":
    main(__doc__, cells, report, one_per_core=True)
