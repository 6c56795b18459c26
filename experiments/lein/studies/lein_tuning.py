"""Each method's weight on the residual, from the same tries on a case outside the tables."""

from experiments.cells import Cell, Job, main, table
from experiments.lein.families import CONVECTION, HELMHOLTZ, INVERSE_WAKE, Family
from experiments.lein.fits import Fit, cells_of, finished
from experiments.lein.methods import METHODS, TUNED, WEIGHTS

FAMILIES = (CONVECTION, HELMHOLTZ, INVERSE_WAKE)


def tries(job: Job, family: Family, method: str) -> list[Fit]:
    return [
        Fit(job, family, family.validation, method, "tuning", variant=f"weight{weight:g}", weight=weight)
        for weight in WEIGHTS[family.kind]
    ]


def cells(job: Job) -> list[Cell]:
    return cells_of(fit for family in FAMILIES for method in TUNED for fit in tries(job, family, method))


def report(job: Job) -> str:
    def errors(family: Family, method: str) -> str:
        found = [figures["mae"] for figures in finished(tries(job, family, method))]
        return ", ".join(f"**{mae:.4f}**" if mae == min(found) else f"{mae:.4f}" for mae in found)

    header = [
        f"{f.kind.capitalize()} {f.validation}: {', '.join(f'{w:g}' for w in WEIGHTS[f.kind])}"
        for f in FAMILIES
    ]
    rows = [[METHODS[method].title, *(errors(family, method) for family in FAMILIES)] for method in TUNED]
    return table(["Method", *header], rows)


if __name__ == "__main__":
    main(__doc__, cells, report, one_per_core=True)
