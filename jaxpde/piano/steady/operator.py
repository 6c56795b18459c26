"""A learned steady operator, as users call it, and its form in a save."""

import os
import warnings
from dataclasses import asdict, dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxpde.data import clouds
from jaxpde.data.resampling import is_even
from jaxpde.piano.data.scaling import Units, mean_where_known
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.forecaster import Params
from jaxpde.piano.predict.intervals import Calibration, check_coverage
from jaxpde.piano.predict.regridding import check_domain
from jaxpde.piano.steady import refining
from jaxpde.piano.steady.mapping import SteadyMap
from jaxpde.piano.steady.samples import SampleSet
from jaxpde.training import storage

KIND = "piano.operator"

# The factor by which a sample's count of points may lie beyond those in training. The slices of a much
# denser or sparser cloud hold other shares of its edges.
_OTHER_COUNTS = 1.25
# On a finer grid, opinions on a sample may differ by this multiple of the mean validation error, as the
# errors of single held-out samples do. Or by this share of how much the samples differ, whatever their level.
_MOST_DOUBT, _HARMLESS_DOUBT = 2.5, 1e-3
# How far past the training data's range a value may lie without a warning, as a share of that range.
_MARGIN = 0.25
_LEAST_SIGN = 1e-3


@dataclass(frozen=True)
class Report:
    """How training went. The errors are mean relative l2 errors of the held-out samples.

    Attributes:
        baseline_error: That of always answering with the mean of the training data.
        periodic: Whether each axis of space was taken to wrap round.
    """

    parameters: int
    steps: int
    best_step: int
    validation_error: float
    baseline_error: float
    periodic: tuple[bool, ...]


@dataclass(frozen=True)
class Seen:
    """What training saw: the range of each feature, the fewest and most points, and where the walls lie."""

    extremes: Float[np.ndarray, "2 features"]
    counts: np.ndarray
    walls: Float[np.ndarray, "axes 2"]


