"""Checks of arguments, shared by every room."""

import difflib
import math
import numbers
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def choices(name: Any, options: Iterable[str]) -> str:
    """The remedy for a wrong name: the nearest option, if any is near, and all of them."""
    options = list(options)
    near = [o for o in options if o.lower() == str(name).lower()] or difflib.get_close_matches(
        str(name), options, 1
    )
    hint = f"Did you mean {near[0]!r}? " if near else ""
    return f"{hint}Choose from: {', '.join(options)}." if options else "There are none."


def install(extra: str) -> str:
    """The remedy for a missing optional package."""
    return f'In jaxpde\'s source folder, run: pip install ".[{extra}]"'


def as_path(given: Any) -> Path:
    """With `~` as the home folder, unless there is an entry of that very name."""
    if not isinstance(given, str | os.PathLike):
        raise ValueError(f"Give the path of a file or folder, not {given!r}.")
    path = Path(given)
    return path if Path(*path.parts[:1]).exists() else Path(os.path.expanduser(path))


def check_mapping(what: str, value: Any, example: str) -> None:
    if not hasattr(value, "keys"):
        raise ValueError(f"{what} must be a dict, as in {example}, not a {type(value).__name__}.")


def check_choice(what: str, value: Any, options: Iterable[str]) -> None:
    options = list(options)
    if value not in options:
        raise ValueError(f"Unknown {what} {value!r}. {choices(value, options)}")


def check_count(what: str, value: Any, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < minimum:
        raise ValueError(f"{what} must be a whole number of at least {minimum}, not {value!r}.")


def check_positive(what: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{what} must be a finite number above zero, not {value!r}.")
