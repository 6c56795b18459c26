"""Enough about units to tell them from names. Nothing is ever converted."""

import re
import unicodedata

_TIME = r"[mµμun]?s|secs?|seconds?|min|minutes?|h|hrs?|hours?|d|days?|years?"
_TEMPERATURE = r"k|kelvin|(?:°|º|deg\.? ?)?[cf]|celsius|fahrenheit"
_OTHER = (
    r"[kmgµμunchd]?(?:m|g|pa|n|w|j|v|a|hz|bar|mol|l)|deg|°|rad|%|psi|atm|in|ft|ppm|rpm|ohm|met(?:re|er)s?|1"
)
_FACTOR = rf"\(?(?:{_TIME}|{_TEMPERATURE}|{_OTHER})(?:\^?-?\d)?\)?"
_UNIT = re.compile(rf"-|{_FACTOR}(?:[/*·. ]{_FACTOR}){{0,4}}", re.IGNORECASE)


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
