"""The tables of what was found."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from vidrec.errors import BadFileError, InputError, list_bad_files
from vidrec.io.files import is_picture, write_text
from vidrec.io.tables import write_rows

if TYPE_CHECKING:
    from vidrec.data.samples import Sample
    from vidrec.tasks.concepts import Detection

log = logging.getLogger(__name__)


def write_detections(
    out: Path, detections: Sequence["Detection"], bad: Sequence[BadFileError]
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
    write_bad_files(out, bad)


def write_bad_files(out: Path, bad: Sequence[BadFileError]) -> None:
    if bad:
        errors = sorted((str(error.path), error.reason) for error in bad)
        write_rows(out / "bad_files.csv", ["path", "reason"], errors)


def reject(errors: Sequence[BadFileError], skip_bad: bool) -> None:
    """A data set's bad files end the job, unless the user asked to skip them."""
    if errors and not skip_bad:
        advice = "Mend or remove them, or add data.skip_bad=true to go on without them."
        raise InputError(f"{list_bad_files(errors)}\n{advice}")
    if errors:
        log.warning(f"Skipped, as asked. {list_bad_files(errors)}")


def write_metrics(out: Path, metrics: Mapping[str, float], measured_on: str) -> None:
    write_text(out / "metrics.json", json.dumps(metrics, indent=2) + "\n")
    print(f"On {measured_on}: {', '.join(f'{key} {value:.4g}' for key, value in metrics.items())}")


def write_validation(out: Path, metrics: Mapping[str, float], samples: Iterable["Sample"]) -> None:
    """A training run's figures on held-out data, and the part that each file was in."""
    write_text(out / "validation.json", json.dumps(metrics, indent=2) + "\n")
    rows = [
        (str(sample.path), label, sample.split, sample.group or "")
        for sample in samples
        for label in sorted(sample.labels) or [""]
    ]
    write_rows(out / "split.csv", ["path", "label", "split", "group"], rows)


def of_subset(subset: str, noun: str) -> str:
    """As in "test files"; the subset ``all`` needs no word."""
    return noun if subset == "all" else f"{subset} {noun}"
