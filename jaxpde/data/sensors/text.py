"""The text of a sensor file, and its cells as pandas splits them."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
SPACES = " "
# A line that starts with #N/A, #DIV/0! or #### is a row with a spreadsheet's error in its first cell.
COMMENT = r"""[ \t]*"?(?:#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!|###)|#+(?![#,;\t"])(?<=##)|%|//|```)"""


class LongRow(ValueError):
    def __init__(self, row: int, cells: int) -> None:
        super().__init__(f"Row {row} has {cells} cells, far more than the rows above it. Correct that row.")
        self.row, self.cells = row, cells


def read_text(path: Path, encoding: str) -> str:
    if path.suffix.lower() in _OTHER_WORKBOOKS:
        raise ValueError(f"{path} is a kind of workbook that jaxpde does not read. Save it as .xlsx or CSV.")
    remedy = (
        "Save it as 'CSV UTF-8', or pass the encoding= that it has: Excel on Windows writes 'cp1252' for "
        "CSV and 'utf-16' for Unicode text. A workbook's name must end in .xlsx."
    )
    try:
        text = path.read_text(encoding=encoding)
    except UnicodeError as error:
        raise ValueError(f"{path} is not {encoding} text. {remedy}") from error
    except LookupError as error:
        raise ValueError(f"Unknown encoding {encoding!r}. Try 'utf-8', 'cp1252' or 'utf-16'.") from error
    if "\0" in text:
        raise ValueError(f"{path} holds null characters, so it is damaged or not {encoding} text. {remedy}")
    return text.removeprefix("\ufeff")


def read_sheets(path: Path) -> dict[str, str]:
    """Each sheet of a workbook as comma-separated text, so that one reader serves both."""
    import openpyxl

    sheets = {}
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that it skips
        try:
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs declare them wrongly
                text = io.StringIO()
                csv.writer(text, lineterminator="\n").writerows(map(_written, sheet.values))
                sheets[sheet.title] = text.getvalue()
        except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
            raise ValueError(
                f"{path} could not be opened as a workbook ({error}). Check that it is whole and has no "
                "password. If it is text, end its name in .csv."
            ) from error
    return sheets


def _written(row: tuple) -> list:
    cells = [cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell for cell in row]
    while cells and cells[-1] is None:
        cells.pop()
    return cells


def split(
    content: bytes, separator: str, width: int, source: str, rows_above: int = 0, **options: Any
) -> "pd.DataFrame":
    """`width` columns, with a row for each of the spreadsheet's, blank or not."""
    import pandas as pd

    # pandas takes the width from the first row, so one is put in front.
    stream = io.BytesIO(separator.join("0" * width).encode() + b"\n" + content)
    options |= {"sep": r"\s+" if separator == SPACES else separator, "header": None}
    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # whose default can be off in the last digit
        options["float_precision"] = "round_trip"
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(stream, skip_blank_lines=False, skipinitialspace=True, **options).iloc[1:]
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise LongRow(int(found[1]) - 1 + rows_above, int(found[2])) from None
        if found := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise open_quote(int(found[1]) + rows_above, source) from None
        raise ValueError(f"{source} could not be split into cells: {error}") from error


def open_quote(row: int, source: str) -> ValueError:
    return ValueError(
        f'Row {row} of {source} opens a quotation mark (") that it does not close, which would hide the '
        "rows after it. Remove the mark."
    )
