"""What two data sets can disagree on though their shapes are equal: names, units, spacing and time step."""

import warnings
from typing import Any

import numpy as np

from jaxpde.data import clouds, times
from jaxpde.data.trajectories import Trajectories, has_labels, labels_of
from jaxpde.piano.data.stretches import RESAMPLE, has_times, time_step

# It is saved as JSON, but for the array "cloud". Any entry may be absent, since arrays have no labels and
# older saves have fewer.
Layout = dict[str, Any]

_SPACING_TOLERANCE = 0.01


def layout_of(data: Trajectories) -> Layout:
    if not has_labels(data):
        return {}
    labels = labels_of(data)
    axes = {name: labels.along(name) for name in labels.space}
    found = {
        "channels": labels.channels(),
        "variables": [one.name for one in labels.quantities],
        "space": labels.space,
        "rising": {name: bool(own[-1] > own[0]) for name, own in axes.items() if own is not None},
        "points": [None if own is None else own.tolist() for own in points_of(data)],
    }
    if data.points is not None:
        found["cloud"] = data.points
    if step := time_step(data):
        shown = times.shown(np.ravel(times.usual_step(np.asarray(data.times)))[0])
        units = "" if times.kind(np.asarray(data.times)) != "number" else labels.time_units.split(" since")[0]
        found["step"] = {"size": step, "unit": _unit(data), "shown": f"{shown} {units}".strip()}
    return found


def points_of(data: Trajectories) -> list[np.ndarray | None]:
    """Along each axis of space, where its coordinates are numbers."""
    axes = [labels_of(data).along(name) for name in labels_of(data).space]
    return [None if own is None or own.dtype.kind not in "iuf" else own.astype(float) for own in axes]


def cell_widths(data: Trajectories) -> tuple[float, ...]:
    """Relative to the first axis. Without coordinates, cells are taken as square."""
    axes = points_of(data)
    if any(own is None or len(own) < 2 for own in axes):
        return (1.0,) * len(axes)
    widths = [float(np.abs(np.diff(np.asarray(own))).mean()) for own in axes]
    return tuple(round(width / widths[0], 6) for width in widths) if min(widths) > 0 else (1.0,) * len(axes)


def trained_step(data: Trajectories, trained: Layout) -> float | None:
    """The training data's time step as `times.elapsed` counts for `data`, if the two can be compared."""
    if not (has_times(data) and (step := trained.get("step"))):
        return None
    if (step["unit"] is None) == (_unit(data) is None):
        return step["size"]
    # Only one side names its unit. Plain numbers are then taken to be in that of the other.
    own, theirs = _unit(data), step["unit"]
    return None if 0 in (own, theirs) else step["size"] / (theirs or 1) * (own or 1)


def check_layout(what: str, data: Trajectories, trained: Layout, spacing: bool = True) -> None:
    given = layout_of(data)
    if data.points is not None:
        if "cloud" not in trained:
            raise ValueError(f"{what} lies at points, and the training data on a grid. Give that grid.")
        if fault := clouds.difference(data.points, trained["cloud"]):
            raise ValueError(
                f"{what} is not at the training data's points: {fault}. Give those, in their order."
            )
    for part in "channels", "space":
        ours, theirs = list(given.get(part, ())), list(trained.get(part, ()))
        if ours != theirs and sorted(ours) == sorted(theirs):
            raise ValueError(f"{what} has the order {ours}, and the training data had {theirs}. Reorder it.")
    for name, units in given.get("channels", {}).items():
        if units and (before := trained.get("channels", {}).get(name)) not in (None, "", units):
            warnings.warn(f"{what} has {name} in {units}, and the training data had {before}.", stacklevel=5)
    for name, rising in given.get("rising", {}).items():
        if trained.get("rising", {}).get(name, rising) != rising:
            raise ValueError(f"{what} runs along {name} the other way than the training data. Reverse it.")
    if spacing:
        _check_spacing(what, given, trained)


def check_step(what: str, data: Trajectories, trained: Layout) -> None:
    """Of the usual step. Single steps are checked where the data is cut into stretches."""
    if (step := trained_step(data, trained)) and (own := time_step(data)):
        tolerance = 0.11 if times.is_dated(np.asarray(data.times)) else 0.01
        counts = times.steps_of(np.atleast_2d(data.times)[0], step, labels_of(data).time_units)  # type: ignore[arg-type]
        if abs(own / step - 1) > tolerance and np.median(counts) != 1:
            raise ValueError(
                f"{what} has a time step of {layout_of(data)['step']['shown']}, and the training data had "
                f"{trained['step']['shown']}. Give frames at that step, or {RESAMPLE}."
            )


def _check_spacing(what: str, given: Layout, trained: Layout) -> None:
    for name, *both in zip(
        given.get("space", ()), given.get("points", ()), trained.get("points", ()), strict=False
    ):
        if any(points is None or len(points) < 2 for points in both):
            continue
        ours, theirs = (np.abs(np.diff(points)) for points in both)
        # A model of tiles takes other grids, in which each cell must be like one of its own.
        wanted = theirs if len(ours) == len(theirs) else np.clip(ours, theirs.min(), theirs.max())
        rounding = 2 * np.spacing(np.float32(np.abs(both[0]).max()))
        excess = np.abs(ours - wanted) - _SPACING_TOLERANCE * wanted - np.minimum(rounding, 0.1 * wanted)
        if excess[at := excess.argmax()] > 0:
            raise ValueError(
                f"{what} has a spacing of {ours[at]:.4g} along {name}, at {both[0][at]:.4g}, and the "
                f"training data had {wanted[at]:.4g}. Check the units. For another grid of the same "
                f"domain, {RESAMPLE} to a forecast."
            )
        if len(ours) == len(theirs) and abs(both[0][0] - both[1][0]) > theirs.max() / 2:
            warnings.warn(
                f"{what} starts at {name} = {both[0][0]:.4g}, and the training data at {both[1][0]:.4g}. "
                "The model takes it to be the same place.",
                stacklevel=6,
            )


def _unit(data: Trajectories) -> float | None:
    """The seconds in a unit of its times: 0 for dates and durations, and None if that is not known."""
    return (
        times.seconds_in(labels_of(data).time_units) if times.kind(np.asarray(data.times)) == "number" else 0
    )
