"""A trained localiser: proposals, box scores, perhaps a concept detector, and tubes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from pytorch_lightning import LightningModule
from torch import Tensor

from vidrec.data.scan import Sampling
from vidrec.errors import BadFileError, InputError, some
from vidrec.features.local import Local
from vidrec.io.cache import Cache
from vidrec.io.files import is_picture
from vidrec.io.reader import VideoReader
from vidrec.io.tables import plain_name
from vidrec.localize import Found, Localizer
from vidrec.localize.decision import Decision
from vidrec.localize.linking import Cell, link_tubes, sample_cells, tube_rows
from vidrec.metrics import Boxes
from vidrec.ops.precision import Precision, choose_dtype
from vidrec.tasks.concepts import Concepts, Detection
from vidrec.tasks.frames import shots_of
from vidrec.tasks.localization import Localization, appearances, found_boxes
from vidrec.tasks.proposals import Proposer, Searched, cached, sampled_frames


class SearchSettings(BaseModel):
    """How video is searched; configs/experiment/localize.yaml explains each setting."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    sample_rate: float = Field(default=2.0, gt=0, le=1000)
    min_samples: PositiveInt = 4
    link_overlap: float = Field(default=0.2, ge=0, le=1)
    min_score: float = Field(default=0.02, ge=0, le=1)

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.sample_rate, self.min_samples)


class ConceptScores(NamedTuple):
    """A concept detector's logits ``(T, C)`` of the localiser's labels, at its sampled frames."""

    numbers: Tensor
    logits: Tensor

    def at(self, frames: Sequence[int]) -> Tensor:
        """Between two samples it is the higher one, so that nothing is lost as it comes or goes."""
        wanted = self.numbers.new_tensor(frames)
        after = torch.searchsorted(self.numbers, wanted).clamp(max=len(self.numbers) - 1)
        before = (torch.searchsorted(self.numbers, wanted, right=True) - 1).clamp(min=0)
        return self.logits[before].maximum(self.logits[after])


class Plan(NamedTuple):
    """Where to look in one file."""

    reader: VideoReader
    cells: list[Cell]
    concepts: Tensor | None  # logits (cells, C)
    numbers: list[int]  # the frames of the cells in which anything is wanted


@dataclass
class HeldOut:
    """Raw detections on frames that the localiser had not learned from, to fit a `Decision` to."""

    frames: list[tuple[str, int]]  # a file's fingerprint and a frame's number
    found: Boxes  # whose ``frames`` are places in that list


class Describer:
    """A localiser's local features. Those that are costly go through the cache, if there is one."""

    def __init__(self, localizer: Localizer, cache: Cache | None = None) -> None:
        self._localizer, self._cache = localizer, cache if localizer.is_costly else None
        self._digest = localizer.features_digest() if self._cache else ""

    @torch.no_grad()
    def __call__(self, picture: Tensor) -> Local:
        features = self._localizer.features
        found = cached(self._cache, "maps", self._digest, picture, lambda: features(picture))
        return Local(*(tensor.to(picture.device) for tensor in found))


