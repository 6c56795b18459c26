"""`discover`: from trajectories to a law."""

import keyword
import math
import numbers
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxpde.data import times
from jaxpde.data.axes import SPACE
from jaxpde.data.trajectories import Trajectories, check_is_trajectories, labels_of
from jaxpde.discovery.law import Law, doubts
from jaxpde.discovery.regression import Rows, chosen, estimated
from jaxpde.discovery.samples import NoisyFields
from jaxpde.discovery.terms import Product, Symbols, named
from jaxpde.discovery.weak import TestFunctions
from jaxpde.validation import check_choice, check_mapping, check_positive

# By field, the terms that its law must hold, with their coefficients where those are known too.
Known = dict[str, dict[Product, float | None]]

FEWEST_POINTS = 6
_MOST_CANDIDATES, _MOST_PRODUCTS, _SHORTEST_CUT = 250, 2**27, 24
# So many draws of noise give a standard error to within a seventh. On large data, fewer choose the terms.
_DRAWS, _FEWEST_DRAWS = 24, 5
# A law has at most so many terms that were not known, and leaves at most this share unexplained.
_LONGEST, _MOST_UNEXPLAINED = 8, 0.03


def discover(
    data: Trajectories,
    *,
    terms: Sequence[Any] | None = None,
    known: Sequence[str] | Mapping[str, Any] = (),
    inputs: str | Sequence[str] = (),
    spacing: Mapping[str, float] | None = None,
) -> Law:
    """Find a short PDE for each channel, of first or second order in time. It warns where it finds none.

    The data may have noise, walls, uneven coordinates, and NaN for gaps and holes.

    Args:
        data: One run or several, with coordinates.
        terms: The candidates, such as ["u_xx", "u*u_x", "sin(u)"]. By default they are cubic polynomials,
            derivatives up to the fourth, and the commonest products. `...` in the list stands for those.
        known: Terms that the law must hold: a list, or a dict that also fixes their coefficients. With
            several channels, a dict of either by channel.
        inputs: Channels that the terms may hold, and whose own law is not sought.
        spacing: The steps of axes that have no coordinates, as in {"t": 0.1, "x": 0.02}.

    >>> t, x = np.ogrid[:1:40j, :3:50j]
    >>> rod = sum(np.exp(-0.1 * k**2 * t) * np.sin(k * x) for k in (1, 2, 3, 5))
    >>> discover(Trajectories(rod, "t x"), spacing={"t": 1 / 39, "x": 3 / 49})
    u_t = 0.1 u_xx
    """
    check_is_trajectories("data", data)
    if data.points is not None:
        raise ValueError("A law is sought on a grid, and this data lies at points. Interpolate it to one.")
    labels, inputs = labels_of(data), [inputs] if isinstance(inputs, str) else list(inputs)
    axes = "t" + "".join(letter for letter in SPACE if letter in labels.dimensions)
    symbols = Symbols(_field_names(data.channels, axes), axes)
    for name in inputs:
        check_choice("input", name, dict.fromkeys([*data.channels, *symbols.fields]))
    sought = [
        field
        for field, name in zip(symbols.fields, data.channels, strict=True)
        if not {field, name} & {*inputs}
    ]
    if not sought:
        raise ValueError("Every channel is an input, so there is no law to seek. Name fewer inputs.")
    candidates, required = _candidates(terms, symbols), _known(known, sought, symbols)
    coordinates = _coordinates(data, axes, {} if spacing is None else spacing)
    law = law_of(data.values, coordinates, symbols, candidates, required)
    for doubt in doubts(law):
        warnings.warn(doubt, stacklevel=2)
    return law


