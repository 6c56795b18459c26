"""Where the table is in a file: its separator, its headings, and the row at which its numbers begin."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass

from jaxpde.data.sensors.clocks import is_time
from jaxpde.data.sensors.headings import Heading
from jaxpde.data.sensors.numbers import FORMULA, MISSING, is_number
from jaxpde.data.sensors.units import is_unit

SPACES = " "
# A line that starts with #N/A, #DIV/0! or #### is a row with a spreadsheet's error in its first cell.
COMMENT = r"""[ \t]*"?(?:#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!|###)|#+(?![#,;\t"])(?<=##)|%|//|```)"""
_ROWS_SEARCHED, _MOST_COLUMNS = 300, 20_000
_COMMENT_MARK = re.compile(r"^(?:#+|%+(?=\s|[xyzrt]$)|//)\s*(?=\S)")
_BRACKETED = re.compile(r"[(\[](.*)[)\]]")
# Among spaces, a heading takes in the brackets and the place that follow it: T (K) @ t=0.
_WORD = re.compile(r'"[^"]*"|[^\s(\[]+(?:\s*(?:\([^\s)]*(?:\s[^\s)]*)?\)+|\[[^\]]*\]))*(?:\s@\s\S+)?|\S+')

Row = list[str]


@dataclass(frozen=True)
class Preamble:
    """`above` is the rows over the numbers, which take up `lines`. `sample` is the first rows of numbers.

    `headings` are empty if the file has none. `is_numbered` says that sensors are called #1, #2 and so on.
    """

    source: str
    separator: str
    headings: Row
    above: list[Row]
    lines: int
    sample: list[Row]
    is_numbered: bool


def is_value(cell: str) -> bool:
    return is_number(cell) or is_time(cell) or bool(FORMULA.fullmatch(cell))


def find_preamble(text: str, source: str, separators: str) -> Preamble | None:
    """By the first separator that gives most rows two numbers, and each of their cells a heading."""
    lines = text.split("\n", _ROWS_SEARCHED)[:_ROWS_SEARCHED]
    found = [own for separator in separators if (own := _preamble(lines, separator, source))]
    most = max((len(own.sample) for own in found), default=0)

    def fit(own: Preamble) -> tuple[bool, bool]:
        return 2 * len(own.sample) >= most, width_of(own.headings) >= width_of(own.sample[0])

    return max(found, key=fit, default=None)


def _preamble(lines: list[str], separator: str, source: str) -> Preamble | None:
    rows, starts = _rows(lines, separator, source)
    filled = [at for at, row in enumerate(rows) if sum(map(is_value, row)) >= 2]
    plain = [at for at in filled if not re.match(COMMENT, rows[at][0])]
    if not (data := plain or [at for at in filled if re.match(r"#\S", rows[at][0])]):
        return None
    # Rows that begin with a word may be settings, such as Range,0,100, so the headings may follow them.
    end = next((at for at in data if not rows[at][0] or is_value(rows[at][0])), data[-1])
    ranked = []
    for at in range(end):
        below = next(later for later in data if later > at)
        names = _names(rows[at], lines[starts[at]], width_of(rows[below]), separator)
        if (rank := _rank(names, rows[at], rows[below]))[0] and width_of(names) > 1:
            ranked.append((rank, -below, at, names))
    if ranked:
        _, below, top, headings = max(ranked)
        headings, start = _with_units(headings, rows, top + 1, -below)
    else:
        start = next(at for at, row in enumerate(rows) if at == data[0] or is_number(row[0]))
        headings = [""] * max(width_of(rows[at]) for at in data)
    sample = [rows[at] for at in data if at >= start]
    return Preamble(source, separator, headings, rows[:start], starts[start], sample, not plain)


def _rows(lines: list[str], separator: str, source: str) -> tuple[list[Row], list[int]]:
    """The cells of each row, and the line on which it starts."""
    if (width := max(len(line.split(separator.strip(" ") or None)) for line in lines)) > _MOST_COLUMNS:
        raise ValueError(f"{source} has {width:,} columns, and the limit is {_MOST_COLUMNS:,}. Keep fewer.")
    # A stray quotation mark in a comment opens no cell.
    lines = [
        line.replace('"', "") if re.match("[#%]", line) and line.count('"') % 2 else line for line in lines
    ]
    lines = [" ".join(line.split()) for line in lines] if separator == SPACES else lines
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, starts = [], [0]
    with suppress(csv.Error):  # a quotation mark that is never closed, which pandas will report
        for row in reader:
            rows.append([cell.strip() for cell in row] or [""])
            starts.append(reader.line_num)
    return rows, starts


def _names(row: Row, line: str, width: int, separator: str) -> Row:
    """A row as headings. NumPy writes the header that it is given, whatever separates its columns."""
    if separator != SPACES and (width_of(row) > 1 or not _COMMENT_MARK.match(line)):
        return [_COMMENT_MARK.sub("", row[0]), *row[1:]]
    bare = _COMMENT_MARK.sub("", line.strip())
    ways = re.split(r"\s*[,;\t]\s*", bare), _WORD.findall(bare), re.split(r"\s{2,}", bare)
    names = next((way for way in ways if len(way) == width), ways[1] if separator == SPACES else row)
    return [name.strip('"') for name in names]


def _rank(names: Row, row: Row, numbers: Row) -> tuple:
    """How much a row looks like the headings, and not like a title, a remark or a row of units."""
    words = [name.lower() not in MISSING and not is_value(name) for name in names]
    over = [word and is_value(cell) for word, cell in zip(words, numbers, strict=False)]
    stems = [Heading.of(name).stem.lower() for name in names if name]
    return (
        any(over),
        sum(over[1:]),  # the first column may be an index with no heading
        2 if {*"xyzrt"} & {*stems} else any(stem.startswith(("time", "date")) for stem in stems),
        not _are_units(names),
        not re.match(COMMENT, row[0]),
        width_of(names) == width_of(numbers),
        all(stem.isidentifier() for stem in stems),
    )


def _with_units(headings: Row, rows: list[Row], below: int, first: int) -> tuple[Row, int]:
    """The headings with any row of units, and the first row below them that could hold a reading."""
    for at in range(below, first):
        if _are_units(rows[at]):
            units = [_BRACKETED.sub(r"\1", cell) for cell in rows[at]] + [""] * len(headings)
            headings = [
                f"{h} ({unit})" if h and unit else h for h, unit in zip(headings, units, strict=False)
            ]
        elif not re.match(COMMENT, rows[at][0]) and re.search(r"(?<![\w^-])-?\d", " ".join(rows[at])):
            return headings, at
    return headings, first


def _are_units(row: Row) -> bool:
    units = [bool(_BRACKETED.fullmatch(cell)) or is_unit(cell) for cell in row if cell]
    return 2 * sum(units) > len(units) and not any(is_number(cell) and cell != "1" for cell in row)


def width_of(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)
