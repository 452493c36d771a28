"""Cells of a user's table."""

import os
import re
from pathlib import Path

from vidrec.errors import BadFileError
from vidrec.io.tables import Row

PLACEHOLDERS = {"na", "n/a", "#n/a", "nan", "null", "-"}
THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_NUMBER = re.compile(r"([-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,2})?)(?: ?px)?", re.I)


def is_blank(text: str) -> bool:
    return not text or text.casefold() in PLACEHOLDERS


def read_path(table: Path, row: Row) -> Path:
    if not row.cells["path"]:
        raise BadFileError(table, f"line {row.line} has no path")
    return Path(os.path.normpath(table.parent / row.cells["path"].replace("\\", "/")))


def read_number(table: Path, row: Row, column: str) -> float:
    text = row.cells[column]
    match = _NUMBER.fullmatch(text)
    if match is None:
        raise BadFileError(table, f"line {row.line}: {column} is {text!r}, not a number")
    if THOUSANDS.fullmatch(match[1]):
        raise BadFileError(
            table, f"line {row.line}: is {text!r} decimals or thousands? Use a point"
        )
    return float(match[1].replace(",", "."))