class Localize(LightningModule):
    """Says what a video shows, when and where.

    Attributes:
        labels: The classes' names.
        concepts: The detector that says where to search, if there is one.
        provenance: The layout and fold of the training data, and the fingerprints of every file
            that the localiser or the detector was trained or validated on.
    """

    def __init__(
        self,
        labels: Sequence[str],
        localizer: Localizer,
        proposer: Proposer,
        search: SearchSettings,
        concepts: Concepts | None,
        held_out: HeldOut,
        provenance: dict[str, Any],
    ) -> None:
        super().__init__()
        self.labels, self.search, self.provenance = list(labels), search, provenance
        self.localizer, self.proposer, self.concepts = localizer, proposer, concepts
        self.decision, self.held_out = Decision(len(labels), concepts is not None), held_out
        self._columns = [] if concepts is None else concept_columns(concepts, labels)
        self.eval()

    @property
    def threshold(self) -> float:
        """The score from which a box is shown."""
        return float(self.decision.threshold)

    @property
    def min_score(self) -> float:
        """The score from which a box is listed."""
        return min(self.search.min_score, self.threshold)

    def predict(self, path: str | PathLike[str], precision: Precision = "auto") -> Localization:
        """Boxes and segments of one video, picture or folder of frames."""
        path = Path(path).absolute()
        self.use(precision)
        concepts = self.detect([path], precision).get(path)
        with self.proposer.feed([lambda: self.plan(path, concepts)]) as feed:
            plan, frames = feed.take()
            rows = self.find(plan, frames, Describer(self.localizer), self.min_score)
        boxes = list(found_boxes(rows, self.labels, plan.reader.times))
        segments = appearances(rows[rows.scores >= self.threshold], self.labels, plan.reader.edges)
        return Localization(path, boxes, [] if is_picture(path) else segments, self.threshold)

    def use(self, precision: Precision) -> None:
        """Compute in this precision from now on."""
        self.localizer.dtype = choose_dtype(precision, self.device)

    def detect(
        self, paths: Sequence[Path], precision: Precision
    ) -> dict[Path, ConceptScores | BadFileError]:
        """Run the concept detector, if there is one."""
        if self.concepts is None:
            return {}
        results = self.concepts.predict_all(paths, precision)
        return {
            path: found if isinstance(found, BadFileError) else self.concept_scores(found)
            for path, found in zip(paths, results, strict=True)
        }

    def concept_scores(self, found: Detection) -> ConceptScores:
        return ConceptScores(found.numbers, found.frame_scores[:, self._columns].logit(1e-6))

    def plan(self, path: Path, concepts: ConceptScores | BadFileError | None) -> Plan:
        if isinstance(concepts, BadFileError):
            raise concepts
        reader = VideoReader(path)
        sampled = sampled_frames(reader.times, reader.duration, self.search.sampling)
        cells = sample_cells(sampled, shots_of(reader))
        numbers = [cell.frame for cell in cells]
        if concepts is None:
            return Plan(reader, cells, None, numbers)
        logits = concepts.at(numbers)
        passes = (logits >= self.decision.gate.cpu()).any(1).tolist()
        return Plan(reader, cells, logits, [n for n, ok in zip(numbers, passes, strict=True) if ok])

    @torch.no_grad()
    def find(
        self, plan: Plan, frames: Iterator[Searched], describe: Describer, least: float
    ) -> Boxes:
        """Every frame's boxes that score ``least``, in the source's pixels, on the CPU."""
        searched = set(plan.numbers)

        def samples() -> Iterator[tuple[Cell, Boxes]]:
            for place, cell in enumerate(plan.cells):
                found = Boxes.joined([])
                if cell.frame in searched:
                    logits = None if plan.concepts is None else plan.concepts[place].to(self.device)
                    found = self._score(next(frames), describe, logits)
                yield cell, found[found.scores >= least / 2]  # a tube's mean may be higher
            next(frames, None)  # which ends the file

        if len(plan.reader) > 1:
            tubes = link_tubes(samples(), self.search.link_overlap)
            return tube_rows(tube for tube in tubes if tube.score >= least)
        ((_, found),) = samples()
        found = found[found.scores.argsort(descending=True, stable=True)]
        return Boxes.unlinked(*found[found.scores >= least].columns()[:4])

    def _score(self, frame: Searched, describe: Describer, concepts: Tensor | None) -> Boxes:
        wanted = None if concepts is None else concepts >= self.decision.gate
        _, height, width = frame.picture.shape
        raw = self.localizer(describe(frame.picture), (height, width), frame.proposals, wanted)
        found = as_rows(raw, frame.number, frame.scale)
        scores = self.decision(found, None if concepts is None else concepts[found.labels])
        return replace(found, scores=scores).to("cpu")

    def describe(self) -> dict[str, Any]:
        """What `rebuild` needs, beside the state dict."""
        return {
            "labels": self.labels,
            "localizer": self.localizer.describe(),
            "proposals": self.proposer.spec,
            "pixels": self.proposer.pixels,
            "search": self.search.model_dump(),
            "concepts": None if self.concepts is None else self.concepts.describe(),
            "held_out": [self.held_out.frames, self.held_out.found.columns()],
            "provenance": self.provenance,
        }

    @classmethod
    def rebuild(cls, description: dict[str, Any], state: dict[str, Tensor]) -> Self:
        concepts, (frames, columns) = None, description["held_out"]
        if description["concepts"] is not None:
            prefix = "concepts."
            own = {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
            concepts = Concepts.rebuild(description["concepts"], own)
        task = cls(
            description["labels"],
            Localizer.rebuild(description["localizer"]),
            Proposer(description["proposals"], description["pixels"]),
            SearchSettings(**description["search"]),
            concepts,
            HeldOut(frames, Boxes(*(column.clone() for column in columns))),
            description["provenance"],
        )
        task.load_state_dict(state)
        return task


def as_rows(found: Found, frame: int, scale: Tensor) -> Boxes:
    frames, boxes = (
        torch.full_like(found.labels, frame),
        found.boxes.float() * scale.to(found.boxes.device),
    )
    return Boxes.unlinked(frames, found.labels, boxes, found.scores.float())


def concept_columns(concepts: Concepts, labels: Sequence[str]) -> list[int]:
    column = {plain_name(concept): place for place, concept in enumerate(concepts.concepts)}
    if missing := [label for label in labels if plain_name(label) not in column]:
        raise InputError(
            f"model.concepts_ckpt detects {some(concepts.concepts)}, but not {some(missing)}."
        )
    return [column[plain_name(label)] for label in labels]
