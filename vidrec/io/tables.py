"""CSV files: reading them as people save them, and writing them so that text stays text."""

import csv
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from vidrec.errors import BadFileError
from vidrec.io.files import write_text

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # rows
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?!\d+(\.\d+)?$))")


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]  # by column name, as `plain_name` spells it


def plain_name(name: str) -> str:
    return " ".join(normalize("NFC", name).replace("_", " ").split()).casefold()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadFileError(path, "not UTF-8 text; save it as 'CSV UTF-8'") from None
    except OSError as error:
        raise BadFileError(path, error.strerror or "cannot be read") from None


def read_rows(path: Path, required: Collection[str], hint: str = "") -> list[Row]:
    """The rows below the first line that has the ``required`` columns, whatever its separator."""
    text = read_text(path)
    wanted = {plain_name(name) for name in required}
    try:
        for separator in _SEPARATORS:
            reader = csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True)
            for cells in islice(reader, _HEADER_WITHIN):
                header = [plain_name(cell) for cell in cells]
                if wanted <= set(header):
                    return _rows(path, header, ((reader.line_num, cells) for cells in reader))
    except csv.Error as error:
        raise BadFileError(path, f"not a CSV table ({error})") from None
    first = text.strip().partition("\n")[0][:200]
    raise BadFileError(
        path, f"no header with the columns {', '.join(required)}; it starts with {first!r}.{hint}"
    )


def _rows(path: Path, header: list[str], lines: Iterable[tuple[int, list[str]]]) -> list[Row]:
    if twice := {name for name in header if name and header.count(name) > 1}:
        raise BadFileError(path, f"the header has the column {min(twice)!r} twice")
    width = max(place for place, name in enumerate(header) if name) + 1
    rows = []
    for line, cells in lines:
        cells = [_from_cell(cell.strip()) for cell in cells]
        if not any(cells) or [plain_name(cell) for cell in cells] == header:
            continue
        if any(cells[width:]):
            raise BadFileError(
                path, f"line {line} has more cells than the header; quote cells that hold commas"
            )
        cells += [""] * (width - len(cells))
        rows.append(Row(line, dict(zip(header[:width], cells[:width], strict=True))))
    return rows


def format_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV text. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_to_cell, header))
    writer.writerows(map(_to_cell, row) for row in rows)
    return text.getvalue()


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_text(path, format_rows(header, rows))


def _to_cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
