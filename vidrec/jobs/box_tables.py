"""``boxes.csv`` and ``segments.csv``, from the outcomes of files."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from vidrec.io.files import is_picture
from vidrec.io.tables import write_rows
from vidrec.jobs.each import Finished, Outcome
from vidrec.metrics import Boxes
from vidrec.tasks.localization import Appearance, FoundBox, appearances, found_boxes


def box_outcome(rows: Boxes, edges: Tensor) -> Outcome:
    """``edges`` are those of the file's `VideoReader`."""
    return Outcome(tensors=[edges, *rows.columns()])


def rows_of(outcome: Outcome, least: float = 0) -> Boxes:
    rows = Boxes(*outcome.tensors[1:])
    return rows[rows.scores >= least]


def write_boxes(out: Path, finished: Finished, labels: Sequence[str], least: float = 0) -> None:
    rows = (
        (str(item.path), *box)
        for item, outcome in finished
        for box in found_boxes(rows_of(outcome, least), labels, outcome.tensors[0])
    )
    write_rows(out / "boxes.csv", ["path", *FoundBox._fields], rows)


def write_segments(out: Path, finished: Finished, labels: Sequence[str], least: float) -> None:
    if videos := [(item, outcome) for item, outcome in finished if not is_picture(item.path)]:
        rows = (
            (str(item.path), *segment)
            for item, outcome in videos
            for segment in appearances(rows_of(outcome, least), labels, outcome.tensors[0])
        )
        write_rows(out / "segments.csv", ["path", *Appearance._fields], rows)
