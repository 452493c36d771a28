"""A CSV file of ``path,label`` and, where known, ``split,group,start,end,frame,x1,y1,x2,y2``."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from vidrec.data.layouts.boxes import CORNERS, read_box, read_frame
from vidrec.data.layouts.cells import PLACEHOLDERS, THOUSANDS, is_blank, read_path
from vidrec.data.samples import SPLIT_NAMES, DataSettings, Sample, Span
from vidrec.data.sources import source_of
from vidrec.errors import BadFileError, InputError, some, unknown
from vidrec.io.files import children
from vidrec.io.tables import Row, plain_name, read_rows

_COLUMNS = ("path", "label", "split", "group", "start", "end", "frame", *CORNERS)
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?|[.,]\d+) ?s?", re.I)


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

    keys: dict[str, Any] = {column: plain_name(header) for column, header in headers.items()}
    if rows and not all(keys[corner] in rows[0].cells for corner in CORNERS):
        keys |= dict.fromkeys(["frame", *CORNERS], None)  # such columns mean something else here
    by_path: dict[Path, list[Row]] = {}
    for row in rows:
        cells = {column: row.cells.get(key, "") for column, key in keys.items()}
        named = Row(row.line, cells)
        by_path.setdefault(read_path(table, named), []).append(named)
    nothing = {"", plain_name(settings.background or "background")}
    samples = [_sample(table, path, rows, nothing) for path, rows in by_path.items()]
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


def _sample(table: Path, path: Path, rows: list[Row], nothing: set[str]) -> Sample:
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
        if label and not (is_blank(start) and is_blank(end)):
            spans.append(Span(label, *(_seconds(table, row.line, time) for time in (start, end))))
            if spans[-1].end <= spans[-1].start:
                raise BadFileError(table, f"line {row.line}: end {end} is not after start {start}")
    labels = frozenset(row.cells["label"] for row in rows) - {""}
    group = single("group", {plain_name(row.cells["group"]) for row in rows} - {""})
    group = group or source_of(path, min(labels, default=""))
    sample = Sample(path, labels, single("split", splits), group, tuple(dict.fromkeys(spans)))
    return _with_boxes(sample, table, rows, nothing)


def _with_boxes(sample: Sample, table: Path, rows: list[Row], nothing: set[str]) -> Sample:
    """A row with a frame, no box and a label that means ``nothing`` says that it is empty."""
    boxes, empty = [], {}
    for row in rows:
        if box := read_box(table, row, sample.path):
            boxes.append(box)
        elif plain_name(row.cells["label"]) in nothing and not is_blank(row.cells["frame"]):
            empty[read_frame(table, row, sample.path)] = row.line
    for box in boxes:
        if box.frame in empty and plain_name(box.label) not in nothing:
            reason = f"says that frame {box.frame} shows nothing, but another gives it a box"
            raise BadFileError(table, f"line {empty[box.frame]} {reason}")
    return replace(sample, boxes=tuple(dict.fromkeys(boxes)), empty_frames=frozenset(empty))


def _seconds(table: Path, line: int, text: str) -> float:
    match = _TIME.fullmatch(text)
    if match is None:
        raise BadFileError(table, f"line {line}: {text!r} is not a time, such as 75.5 or 1:15.5")
    if THOUSANDS.fullmatch(text):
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
        if label in PLACEHOLDERS:
            raise BadFileError(
                table,
                f"the label {label!r} may mean 'nothing' or 'not known'. If those videos show "
                f"nothing, add data.background={label}; otherwise remove their rows",
            )
