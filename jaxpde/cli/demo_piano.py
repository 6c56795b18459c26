"""The forecasting half of `jaxpde demo`: Burgers' equation under a force that the model is never told."""

import warnings
from pathlib import Path

import numpy as np

import jaxpde as jp
from jaxpde.plot import forecasts
from jaxpde.plot.canvas import save_figure

_WINDOW = 20


def run(folder: Path, progress: bool) -> list[Path]:
    """Train on E1, print the errors on new trajectories, and return the figures written."""
    from matplotlib.figure import Figure

    data = jp.datasets.generate("e1", n=1000, frames=200, seed=0)
    training, test = data[:800], data[800:]
    # An FNO trains in a fifth of the default backbone's time.
    recipe = jp.piano.Recipe(backbone="fno", steps=4000, encoder_steps=2000)
    model = jp.piano.fit(training, method="network", window=_WINDOW, recipe=recipe, progress=progress)

    history, truth = test.values[:, :_WINDOW], test.values[:, _WINDOW:]
    # Among so many ordinary histories, a few have a novelty above 1.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        predicted = model.forecast(history, frames=truth.shape[1])
    errors, persistence = (
        jp.metrics.relative_l2(guess, truth, axis=(2, 3)).mean(axis=1)
        for guess in (predicted, np.broadcast_to(history[:, -1:], truth.shape))
    )
    print(
        f"Burgers under a hidden force, {len(test)} new trajectories, {truth.shape[1]} frames ahead: "
        f"relative l2 error {errors.mean():.2%}; repeating the last frame gives {persistence.mean():.0%}."
    )

    forces = np.array(jp.datasets.E1_FORCES)[test.parameters["force"]]
    shown = np.argsort(errors)[len(errors) // 2]
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=(3, 4)).flat
    forecasts.forecast(predicted[shown, ..., 0], truth[shown, ..., 0], figure=top)
    top.suptitle(f"The median forecast: error {errors[shown]:.2%}, hidden force {forces[shown]}")
    forecasts.embedding(model.embed(history), forces, figure=bottom)
    bottom.suptitle("New trajectories by their hidden force, which training never saw as a label")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "forecast.png"
    save_figure(figure, path, dpi=110)
    return [path]
