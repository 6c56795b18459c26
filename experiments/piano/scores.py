"""The paper's measures of forecasts and of embeddings."""

import numpy as np

import jaxpde as jp
from experiments.cells import Figures
from experiments.piano.presets import WINDOW
from experiments.piano.runs import TEST, TRAINING, Run
from jaxpde.piano import Model, analysis

ERRORS = ("training_l2", "training_linf", "future_l2", "future_linf")
CLUSTER_SCORES = {
    "silhouette": "Silhouette",
    "adjusted_rand": "Adjusted Rand",
    "mutual_information": "Mutual information",
    "fowlkes_mallows": "Fowlkes-Mallows",
}


def forecast_errors(model: Model, test: jp.Trajectories, training_frames: int) -> Figures:
    """Of one free rollout from the first window."""
    truth = test.values[:, WINDOW:]
    return rollout_errors(model.forecast(test[:, :WINDOW], frames=truth.shape[1]), truth, training_frames)


def rollout_errors(forecast: np.ndarray, truth: np.ndarray, training_frames: int) -> Figures:
    end = training_frames - WINDOW
    # As in the authors' code: l2 is along the first space axis alone, and in 1-D l-inf spans time too.
    over = (1, 2) if truth.ndim == 4 else (2, 3)
    errors = {}
    for domain, frames in {"training": slice(end), "future": slice(end, None)}.items():
        pair = forecast[:, frames], truth[:, frames]
        if not truth[:, frames].size:
            continue
        errors[f"{domain}_l2"] = float(jp.metrics.relative_l2(*pair, axis=2).mean())
        errors[f"{domain}_linf"] = float(jp.metrics.relative_linf(*pair, axis=over).mean())
    return errors


def hidden_value(data: jp.Trajectories) -> np.ndarray:
    """The class in 1-D, or the logarithm of the viscosity."""
    known = data.parameters
    return np.log10(known["viscosity"]) if "viscosity" in known else next(iter(known.values()))


def probe(run: Run, training: np.ndarray, test: np.ndarray) -> float:
    """From rows for the run's training and test data: the accuracy in 1-D, or the relative error in 2-D."""
    known, test_known = (hidden_value(run.data(part)) for part in (TRAINING, TEST))
    fitted = analysis.probe_classes if np.issubdtype(known.dtype, np.integer) else analysis.probe_values
    return fitted(training, known, test, test_known)


def embeddings(run: Run, model: Model) -> list[np.ndarray]:
    """Of the first window of the training and of the test data."""
    return [model.embed(run.data(part)[:, :WINDOW]) for part in (TRAINING, TEST)]


def umap_record(embedded: np.ndarray, values: np.ndarray, dimensions: int) -> dict[str, str]:
    """Columns to draw, each as one line of text, which keeps a result file short."""
    columns = {"value": values, **dict(zip("xy", analysis.umap(embedded, dimensions).T, strict=False))}
    return {name: " ".join(f"{number:.5g}" for number in column) for name, column in columns.items()}


def umap_columns(record: dict[str, str]) -> dict[str, np.ndarray]:
    return {name: np.array(line.split(), float) for name, line in record.items()}
