"""What a heading says, and which heading holds each of a problem's names."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral

from jaxpde.data.sensors.units import is_temperature_unit, is_time_unit, is_unit, plain
from jaxpde.validation import choices

Columns = Mapping[str, str | int] | Sequence[str | None]

_SETTING = r"(\w+) ?= ?([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
SETTINGS = rf"{_SETTING}(?:(?: ?[,;] ?| ){_SETTING})*"
_PLACE = re.compile(rf" ?(?:@ ?{SETTINGS}$|[(\[]{SETTINGS}[)\]])")
_BRACKETS = re.compile(r"(.+?) ?[(\[](.*)[)\]]")
# In brackets or as a suffix, these make a column something about a field, and not the field.
_ABOUT = re.compile(
    r"(?<![a-z])(?:std|stde?v|stddev|sd|sem|dev|deviation|sigma|\u03c3|err|error|unc|uncertainty|var|variance"
    r"|rms|ci|tol|tolerance|count|flag|quality|status|weight|residual)(?![a-z])|±|\+/?-",
    re.IGNORECASE,
)
_COUNTER = re.compile(r"#|i|n|id|idx|index|nr|no\.?|row|run|scan|sample|sensor|probe|record", re.IGNORECASE)


@dataclass(frozen=True)
class Heading:
    """`T (K) @ x=0.1` has the stem T, the note K, and a place."""

    text: str
    stem: str
    note: str
    place: tuple[tuple[str, float], ...]

    @classmethod
    def of(cls, text: str) -> "Heading":
        rest, place = plain(text), []
        if found := _PLACE.search(rest):
            place = sorted((name, float(value)) for name, value in re.findall(_SETTING, found[0]))
            rest = rest.replace(found[0], "")
        parts = _BRACKETS.fullmatch(rest)
        stem, note = parts.groups() if parts else (rest, "")
        return cls(text, stem, note, tuple(place))


def matches(
    name: str, headings: Sequence[Heading], names: Collection[str], numeric: Collection[str]
) -> list[Heading]:
    """The columns for one of `names`: spelt exactly so, else with a unit or place, else in another case.

    Raises:
        ValueError: If a column is near the name, and may as well be something else.
    """
    if {"t", "T"} <= set(names):
        headings = _unswapped(headings)
    if exact := [h for h in headings if h.text == name and (len(name) > 1 or h.stem == plain(name))]:
        return exact
    stem, stems = plain(name), {plain(other) for other in names}
    usable = [heading for heading in headings if not _ABOUT.search(heading.note)]
    # With time t and temperature T, a column spelt as one is never the other.
    found = [heading for heading in usable if heading.stem == stem] or [
        heading for heading in usable if heading.stem.lower() == stem.lower() and heading.stem not in stems
    ]
    if len(found) > 1 and not all(heading.place for heading in found):
        raise ValueError(f"{' and '.join(repr(heading.text) for heading in found)} could both be {name!r}.")
    taken = {other.lower() for other in stems}
    spare = [h for h in usable if h.stem.lower() not in taken and not _ABOUT.search(h.stem)]
    for heading in found:
        if _contradicts(heading, stem):
            raise ValueError(f"By its unit, {heading.text!r} is not {name!r}.")
        for rival in _rivals(heading, stem, spare):
            if rival.text in numeric:
                raise ValueError(f"Either {heading.text!r} or {rival.text!r} could be {name!r}.")
    return found


def _unswapped(headings: Sequence[Heading]) -> Sequence[Heading]:
    """In `T,t (°C)`, with no other time in sight, the unit shows that the two letters have changed places."""
    warm = {h.stem for h in headings if is_temperature_unit(h.note)}
    stems = {h.stem for h in headings}
    if (
        warm & {"t", "T"} != {"t"}
        or "T" not in stems
        or any(stem.lower().startswith(("time", "date")) for stem in stems)
    ):
        return headings
    return [replace(h, stem=h.stem.swapcase()) if h.stem in ("t", "T") else h for h in headings]


def _contradicts(heading: Heading, name: str) -> bool:
    if name == "t":
        return is_temperature_unit(heading.note)
    return name == "T" and heading.stem == "t" and is_time_unit(heading.note)


def _rivals(heading: Heading, name: str, spare: list[Heading]) -> list[Heading]:
    """The columns that could be meant in place of one that is not quite the name."""
    alike = [other for other in spare if other.stem.lower().startswith(name.lower())]
    if heading.stem == name:
        known = is_unit(heading.note) and (name == "t" or heading.note != "min")
        return [] if known or not heading.note else alike
    if name in ("t", "T"):  # time or temperature, under any name in any language
        confirmed = (is_time_unit if name == "t" else is_temperature_unit)(heading.note)
        return [] if confirmed else [other for other in spare if not _COUNTER.fullmatch(other.stem)]
    return [] if name in ("x", "y", "z") or len(name) > 1 else alike


def renamed(headings: list[str], columns: Columns, source: str) -> list[tuple[str, int]]:
    """Each name with its column. A name that is given displaces any heading that would also match it."""
    if not isinstance(columns, Mapping):
        return [(name, at) for at, name in enumerate(columns) if name]
    if not any(headings) and not columns:
        raise ValueError(
            f"{source} has no row of headings above its numbers. Add one, as in 'x,y,u', or name the "
            'columns in order, as in columns=["x", "y", "u"].'
        )
    given = [(name, _position(name, wanted, headings, source)) for name, wanted in columns.items()]
    stems, taken = {Heading.of(name).stem for name, _ in given}, {at for _, at in given}
    others = [(heading, at) for at, heading in enumerate(headings) if heading and at not in taken]
    return given + [(heading, at) for heading, at in others if Heading.of(heading).stem not in stems]


def _position(name: str, wanted: str | int, headings: list[str], source: str) -> int:
    if isinstance(wanted, Integral) and 0 <= wanted < len(headings):
        return int(wanted)
    if not isinstance(name, str) or not isinstance(wanted, str):
        raise ValueError(
            f"columns= maps {name!r} to {wanted!r}. Map a name to a heading, or to a column's number from 0 "
            f"to {len(headings) - 1}."
        )
    spellings = [(plain(heading), Heading.of(heading).stem) for heading in headings]
    # The case of one letter matters, as t and T show.
    cases: list[Callable[[str], str]] = [str, str.lower] if len(wanted) > 1 else [str]
    for case, part in product(cases, (0, 1)):
        found = [at for at, own in enumerate(spellings) if own[0] and case(own[part]) == case(plain(wanted))]
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(f"{wanted!r} fits the columns {found} of {source}. Give one of those numbers.")
    remedy = choices(wanted, filter(None, headings))
    if name in headings:
        remedy = f"Put the problem's name first, as in columns={{{wanted!r}: {name!r}}}."
    raise ValueError(f"{source} has no column {wanted!r}. {remedy}")
