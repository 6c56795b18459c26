"""LeIn-PINN's Figures 1, 3, 4 and 7: solutions and loss landscapes, from each kind of start."""

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, table
from experiments.lein import wakes
from experiments.lein.families import CONVECTION, HELMHOLTZ, INVERSE_WAKE
from experiments.lein.fits import Fit
from experiments.lein.methods import METHODS
from jaxpde.pinn import diagnostics

NAME = "lein_fields"
STARTS = ("dynamic", "lein")


def pair(fit: Fit) -> dict[str, tuple[Fit, jp.pinn.Solution]]:
    fits = [replace(fit, method=method) for method in STARTS]
    return {METHODS[each.method].title: (each, each.solved()) for each in fits}


def draw_maps(figure: Figure, across: dict, maps: dict[str, np.ndarray], rows: int = 1) -> None:
    """Maps over the two coordinates `across`. The last three, a truth and two fits, share colours."""
    limit = np.abs(list(maps.values())[-3]).max()
    grid = figure.subplots(rows, 3, squeeze=False).ravel()
    for number, (axes, (title, values)) in enumerate(zip(grid, maps.items(), strict=True), start=-len(maps)):
        colours = {"vmin": -limit, "vmax": limit, "cmap": "RdBu_r"} if number >= -3 else {}
        figure.colorbar(axes.pcolormesh(*map(np.ravel, across.values()), values.T, **colours), ax=axes)
        axes.set(title=title, **dict(zip(("xlabel", "ylabel"), across, strict=True)))


def solutions(fit: Fit) -> Figures:
    grid, truth = fit.family.truth(fit.case)
    figure = Figure((12, 3.3), layout="constrained")
    fitted = {title: solution(**grid)["u"] for title, (_, solution) in pair(fit).items()}
    draw_maps(figure, grid, {f"{fit.family.name.capitalize()} {fit.case}": truth} | fitted)
    fit.job.save(figure, f"{NAME}-{fit.family.name}")
    return {}


def pressures(fit: Fit) -> Figures:
    wake = wakes.load(fit.case)
    frame = len(wake.t) // 2
    u, v = wake.u[frame], wake.v[frame]
    vorticity = np.gradient(v, wake.x, axis=0) - np.gradient(u, wake.y, axis=1)
    compared = {title: fit.family.compared(fit.case, s) for title, (_, s) in pair(fit).items()}
    maps = {f"Vorticity at Re {fit.case}": vorticity, "u": u, "v": v}
    maps["Pressure"] = next(iter(compared.values()))[1][frame]
    maps |= {title: predicted[frame] for title, (predicted, _) in compared.items()}
    figure = Figure((12, 5.6), layout="constrained")
    draw_maps(figure, {"x": wake.x, "y": wake.y}, maps, rows=2)
    fit.job.save(figure, f"{NAME}-wake")
    return {}


def landscapes(fit: Fit) -> Figures:
    figure, curvatures = Figure((12, 7), layout="constrained"), {}
    steps = 3 if fit.job.preset == "smoke" else 31
    for panel, (title, (own, solution)) in zip(figure.subfigures(2, 1), pair(fit).items(), strict=True):
        found = [
            diagnostics.landscape(own.problem, solution, part, radius=0.5, steps=steps, recipe=own.recipe)
            for part in diagnostics.PARTS
        ]
        label = f"{fit.family.name.capitalize()} {fit.case}, {title}"
        jp.plot.landscapes(found, figure=panel).suptitle(label)
        curvatures[label] = [float(one.eigenvalues[0]) for one in found]
    fit.job.save(figure, f"{NAME}-{fit.family.name}-landscapes")
    return curvatures


def cells(job: Job) -> list[Cell]:
    drawn = (
        (solutions, Fit(job, CONVECTION, 70, "lein")),
        (solutions, Fit(job, HELMHOLTZ, (6, 6), "lein")),
        (pressures, Fit(job, INVERSE_WAKE, 1000, "lein", "wake")),
        (landscapes, Fit(job, CONVECTION, 70, "lein")),
        (landscapes, Fit(job, HELMHOLTZ, (5, 5), "lein")),
    )
    return [
        Cell(
            f"{NAME}/{fit.family.name}-{draw.__name__}",
            {method: replace(fit, method=method).settings for method in STARTS} | {"case": fit.case},
            partial(draw, fit),
        )
        for draw, fit in drawn
    ]


def report(job: Job) -> str:
    found = job.figures(cell.name for cell in cells(job))
    rows = [[label, *(f"{v:,.0f}" for v in values)] for each in found for label, values in each.items()]
    return table(["Largest Hessian eigenvalue", *(part.capitalize() for part in diagnostics.PARTS)], rows)


if __name__ == "__main__":
    main(__doc__, cells, report, one_per_core=True)
