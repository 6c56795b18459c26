"""Where the table is in a file: its separator, its headings, and the row at which its numbers begin."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from jaxpde.data.sensors.cells import is_number
from jaxpde.data.sensors.clocks import is_time
from jaxpde.data.sensors.headings import Heading
from jaxpde.data.sensors.text import COMMENT, SPACES, LongRow, split
from jaxpde.data.sensors.units import is_unit

MOST_COLUMNS, MOST_CELLS = 20_000, 500_000_000
_ROWS_SEARCHED = 300
_COMMENT, _COMMENT_LINE = re.compile(COMMENT), re.compile(rf"\n{COMMENT}.*")
_COMMENT_MARK = re.compile(r"^(?:#+|%+(?=\s|[xyzrt]$)|//)\s*(?=\S)")
_BRACKETED = re.compile(r"[(\[](.*)[)\]]")
# Among spaces, a heading takes in the brackets and the place that follow it: T (K) @ t=0.
_WORD = re.compile(r"[^\s(\[]+(?:\s*(?:\([^\s)]*(?:\s[^\s)]*)?\)+|\[[^\]]*\]))*(?:\s@\s\S+)?|\S+")

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """`sample` is the first rows of numbers, and `above` the rows over them, which hold `lines_above`."""

    separator: str
    headings: Row | None
    width: int
    above: list[Row]
    lines_above: int
    sample: list[Row]


def find_layout(text: str, source: str, separators: Sequence[str] = "\t;,|") -> Layout | None:
    """By the separator that gives headings and the most rows of numbers; by spaces only if none does."""
    lines = text.split("\n", _ROWS_SEARCHED)[:_ROWS_SEARCHED]
    # A stray quotation mark in a comment opens no cell.
    lines = [
        re.sub('"', "", line) if re.match("[#%]", line) and line.count('"') % 2 else line for line in lines
    ]
    found, errors = list[Layout](), []
    for separator in [*separators, SPACES] if len(separators) > 1 else separators:
        if separator == SPACES and any(own.headings and max(map(_used, own.above)) > 1 for own in found):
            break
        try:
            rows = _first_rows(text, lines, separator, source)
        except ValueError as error:
            errors.append(error)
            continue
        found += filter(
            None, [_layout(rows, lines, separator, False) or _layout(rows, lines, separator, True)]
        )
    if errors and not any(layout.headings for layout in found):
        raise errors[0]
    return max(found, key=_fit, default=None)


def body_of(text: str, layout: Layout, source: str) -> str:
    """What lies under the headings, with comments made blank so that rows keep their numbers."""
    start = 0
    for _ in range(layout.lines_above):
        start = text.index("\n", start) + 1
    body = text[start:].rstrip("\n")
    lines = body.count("\n") + 1
    if (size := lines * layout.width) > MOST_CELLS:
        raise ValueError(f"{source} has {size:,} cells, and the limit is {MOST_CELLS:,}. Keep fewer.")
    comments = _COMMENT_LINE.findall(f"\n{body}") if any(mark in body for mark in "#%/`") else []
    if not comments:
        return body
    if any(comment.count('"') % 2 for comment in comments):  # perhaps the last line of a note
        either = rf'{_COMMENT_LINE.pattern}|(?<=[{layout.separator}\n])("[^"]*+(?:""[^"]*+)*+")'
        plain = re.sub(either, lambda found: found[1] or "\n", f"\n{body}")[1:]
    else:
        plain = _COMMENT_LINE.sub("\n", f"\n{body}")[1:]
    if not re.search(r"\d", plain):  # every sensor is called #1, #2 and so on
        return re.sub(r"(?m)^# \D.*", "", body)
    rows = [comment for comment in comments if sum(map(is_number, comment.split(layout.separator))) >= 2]
    if len(rows) > max(1, lines - len(comments)):
        warnings.warn(
            f"Most rows of {source} begin with a comment's mark, as {rows[0].strip()!r} does, and are left "
            "out. If they are readings, remove the mark.",
            stacklevel=2,
        )
    return plain


def _fit(layout: Layout) -> tuple[bool, int, int]:
    words = sum(bool(cell) and not _is_value(cell) for row in layout.sample[:1] for cell in row)
    return bool(layout.headings), len(layout.sample), -words


def _first_rows(text: str, lines: list[str], separator: str, source: str) -> list[Row]:
    width = max(len(line.split(None if separator == SPACES else separator)) for line in lines)
    if width > MOST_COLUMNS:
        raise ValueError(f"{source} has {width:,} columns, and the limit is {MOST_COLUMNS:,}. Keep fewer.")
    if width < 2:
        return []
    options: dict[str, Any] = {"dtype": object, "na_filter": False, "nrows": _ROWS_SEARCHED}
    with suppress(ValueError):  # the cut may fall within a cell that has line breaks
        return split("\n".join(lines).encode(), separator, width, source, **options).values.tolist()
    try:
        return split(text.encode(), separator, width, source, **options).values.tolist()
    except LongRow as long:
        return split(text.encode(), separator, 2 * long.cells, source, **options).values.tolist()


def _layout(raw: list[Row], lines: list[str], separator: str, numbered: bool) -> Layout | None:
    """`numbered` allows for sensors that are called #1, #2 and so on."""
    rows = [[cell.strip() for cell in row] for row in raw]
    starts = [0]
    for row in raw:
        starts.append(starts[-1] + 1 + sum(cell.count("\n") for cell in row))
    data = [
        at
        for at, row in enumerate(rows)
        if sum(map(_is_value, row)) >= 2 and (not _COMMENT.match(row[0]) or (numbered and row[0][0] == "#"))
    ]
    if not data:
        return None

    def line(at: int) -> str:
        return lines[starts[at]] if starts[at] < len(lines) else ""

    best: tuple[tuple, int, Row, int] | None = None
    for above, first in _stretches(rows, data):
        worded = {at: _words(rows[at], line(at), _used(rows[first]), separator) for at in above}
        ranks = {at: _rank(worded[at], rows[at:first], rows[first]) for at in above if _are_names(worded[at])}
        top = max(ranks, key=ranks.__getitem__, default=None)
        if top is not None and (best is None or ranks[top][:2] > best[0][:2]):
            best = ranks[top], top, worded[top], first
    first = data[0] if best is None else best[3]
    later = [at for at in data if at > first]
    is_label = rows[first][0] and not _is_value(rows[first][0]) and later and _is_value(rows[later[0]][0])
    if is_label and (best is None or best[0][0] < sum(map(_is_value, rows[first][1:]))):
        best = (), first, rows[first], later[0]  # sensors headed by numbers: t,1,2,3

    if best is None:
        headings, width = None, max(_used(rows[at]) for at in data)
        start = next(at for at, row in enumerate(rows) if at == first or is_number(row[0]))
    else:
        _, top, headings, first = best
        # Blank headings at the end count too: a spreadsheet writes them over notes beside the table.
        written = line(top).count(separator) - "".join(rows[top]).count(separator) + 1
        width = max(_used(headings), 0 if separator == SPACES else written)
        headings, start = _with_units((headings + [""] * width)[:width], rows, top + 1, first)
    sample = [(rows[at] + [""] * width)[:width] for at in data if at >= start]
    return Layout(separator, headings, width, rows[:start], starts[start], sample)


