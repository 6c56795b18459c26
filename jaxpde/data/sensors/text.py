"""A sensor file as text. A workbook's sheets become comma-separated text, so that one reader serves both."""

import csv
import datetime
import io
import warnings
import zipfile
from decimal import Decimal
from pathlib import Path
from typing import Any

WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")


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
    import openpyxl

    sheets = {}
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that it skips
        try:
            # A program that cannot calculate asks the spreadsheet to do so, and may store 0 meanwhile.
            is_pending = b'fullCalcOnLoad="1"' in zipfile.ZipFile(stream).read("xl/workbook.xml")
            books = [openpyxl.load_workbook(stream, True, data_only=only) for only in (True, False)]
            for saved, typed in zip(*(book.worksheets for book in books), strict=True):
                saved.reset_dimensions()  # some programs declare them wrongly
                typed.reset_dimensions()
                pairs = zip(saved.rows, typed.rows, strict=True)
                rows = [[_written(*cell, is_pending) for cell in zip(*pair, strict=True)] for pair in pairs]
                width, text = max(map(len, rows), default=0), io.StringIO()
                csv.writer(text, lineterminator="\n").writerows(r + [""] * (width - len(r)) for r in rows)
                sheets[saved.title] = text.getvalue()
        except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
            raise ValueError(
                f"{path} could not be opened as a workbook ({error}). Check that it is whole and has no "
                "password. If it is text, end its name in .csv."
            ) from error
    return sheets


def _written(saved: Any, typed: Any, is_pending: bool) -> Any:
    """A number loses its decimal mark, as in 125e-2, so that no cell of text can change what it means."""
    value = saved.value.total_seconds() if isinstance(saved.value, datetime.timedelta) else saved.value
    if typed.data_type == "f" and saved.data_type == "n" and (value is None or (is_pending and value == 0)):
        return getattr(typed.value, "text", typed.value)
    if isinstance(value, float):
        sign, digits, exponent = Decimal(repr(value)).as_tuple()
        return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return value
