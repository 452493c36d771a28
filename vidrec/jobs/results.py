"""The tables of what was found."""

from collections.abc import Sequence
from pathlib import Path

from vidrec.errors import BadFileError
from vidrec.io.files import is_picture
from vidrec.io.tables import write_rows
from vidrec.tasks.concepts import Detection


def write_detections(
    out: Path, detections: Sequence[Detection], bad: Sequence[BadFileError]
) -> None:
    scores = (
        (str(detection.path), label, float(f"{score:.7g}"))
        for detection in detections
        for label, score in detection.scores.items()
    )
    write_rows(out / "scores.csv", ["path", "label", "score"], scores)
    if not all(is_picture(detection.path) for detection in detections):
        segments = (
            (str(detection.path), round(s.start, 4), round(s.end, 4), s.label, round(s.score, 6))
            for detection in detections
            for s in detection.segments
        )
        write_rows(out / "segments.csv", ["path", "start", "end", "label", "score"], segments)
    if bad:
        errors = sorted((str(error.path), error.reason) for error in bad)
        write_rows(out / "bad_files.csv", ["path", "reason"], errors)