def _stretches(rows: list[Row], data: list[int]) -> Iterator[tuple[range, int]]:
    """The rows above the first numbers, and above later ones if those were settings such as Range,0,100."""
    for before, first in zip([-1, *data], data, strict=False):
        yield range(before + 1, first), first
        if _is_value(rows[first][0]) or not rows[first][0]:
            return


def _words(row: Row, line: str, width: int, separator: str) -> Row:
    """A row as headings. NumPy writes the header that it is given, whatever separates its columns."""
    if (separator == SPACES and '"' not in line) or _used(row) == 1:
        bare = _COMMENT_MARK.sub("", line.strip())
        ways = re.split(r"\s*[,;\t]\s*", bare), _WORD.findall(bare), re.split(r"\s{2,}", bare)
        return next((way for way in ways if len(way) == width), ways[1] if separator == SPACES else row)
    if separator == SPACES and row[0] in ("#", "%"):
        return row[1:]
    return [_COMMENT_MARK.sub("", row[0]), *row[1:]]


def _are_names(row: Row) -> bool:
    return sum(bool(cell) and not _is_value(cell) for cell in row) >= 2 and not _is_value(row[0])


def _rank(names: Row, rows_down: list[Row], numbers: Row) -> tuple:
    """How much a row looks like the headings, and not like a title, a remark or a row of units."""
    stems = [Heading.of(name).stem.lower() for name in names if name]
    # The first column may be an index with no heading.
    covered = sum(bool(name) and _is_value(cell) for name, cell in zip(names[1:], numbers[1:], strict=False))
    coordinates = 2 if {*"xyzrt"} & {*stems} else any(stem.startswith(("time", "date")) for stem in stems)
    return (
        covered,
        coordinates,
        not _are_units(names),
        not _COMMENT.match(rows_down[0][0]),
        _used(names) == _used(numbers),
        sum(stem.isidentifier() for stem in stems) / len(stems),
        all(map(any, rows_down)),
    )


def _with_units(headings: Row, rows: list[Row], below: int, first: int) -> tuple[Row, int]:
    """The headings with any row of units, and the first row below them that could hold a reading."""
    for at in range(below, first):
        if _are_units(rows[at]):
            units = [_BRACKETED.sub(r"\1", cell) for cell in rows[at]] + [""] * len(headings)
            headings = [
                f"{h} ({unit})" if h and unit else h for h, unit in zip(headings, units, strict=False)
            ]
        elif not _COMMENT.match(rows[at][0]) and any(re.search(r"(?<![\w^])\d", cell) for cell in rows[at]):
            return headings, at
    return headings, first


def _are_units(row: Row) -> bool:
    units = [bool(_BRACKETED.fullmatch(cell)) or is_unit(cell) for cell in row if cell]
    return 2 * sum(units) > len(units) and not any(is_number(cell) and cell != "1" for cell in row)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_time(cell)


def _used(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)
