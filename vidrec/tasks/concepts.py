"""A trained concept detector: networks, fusion, calibration and segments."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn import functional as F

from vidrec import parts
from vidrec.data.scan import Sampling
from vidrec.errors import BadFileError
from vidrec.features.backbone import Network, digest_of
from vidrec.io.files import is_picture
from vidrec.io.thumbnails import Thumbnails
from vidrec.learn import Calibration, fit_fusion_weights
from vidrec.learn.kernels import KernelMap
from vidrec.ops.precision import Precision, choose_dtype
from vidrec.regions import Timeline, choose_thresholds, find_segments
from vidrec.regions.segments import smooth
from vidrec.tasks.extraction import Extraction, extract


class Segment(NamedTuple):
    start: float  # seconds
    end: float
    label: str
    score: float  # the probability at its best moment
    sample: int  # which of the sampled frames that is


@dataclass
class Detection:
    """What was found in one video or picture. All scores are probabilities."""

    path: Path
    scores: dict[str, float]
    segments: list[Segment]  # by start; none for a picture
    detected: Tensor  # (C,) whether each concept passes its threshold anywhere
    frame_scores: Tensor  # (T, C) of the sampled frames
    numbers: Tensor  # (T,) which frames those are
    timeline: Timeline
    thumbnails: Thumbnails | None = None
    member_logits: Tensor | None = None  # (C, M) of the whole file, each member's alone


class Member(nn.Module):
    """One network with a linear head for each validation fold. It predicts with their mean.

    ``folds`` maps the fingerprint of each file that it learned from to the one head that did not
    see the file, or to -1. A later fusion needs that to find scores that are truly held out.
    With a ``kernel``, the heads read its values in place of the network's vectors.
    """

    weight: Tensor
    bias: Tensor

    def __init__(
        self,
        network: Network,
        weight: Tensor,
        bias: Tensor,
        folds: dict[str, int],
        kernel: KernelMap | None = None,
    ) -> None:
        super().__init__()
        self.network, self.folds, self.kernel = network, folds, kernel
        self.register_buffer("weight", weight)  # (folds, C, D)
        self.register_buffer("bias", bias)

    def forward(self, vectors: Tensor, fold: int | None = None) -> Tensor:
        if fold is None:
            return self.each_head(vectors).mean(1)
        return F.linear(self._mapped(vectors), self.weight[fold], self.bias[fold])

    def each_head(self, vectors: Tensor) -> Tensor:
        """``(T, D)`` to logits ``(T, folds, C)``."""
        logits = F.linear(self._mapped(vectors), self.weight.flatten(0, 1), self.bias.flatten())
        return logits.unflatten(1, self.bias.shape)

    def _mapped(self, vectors: Tensor) -> Tensor:
        vectors = vectors.to(self.weight.device)
        return vectors if self.kernel is None else self.kernel(vectors)

    def heads_digest(self) -> str:
        """A hash of all that the logits depend on, beside the network."""
        tensors = self.weight, self.bias, *(self.kernel.buffers() if self.kernel else ())
        return digest_of(self.kernel and self.kernel.name, (Member, KernelMap), tensors)

    def describe(self) -> dict[str, Any]:
        kernel = {"kernel": self.kernel.name} if self.kernel else {}
        return {**self.network.describe(), "folds": self.folds, **kernel}

    @classmethod
    def rebuild(cls, description: dict[str, Any], weight: Tensor, bias: Tensor) -> Self:
        """With room for heads of these shapes, and for the rest of its state."""
        network, kernel = Network.rebuild(description), None
        if "kernel" in description:
            kernel = KernelMap(description["kernel"], weight.shape[2], network.dim)
        heads = torch.empty_like(weight), torch.empty_like(bias)
        return cls(network, *heads, description["folds"], kernel)


class Concepts(LightningModule):
    """Says which concepts a video shows, and when.

    Attributes:
        concepts: Their names, in the order of every tensor's last axis.
        weights: Of each member's logits in the fusion.
        shares: The same weights, had all members' logits one spread: how much each one counts.
        provenance: The layout and fold of the training data, and the fingerprints of every file
            that was trained or validated on.
    """

    weights: Tensor
    shares: Tensor
    enter: Tensor
    extend: Tensor

    def __init__(
        self,
        concepts: Sequence[str],
        members: Sequence[Member],
        pooling: parts.Spec,
        fusion: parts.Spec,
        sampling: Sampling,
        provenance: dict[str, Any],
    ) -> None:
        super().__init__()
        self.concepts, self.sampling, self.provenance = list(concepts), sampling, provenance
        self.members: Any = nn.ModuleList(members)
        self._specs = {"pooling": dict(pooling), "fusion": dict(fusion)}
        self.pooling, self.fusion = parts.build("pooling", pooling), parts.build("fusion", fusion)
        self.calibration = Calibration(len(concepts))
        self.register_buffer("weights", torch.full((len(members),), 1 / len(members)))
        self.register_buffer("shares", self.weights.clone())
        self.register_buffer("enter", torch.zeros(len(concepts)))
        self.register_buffer("extend", torch.zeros(len(concepts)))
        self.eval()

    def forward(self, scores: Tensor, lengths: Tensor) -> Tensor:
        """From the members' packed frame logits ``(F, C, M)`` to calibrated video logits."""
        return self.calibration(self.fusion(scores, lengths, self.weights, self.pooling))

    @property
    def member_names(self) -> list[str]:
        """Short, distinct, and fit for a key or a column's heading."""
        names: list[str] = []
        for member in self.members:
            stem = re.sub(r"\W+", "_", member.network.name.partition(".")[0])
            choices = (stem if n == 1 else f"{stem}_{n}" for n in count(1))
            names.append(next(name for name in choices if name not in names))
        return names

    def fit_decisions(self, held_out: Sequence[Extraction], targets: Tensor, alarms: float) -> None:
        """Fit fusion weights, calibration and thresholds to held-out logits ``(T, C, M)``."""
        scores = torch.cat([video.rows for video in held_out]).to(self.device)
        lengths = torch.tensor([len(video.rows) for video in held_out], device=self.device)
        targets = targets.to(self.device)
        if len(self.members) > 1:
            self.weights = fit_fusion_weights(scores, lengths, targets, self.fusion, self.pooling)
            self.shares = F.normalize(self.weights * scores.flatten(0, 1).std(0), 1, 0)
        self.calibration.fit(self.fusion(scores, lengths, self.weights, self.pooling), targets)
        curves = [smooth(self._frame_logits(v), v.timeline.shots()) for v in held_out]
        packed = torch.cat(curves).to(self.device)
        self.enter, self.extend = choose_thresholds(packed, lengths, targets, alarms)

    @torch.no_grad()
    def decide(self, video: Extraction) -> Detection:
        """From one file's logits ``(T, C, M)`` to its scores and segments."""
        length = torch.tensor([len(video.rows)], device=self.device)
        rows = video.rows.to(self.device)
        scores = self(rows, length)[0].double().sigmoid().tolist()
        logits = self._frame_logits(video)
        found = find_segments(logits, video.timeline, self.enter.cpu(), self.extend.cpu())
        detected = torch.zeros_like(logits[0], dtype=torch.bool).index_fill(0, found.concept, True)
        columns = found._replace(score=found.score.double().sigmoid())
        segments = [
            Segment(start, end, self.concepts[concept], score, sample)
            for start, end, concept, score, sample in zip(*map(Tensor.tolist, columns), strict=True)
        ]
        return Detection(
            video.path,
            dict(zip(self.concepts, scores, strict=True)),
            [] if is_picture(video.path) else sorted(segments),
            detected,
            logits.sigmoid(),
            video.numbers,
            video.timeline,
            video.thumbnails,
            self.pooling(rows.flatten(1), length).view(rows.shape[1:]).cpu(),
        )

    def predict(self, path: str | PathLike[str], precision: Precision = "auto") -> Detection:
        """Scores and segments of one video, picture or folder of frames."""
        (result,) = self.predict_all([Path(path).absolute()], precision)
        if isinstance(result, BadFileError):
            raise result
        return result

    def predict_all(
        self, paths: Sequence[Path], precision: Precision = "auto", thumbnails: bool = False
    ) -> Iterator[Detection | BadFileError]:
        """One result for each path, in order. A bad file gives its error and stops nothing."""

        def score(vectors: list[Tensor]) -> Tensor:
            return torch.stack([m(v) for m, v in zip(self.members, vectors, strict=True)], 2)

        networks = [member.network for member in self.members]
        dtype = choose_dtype(precision, self.device)
        for result in extract(paths, networks, self.sampling, dtype, score, thumbnails):
            yield result if isinstance(result, BadFileError) else self.decide(result)

    def _frame_logits(self, video: Extraction) -> Tensor:
        return self.calibration(video.rows.to(self.device) @ self.weights).cpu()

    def describe(self) -> dict[str, Any]:
        """Plain values that `rebuild` needs, beside the state dict."""
        return {
            "concepts": self.concepts,
            "members": [member.describe() for member in self.members],
            **self._specs,
            "sampling": asdict(self.sampling),
            "provenance": self.provenance,
        }

    @classmethod
    def rebuild(cls, description: dict[str, Any], state: dict[str, Tensor]) -> Self:
        members = [
            Member.rebuild(member, state[f"members.{place}.weight"], state[f"members.{place}.bias"])
            for place, member in enumerate(description["members"])
        ]
        task = cls(
            description["concepts"],
            members,
            description["pooling"],
            description["fusion"],
            Sampling(**description["sampling"]),
            description["provenance"],
        )
        task.load_state_dict(state)
        return task
