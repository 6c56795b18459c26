"""LeIn-PINN's Figures 2, 5, 6 and 8 to 12: the learned start and GLO over seeds."""

import numpy as np
from matplotlib.figure import Figure

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, table
from experiments.lein import published
from experiments.lein.families import CONVECTION, HELMHOLTZ, Family
from experiments.lein.fits import Fit, cells_of, finished, over, unpacked
from experiments.lein.methods import ABLATION, METHODS

NAME = "lein_ablation"
CASES = {CONVECTION: published.BETAS, HELMHOLTZ: published.MODES}
HARD = {CONVECTION: 70, HELMHOLTZ: (6, 6)}
CURVES = ("total loss", "data loss", "residual loss", "mean absolute error")


def runs(job: Job, family: Family, case: object, method: str) -> list[Fit]:
    count = 5 if job.preset == "paper" else 3 if case == HARD[family] else 1
    return over(Fit(job, family, case, method), "seed", range(count))


def cells(job: Job) -> list[Cell]:
    return cells_of(
        fit for f, cases in CASES.items() for case in cases for m in ABLATION for fit in runs(job, f, case, m)
    )


def results(job: Job, family: Family, case: object) -> dict[str, list[Figures]]:
    found = {METHODS[method].title: finished(runs(job, family, case, method)) for method in ABLATION}
    return {title: figures for title, figures in found.items() if figures}


def draw(job: Job) -> None:
    curves, summary = Figure((14, 7), layout="constrained"), Figure((15, 7.5), layout="constrained")
    panels = zip(CASES.items(), curves.subfigures(2, 1), summary.subfigures(2, 3), strict=True)
    for (family, cases), in_time, (boxes, spectra, energies) in panels:
        if not (hard := results(job, family, HARD[family])):
            continue
        name = family.name.capitalize()
        histories = {
            title: [{key: unpacked(text) for key, text in run["curves"].items()} for run in found]
            for title, found in hard.items()
        }
        jp.plot.loss_curves(histories, CURVES, figure=in_time).suptitle(f"{name} {HARD[family]}")
        means = {t: np.mean([unpacked(run["spectrum"]) for run in found], 0) for t, found in hard.items()}
        jp.plot.spectra(means, figure=spectra).suptitle(f"{name} {HARD[family]}: spectrum, mean of the seeds")

        by_case = {str(case): results(job, family, case) for case in cases}
        errors = {t: {c: [run["mae"] for run in r[t]] for c, r in by_case.items() if t in r} for t in hard}
        jp.plot.box_plots(errors, figure=boxes).suptitle(f"{name}: mean absolute error")
        axes = energies.subplots()
        for title in hard:
            levels = [
                np.mean([run["log_energy"] for run in r[title]]) if title in r else np.nan
                for r in by_case.values()
            ]
            axes.plot(list(by_case), levels, "o-")
        axes.set_ylabel("mean log10 energy of the error")
        energies.suptitle(f"{name}: log-energy")
    job.save(curves, f"{NAME}-curves")
    job.save(summary, f"{NAME}-errors")


def report(job: Job) -> str:
    draw(job)
    rows = [
        [
            f"{family.name.capitalize()} {case}",
            title,
            ", ".join(f"{run['mae']:.4f}" for run in found),
            f"{np.median([run['mae'] for run in found]):.4f}",
            f"{np.mean([run['log_energy'] for run in found]):.1f}",
        ]
        for family, case in HARD.items()
        for title, found in results(job, family, case).items()
    ]
    return table(["Case", "Method", "Each seed", "Median", "Mean log-energy"], rows)


if __name__ == "__main__":
    main(__doc__, cells, report, one_per_core=True)
