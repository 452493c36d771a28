"""Choosing what the reports show, and fetching its pictures."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch

from vidrec.data.samples import Sample
from vidrec.errors import BadFileError
from vidrec.io.files import is_picture
from vidrec.io.reader import VideoReader
from vidrec.io.thumbnails import thumbnail
from vidrec.jobs.run import Run
from vidrec.jobs.sources import shown_name
from vidrec.metrics.ranking import precision_recall, single_labels
from vidrec.report import ConceptEntry, Lane, Picture, VideoEntry, polyline, write_page
from vidrec.tasks.concepts import Concepts, Detection
from vidrec.tasks.scoring import Scores

# Limits that keep a page small enough to open. The tables beside it are always complete.
_PICTURES = 1500
_PICTURES_OF_VIDEO = 48
_FILES = 500
_LANES = 12
_GRID_CONCEPTS = 40


def write_evaluation_page(
    task: Concepts,
    subset: str,
    samples: Sequence[Sample],
    detections: Sequence[Detection],
    scores: Scores,
    run: Run,
) -> None:
    each = min(4, max(1, _PICTURES // (3 * len(task.concepts))))
    jpeg = cache(lambda path, number: thumbnail(VideoReader(path)[number]))

    def pictures(concept: int, ranked: torch.Tensor) -> list[Picture]:
        shown = []
        for video in ranked[:each].tolist():
            found = detections[video]
            best = int(found.frame_scores[:, concept].argmax())
            tags = ", ".join(sorted(samples[video].labels)) or "nothing"
            moment = None if is_picture(found.path) else float(found.timeline.times[best])
            picture = jpeg(found.path, int(found.numbers[best]))
            probability = float(scores.probabilities[video, concept])
            shown.append(
                Picture(picture, f"tagged {tags}", probability, moment, None, found.path.name)
            )
        return shown

    entries = []
    for concept, name in enumerate(task.concepts):
        truth, probability = scores.targets[:, concept], scores.probabilities[:, concept]
        ranked = probability.argsort(descending=True, stable=True)
        is_true, is_detected = truth[ranked], scores.detected[ranked, concept]
        curve = ""
        if (truth == 1).any():
            precision, recall = precision_recall(probability, truth)
            rises = recall.diff() < 0  # one step for each, so that the area under them is the AP
            edges = torch.stack([recall[:-1][rises], recall[1:][rises]], 1).flatten()
            curve = polyline(edges.flip(0), precision[:-1][rises].repeat_interleave(2).flip(0))
        entries.append(
            ConceptEntry(
                name,
                int((truth == 1).sum()),
                {metric: values[concept] for metric, values in scores.by_concept.items()},
                curve,
                pictures(concept, ranked[(is_true == 1) & is_detected]),
                pictures(concept, ranked[(is_true == 0) & is_detected]),
                pictures(concept, ranked[(is_true == 1) & ~is_detected].flip(0)),
            )
        )
    names, confusions = _confusions(scores)
    write_page(
        run.out / "report.html",
        "evaluation",
        subset=subset,
        count=len(samples),
        networks=_networks(task),
        notes=run.notes,
        metrics=scores.metrics,
        parts=list(zip(task.member_names, task.shares.tolist(), strict=True)),
        concepts=entries,
        names=names,
        confusions=confusions,
        as_grid=len(names) <= _GRID_CONCEPTS,
    )


def _confusions(scores: Scores) -> tuple[list[str], list[list[int]]]:
    """Rows are tags, columns are answers, and the last of each is "nothing"."""
    count, tagged = len(scores.concepts), scores.targets == 1
    if "accuracy" in scores.metrics:
        truth, answer = single_labels(scores.probabilities, scores.targets, scores.detected)
        table = torch.bincount(truth * (count + 1) + answer, minlength=(count + 1) ** 2)
        table = table.view(count + 1, -1)
    else:  # with several tags, each wrong answer is set against each of the video's tags
        wrong, silent = scores.detected & (scores.targets == 0), ~tagged.any(1, keepdim=True)
        table = torch.zeros(count + 1, count + 1, dtype=torch.int64)
        table[:, :-1] = (torch.cat([tagged, silent], 1).T.double() @ wrong.double()).long()
        table[:-1, :-1] += (tagged & scores.detected).sum(0).diag()
        table[:-1, -1] = (tagged & ~scores.detected).sum(0)
        table[-1, -1] = (silent[:, 0] & ~wrong.any(1)).sum()
    size = count + bool(table[-1].any() or table[:, -1].any())
    return [*scores.concepts, "(nothing)"][:size], table[:size, :size].tolist()


def _networks(task: Concepts) -> list[tuple[str, float]]:
    names = [member.network.name for member in task.members]
    return list(zip(names, task.shares.tolist(), strict=True))


class TimelinePage:
    """Collects each file's entry as soon as it is scored, while its thumbnails still exist."""

    def __init__(self, task: Concepts, source: Path, paths: Sequence[Path]) -> None:
        self._task, self._source = task, source
        self._places = {path: place for place, path in enumerate(paths[:_FILES])}
        self._each = min(_PICTURES_OF_VIDEO, _PICTURES // len(self._places))
        self.entries: list[VideoEntry] = []

    def add(self, found: Detection) -> None:
        if found.path not in self._places or found.thumbnails is None:
            return
        concepts, duration = self._task.concepts, found.timeline.duration
        detected = {c for c, yes in zip(concepts, found.detected.tolist(), strict=True) if yes}
        ranked = sorted(concepts, key=lambda c: (c not in detected, -found.scores[c]))
        lanes = [
            Lane(
                concept,
                found.scores[concept],
                concept in detected,
                polyline(
                    found.timeline.times / duration,
                    found.frame_scores[:, concepts.index(concept)],
                ),
                [(s.start, s.end) for s in found.segments if s.label == concept],
            )
            for concept in ranked[: min(max(len(detected), 3), _LANES)]
        ]
        best = sorted(sorted(found.segments, key=lambda s: -s.score)[: self._each])
        pictures = [
            Picture(found.thumbnails[s.sample], s.label, s.score, s.start, s.end) for s in best
        ]
        self.entries.append(
            VideoEntry(
                self._places[found.path],
                str(shown_name(found.path, self._source)),
                None if is_picture(found.path) else duration,
                found.timeline.cuts.tolist(),
                lanes,
                pictures or [Picture(found.thumbnails[len(found.numbers) // 2])],
                len(found.segments) - len(best),
            )
        )

    def write(self, run: Run, detections: Sequence[Detection], bad: Sequence[BadFileError]) -> None:
        files = Counter(c for d in detections for c in d.detected.nonzero()[:, 0].tolist())
        write_page(
            run.out / "report.html",
            "timelines",
            count=len(detections),
            networks=_networks(self._task),
            notes=run.notes,
            bad=bad,
            found=[(self._task.concepts[concept], n) for concept, n in files.most_common()],
            videos=sorted(self.entries, key=lambda entry: entry.place),
        )
