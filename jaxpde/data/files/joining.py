"""Join each variable's files, in time or as more trajectories, and the variables as channels."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jaxpde.data import clouds, limits, ragged, times
from jaxpde.data.axes import SPACE
from jaxpde.data.files.levels import by_level, side_by_side
from jaxpde.data.files.pieces import FileVariable
from jaxpde.data.labels import Labels
from jaxpde.data.lazy import Concatenation, LazyArray
from jaxpde.data.trajectories import part_type

Parameters = dict[str, np.ndarray]
_ROWS = {"n": "runs", "t": "frames"}


def joined(
    given: Sequence[Sequence[FileVariable]], join: str | None
) -> tuple[LazyArray, Labels, Parameters, np.ndarray]:
    """The values, their labels, the parameters, and the frames of each trajectory."""
    levels = [by_level(pieces, join) for pieces in given]
    variables = [group for groups, _ in levels for group in groups]
    leader = max(variables, key=lambda pieces: sum(letter in pieces[0].variable.dims for letter in "nttxyz"))
    sizes = leader[0].variable.sizes
    space = {letter: sizes[letter] for letter in SPACE if letter in sizes}
    for groups, _ in levels:
        for pieces in groups:
            for piece in pieces:
                _check_grid(piece, leader[0])
                _check_same_units(piece, groups[0][0])
                _check_same_channels(piece, pieces[0])
    along = join or _direction(leader)
    main, stamps = _series(leader, along, leader)

    series = []
    for pieces in variables:
        own, own_stamps = (main, stamps) if pieces is leader else _series(pieces, along, leader)
        dimensions = pieces[0].variable.dims
        if len(pieces) == 1 and along not in dimensions and len(leader) > 1 and _is_alone(pieces, levels):
            own = replace(own, **{_ROWS[along]: 0 * getattr(main, _ROWS[along])})
        same_times = stamps is None or own_stamps is None or np.array_equal(own_stamps, stamps)
        alike = "t" not in dimensions or np.array_equal(_lengths(own, along), _lengths(main, along))
        if (len(own.runs), len(own.frames)) != (len(main.runs), len(main.frames)) or not (
            same_times and alike
        ):
            raise ValueError(
                f"{_name(pieces[0])} and {_name(leader[0])} differ in their trajectories or times. "
                "Give files that cover the same for each variable and level."
            )
        series.append(own)

    quantities, coordinates = side_by_side([labels for _, labels in levels])
    labels = replace(
        leader[0].labels,
        quantities=quantities,
        coordinates=coordinates,
        times=stamps,
        attributes=_agreed([piece.labels for pieces in variables for piece in pieces]),
    )
    parameters = leader[0].parameters
    if along == "n":
        shared = [name for name in parameters if all(name in piece.parameters for piece in leader)]
        parameters = {name: np.concatenate([piece.parameters[name] for piece in leader]) for name in shared}
    dtype = np.result_type(*{part_type("", piece.variable.dtype) for pieces in variables for piece in pieces})
    return LazyArray(series, space, dtype), labels, parameters, _lengths(main, along)


def _lengths(series: Concatenation, along: str) -> np.ndarray:
    frames = len(series.frames)
    each = [min(piece.sizes.get("t", frames), frames) if along == "n" else frames for piece in series.pieces]
    return np.array(each)[series.runs[:, 0]]


def _is_alone(
    pieces: Sequence[FileVariable], levels: Sequence[tuple[list[list[FileVariable]], Labels]]
) -> bool:
    """Whether this is a variable's only level, so that its one file can stand for all."""
    return any(len(groups) == 1 and groups[0] is pieces for groups, _ in levels)


def _agreed(labels: Sequence[Labels]) -> dict:
    """The global attributes that no two files give differently."""
    found, disputed = dict[str, object](), set[str]()
    for own in labels:
        disputed |= {
            name for name, value in own.attributes.items() if str(found.setdefault(name, value)) != str(value)
        }
    return {name: value for name, value in found.items() if name not in disputed}


def _direction(pieces: Sequence[FileVariable]) -> str:
    """Files follow each other in time if their times do. Otherwise each holds trajectories of its own."""
    stamps = [piece.labels.times for piece in pieces if piece.labels.times is not None]
    if len(stamps) < max(len(pieces), 2) or len({times.is_dated(own) for own in stamps}) > 1:
        return "n"
    if any(own.ndim > 1 for own in stamps):
        return "n"
    counted_alike = len({piece.labels.time_attributes.get("units") for piece in pieces}) == 1
    if counted_alike and all(own[0] == stamps[0][0] for own in stamps):
        return "n"
    if not times.is_dated(stamps[0]) and ("n" in pieces[0].variable.dims or all(map(_starts_afresh, stamps))):
        return "n"
    remedy = 'Give join="t" if they are one series, or join="n" if each holds trajectories of its own.'
    if not counted_alike:
        raise ValueError(f"{pieces[0].file} and the other files count time in different units. {remedy}")
    order = sorted(range(len(pieces)), key=lambda number: stamps[number].min())
    for before, after in pairwise(order):
        if stamps[after].min() <= stamps[before].max():
            raise ValueError(
                f"{pieces[before].file} and {pieces[after].file} overlap in time, "
                f"from {times.shown(stamps[after].min())}. {remedy}"
            )
    return "t"


def _starts_afresh(stamps: np.ndarray) -> bool:
    """At zero, or one step after it."""
    if stamps.dtype.kind not in "iuf" or len(stamps) < 2:
        return False
    return bool(stamps[0] == 0 or np.isclose(stamps[1], 2 * stamps[0], rtol=1e-4, atol=0))


