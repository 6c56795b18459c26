"""The parts of trajectories in which each frame follows the last by one time step."""

from dataclasses import dataclass, replace

import numpy as np

from jaxpde.data import ragged, times
from jaxpde.data.resampling import evenly
from jaxpde.data.trajectories import Trajectories, labelled, labels_of

RESAMPLE = "pass resample=True (--resample)"


@dataclass(frozen=True)
class Stretches:
    """Each has its trajectory, its first frame there, and its number of frames."""

    runs: np.ndarray
    firsts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def whole(cls, lengths: np.ndarray) -> "Stretches":
        return cls(np.arange(len(lengths)), np.zeros(len(lengths), int), np.asarray(lengths))

    @classmethod
    def of(cls, what: str, data: Trajectories, step: float | None) -> "Stretches":
        """A skipped frame ends a stretch. A step that is no whole number of `step` is refused."""
        if not (step and has_times(data)):
            return cls.whole(data.lengths)
        if different := times.different_steps(data.times):
            raise ValueError(f"{different} Use each alone, or {RESAMPLE}.")
        found, rows = [], np.broadcast_to(labels_of(data).times, data.values.shape[:2])  # type: ignore[arg-type]
        for run, (row, length) in enumerate(zip(rows, data.lengths, strict=True)):
            counts = times.steps_of(row[:length], step, labels_of(data).time_units)
            if not counts.all():
                frame = int(counts.argmin())
                raise ValueError(
                    f"{what} has uneven time steps: in trajectory {run}, {times.shown(row[frame])} at frame "
                    f"{frame} is followed by {times.shown(row[frame + 1])}, and the usual step is "
                    f"{times.shown(times.usual_step(row[:length]))}. Cut it there, or {RESAMPLE}."
                )
            edges = np.array([0, *np.flatnonzero(counts > 1) + 1, length])
            found.append(np.stack([np.full(len(edges) - 1, run), edges[:-1], np.diff(edges)]))
        return cls(*np.hstack(found))

    def __len__(self) -> int:
        return len(self.runs)

    def fill(self, shape: tuple[int, ...]) -> bool:
        """Whether they are all the trajectories of an array of this shape, each of them whole."""
        return len(self) == shape[0] and bool((self.lengths == shape[1]).all())

    def of_runs(self, chosen: np.ndarray) -> "Stretches":
        """Those of some trajectories, in rising order, which are then numbered from 0."""
        own = self._where(np.isin(self.runs, chosen))
        return replace(own, runs=np.searchsorted(chosen, own.runs))

    def between(self, firsts: np.ndarray, ends: np.ndarray) -> "Stretches":
        """Cut to a range of frames for each trajectory."""
        first = np.maximum(self.firsts, firsts[self.runs])
        end = np.minimum(self.firsts + self.lengths, ends[self.runs])
        return Stretches(self.runs, first, end - first).at_least(1)

    def at_least(self, frames: int) -> "Stretches":
        return self._where(self.lengths >= frames)

    def at_most(self, frames: int, overlap: int) -> "Stretches":
        """With each longer one as several that overlap."""
        found = []
        for run, first, length in zip(self.runs, self.firsts, self.lengths, strict=True):
            spare = max(length - frames, 0)
            offsets = np.linspace(0, spare, -(-spare // (frames - overlap)) + 1).astype(int) if spare else [0]
            found += [(run, first + offset, length - spare) for offset in offsets]
        return Stretches(*np.array(found).T)

    def _where(self, kept: np.ndarray) -> "Stretches":
        return Stretches(self.runs[kept], self.firsts[kept], self.lengths[kept])


def has_times(data: Trajectories) -> bool:
    stamps = data.times
    if stamps is None or stamps.shape[-1] < 2:
        return False
    return bool(times.is_dated(stamps) or stamps.dtype.kind in "iufm")


def time_step(data: Trajectories) -> float | None:
    """The usual one, as `times.elapsed` counts, if the data has times that advance."""
    if not has_times(data):
        return None
    steps = np.sort(np.diff(times.elapsed(np.asarray(data.times), labels_of(data).time_units)), axis=None)
    step = float(steps[(len(steps) - 1) // 2])
    return step if np.isfinite(step) and step else None


def clock_of(data: Trajectories, run: int, frame: int) -> int:
    """The time steps from a trajectory's start to one of its frames, with those that were skipped."""
    if not (frame and (step := time_step(data))):
        return int(frame)
    stamps = np.broadcast_to(np.asarray(data.times), data.values.shape[:2])[run, : frame + 1]
    return int(times.steps_of(stamps, step, labels_of(data).time_units).sum())


def evenly_stepped(data: Trajectories, step: float | None, last: int | None = None) -> Trajectories:
    """Interpolated to every `step`: from each first frame on, or the `last` so many frames up to each end."""
    if not (step and has_times(data)):
        return data
    labels, rows = labels_of(data), np.broadcast_to(np.asarray(data.times), data.values.shape[:2])
    runs, stamps = zip(
        *(
            evenly(np.asarray(data.values[run, :length]), rows[run, :length], step, labels.time_units, last)
            for run, length in enumerate(data.lengths)
        ),
        strict=True,
    )
    values, lengths = ragged.padded(runs), np.array([len(run) for run in runs])
    labels = replace(labels, times=ragged.padded_times(stamps, values.shape[1]))
    return labelled(values, labels, data.parameters, lengths)
