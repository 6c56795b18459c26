"""How far a history lies from all that training saw, on a scale set by the validation data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.distance import cdist

from jaxpde.piano.data.scaling import latest, mean_where_known
from jaxpde.piano.predict.tiling import Tiling

# Trajectories in standard units, their known parameters, and their lengths if those differ.
Examples = tuple[Any, np.ndarray, Any]
# From windows and their known parameters to embeddings.
Embed = Callable[[np.ndarray, np.ndarray], np.ndarray]

_REFERENCES, _ADDED_REFERENCES, _CALIBRATIONS = 1024, 128, 256
_USUAL_SHARE = 0.98
# Levels are for gross faults, such as other units, so they get a wide berth.
_MARGINS = {"physics": 1.0, "levels": 2.0}


class View(NamedTuple):
    """Features of training windows, and the distance from them that few validation windows reach."""

    references: Float[np.ndarray, "count d"]
    limit: np.ndarray

    def scores(self, features: np.ndarray) -> np.ndarray:
        """The least distance from a reference, over the limit. Each reference may have its own limit."""
        parts = np.array_split(features, len(features) // 4096 + 1)
        return np.concatenate([(cdist(part, self.references) / self.limit).min(axis=1) for part in parts])


class Novelty(NamedTuple):
    """By "physics", which is the embedding or the known parameters, and by the "levels" of the values."""

    views: dict[str, View]

    @classmethod
    def of(cls, embed: Embed, window: int, training: Examples, validation: Examples) -> "Novelty":
        references = _sampled(embed, window, training, _REFERENCES)
        cases, known, _ = validation
        # A forecast may begin in a trajectory's transient start or at any later frame.
        starts = cases[:, :window]
        usual = features(starts, embed(starts, known)), _sampled(embed, window, validation, _CALIBRATIONS)
        views = {}
        for name, own in references.items():
            view = View(own, np.ones(()))
            reached = max(np.quantile(view.scores(each[name]), _USUAL_SHARE) for each in usual)
            # Few cases show little of the tail.
            limit = max(reached, 1e-3) * _MARGINS[name] * (1 + 1 / np.sqrt(len(cases)))
            views[name] = View(own, np.asarray(limit))
        return cls(views)

    def score(self, tiling: Tiling, windows: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        found = features(windows, embeddings)
        scores = np.max([view.scores(found[name]) for name, view in self.views.items()], axis=0)
        return tiling.by_trajectory(scores).mean(axis=1)

    def including(self, embed: Embed, window: int, examples: Examples) -> "Novelty":
        """A few examples cover their physics thinly, so each reaches half of the usual way to another."""
        added, views = _sampled(embed, window, examples, _ADDED_REFERENCES), {}
        for name, view in self.views.items():
            own, limits = added[name], np.broadcast_to(view.limit, len(view.references))
            spread = np.full(len(own), max(np.sqrt(own.var(axis=0).sum() / 2), limits.min()))
            views[name] = View(np.vstack([view.references, own]), np.append(limits, spread))
        return Novelty(views)


def features(windows: np.ndarray, embeddings: np.ndarray) -> dict[str, np.ndarray]:
    return {"levels": levels(windows)} | ({"physics": embeddings} if embeddings.shape[1] else {})


def levels(windows: np.ndarray) -> np.ndarray:
    """Each channel's mean, and the logarithms of its spread, roughness and rate of change."""
    last, axes = latest(windows), tuple(range(1, windows.ndim - 1))
    mean = mean_where_known(last, axes)
    parts = [last - np.expand_dims(mean, axes), *(np.diff(last, axis=a) for a in axes[1:]), windows - last]
    sizes = [np.log(mean_where_known(np.square(part, dtype=float), axes) + 1e-8) / 4 for part in parts]
    return np.hstack([mean, *sizes]).astype(np.float32)


def _sampled(embed: Embed, window: int, examples: Examples, count: int) -> dict[str, np.ndarray]:
    """The features of random windows, early ones more often."""
    values, known, lengths, generator = np.asarray(examples[0]), *examples[1:], np.random.default_rng(0)
    choices = values.shape[1] - window + 1
    count = min(count, len(values) * choices, max(4 * values.shape[1] * len(values) // window, 32))
    runs = np.resize(generator.permutation(len(values)), count)
    choices = choices if lengths is None else lengths[runs] - window + 1
    starts = (choices * generator.random(count) ** 3).astype(int)
    found = []
    for rows in np.array_split(np.arange(count), min(count * values[0, :window].size // 2**21 + 1, count)):
        windows = values[runs[rows, None], starts[rows, None] + np.arange(window)]
        found.append(features(windows, embed(windows, known[runs[rows]])))
    return {name: np.concatenate([part[name] for part in found]) for name in found[0]}
