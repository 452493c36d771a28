"""A tagged video, and the settings that say where to find a set of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt
from torch import Tensor

from vidrec.errors import InputError
from vidrec.io.tables import plain_name

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


class DataSettings(BaseModel):
    """The ``data`` part of a config; docs/data.md explains each setting."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    layout: str
    root: Path | None = None
    background: str | None = None
    columns: dict[str, str | None] = {}
    frames: bool = True
    fold: PositiveInt | None = None
    group: str | None = None
    subset: Literal["train", "val", "test", "trainval", "all"] | None = None
    test_share: float = Field(default=0.2, gt=0, lt=1)
    seed: NonNegativeInt = 0
    judgements: Path | None = None
    skip_bad: bool = False
    videos: PositiveInt | None = None
    sequences: Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)] | None = None

    def existing_root(self) -> Path:
        if self.root is None:
            raise InputError("Say where the data is, with data.root=PATH.")
        if not self.root.exists():
            raise InputError(f"data.root={self.root} does not exist.")
        return self.root


class Span(NamedTuple):
    label: str
    start: float
    end: float


class Box(NamedTuple):
    """In the pixels of the upright source, from 0, with ``x2`` and ``y2`` excluded."""

    label: str
    frame: int
    x1: float
    y1: float
    x2: float
    y2: float
    difficult: bool = False  # finding it counts neither way


@dataclass(frozen=True)
class Sample:
    """A video or picture. One without labels is a negative for every concept."""

    path: Path
    labels: frozenset[str]
    split: str | None = None
    group: str | None = None  # clips of one group stay on one side of every split
    spans: tuple[Span, ...] = ()  # when the labels show; concept detectors do not learn from them
    ignored: frozenset[str] = frozenset()  # concepts for which it counts neither way
    fingerprint: str = ""  # known once the file has been checked
    boxes: tuple[Box, ...] = ()  # no box means not annotated
    empty_frames: frozenset[int] = frozenset()  # said to show nothing


def concepts_of(samples: Iterable[Sample]) -> list[str]:
    return sorted({label for sample in samples for label in sample.labels})


def targets_of(samples: Sequence[Sample], concepts: Sequence[str]) -> Tensor:
    """``(N, C)``: 1 where the concept shows, 0 where not, -1 where that is not known."""
    column = {concept: place for place, concept in enumerate(concepts)}
    targets = np.zeros((len(samples), len(concepts)), np.int8)
    for row, sample in zip(targets, samples, strict=True):
        for value, labels in ((-1, sample.ignored), (1, sample.labels)):
            row[[column[label] for label in labels if label in column]] = value
    return torch.from_numpy(targets)


def respell(samples: Sequence[Sample], known: Sequence[str] = ()) -> list[Sample]:
    """Make labels that differ only in case or spacing one: as ``known``, or as most often typed."""
    counts = Counter(label for sample in samples for label in sample.labels | sample.ignored)
    by_preference = [*sorted(counts, key=lambda label: (counts[label], label)), *known]
    chosen = {plain_name(label): label for label in by_preference}
    spelling = {label: chosen[plain_name(label)] for label in counts}
    return [
        replace(
            sample,
            labels=frozenset(spelling[label] for label in sample.labels),
            ignored=frozenset(spelling[label] for label in sample.ignored),
            spans=tuple(span._replace(label=spelling[span.label]) for span in sample.spans),
            boxes=tuple(box._replace(label=spelling[box.label]) for box in sample.boxes),
        )
        for sample in samples
    ]
