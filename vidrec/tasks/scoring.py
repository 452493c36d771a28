"""Detections against the truth: every metric that the data allows."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vidrec.data.samples import Sample, targets_of
from vidrec.errors import some
from vidrec.io.files import is_picture
from vidrec.io.tables import plain_name
from vidrec.metrics import (
    accuracy,
    average_precision,
    inferred_average_precision,
    temporal_average_precision,
)
from vidrec.metrics.inferred import Judgements
from vidrec.tasks.concepts import Detection

log = logging.getLogger(__name__)


@dataclass
class Scores:
    concepts: Sequence[str]
    probabilities: Tensor  # (N, C)
    detected: Tensor  # (N, C)
    targets: Tensor  # (N, C)
    by_concept: dict[str, list[float]]  # NaN where a concept cannot be measured
    metrics: dict[str, float]

    def table(self) -> tuple[list[str], list[list[object]]]:
        positives = (self.targets == 1).sum(0).tolist()
        columns = [
            ["" if math.isnan(v) else round(v, 4) for v in c] for c in self.by_concept.values()
        ]
        rows = [list(row) for row in zip(self.concepts, positives, *columns, strict=True)]
        return ["label", "positives", *self.by_concept], rows


def score(
    concepts: Sequence[str],
    samples: Sequence[Sample],
    detections: Sequence[Detection],
    judgements: Mapping[str, Judgements] | None = None,
    members: Sequence[str] = (),
) -> Scores:
    """If the detections fuse several ``members``, each one's own AP is measured too."""
    targets = targets_of(samples, concepts)
    probabilities = torch.tensor([list(d.scores.values()) for d in detections], dtype=torch.float64)
    detected = torch.stack([detection.detected for detection in detections])
    by_concept = {"ap": average_precision(probabilities, targets).tolist()}
    if any(sample.spans for sample in samples):
        _warn_of_late_spans(samples, detections)
        by_concept["temporal_ap"] = [_temporal_ap(c, samples, detections) for c in concepts]
    if judgements:
        by_concept["inferred_ap"] = _inferred_aps(concepts, detections, judgements)
    if len(members) > 1:
        logits = torch.stack([d.member_logits for d in detections if d.member_logits is not None])
        for name, alone in zip(members, logits.unbind(2), strict=True):
            by_concept[f"ap_{name}"] = average_precision(alone, targets).tolist()

    metrics = {}
    names = {"ap": "map", "temporal_ap": "temporal_map", "inferred_ap": "inferred_ap"}
    for name, values in by_concept.items():
        if measured := [value for value in values if not math.isnan(value)]:
            metrics[names.get(name, f"m{name}")] = sum(measured) / len(measured)
    if ((targets != 0).sum(1) <= 1).all():
        metrics["accuracy"] = float(accuracy(probabilities, targets, detected))
    if (empty := (targets == 0).all(1)).any():
        metrics["false_alarms"] = float(detected[empty].any(1).double().mean())
    metrics = {name: round(value, 6) for name, value in metrics.items()}
    return Scores(concepts, probabilities, detected, targets, by_concept, metrics)


def _warn_of_late_spans(samples: Sequence[Sample], detections: Sequence[Detection]) -> None:
    late = [
        sample.path.name
        for sample, detection in zip(samples, detections, strict=True)
        if any(span.end > 1.1 * detection.timeline.duration + 1 for span in sample.spans)
    ]
    if late:
        log.warning(f"Times must be seconds, but they run past the end of {some(late)}.")


def _temporal_ap(concept: str, samples: Sequence[Sample], detections: Sequence[Detection]) -> float:
    found, truth = [], []
    for video, (sample, detection) in enumerate(zip(samples, detections, strict=True)):
        spans = [(video, span.start, span.end) for span in sample.spans if span.label == concept]
        if is_picture(sample.path) or (concept in sample.labels and not spans):
            continue  # tagged, but not timed: its segments are neither right nor wrong
        truth += spans
        found += [
            (video, s.start, s.end, s.score) for s in detection.segments if s.label == concept
        ]
    rows = torch.tensor(found, dtype=torch.float64).view(-1, 4)
    true_rows = torch.tensor(truth, dtype=torch.float64).view(-1, 3)
    return float(temporal_average_precision(rows[:, :3], rows[:, 3], true_rows))


def _inferred_aps(
    concepts: Sequence[str], detections: Sequence[Detection], judgements: Mapping[str, Judgements]
) -> list[float]:
    topics = {plain_name(topic): judged for topic, judged in judgements.items()}
    values = []
    for concept in concepts:
        judged = topics.get(plain_name(concept), {})
        run = {detection.path.stem: detection.scores[concept] for detection in detections}
        values.append(inferred_average_precision(run, judged) if run.keys() & judged else math.nan)
    if unjudged := [c for c, value in zip(concepts, values, strict=True) if math.isnan(value)]:
        log.warning(
            "Inferred AP leaves out concepts that have no topic of their name, or whose shots "
            f"match no file's name without its extension: {', '.join(unjudged)}."
        )
    return values
