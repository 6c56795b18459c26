"""Join each variable's files, in time or as more trajectories, and the variables as channels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jaxpde.data import times
from jaxpde.data.axes import SPACE
from jaxpde.data.files.choosing import Piece
from jaxpde.data.labels import Labels
from jaxpde.data.lazy import Lazy, Series
from jaxpde.data.trajectories import real_type

Parameters = dict[str, np.ndarray]


def joined(variables: Sequence[Sequence[Piece]], join: str | None) -> tuple[Lazy, Labels, Parameters]:
    leader = max(variables, key=lambda pieces: sum(letter in pieces[0].variable.dims for letter in "nttxyz"))
    sizes = leader[0].variable.sizes
    space = {letter: sizes[letter] for letter in SPACE if letter in sizes}
    for pieces in variables:
        for piece in pieces:
            _check_grid(piece, leader[0])
            _check_same_quantity(piece, pieces[0])
    along = join or _direction(leader)
    main, stamps = _series(leader, along, leader)

    series = []
    for pieces in variables:
        own, own_stamps = _series(pieces, along, leader)
        dimensions = pieces[0].variable.dims
        if len(pieces) == 1 and along not in dimensions and len(leader) > 1:
            own = replace(own, **{_ROWS[along]: 0 * getattr(main, _ROWS[along])})
        same_times = stamps is None or own_stamps is None or np.array_equal(own_stamps, stamps)
        if (len(own.runs), len(own.frames)) != (len(main.runs), len(main.frames)) or not same_times:
            raise ValueError(
                f"{_name(pieces[0])} and {_name(leader[0])} differ in their trajectories or times. "
                "Give files that cover the same for each variable."
            )
        series.append(own)

    labels = replace(
        leader[0].labels,
        quantities=tuple(pieces[0].labels.quantities[0] for pieces in variables),
        coordinates={k: own for pieces in variables for k, own in pieces[0].labels.coordinates.items()},
        times=stamps,
    )
    parameters = leader[0].parameters
    if along == "n":
        shared = [name for name in parameters if all(name in piece.parameters for piece in leader)]
        parameters = {name: np.concatenate([piece.parameters[name] for piece in leader]) for name in shared}
    dtype = np.result_type(*(real_type("", piece.variable.dtype) for pieces in variables for piece in pieces))
    return Lazy(series, space, dtype), labels, parameters


_ROWS = {"n": "runs", "t": "frames"}


def _direction(pieces: Sequence[Piece]) -> str:
    """Files follow each other in time if their times do. Otherwise each holds trajectories of its own."""
    stamps = [piece.labels.times for piece in pieces if piece.labels.times is not None]
    if len(stamps) < max(len(pieces), 2) or len({times.is_dated(own) for own in stamps}) > 1:
        return "n"
    counted_alike = len({piece.labels.time_attributes.get("units") for piece in pieces}) == 1
    if counted_alike and all(own[0] == stamps[0][0] for own in stamps):
        return "n"
    if "n" in pieces[0].variable.dims and not times.is_dated(stamps[0]):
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


def _series(pieces: Sequence[Piece], along: str, leader: Sequence[Piece]) -> tuple[Series, np.ndarray | None]:
    def size(piece: Piece, letter: str) -> int:
        beside = next((other for other in leader if other.file == piece.file), leader[0])
        return piece.variable.sizes.get(letter) or beside.variable.sizes.get(letter, 1)

    across = "t" if along == "n" else "n"
    for piece in pieces:
        if size(piece, across) != size(pieces[0], across):
            raise ValueError(
                f"{pieces[0].file} has {size(pieces[0], across)} {_ROWS[across]} and {piece.file} has "
                f'{size(piece, across)}. Give files of equal length, or join="{across}".'
            )
    rows = {
        along: np.array([(number, i) for number, own in enumerate(pieces) for i in range(size(own, along))]),
        across: np.array([(0, i) for i in range(size(pieces[0], across))]),
    }
    timed = [piece.labels.times for piece in (pieces if along == "t" else pieces[:1])]
    known = [own for own in timed if own is not None]
    stamps = np.concatenate(known) if len(known) == len(timed) else None
    comparable = len({piece.labels.time_attributes.get("units") for piece in pieces}) == 1
    if stamps is not None and comparable:
        order = np.unique(stamps, return_index=True)[1]
        # A date that two files share is one frame, where numbers may just start again in each file.
        if len(order) == len(stamps) or (along == "t" and times.is_dated(stamps)):
            rows["t"], stamps = rows["t"][order], stamps[order]
    channels = int(np.prod(list(pieces[0].labels.quantities[0].components.values())))
    variables = [piece.variable for piece in pieces]
    return Series(variables, rows["n"].reshape(-1, 2), rows["t"].reshape(-1, 2), channels), stamps


def _check_grid(piece: Piece, leader: Piece) -> None:
    for letter in filter(piece.variable.dims.__contains__, SPACE):
        sizes = [each.variable.sizes.get(letter) for each in (piece, leader)]
        ours, theirs = (each.labels.along(each.labels.dimensions.get(letter, "")) for each in (piece, leader))
        if sizes[0] != sizes[1] or not _agree(ours, theirs):
            raise ValueError(
                f"{_name(piece)} and {_name(leader)} lie on different grids: their "
                f"{piece.labels.dimensions[letter]} differs in its length or values. Put them on one grid."
            )


def _check_same_quantity(piece: Piece, first: Piece) -> None:
    (ours,), (theirs,) = piece.labels.quantities, first.labels.quantities
    units = {own.attributes["units"] for own in (ours, theirs) if "units" in own.attributes}
    if len(units) > 1:
        raise ValueError(f"{_name(piece)} and {_name(first)} have the units {sorted(units)}. Convert one.")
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
    return np.allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(theirs).max())


def _name(piece: Piece) -> str:
    return f"{piece.labels.quantities[0].name} in {piece.file}"
