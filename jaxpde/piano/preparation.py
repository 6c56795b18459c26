"""What `fit` learns of its data before any training: the split, units, periodic axes and conserved sums."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import jax
import numpy as np

from jaxpde.data.lazy import LazyArray, blocks
from jaxpde.data.statistics import Statistics
from jaxpde.data.trajectories import Trajectories
from jaxpde.piano.data import checks, periodicity, seen
from jaxpde.piano.data.conservation import Conserved
from jaxpde.piano.data.known import KnownParameter, encode
from jaxpde.piano.data.layout import check_step, layout_of, trained_step
from jaxpde.piano.data.pools import VALUES_PER_POOL
from jaxpde.piano.data.scaling import Units, separated
from jaxpde.piano.data.splitting import Split, split
from jaxpde.piano.data.stretches import Stretches, clock_of, time_step
from jaxpde.piano.steppers.dmd import Runs
from jaxpde.piano.train.stages import Drawn
from jaxpde.training.checkpoints import fingerprint

_VALUES_JUDGED = 2**21
# For a linear map: the most frames that it reads, and the fewest runs that share them.
_MOST_FRAMES, _FEWEST_RUNS = 2**14, 12


@dataclass(frozen=True)
class Choices:
    """How the data is to be read. `digest` is for checkpoints."""

    window: int
    tile: tuple[int, ...] | None
    parameters: tuple[str, ...]
    inputs: tuple[int, ...]
    periodic: periodicity.Stated
    standardize: bool
    seed: int
    digest: bool
    even: bool


@dataclass(frozen=True)
class Prepared:
    """`cases` are those of `parts` in standard units. `identity` is what a checkpoint knows the data by."""

    parts: Split
    units: Units
    extremes: np.ndarray
    known: tuple[KnownParameter, ...]
    draw: Callable[[int], Drawn]
    cases: np.ndarray
    known_of_cases: np.ndarray
    known_of_longest: np.ndarray
    stretches: Stretches
    seen: np.ndarray
    periodic: tuple[bool, ...]
    may_wrap: bool
    masked: bool
    conserved: Conserved
    identity: dict[str, str]


def prepared(data: Trajectories, validation: Trajectories | None, how: Choices) -> Prepared:
    def cut(what: str, own: Trajectories, step: float | None) -> tuple[np.ndarray, Stretches]:
        return own.values, Stretches.of(what, own, step)

    training, held_out = cut("The data", data, time_step(data)), None
    if validation is not None:
        check_step("The validation data", validation, layout := layout_of(data))
        held_out = cut(
            "The validation data", validation, trained_step(validation, layout) or time_step(validation)
        )
    parts = split(training, how.window, held_out, how.tile)
    statistics, digested, frames_seen = _read_through(parts, how.digest)
    checks.check_training(statistics, parts, data)
    known = tuple(KnownParameter.of(name, data.parameters[name]) for name in how.parameters)
    encoded, of_cases = (encode(known, own.parameters, len(own)) for own in (data, validation or data))
    units = Units.of(statistics, how.standardize)

    identity = (
        {"data": fingerprint((digested, parts.cases.values, data.points)), "told": fingerprint(encoded)}
        if how.digest
        else {}
    )

    @lru_cache(maxsize=1)
    def draw(number: int) -> Drawn:
        pieces, runs, lengths = parts.pool.draw(units, how.seed, number)
        return jax.device_put(pieces), encoded[parts.runs[runs]], lengths

    sample = np.asarray(draw(0)[0])
    if not parts.pool.rotate:  # there is no other round, so the copy in physical units can go
        blank = np.broadcast_to(np.float32(0), parts.training.shape)
        parts, digested = replace(parts, pool=replace(parts.pool, values=blank)), blank
    frames = sample[:64, :: max(sample.shape[1] // 16, 1)].reshape(-1, *sample.shape[2:])
    frames = frames[:: max(frames.size // _VALUES_JUDGED, 1)]
    periodic = periodicity.settled(how.periodic, separated(frames, how.inputs)[0])
    return Prepared(
        parts,
        units,
        units.to_standard(np.stack([statistics.least, statistics.most])),
        known,
        draw if parts.pool.rotate else lambda number: draw(0),
        units.to_standard(parts.cases.values),
        of_cases[parts.cases.runs],
        of_cases[parts.longest.runs],
        training[1],
        frames_seen,
        periodic,
        all(periodic) or periodicity.may_wrap(how.periodic, separated(frames, how.inputs)[0]),
        bool(statistics.missing or parts.cases.have_gaps),
        Conserved.of(sample, statistics, units, periodic, how.inputs, how.even and how.tile is None),
        identity,
    )


def runs_of(data: Trajectories, found: Prepared, window: int, held_out: bool) -> Runs:
    """What a linear map learns from: the training frames, and those that are `held_out` too if so asked."""
    parts, own = found.parts, found.stretches
    if parts.pool.grid != data.values.shape[2:-1]:
        pieces, _, lengths = found.draw(0)
        ends = np.broadcast_to(pieces.shape[1] if lengths is None else lengths, len(pieces))
        return [(0, piece[:end]) for piece, end in zip(np.asarray(pieces), ends, strict=True)]
    if not held_out:
        ends = np.zeros(len(data), int)
        ends[parts.runs] = parts.ends
        own = own.between(0 * ends, ends)
    own, runs = own.at_least(window + 1), Runs()
    spare = min(VALUES_PER_POOL // math.prod(data.values.shape[2:]), _MOST_FRAMES)
    most = max(spare // min(len(own), _FEWEST_RUNS), 3 * window)
    for row in np.random.default_rng(0).permutation(len(own)):
        run, count = own.runs[row], min(own.lengths[row], most)
        first = own.firsts[row] + (0 if parts.many_trajectories else own.lengths[row] - count)
        runs.append(
            (clock_of(data, run, first), found.units.to_standard(data.values[run, first : first + count]))
        )
        if (spare := spare - count) <= 0:
            break
    return runs


def _read_through(parts: Split, digest: bool) -> tuple[Statistics, np.ndarray, np.ndarray]:
    """In one pass: the statistics, what a checkpoint knows the data by, and the frames' digests."""
    training, digests, frames = parts.training, [], seen.digests([parts.cases.values, parts.longest.values])
    statistics = Statistics(training.shape)
    for run, frame, block in blocks(training, parts.ends):
        statistics.add(run, frame, block)
        frames = seen.remembered(frames, seen.digests([block]))
        if digest and isinstance(training, LazyArray):
            digests.append(fingerprint(block))
    return statistics, np.array(digests, "S") if isinstance(training, LazyArray) else training, frames
