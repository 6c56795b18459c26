"""What `fit` learns of its data before any training: the split, units, periodic axes and conserved sums."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import jax
import numpy as np

from jaxpde.data.lazy import LazyArray, blocks
from jaxpde.data.statistics import Statistics
from jaxpde.data.trajectories import Trajectories
from jaxpde.piano.data import checks, periodicity
from jaxpde.piano.data.conservation import Conserved
from jaxpde.piano.data.known import KnownParameter, encode
from jaxpde.piano.data.layout import check_step, layout_of, trained_step
from jaxpde.piano.data.scaling import Units, separated
from jaxpde.piano.data.splitting import Split, split
from jaxpde.piano.data.stretches import Stretches, time_step
from jaxpde.piano.train.stages import Drawn
from jaxpde.training.checkpoints import fingerprint

_VALUES_JUDGED = 2**21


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
    periodic: tuple[bool, ...]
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
    statistics, digested = _read_through(parts, how.digest)
    checks.check_training(statistics, parts, data)
    known = tuple(KnownParameter.of(name, data.parameters[name]) for name in how.parameters)
    encoded, of_cases = (encode(known, own.parameters, len(own)) for own in (data, validation or data))
    units = Units.of(statistics, how.standardize)

    identity = (
        {"data": fingerprint((digested, parts.cases.values)), "told": fingerprint(encoded)}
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
        periodic,
        bool(statistics.missing or parts.cases.have_gaps),
        Conserved.of(sample, statistics, units, periodic, how.inputs, tiled=how.tile is not None),
        identity,
    )


def _read_through(parts: Split, digest: bool) -> tuple[Statistics, np.ndarray]:
    """In one pass, the statistics and what a checkpoint knows the data by: itself, or its blocks' digests."""
    training, digests = parts.training, []
    statistics = Statistics(training.shape)
    for run, frame, block in blocks(training, parts.ends):
        statistics.add(run, frame, block)
        if digest and isinstance(training, LazyArray):
            digests.append(fingerprint(block))
    return statistics, np.array(digests, "S") if isinstance(training, LazyArray) else training
