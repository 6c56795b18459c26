"""The second part of `jaxpde demo`: Helmholtz (6, 6) from a Xavier start and from a learned one."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import jaxpde as jp
from jaxpde.plot.canvas import save_figure

# Learned on (1, 1) to (1, 5). To remake it:
#   python -m experiments.lein_helmholtz --save-start jaxpde/cli/starts/helmholtz
START = Path(__file__).parent / "starts" / "helmholtz"


def run(folder: Path, progress: bool, steps: int = 8000) -> list[Path]:
    """Fit the paper's network twice on one budget, print the errors, and return the figures written."""
    from matplotlib.figure import Figure

    problem, start = jp.equations.helmholtz(a1=6, a2=6), jp.load(START)
    recipe = replace(start.recipe, steps=steps, points=500, boundary_points=250)
    x, y = np.meshgrid(np.linspace(-1, 1, 256), np.linspace(-1, 1, 256))
    exact = jp.equations.helmholtz_solution(x, y, 6, 6)
    panels = {}
    for label, init in ("Ordinary PINN", None), ("From a learned start", start):
        found = jp.pinn.solve(problem, init=init, recipe=recipe, progress=progress)(x=x, y=y)["u"]
        title = f"{label}: MAE {np.abs(found - exact).mean():.2g}"
        print(f"Helmholtz (6, 6), {steps} Adam steps. {title}")
        panels[title] = found
    panels["Exact"] = exact

    figure = Figure(figsize=(11, 3.6), layout="compressed")
    row = figure.subplots(1, len(panels), sharey=True)
    for axes, (title, values) in zip(row, panels.items(), strict=True):
        image = axes.imshow(values, extent=(-1, 1, -1, 1), origin="lower", vmin=-1, vmax=1, cmap="RdBu_r")
        axes.set(title=title, xlabel="x")
    row[0].set_ylabel("y")
    figure.colorbar(image, ax=row)
    figure.suptitle(f"Helmholtz (6, 6): one network, {steps} Adam steps, two starts")
    path = folder / "helmholtz.png"
    save_figure(figure, path, dpi=110)
    return [path]
