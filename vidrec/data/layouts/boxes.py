"""Boxes in the rows of a table: ``frame,x1,y1,x2,y2``."""

from dataclasses import replace
from pathlib import Path

from vidrec.data.layouts.cells import is_blank, read_number, read_path
from vidrec.data.samples import Box, Sample
from vidrec.errors import BadFileError
from vidrec.io.files import is_picture
from vidrec.io.tables import Row, read_rows

CORNERS = "x1", "y1", "x2", "y2"


def read_box(table: Path, row: Row, path: Path) -> Box | None:
    """The box of a row about the file ``path``, if it has one."""
    if all(is_blank(row.cells[corner]) for corner in CORNERS):
        return None
    x1, y1, x2, y2 = (read_number(table, row, corner) for corner in CORNERS)
    if x2 <= x1 or y2 <= y1:
        fault = "is empty or inverted. Give the left, top, right and bottom, not a width and height"
    elif max(x2, y2) <= 1:
        fault = "is in shares of the picture. Give pixels"
    elif not row.cells["label"]:
        fault = "has no label"
    else:
        return Box(row.cells["label"], read_frame(table, row, path), x1, y1, x2, y2)
    raise BadFileError(table, f"line {row.line}: the box {x1:g},{y1:g},{x2:g},{y2:g} {fault}")


def read_frame(table: Path, row: Row, path: Path) -> int:
    if is_blank(row.cells["frame"]):
        if is_picture(path):
            return 0
        raise BadFileError(table, f"line {row.line}: a box in a video needs a frame, from 0")
    frame = read_number(table, row, "frame")
    if frame < 0 or not frame.is_integer():
        raise BadFileError(table, f"line {row.line}: frame {frame:g} is not a whole number from 0")
    return int(frame)


def with_boxes(samples: list[Sample], table: Path) -> list[Sample]:
    """Add the boxes of a table of their own. It may name files that are not among the samples."""
    boxes: dict[Path, dict[Box, None]] = {sample.path.resolve(): {} for sample in samples}
    paths: dict[str, Path] = {}
    for row in read_rows(table, ["path", "frame", "label", *CORNERS]):
        if row.cells["path"] not in paths:
            paths[row.cells["path"]] = read_path(table, row).resolve()
        path = paths[row.cells["path"]]
        if (box := read_box(table, row, path)) and path in boxes:
            boxes[path][box] = None
    if paths and not any(boxes.values()):
        reason = f"none of its paths, such as {min(paths)}, leads from there to a listed video"
        raise BadFileError(table, reason)
    own = [tuple(boxes[sample.path.resolve()]) for sample in samples]
    return [
        replace(sample, labels=sample.labels | {box.label for box in found}, boxes=found)
        for sample, found in zip(samples, own, strict=True)
    ]