def _series(
    pieces: Sequence[FileVariable], along: str, leader: Sequence[FileVariable]
) -> tuple[Concatenation, np.ndarray | None]:
    beside = {other.file: other for other in reversed(leader)}

    def size(piece: FileVariable, letter: str) -> int:
        return piece.variable.sizes.get(letter) or beside.get(piece.file, leader[0]).variable.sizes.get(
            letter, 1
        )

    across = "t" if along == "n" else "n"
    width, counts = max(size(piece, across) for piece in pieces), [size(piece, along) for piece in pieces]
    short = [piece for piece in pieces if size(piece, across) != width]
    if short and along == "t":
        raise ValueError(
            f"{short[0].file} has {size(short[0], across)} runs and another file has {width}. "
            "The parts of a series must hold the same trajectories."
        )
    limits.check_count(
        f"{pieces[0].file}, with the others,", width * sum(counts), "frames in all", limits.MOST_FRAMES
    )
    rows = {along: _rows(counts), across: _rows([width])}
    stamps = _times(pieces, along, counts, width)
    comparable = len({piece.labels.time_attributes.get("units") for piece in pieces}) == 1
    if stamps is not None and stamps.ndim == 1 and comparable and not short:
        order = np.unique(stamps, return_index=True)[1]
        # A date that two files share is one frame, where numbers may just start again in each file.
        if len(order) == len(stamps) or (along == "t" and times.is_dated(stamps)):
            rows["t"], stamps = rows["t"][order], stamps[order]
    channels = math.prod(pieces[0].labels.quantities[0].components.values())
    return Concatenation([piece.variable for piece in pieces], rows["n"], rows["t"], channels), stamps


def _rows(counts: Sequence[int]) -> np.ndarray:
    """Each entry's piece, and its index there."""
    return np.column_stack(
        [np.repeat(np.arange(len(counts)), counts), np.concatenate([*map(np.arange, counts)])]
    )


def _times(
    pieces: Sequence[FileVariable], along: str, counts: Sequence[int], width: int
) -> np.ndarray | None:
    stamps = [own for piece in pieces if (own := piece.labels.times) is not None]
    if len(stamps) < len(pieces):
        return None
    # A run may start at its own date, but its steps must be counted as the others' are.
    units = {piece.labels.time_attributes.get("units", "").partition(" since ")[0] for piece in pieces} - {""}
    if len({times.kind(own) for own in stamps}) > 1 or (along == "n" and len(units) > 1):
        warnings.warn(
            f"{pieces[0].file} and the other files count time in different units or calendars, so their "
            "times are left out. Check that their steps are the same.",
            stacklevel=2,
        )
        return None
    if along == "t":
        each = [np.broadcast_to(own, (width, own.shape[-1])) for own in stamps]
        return np.concatenate(stamps if all(own.ndim == 1 for own in stamps) else each, axis=-1)
    stamps = [
        own if own.shape[-1] == width else ragged.padded_times(list(np.atleast_2d(own)), width)
        for own in stamps
    ]
    if all(own.ndim == 1 for own in stamps) and (shared := times.once_if_alike(np.stack(stamps))).ndim == 1:
        return shared
    return np.concatenate([np.broadcast_to(own, (n, width)) for own, n in zip(stamps, counts, strict=True)])


def _check_grid(piece: FileVariable, leader: FileVariable) -> None:
    cloud, first = piece.labels.cloud, leader.labels.cloud
    if cloud and (fault := clouds.difference(cloud.points, first.points) if first else "one is on a grid"):
        raise ValueError(
            f"The points change between {_name(leader)} and {_name(piece)}: {fault}. "
            "Interpolate all to one set."
        )
    for letter in filter(piece.variable.dims.__contains__, SPACE):
        sizes = [each.variable.sizes.get(letter) for each in (piece, leader)]
        ours, theirs = (each.labels.along(each.labels.dimensions.get(letter, "")) for each in (piece, leader))
        if sizes[0] != sizes[1] or not _agree(ours, theirs):
            raise ValueError(
                f"{_name(piece)} and {_name(leader)} lie on different grids: their "
                f"{piece.labels.dimensions[letter]} differs in its length or values. Put them on one grid."
            )
    for name, own in piece.labels.coordinates.items():  # such as latitudes on a curved grid
        other = leader.labels.coordinates.get(name, own)
        is_map = own is not other and own.ndim > 1 and own.sizes == other.sizes
        if is_map and not _agree(own.transpose(*other.dims).values, other.values):
            raise ValueError(f"{_name(piece)} and {_name(leader)} differ in {name}. Put them on one grid.")


def _check_same_units(piece: FileVariable, first: FileVariable) -> None:
    (ours,), (theirs,) = piece.labels.quantities, first.labels.quantities
    units = {own.attributes["units"] for own in (ours, theirs) if "units" in own.attributes}
    if len(units) > 1:
        raise ValueError(f"{_name(piece)} and {_name(first)} have the units {sorted(units)}. Convert one.")


def _check_same_channels(piece: FileVariable, first: FileVariable) -> None:
    layouts = [
        ([*each.labels.channels()], {d for d in each.variable.dims if d in set(SPACE)})
        for each in (piece, first)
    ]
    if layouts[0] != layouts[1]:
        raise ValueError(
            f"{_name(piece)} and {_name(first)} differ in their axes or channels. Leave one out."
        )


def _agree(ours: np.ndarray | None, theirs: np.ndarray | None) -> bool:
    if ours is None or theirs is None or ours.dtype.kind not in "iuf":
        return True
    return np.allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(np.nan_to_num(theirs)).max(), equal_nan=True)


def _name(piece: FileVariable) -> str:
    return f"{piece.labels.quantities[0].name} in {piece.file}"
