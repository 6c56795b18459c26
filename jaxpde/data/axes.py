"""The letters that name axes, and the dimensions in files that they stand for."""

import re
from collections.abc import Mapping
from typing import Any

AXES, SPACE = "ntxyzc", "xyz"
# The letter and the dimension of points on no grid. Once read, they take the place of x.
POINTS, POINT = "p", "point"
# In ERA5 downloads that mix final and preliminary data, each value is in one of the two versions.
VERSIONS = "expver"
# A coordinate with a row for each trajectory, and the dimension of a complex field's two channels.
OF_EACH_RUN, PARTS = "{}_of_each_run", "part"

_HELP = (
    "Name each axis in the array's order with n (trajectory), t (time), x, y, z (a grid), p (points) or "
    'c (channel), as in "n t x".'
)
# Latitude comes first, so that a map keeps the (latitude, longitude) order of CF files.
_NAMES = {
    "n": "n trajectory sample run member number realization",
    "t": "t time valid_time date",
    "x": "x latitude lat",
    "y": "y longitude lon",
    "z": "z",
    "c": "c channel component part level lev plev pressure_level model_level isobaricinhpa depth",
    VERSIONS: VERSIONS,
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}
_BY_CF_AXIS = {"T": "t", "Y": "x", "X": "y", "Z": "c"}
_BY_ANGLE = {"latitude": "x", "longitude": "y"}


def parse_axes(axes: str, shape: tuple[int, ...]) -> str:
    """The letters that a user gave for an array of this shape."""
    if not isinstance(axes, str):
        raise ValueError(f"axes must be a string, not {axes!r}. {_HELP}")
    letters = "".join(axes.replace(",", " ").split())
    faults = [
        (set(letters) - set(AXES + POINTS), f"has letters other than {', '.join(AXES + POINTS)}"),
        (len(set(letters)) < len(letters), "repeats a letter"),
        (len(letters) != len(shape), f"names {len(letters)} axes, but the array has the shape {shape}"),
        ("t" not in letters, "has no time axis"),
        (not set(letters) & set(SPACE + POINTS), "has no space axis"),
        (POINTS in letters and set(letters) & set(SPACE), "has both points and an axis of a grid"),
    ]
    for found, fault in faults:
        if found:
            raise ValueError(f"axes={axes!r} {fault}. {_HELP}")
    return letters


def letter_of(name: str, attributes: Mapping[str, Any], dated: bool) -> str | None:
    """What a dimension's name says that it is, or else its coordinate's dates or CF attributes."""
    units = str(attributes.get("units", ""))
    return (
        _LETTERS.get(name.lower())
        or ("t" if dated or " since " in units else None)
        or _BY_CF_AXIS.get(str(attributes.get("axis")))
        or _BY_ANGLE.get(angle_of(attributes))
    )


def angle_of(attributes: Mapping[str, Any]) -> str:
    """Whether a coordinate is "latitude" or "longitude" in degrees, in any of CF's spellings, or else ""."""
    found = re.fullmatch(r"degrees?[_ ]?(n|north|e|east)?", str(attributes.get("units", "")).strip().lower())
    if found and found[1]:
        return "latitude" if found[1][0] == "n" else "longitude"
    name = str(attributes.get("standard_name"))
    return name if found and name in _BY_ANGLE else ""
