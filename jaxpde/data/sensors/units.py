"""Units in headings: how they are told from names, and their conversion by pint."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np

_TIME = r"[mµμun]?s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|d|days?|years?"
_TEMPERATURE = r"k|kelvin|(?:[°ºo] ?|deg(?:rees?)?[._]? ?)?[cf]|celsius|fahrenheit"
_OTHER = (
    r"[kmgµμunchd]?(?:m|g|pa|n|w|j|v|a|hz|bar|mol|l)|deg|°|rad|%|psi|atm|in|ft|ppm|rpm|ohm|met(?:re|er)s?|1"
)
_FACTOR = rf"\(?(?:{_TIME}|{_TEMPERATURE}|{_OTHER})(?:\^?-?\d)?\)?"
_UNIT = re.compile(rf"-|{_FACTOR}(?:[/*·. ]{_FACTOR}){{0,4}}", re.IGNORECASE)
# Readings that span less than this share of a coordinate's range may be in a larger unit than the problem.
_SLIVER = 0.1
# The share of that range by which a file's rounding may overshoot it.
_ROUNDING = 1e-3


def plain(text: str) -> str:
    """Without what the eye does not see: wide letters, odd spaces, line breaks and invisible marks."""
    visible = (c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    return " ".join("".join(visible).split())


def is_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(plain(text)))


def is_time_unit(text: str) -> bool:
    return bool(re.fullmatch(_TIME, text, re.IGNORECASE))


def is_temperature_unit(text: str) -> bool:
    return bool(re.fullmatch(_TEMPERATURE, text, re.IGNORECASE))


def converted(values: np.ndarray, unit: str, wanted: str, as_difference: bool = False) -> np.ndarray:
    """A difference, such as an uncertainty, ignores where a scale has its zero."""
    ours, theirs = _parsed(unit), _parsed(wanted)
    if ours is None or theirs is None:
        raise ValueError(f"{unit if ours is None else wanted!r} is no unit that pint knows.")
    if not ours.is_compatible_with(theirs):
        raise ValueError(f"{unit!r} cannot be converted to {wanted!r}.")
    convert = _registry().convert
    return convert(values, ours, theirs) - (convert(0.0, ours, theirs) if as_difference else 0)


def check_span(values: np.ndarray, unit: str, bounds: tuple[float, float], name: str, what: str) -> None:
    """Refuse a coordinate that misses its bounds or fills a sliver of them, and that would fit them in SI."""
    low, high = bounds

    def fits(ends: np.ndarray) -> bool:
        return bool((np.abs(ends - (low + high) / 2) <= (0.5 + _ROUNDING) * (high - low)).all())

    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    if unit in ("m", "s") or (fits(ends) and np.ptp(ends) >= _SLIVER * (high - low)) or _parsed(unit) is None:
        return
    si = f"{_registry().get_base_units(_parsed(unit))[1]:~C}"
    meant = converted(ends, unit, si)
    if fits(meant) and (not fits(ends) or (np.abs(meant) > np.abs(ends)).any()):
        place = "a sliver of" if fits(ends) else "outside"
        raise ValueError(
            f"{what} runs from {ends[0]:g} to {ends[1]:g} {unit}, {place} the domain's {low:g} to {high:g}, "
            f"which it would fit in {si}. Give jp.read_observations "
            f'units={{"{name}": "{si}"}}, or units={{"{name}": "{unit}"}} if the problem is stated in {unit}.'
        )


def clash(units: Iterable[str]) -> tuple[str, str] | None:
    """Two that measure one thing on different scales, as K and °C do."""
    for pair in combinations(sorted(set(units) - {""}), 2):
        ours, theirs = map(_parsed, pair)
        if ours is not None and theirs is not None and ours != theirs and ours.is_compatible_with(theirs):
            return pair
    return None


def _registry() -> Any:
    import pint

    return pint.get_application_registry()


def _parsed(text: str) -> Any:
    """In a heading, C and F are temperatures, and m2 and s-1 are powers."""
    text = plain(text)
    if is_temperature_unit(text):
        text = "K" if text[0] in "kK" else "degF" if "f" in text.lower() else "degC"
    text = text.lower() if is_time_unit(text) else re.sub(r"(?<=[^\W\d])(?=[-\u2212]?\d\b)", "**", text)
    try:
        return _registry().parse_units(text.replace("\u2212", "-")) if text else None
    except Exception:  # pint's parser raises many kinds for text that is no unit
        return None
