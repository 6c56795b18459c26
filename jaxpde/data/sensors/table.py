"""A sensor file as named columns, each of which is read when it is used."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

import numpy as np

from jaxpde.data.sensors.headings import Heading
from jaxpde.data.sensors.layout import Layout, find_layout
from jaxpde.data.sensors.sheet import Options, Sheet
from jaxpde.data.sensors.text import WORKBOOKS, read_sheets, read_text
from jaxpde.data.sensors.units import plain
from jaxpde.validation import check_choice, choices

Columns = Mapping[str, str | int] | Sequence[str | None]


@dataclass(frozen=True)
class Table:
    """`places` has each heading's column in the sheet. `faults` say why other headings cannot be used."""

    sheet: Sheet
    places: dict[str, int]
    faults: dict[str, str]
    source: str

    def read(self, heading: str, used: Collection[str] | None) -> np.ndarray:
        others = None if used is None else [self.places[name] for name in used if name in self.places]
        return self.sheet.values(self.places[heading], heading, others)


def read_table(
    path: Path, columns: Columns | None, sheet: str | None, encoding: str, options: Options
) -> Table:
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a CSV file or a workbook.")
    if path.suffix.lower() in WORKBOOKS:
        source, text, layout = _sheet_of(path, sheet)
        options = replace(options, ragged=True)
    elif sheet is not None:
        raise ValueError(f"{path} is not a workbook, so it has no sheets. Leave out sheet=.")
    else:
        source, text = str(path), read_text(path, encoding)
        layout = find_layout(text, source)
    if layout is None:
        fault = "has no rows of numbers under a row of headings" if text.strip() else "is empty"
        raise ValueError(
            f"{source} {fault}. It needs headings for the coordinates and fields, as in 'x,y,u', and under "
            "them plain numbers, separated by commas, semicolons, tabs or spaces."
        )
    if isinstance(columns, list | tuple):
        layout = replace(layout, width=_listed_width(columns, layout, source))
        layout = replace(
            layout, sample=[(row + [""] * layout.width)[: layout.width] for row in layout.sample]
        )
        named = [(name, at) for at, name in enumerate(columns) if name]
    else:
        named = _renamed(layout, columns or {}, source)  # type: ignore[arg-type]
    twice = [name for name, count in Counter(name for name, _ in named).items() if count > 1]
    faults = {
        name: f"Column {name!r} of {source} appears twice. Rename one, or give its number in columns=."
        for name in twice
    }
    places = {name: at for name, at in named if name not in faults}
    return Table(Sheet(text, layout, source, options), places, faults, source)


def _sheet_of(path: Path, name: str | None) -> tuple[str, str, Layout | None]:
    """The sheet of that name, or the only one with a table."""
    texts = read_sheets(path)
    if name is not None:
        check_choice("sheet", name, texts)
        texts = {name: texts[name]}
    found = {}
    for title, text in texts.items():
        source = f"sheet {title!r} of {path}"
        if layout := find_layout(text, source, ","):
            found[title] = source, text, layout
    if len(found) > 1:
        raise ValueError(f"{path} has tables on several sheets. Pass sheet=, one of: {', '.join(found)}.")
    return found.popitem()[1] if found else (str(path), "".join(texts.values()), None)


def _listed_width(columns: Sequence[str | None], layout: Layout, source: str) -> int:
    if not all(isinstance(name, str | None) for name in columns):
        raise ValueError(f"A list as columns= holds a name, or None, for each column, not {columns!r}.")
    filled = max(at + 1 for row in [layout.headings or [], *layout.sample] for at, c in enumerate(row) if c)
    if len(columns) != filled and not (layout.separator == " " and layout.headings):
        raise ValueError(
            f"columns= lists {len(columns)} names, and {source} has {filled} columns. Name each in order, "
            'with None for one that is not needed, or give a dict such as {"t": "time"}.'
        )
    return len(columns) if layout.separator == " " else layout.width


def _renamed(layout: Layout, columns: Mapping[str, str | int], source: str) -> list[tuple[str, int]]:
    """Each name with its column. A name that is given displaces any heading that would also match it."""
    if layout.headings is None and not columns:
        raise ValueError(
            f"{source} has no row of headings above its numbers. Add one, as in 'x,y,u', or name the "
            'columns in order, as in columns=["x", "y", "u"].'
        )
    headings = layout.headings or [""] * layout.width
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
    for form in plain, lambda heading: Heading.of(heading).stem:
        found = [at for at, heading in enumerate(headings) if heading and form(heading) == plain(wanted)]
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(f"{wanted!r} fits the columns {found} of {source}. Give one of those numbers.")
    remedy = choices(wanted, filter(None, headings))
    if name in headings:
        remedy = f"Put the problem's name first, as in columns={{{wanted!r}: {name!r}}}."
    raise ValueError(f"{source} has no column {wanted!r}. {remedy}")