class LearnedOperator:
    """A map from what is given to what is wanted, in physical units. `learn_operator` and `jp.load` make one.

    Its calls take `given`, `points` and `grid` as `learn_operator` does. Only an operator whose samples each
    had their own points needs `points`. Samples that differ in length give a list.
    """

    def __init__(
        self, mapping: SteadyMap, weights: Params, seen: Seen, report: Report, calibration: Calibration | None
    ) -> None:
        self._map, self._weights, self._seen, self._calibration = mapping, weights, seen, calibration
        self.report = report

    def __call__(self, given: Any = None, *, points: Any = None, grid: Any = None) -> Any:
        """What is wanted, as (n, *space, channels).

        On a finer grid of the same domain it interpolates, and refuses if the result may be much worse than
        on its own grid.
        """
        samples = self._read(given, points, grid)
        return samples.as_given(self._physical(self._answers(samples)[0], samples))

    def interval(
        self, given: Any = None, *, coverage: float = 0.9, points: Any = None, grid: Any = None
    ) -> tuple[Any, Any]:
        """The lower and upper bounds that hold this share of true values, for samples like those held out."""
        check_coverage(coverage)
        if self._calibration is None:
            raise ValueError("This operator has no intervals, as its training did not end. Resume that.")
        samples = self._read(given, points, grid)
        middle, half = self._answers(samples, coverage)
        low, high = (samples.as_given(self._physical(middle + sign * half, samples)) for sign in (-1, 1))
        return low, high

    def function(self, given: Any = None, *, points: Any = None) -> Any:
        """The operator as pure JAX, for `jit`, `vmap` and `grad` in `given`. It takes no other grid."""
        samples, (of_given, of_wanted) = self._read(given, points, None, traced=True), self._map.units
        features = self._map.features(jnp.asarray(of_given.to_standard(samples.values)), samples.points)
        return samples.as_given(of_wanted.to_physical(self._map.answers(self._weights, features)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that `jp.load` opens."""
        own, calibration = self._map, self._calibration
        arrays = {
            "operator": self._weights,
            "units": {str(at): units._asdict() for at, units in enumerate(own.units)},
            "axes": {str(at): axis for at, axis in enumerate(own.axes or ())},
            "seen": asdict(self._seen),
            "calibration": calibration._asdict() if calibration else {},
        }
        optional = {"bounds": own.bounds, "points": own.points} | own.shape.probed(self._weights)
        arrays |= {name: array for name, array in optional.items() if array is not None}
        storage.write(
            path, KIND, {"architecture": own.shape.to_json(), "report": asdict(self.report)}, arrays
        )

    @classmethod
    def from_stored(cls, stored: storage.Stored, network: Any = None) -> "LearnedOperator":
        arrays = stored.arrays
        mapping = SteadyMap(
            Architecture.from_json(stored.description["architecture"]).with_module(arrays, network),
            (Units(**arrays["units"]["0"]), Units(**arrays["units"]["1"])),
            arrays.get("bounds"),
            arrays.get("points"),
            tuple(arrays.get("axes", {}).values()) or None,
        )
        report = Report(**storage.with_tuples(stored.description["report"]))
        calibration = Calibration(**arrays["calibration"]) if "calibration" in arrays else None
        return cls(mapping, jax.device_put(arrays["operator"]), Seen(**arrays["seen"]), report, calibration)

    def __repr__(self) -> str:
        shape = self._map.shape
        where = "points={} to {}".format(*self._seen.counts) if shape.moving else shape.where
        channels = f"given={len(shape.inputs)}, wanted={shape.features_written}"
        return f"LearnedOperator({where}, {channels}, backbone={shape.backbone!r})"

    def _read(self, given: Any, points: Any, grid: Any, traced: bool = False) -> SampleSet:
        own, shape = self._map, self._map.shape
        if any(
            isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((points, None if traced else given))
        ):
            raise ValueError(
                "jax.grad, jit and vmap go only through operator.function, and only by way of given."
            )
        if points is None and shape.moving:
            raise ValueError("In training each sample had its own points. Pass those of these as points=.")
        if points is not None and not shape.scattered:
            raise ValueError(f"This operator was trained on the grid {shape.grid}. Leave out points.")
        if grid is not None and own.axes is None:
            raise ValueError("This operator was trained without grid=, so has none to compare. Leave it out.")
        samples = SampleSet.of(given, points, grid)
        space, needed = samples.values.shape[1:-1], (*shape.grid, len(shape.inputs))
        is_finer = len(space) == len(shape.grid) and np.greater_equal(space, shape.grid).all()
        may_differ = shape.moving or (is_finer and not (traced or shape.scattered or shape.masked))
        if (*(shape.grid if may_differ else space), samples.values.shape[-1]) != needed:
            finer = (
                "" if shape.scattered or shape.masked or traced else ", or a finer grid of the same domain"
            )
            raise ValueError(
                f"given has the shape {samples.values.shape}, and the operator needs "
                f"(n, {', '.join(map(str, needed))}){finer}."
            )
        if not (shape.masked or isinstance(given, jax.core.Tracer)) and np.isnan(samples.values).any():
            raise ValueError("given holds NaN, and the training data held none. Fill the gaps.")
        if samples.points is not None:
            self._check_points(samples.points, samples.lengths)
        return samples

    def _check_points(self, points: np.ndarray, counts: np.ndarray) -> None:
        own, (fewest, most) = self._map, self._seen.counts
        for each in points.reshape(-1, *points.shape[-2:]) if own.points is not None else ():
            if fault := clouds.difference(each, own.points):  # type: ignore[arg-type]
                raise ValueError(
                    f"These are not the training data's points: {fault}. Give those, in their order."
                )
        if points.shape[-1] != own.shape.places:
            raise ValueError(
                f"The points have {points.shape[-1]} coordinates, and must have {own.shape.places}."
            )
        if (other := (counts < fewest / _OTHER_COUNTS) | (counts > most * _OTHER_COUNTS)).any():
            raise ValueError(
                f"Sample {other.argmax()} has {counts[other.argmax()]} points, and those in training had "
                f"{fewest} to {most}. Mesh it as they were meshed, or train on samples like it."
            )

    def _answers(self, samples: SampleSet, coverage: float | None = None) -> tuple[np.ndarray, Any]:
        """In standard units, with the half widths of their intervals if there is a `coverage`."""
        own, points = self._map, samples.points
        given = own.units[0].to_standard(samples.values)
        if own.shape.moving and (lacking := own.shape.grid[0] - given.shape[1]) > 0:  # one compilation serves
            given, points = (_padded(each, lacking) for each in (given, points))

        def answer(given: np.ndarray) -> np.ndarray:
            """With the half widths as more channels."""
            found = own.answers(self._weights, own.features(given, points))
            if coverage is None or self._calibration is None:
                return found
            widths = [
                self._calibration.half_widths(each[None], coverage)[0] for each in signs_of(given, found)
            ]
            return np.concatenate([found, widths], axis=-1, dtype=np.float32)

        self._warn_if_novel(given, points)
        count, ways = own.shape.features_written, self._ways(samples)
        if not ways:
            return tuple(np.split(answer(given), [count], axis=-1))  # type: ignore[return-value]
        opinions = np.array(refining.opinions(answer, given, ways, own.shape.periodic))
        (middle, half), opinions = (
            np.split(opinions[:-1].mean(axis=0), [count], axis=-1),
            opinions[..., :count],
        )
        self._check_agreement(np.array([own.errors(each, middle) for each in opinions]), given.shape[1:-1])
        return middle, coverage and np.abs(half) + np.abs(opinions - middle).max(axis=0)

    def _ways(self, samples: SampleSet) -> list[refining.Pairs]:
        """How the samples' grid may lie beside the operator's, unless it is the same."""
        shape, axes, space = self._map.shape, self._map.axes, samples.values.shape[1:-1]
        if axes is None or samples.axes is None:
            if shape.scattered or space == shape.grid:
                return []
            if not all(map(is_even, axes or ())):
                raise ValueError(
                    "The operator's grid is uneven, so another needs its coordinates. Pass grid=."
                )
            return refining.placements(space, shape.grid, self._seen.walls, shape.periodic)
        pairs = list(zip(samples.axes, axes, strict=True))
        if not any(clouds.difference(ours[:, None], theirs[:, None]) for ours, theirs in pairs):
            return []
        if shape.masked:
            raise ValueError("An operator that was trained with NaN takes no other grid. Give its own.")
        for axis, (pair, wraps) in enumerate(zip(pairs, shape.periodic, strict=True)):
            check_domain("grid", axis, *pair, wraps)
        return [pairs]

    def _check_agreement(self, doubts: Float[np.ndarray, "opinions n"], space: tuple[int, ...]) -> None:
        report = self.report
        if doubts.max() <= max(
            _MOST_DOUBT * report.validation_error, _HARMLESS_DOUBT * report.baseline_error
        ):
            return
        opinion, sample = np.unravel_index(doubts.argmax(), doubts.shape)
        cause = "the operator's grid is too coarse for its detail. Train on the finer grid"
        if opinion < len(doubts) - 1:
            cause = "it is not known where the walls lie between the points. Pass grid= in training and here"
        raise ValueError(
            f"On the grid {space}, the answer to sample {sample} is uncertain by {doubts.max():.2g}, and the "
            f"validation error on {self._map.shape.grid} is {report.validation_error:.2g}: {cause}."
        )

    def _warn_if_novel(self, given: np.ndarray, points: np.ndarray | None) -> None:
        least, most = self._seen.extremes
        found = self._map.features(given, points) if self._map.shape.moving else given
        margin, count = _MARGIN * (most - least) + 1e-5, found.shape[-1]
        beyond = (found < (least - margin)[:count]) | (found > (most + margin)[:count])
        if self._map.shape.moving:
            beyond &= self._map.there(found)
        if (novel := beyond.reshape(len(found), -1).any(axis=1)).any():
            warnings.warn(
                f"{novel.sum()} of {len(novel)} samples reach far beyond the range of the training data, so "
                "their answers may be poor. Check the units.",
                stacklevel=4,
            )

    def _physical(self, standard: np.ndarray, samples: SampleSet) -> np.ndarray:
        physical = self._map.units[1].to_physical(standard[:, : samples.values.shape[1]])
        return physical.astype(samples.values.dtype)


def signs_of(given: np.ndarray, answers: np.ndarray) -> Float[np.ndarray, "n *space c signs"]:
    """Of difficulty: the logarithms of sizes at each point and overall. None depends on the points' order."""
    space = tuple(range(1, answers.ndim - 1))

    def overall(values: np.ndarray, axes: tuple[int, ...] = space) -> np.ndarray:
        return np.expand_dims(np.sqrt(mean_where_known(values**2, axes)), axes)

    varying = answers - np.expand_dims(mean_where_known(answers, space), space)
    above = answers - np.fmin.reduce(answers, space, keepdims=True)
    sizes = (
        overall(given, (*space, given.ndim - 1)),
        overall(answers),
        overall(varying),
        np.abs(varying),
        above,
    )
    return np.log(
        np.nan_to_num(np.stack(np.broadcast_arrays(*sizes), axis=-1)) + _LEAST_SIGN, dtype=np.float32
    )


def _padded(array: Any, lacking: int) -> np.ndarray:
    return np.pad(array, [(0, 0)] * (array.ndim - 2) + [(0, lacking), (0, 0)], constant_values=np.nan)
