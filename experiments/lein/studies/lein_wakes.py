"""LeIn-PINN's Table 3: the pressure, and in the inverse problem the coefficients, of cylinder wakes."""

import numpy as np

from experiments.cells import Cell, Job, main, table
from experiments.lein import published
from experiments.lein.families import FORWARD_WAKE, INVERSE_WAKE, Family
from experiments.lein.fits import Fit, cells_of
from experiments.lein.methods import METHODS, TABULATED
from experiments.lein.rows import beside, error_row, mean_error, seeds

REYNOLDS = np.array(published.REYNOLDS)


def fits(job: Job, family: Family, method: str) -> list[Fit]:
    return [Fit(job, family, reynolds, method, "wake") for reynolds in published.REYNOLDS]


def cells(job: Job) -> list[Cell]:
    rows = (fits(job, family, method) for family in (INVERSE_WAKE, FORWARD_WAKE) for method in TABULATED)
    return cells_of(each for row in rows for fit in row for each in seeds(fit))


def report(job: Job) -> str:
    def percent(fractions: np.ndarray) -> str:
        return ", ".join("-" if np.isnan(f) else f"{100 * f:.{1 if f < 0.1 else 0}f}" for f in fractions)

    forward, inverse, coefficients = [], [], []
    for method in TABULATED:
        title, own = METHODS[method].title, fits(job, INVERSE_WAKE, method)
        pressure, advection, viscosity = np.transpose(published.TABLE_3.get(method, np.full((3, 3), np.nan)))
        forward.append(error_row(title, fits(job, FORWARD_WAKE, method), None))
        ours = {
            score: np.array([mean_error(f, score) for f in own]) for score in ("l2", "advection", "viscosity")
        }
        inverse.append([*error_row(title, own, list(pressure)), percent(ours["l2"])])
        coefficients.append(
            [
                title,
                percent(ours["advection"]),
                percent(ours["viscosity"]),
                beside(ours["advection"].mean(), advection.mean()),
                beside((ours["viscosity"] / REYNOLDS).mean(), viscosity.mean()),
            ]
        )
    cases = [*map(str, REYNOLDS), "Mean"]
    absolute = ["Advection, mean absolute", "Viscosity, mean absolute"]
    return "\n\n".join(
        [
            table(["Inverse: pressure, Re", *cases, "Relative L2, %"], inverse),
            table(["Inverse: coefficients", "Advection, %", "Viscosity, %", *absolute], coefficients),
            table(["Forward: pressure, Re", *cases], forward),
        ]
    )


if __name__ == "__main__":
    main(__doc__, cells, report, one_per_core=True)
