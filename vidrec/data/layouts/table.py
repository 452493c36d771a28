"""A CSV file of ``path,label`` and, where known, ``split,group,start,end``."""

import os
import re
from pathlib import Path

from vidrec.data.samples import SPLIT_NAMES, DataSettings, Sample, Span
from vidrec.data.sources import source_of
from vidrec.errors import BadFileError, InputError, some, unknown
from vidrec.io.files import children
from vidrec.io.tables import Row, plain_name, read_rows

_COLUMNS = ("path", "label", "split", "group", "start", "end")
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?|[.,]\d+) ?s?", re.I)
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_PLACEHOLDERS = {"na", "n/a", "#n/a", "nan", "null", "-"}


def read_table(root: Path, settings: DataSettings) -> list[Sample]:
    table = _find_table(root)
    for column in settings.columns.keys() - _COLUMNS:
        raise unknown("key of data.columns", column, _COLUMNS)
    mapped = {column: header for column, header in settings.columns.items() if header}
    headers = {column: mapped.get(column, column) for column in _COLUMNS}
    required = list(dict.fromkeys([headers["path"], headers["label"], *mapped.values()]))
    hint = " Name your own with data.columns.path=HEADER data.columns.label=HEADER."
    rows = read_rows(table, required, hint)
    if rows and settings.group and plain_name(settings.group) in rows[0].cells:
        headers["group"], settings.group = settings.group, None  # a column, not a pattern

    keys = {column: plain_name(header) for column, header in headers.items()}
    by_path: dict[Path, list[Row]] = {}
    for row in rows:
        cells = {column: row.cells.get(key, "") for column, key in keys.items()}
        if not cells["path"]:
            raise BadFileError(table, f"line {row.line} has no path")
        path = os.path.normpath(table.parent / cells["path"].replace("\\", "/"))
        by_path.setdefault(Path(path), []).append(Row(row.line, cells))
    samples = [_sample(table, path, rows) for path, rows in by_path.items()]
    _check_labels(table, samples, settings.background)
    if any(s.split for s in samples) and (unsplit := [s for s in samples if not s.split]):
        lines = some(by_path[sample.path][0].line for sample in unsplit)
        raise BadFileError(table, f"other rows have a split, but not those on line {lines}")
    return samples


def _find_table(root: Path) -> Path:
    if not root.is_dir():
        return root
    tables = [path for path in children(root) if path.suffix.lower() in (".csv", ".tsv")]
    if len(tables) != 1:
        found = some(table.name for table in tables) or "none"
        raise InputError(f"data.root={root}: give the CSV file itself. Tables here: {found}.")
    return tables[0]


def _sample(table: Path, path: Path, rows: list[Row]) -> Sample:
    def single(column: str, values: set[str]) -> str | None:
        if len(values) > 1:
            lines = some(row.line for row in rows)
            raise BadFileError(table, f"lines {lines} give {path.name} more than one {column}")
        return next(iter(values), None)

    splits, spans = set(), []
    for row in rows:
        label, split, start, end = (row.cells[key] for key in ("label", "split", "start", "end"))
        if split and split.casefold() not in SPLIT_NAMES:
            raise BadFileError(table, f"line {row.line}: split {split!r} is not train, val or test")
        if split:
            splits.add(SPLIT_NAMES[split.casefold()])
        if label and any(time and time.casefold() not in _PLACEHOLDERS for time in (start, end)):
            spans.append(Span(label, *(_seconds(table, row.line, time) for time in (start, end))))
            if spans[-1].end <= spans[-1].start:
                raise BadFileError(table, f"line {row.line}: end {end} is not after start {start}")
    labels = frozenset(row.cells["label"] for row in rows) - {""}
    group = single("group", {plain_name(row.cells["group"]) for row in rows} - {""})
    group = group or source_of(path, min(labels, default=""))
    return Sample(path, labels, single("split", splits), group, tuple(dict.fromkeys(spans)))


def _seconds(table: Path, line: int, text: str) -> float:
    match = _TIME.fullmatch(text)
    if match is None:
        raise BadFileError(table, f"line {line}: {text!r} is not a time, such as 75.5 or 1:15.5")
    if _THOUSANDS.fullmatch(text):
        raise BadFileError(table, f"line {line}: is {text!r} decimals or thousands? Use a point")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


def _check_labels(table: Path, samples: list[Sample], background: str | None) -> None:
    """Refuse labels that would silently become concepts that the user never meant."""
    labels = {plain_name(label) for sample in samples for label in sample.labels}
    for label in sorted(labels - {plain_name(background or "")}):
        pieces = [piece.strip(" []'\"") for piece in re.split("[,;|]", label)]
        # A comma may be part of one name, as in "tabby, tabby cat".
        if len(pieces) > 1 and (labels.intersection(pieces) or "," not in label):
            raise BadFileError(
                table, f"the label {label!r} looks like several; give each its own row"
            )
        if label in _PLACEHOLDERS:
            raise BadFileError(
                table,
                f"the label {label!r} may mean 'nothing' or 'not known'. If those videos show "
                f"nothing, add data.background={label}; otherwise remove their rows",
            )