def law_of(
    values: Any,
    coordinates: list[np.ndarray],
    symbols: Symbols,
    candidates: list[Product],
    known: Known,
    orders: tuple[int, ...] = (1, 2),
) -> Law:
    """Of the fields in `known`, from values (n, t, *space, c). The first of `orders` that has a law holds."""
    rates = [(f"{field}_{'t' * order}",) for field in known for order in orders]
    columns = list(dict.fromkeys([*candidates, *(term for own in known.values() for term in own), *rates]))
    box = _affordable(values.shape, len(columns))
    samples = NoisyFields.of(
        np.asarray(values[(slice(None), *box)]), list(map(np.ndarray.__getitem__, coordinates, box))
    )
    form, law = TestFunctions(samples, symbols, len(columns)), Law({}, {}, {}, {}, {}, symbols)
    if form.clear.sum() < 2 * len(candidates):
        raise ValueError(
            f"The data has room for {form.clear.sum()} test functions between its ends and its holes, and "
            f"{len(candidates)} terms need twice as many. Give more points or runs, or fewer terms."
        )
    measured = form.measured(
        columns, int(np.clip(_MOST_PRODUCTS / samples.holes.size / len(columns), _FEWEST_DRAWS, _DRAWS // 2))
    )

    def rows_of(tables: tuple[np.ndarray, ...], at: list[int], fixed: Sequence[float]) -> Rows:
        """`at` ends with the terms of fixed coefficients and then the rate, from which those are taken."""
        free = len(at) - len(fixed) - 1
        values, noise = (
            np.concatenate(
                [own[..., at[:free]], own[..., at[free:]] @ np.append(np.negative(fixed), 1)[:, None]], -1
            )
            for own in tables
        )
        return Rows(values, noise, form.clear, form.scales, form.wide)

    for field, required in known.items():
        fixed = {term: value for term, value in required.items() if value is not None}
        for order in orders:
            rate, damping = (f"{field}_{'t' * order}",), [(f"{field}_t",)] * (order > 1)
            own = [
                term
                for term in dict.fromkeys([*required, *candidates, *damping])
                if term not in fixed and _is_below(term, symbols.fields.index(field), order, symbols)
            ]
            if not required.keys() <= {*own, *fixed}:
                continue
            rows = rows_of(measured, [*map(columns.index, [*own, *fixed, rate])], [*fixed.values()])
            forced = tuple(range(len(required) - len(fixed)))
            (subset, start), *rivals = chosen(rows, forced)
            found, kept = estimated(rows.of(subset), start), [own[at] for at in subset]
            law.unexplained[field] = min(found.unexplained, law.unexplained.get(field, 1))
            if found.unexplained > _MOST_UNEXPLAINED or len(subset) > _LONGEST + len(forced):
                continue
            precise = form.measured(last := [*kept, *fixed, rate], _DRAWS, seed=1)
            found = estimated(rows_of(precise, list(range(len(last))), [*fixed.values()]), found.coefficients)
            given = {named(term): value for term, value in fixed.items()}
            law.coefficients[field] = _by_term(kept, found.coefficients) | given
            law.standard_errors[field] = _by_term(kept, found.errors) | dict.fromkeys(given, 0.0)
            law.orders[field], law.unexplained[field] = order, found.unexplained
            if rivals:
                law.alternatives[field] = [
                    _by_term([own[at] for at in each], c) | given for each, c in rivals
                ]
            break
    return law


def _by_term(terms: list[Product], table: np.ndarray) -> dict[str, Any]:
    """Nonlinear terms come first, as is the custom."""
    pairs = sorted(zip(terms, table.T, strict=True), key=lambda pair: -len(pair[0]))
    return {named(term): own if np.ptp(own) != 0 else float(own[0]) for term, own in pairs}


def _is_below(term: Product, field: int, order: int, symbols: Symbols) -> bool:
    """Whether it lacks this derivative in time of this field, and any higher one."""
    return not any(
        number == field and own[0] >= order for each in term for number, own in symbols.read_by(each)
    )


def _affordable(shape: tuple[int, ...], terms: int) -> list[slice]:
    """The first frames and the middle of the grid, as much as takes under a minute."""
    sizes = np.array(shape[1:-1])
    while shape[0] * np.prod(sizes, dtype=float) * max(terms, 32) > _MOST_PRODUCTS:
        if sizes.max() <= _SHORTEST_CUT:
            raise ValueError(f"{shape[0]} runs are too many to search at once. Give some, as in data[:100].")
        sizes[sizes.argmax()] = max(0.8 * sizes.max(), _SHORTEST_CUT)
    firsts = (shape[1:-1] - sizes) // 2 * (np.arange(len(sizes)) > 0)
    return list(map(slice, firsts, firsts + sizes))


def _field_names(channels: list[str], axes: str) -> tuple[str, ...]:
    """As they can stand in a term: u[0] becomes u0."""
    names = tuple(re.sub(r"\W", "", name) for name in channels)
    symbols = Symbols(names, axes)
    for at, name in enumerate(names):
        others = replace(symbols, fields=names[:at] + names[at + 1 :])
        if (
            not name.isidentifier()
            or keyword.iskeyword(name)
            or name in tuple(axes)
            or others.derivative(name)
        ):
            raise ValueError(
                f"The channel {channels[at]!r} cannot stand in a term. Give it a name of letters and digits "
                "that is not that of a coordinate or of another channel's derivative."
            )
    return names


def _candidates(terms: Any, symbols: Symbols) -> list[Product]:
    listed = [...] if terms is None else [terms] if isinstance(terms, str) else list(terms)
    found = [
        term for own in listed for term in (symbols.usual_terms() if own is ... else [symbols.parsed(own)])
    ]
    if not 0 < len(found := list(dict.fromkeys(found))) <= _MOST_CANDIDATES:
        raise ValueError(
            f"There are {len(found)} candidates. Give from 1 to {_MOST_CANDIDATES}, as terms=[...]."
        )
    return found


def _known(known: Any, sought: list[str], symbols: Symbols) -> Known:
    by_field = isinstance(known, Mapping) and not any(
        own is None or isinstance(own, numbers.Real) for own in known.values()
    )
    if known and not by_field:
        if len(sought) > 1:
            raise ValueError(
                f"Say whose law holds the known terms, as in known={{{sought[0]!r}: {known!r}}}."
            )
        known = {sought[0]: known}
    found: Known = {field: {} for field in sought}
    for field, own in dict(known or {}).items():
        check_choice("field of known", field, sought)
        for term, value in (
            own if isinstance(own, Mapping) else dict.fromkeys(np.ravel(own).tolist())
        ).items():
            if value is not None and not (isinstance(value, numbers.Real) and math.isfinite(value)):
                raise ValueError(f"The known coefficient of {term} must be a finite number, not {value!r}.")
            if not _is_below(symbols.parsed(term), symbols.fields.index(field), 2, symbols):
                raise ValueError(f"{term} cannot be a known term: a law gives {field}_t or {field}_tt.")
            found[field][symbols.parsed(term)] = None if value is None else float(value)
    return found


def _coordinates(data: Trajectories, axes: str, spacing: Mapping[str, float]) -> list[np.ndarray]:
    """Dates are counted in seconds."""
    check_mapping("spacing", spacing, '{"t": 0.1, "x": 0.02}')
    labels, stamps, found = labels_of(data), data.times, []
    for axis, step in spacing.items():
        check_choice("axis of spacing", axis, tuple(axes))
        check_positive(f"The spacing of {axis}", step)
    if stamps is not None and "t" not in spacing:
        rows, longest = np.atleast_2d(stamps), data.lengths.argmax() * (stamps.ndim > 1)
        spans = times.elapsed(rows)
        there = np.arange(rows.shape[1]) < data.lengths[: len(rows), None]
        if (np.abs(spans - spans[longest]) > 1e-5 * np.abs(spans[longest]).max())[there].any():
            raise ValueError("The runs have different time steps. Search those of each step by themselves.")
        stamps = rows[longest] if times.kind(rows) == "number" else spans[longest]
    for axis, size in zip(axes, data.values.shape[1:-1], strict=True):
        own = stamps if axis == "t" else labels.along(labels.dimensions[axis])
        own = spacing[axis] * np.arange(size) if axis in spacing else own
        if size < FEWEST_POINTS:
            raise ValueError(f"The data has {size} points along {axis}. A law needs {FEWEST_POINTS} or more.")
        if own is None or own.dtype.kind not in "iuf":
            raise ValueError(
                f"The data has no coordinates along {axis}, so coefficients would have no units. Read it "
                f"from a file that has them, or pass its steps, as in spacing={dict.fromkeys(axes, 0.1)}."
            )
        if not ((np.diff(own := own.astype(float)) > 0).all() or (np.diff(own) < 0).all()):
            raise ValueError(
                f"The coordinates along {axis} must rise or fall throughout. Sort the data by them."
            )
        # Even coordinates that were stored with few digits would add their rounding to the noise.
        even = np.linspace(own[0], own[-1], size)
        found.append(even if np.abs(own - even).max() < 0.02 * abs(even[1] - even[0]) else own)
    return found
