"""What embeddings say about physics that you know for some trajectories. Needs the extra `analysis`.

Every function takes embeddings (n, d), from `Model.embed` or from anywhere else.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from jaxpde import metrics
from jaxpde.data.trajectories import real_array
from jaxpde.validation import check_count, install

__all__ = ["cluster_scores", "correlations", "probe_classes", "probe_values", "umap"]

_MOST_FOLDS = 5
_NEIGHBOURS, _MOST_NEIGHBOURS = 15, 200


def probe_classes(
    embeddings: ArrayLike, labels: ArrayLike, test_embeddings: ArrayLike, test_labels: ArrayLike
) -> float:
    """The accuracy on the test rows of a softmax regression, whose penalty the first rows choose."""
    (x, y), (test_x, test_y) = _standardised(
        _labelled(embeddings, labels), _labelled(test_embeddings, test_labels)
    )
    _check_varies(y)
    with _extra():
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import GridSearchCV
    regression = LogisticRegression(max_iter=2000)
    folds = min(np.unique(y, return_counts=True)[1].min(), _MOST_FOLDS)
    if folds > 1:
        regression = GridSearchCV(regression, {"C": [1, 0.1, 10, 100]}, cv=int(folds))
    # NumPy's and SciPy's threads would spin against each other between these small products.
    with threadpool_limits(1):
        return float(np.mean(regression.fit(x, y).predict(test_x) == test_y))


def probe_values(
    embeddings: ArrayLike, values: ArrayLike, test_embeddings: ArrayLike, test_values: ArrayLike
) -> float:
    """The relative l2 error on the test rows of a ridge regression, whose penalty the first rows choose."""
    (x, y), (test_x, test_y) = _standardised(
        _measured(embeddings, values), _measured(test_embeddings, test_values)
    )
    _check_varies(y)
    with _extra():
        from sklearn.linear_model import RidgeCV
    regression = RidgeCV(np.logspace(-4, 4, 9))
    return float(metrics.relative_l2(regression.fit(x, y).predict(test_x), test_y))


def cluster_scores(embeddings: ArrayLike, labels: ArrayLike, *, seed: int = 0) -> dict[str, float]:
    """How k-means, with one cluster for each label, divides the embeddings. 1 is the best of each score.

    "silhouette" is how distinct the clusters are. "adjusted_rand", "mutual_information" (normalised) and
    "fowlkes_mallows" are how well they agree with the labels.
    """
    x, y = _labelled(embeddings, labels)
    _check_varies(y)
    with _extra():
        from sklearn import cluster
        from sklearn import metrics as scores
    if (count := len(np.unique(y))) == len(y):
        raise ValueError("No two rows share a label. For a quantity, use correlations or probe_values.")
    found = cluster.KMeans(count, n_init=10, random_state=seed).fit_predict(x)
    return {
        "silhouette": float(scores.silhouette_score(x, found)) if np.ptp(found) else 0.0,
        "adjusted_rand": float(scores.adjusted_rand_score(y, found)),
        "mutual_information": float(scores.normalized_mutual_info_score(y, found)),
        "fowlkes_mallows": float(scores.fowlkes_mallows_score(y, found)),
    }


def umap(embeddings: ArrayLike, dimensions: int = 2, *, seed: int = 0) -> Float[np.ndarray, "n dimensions"]:
    """Coordinates in which neighbouring embeddings stay neighbours. Longer distances mean little."""
    x = _rows(embeddings)
    check_count("dimensions", dimensions)
    check_count("The number of embeddings", len(x), dimensions + 2)
    # On a line, points cannot pass each other, and with few neighbours UMAP tears a curve into pieces.
    wanted = int(np.clip(len(x) // 2, _NEIGHBOURS, _MOST_NEIGHBOURS)) if dimensions == 1 else _NEIGHBOURS
    with _extra():
        from umap import UMAP
    reducer = UMAP(
        min(wanted, len(x) - 1), dimensions, random_state=seed, n_jobs=1, compatibility_layout=True
    )
    return reducer.fit_transform(x).astype(float)


def correlations(coordinate: ArrayLike, values: ArrayLike) -> dict[str, float]:
    """The "rank" and "linear" correlation of one coordinate with a quantity, less their arbitrary sign.

    >>> round(correlations([4, 3, 2, 1], [1, 10, 100, 1000])["rank"], 6)
    1.0
    """
    from scipy.stats import pearsonr, spearmanr

    column = real_array("The coordinate", coordinate)
    x, y = _measured(column[:, None] if column.ndim == 1 else column, values)
    if x.shape[1] != 1:
        raise ValueError(f"Give one coordinate, as from umap(embeddings, 1), not the shape {x.shape}.")
    _check_varies(y)
    return {"rank": float(abs(spearmanr(x[:, 0], y)[0])), "linear": float(abs(pearsonr(x[:, 0], y)[0]))}


def _rows(embeddings: ArrayLike) -> np.ndarray:
    x = real_array("The embeddings", embeddings).astype(float)
    if x.ndim != 2 or not x.size or not np.isfinite(x).all():
        raise ValueError(f"The embeddings must be finite, with the shape (n, d); theirs is {x.shape}.")
    return x


def _labelled(embeddings: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    x, y = _rows(embeddings), np.asarray(labels)
    if y.shape != (len(x),):
        raise ValueError(f"Give one label or value for each of the {len(x)} embeddings, not {y.shape}.")
    if y.dtype.kind != "f":
        return x, y
    if not np.isfinite(y).all():
        raise ValueError("Some labels or values are NaN or infinite. Leave out their rows.")
    return x, y.astype(float).astype(str)  # scikit-learn refuses fractions as the names of classes


def _measured(embeddings: ArrayLike, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    x, y = _labelled(embeddings, real_array("The values", values))
    return x, y.astype(float)


def _standardised(*parts: tuple[np.ndarray, np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each part in the units of the first."""
    if len(widths := {x.shape[1] for x, _ in parts}) > 1:
        raise ValueError(f"The embeddings have the lengths {sorted(widths)}. Take all from one model.")
    with _extra():
        from sklearn.preprocessing import StandardScaler
    scaler = StandardScaler().fit(parts[0][0])
    return [(scaler.transform(x), y) for x, y in parts]


def _check_varies(y: np.ndarray) -> None:
    if len(np.unique(y)) < 2:
        raise ValueError("Every row has the same label or value. Give at least two different ones.")


@contextmanager
def _extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}. {install('analysis')}") from error
