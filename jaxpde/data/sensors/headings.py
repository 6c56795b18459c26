"""What a heading says, and which heading holds each of a problem's names."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from jaxpde.data.sensors.units import is_temperature_unit, is_time_unit, is_unit, plain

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
    name: str, headings: Sequence[Heading], names: Collection[str], is_numeric: Callable[[str], bool]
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
            if is_numeric(rival.text):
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
