"""A check of trajectories for the faults that spoil training unnoticed."""

from dataclasses import dataclass

import numpy as np

from jaxpde.data import times
from jaxpde.data.labels import Labels
from jaxpde.data.lazy import Values, blocks
from jaxpde.data.statistics import Statistics


@dataclass(frozen=True, repr=False)
class Inspection:
    """What `Trajectories.inspect` found. Frames are listed as (trajectory, frame).

    Attributes:
        repeated_frames: Those equal to an earlier one of their trajectory.
        empty_frames: Those with no value at all.
        uneven_steps: The frames after which time takes an unusual step.
        repeated_ends: The space axes whose last point repeats the first.
        missing, infinite: The counts of NaN and of infinite values.
    """

    repeated_frames: list[tuple[int, int]]
    empty_frames: list[tuple[int, int]]
    uneven_steps: list[int]
    repeated_ends: list[str]
    missing: int
    infinite: int
    text: str

    def __repr__(self) -> str:
        return self.text


def inspect(values: Values, labels: Labels, lengths: np.ndarray) -> Inspection:
    statistics, repeated = Statistics(values.shape), []
    seen: dict[int, set[int]] = {}
    ends = {name: _AxisEnds(axis) for axis, name in enumerate(labels.space, start=2) if not labels.cloud}
    for first_run, first_frame, block in blocks(values, lengths):
        statistics.add(first_run, first_frame, block)
        seen = {run: seen.get(run, set()) for run in range(first_run, first_run + len(block))}
        for run, frame in np.ndindex(block.shape[:2]):
            if (digest := hash(block[run, frame].tobytes())) in seen[first_run + run]:
                repeated.append((first_run + run, first_frame + frame))
            seen[first_run + run].add(digest)
        for pair in ends.values():
            pair.add(block)
    repeated = sorted(set(repeated) - set(statistics.empty_frames))
    uneven = times.uneven_steps(labels.times).tolist()
    different = times.different_steps(labels.times)
    closed = [name for name, pair in ends.items() if pair.repeat(np.max(statistics.most - statistics.least))]
    faults = [
        *_gaps(statistics, int(lengths.sum()) * values[0, 0].size),
        *_at_frames("Repeated frames", repeated),
        *_uneven(labels.times, uneven),
        *([f"{different} Training needs resample=True."] if different else []),
        *(
            f"Repeated end point: the last {name} equals the first. If it is periodic, drop one."
            for name in closed
        ),
    ]
    lines = _description(values, labels, statistics)
    if lengths.min() < lengths.max():
        lines.insert(1, f"The trajectories have {lengths.min()} to {lengths.max()} frames.")
    lines = [*lines, *(faults or ["No faults found."])]
    found = repeated, statistics.empty_frames, uneven, closed, statistics.missing, statistics.infinite
    return Inspection(*found, "\n".join(lines))


class _AxisEnds:
    """The two ends of an axis. If they are equal only because they are held fixed, their slopes differ."""

    def __init__(self, axis: int) -> None:
        self.axis, self.largest = axis, np.zeros(4)

    def add(self, block: np.ndarray) -> None:
        if block.shape[self.axis] < 4:
            return
        first, second, before_last, last = (block.take(at, self.axis) for at in (0, 1, -2, -1))
        with np.errstate(invalid="ignore"):
            parts = first - last, np.diff(first, axis=1), second - first, second + before_last - 2 * first
            self.largest = np.fmax(self.largest, [np.fmax.reduce(abs(p), None, initial=0) for p in parts])

    def repeat(self, spread: float) -> bool:
        apart, motion, slope, kink = self.largest
        return bool(apart <= 1e-6 * spread and (motion > 1e-6 * spread or kink < 0.1 * slope))


def _description(values: Values, labels: Labels, statistics: Statistics) -> list[str]:
    lines = [f"Shape (n, t, *space, c): {values.shape}, {values.dtype}, {values.nbytes / 1e6:,.1f} MB"]
    axes = {labels.dimensions["t"]: labels.times} | {name: labels.along(name) for name in labels.space}
    for name, own in axes.items():
        if own is not None and own.dtype.kind not in "SU" and not isinstance(own.flat[0], str):
            name, own = (f"{name} of trajectory 0", own[0]) if own.ndim > 1 else (name, own)
            step = f" in steps of {times.shown(times.usual_step(own))}" if len(own) > 1 else ""
            lines.append(f"{name}: {times.shown(own[0])} to {times.shown(own[-1])}{step}")
    for name, own in labels.cloud.columns.items() if labels.cloud else ():
        lines.append(f"{name}: {own.min():.6g} to {own.max():.6g}, at {len(own):,} points")
    columns = statistics.least, statistics.most, statistics.mean, statistics.deviation
    for (name, units), least, most, mean, deviation in zip(labels.channels().items(), *columns, strict=True):
        found = f"{least:.6g} to {most:.6g}, mean {mean:.6g}, deviation {deviation:.3g}"
        lines.append(f"{name}{f' ({units})' if units else ''}: {found if least <= most else 'no values'}")
    return lines


def _gaps(statistics: Statistics, size: int) -> list[str]:
    lines = []
    if statistics.missing:
        lines.append(
            f"Missing values (NaN): {statistics.missing:,} of {size:,}. In a frame, "
            f"{statistics.always_missing.sum():,} cells are always missing and "
            f"{(statistics.ever_missing & ~statistics.always_missing).sum():,} at times."
        )
    if statistics.infinite:
        lines.append(f"Infinite values: {statistics.infinite:,}. Replace them with NaN.")
    return lines + _at_frames("Gaps, as frames with no values", statistics.empty_frames)


def _at_frames(fault: str, frames: list[tuple[int, int]]) -> list[str]:
    return [f"{fault}: {len(frames):,}, first in trajectory {run}, frame {at}." for run, at in frames[:1]]


def _uneven(stamps: np.ndarray | None, frames: list[int]) -> list[str]:
    if stamps is None or not frames:
        return []
    stamps = next(row for row in np.atleast_2d(stamps) if frames[0] in times.uneven_steps(row))
    steps = np.diff(stamps)
    return [
        f"Uneven time steps, or gaps: {len(frames):,}, first after frame {frames[0]} "
        f"({times.shown(stamps[frames[0]])}). Steps run from {times.shown(steps.min())} "
        f"to {times.shown(steps.max())}."
    ]
