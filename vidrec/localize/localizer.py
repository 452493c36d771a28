"""Scoring proposals with linear models over FLAIR encodings."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, Self

import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torchvision.ops import box_iou, nms

from vidrec import parts
from vidrec.encoding import Encoding, Flair
from vidrec.errors import InputError
from vidrec.features import Local
from vidrec.features.backbone import digest_of
from vidrec.localize.regression import moved
from vidrec.localize.shapes import ShapePrior
from vidrec.ops.precision import mixed, unmixed

_CANDIDATES = 100  # the best proposals of each class, which go on to suppression
_VOTERS = 0.35  # overlap from which a candidate helps to place a box
_VOTE_SHARPNESS = 4.0  # a vote falls e-fold for each quarter of the margin


class LocalizerSettings(BaseModel):
    """configs/experiment/localize.yaml explains each setting."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    pixels: int = Field(default=250_000, ge=1024)
    pca: PositiveInt | None = 80
    pyramid: list[str] | str = ["1x1", "3x3"]
    surround: NonNegativeFloat = 0.0
    cost: PositiveFloat = 3.0
    mining: list[Annotated[float, Field(gt=0, le=1)]] = [0.1, 0.3, 0.6]
    examples: int = Field(default=20_000, ge=100)
    regression: bool = False
    shape_prior: NonNegativeFloat = 0.08
    suppression: float = Field(default=0.35, gt=0, le=1)
    keep: PositiveInt = 10


class Found(NamedTuple):
    boxes: Tensor  # (M, 4)
    labels: Tensor  # (M,)
    scores: Tensor  # (M,) the margin is at -1 and 1


class Localizer(nn.Module):
    """A descriptor, an encoding and a linear model for each class; `fit_localizer` fits them.

    Attributes:
        dtype: The precision of a descriptor that is a network.
        weight: ``(models, classes, dim)``: the scores, then with regression a box's four shifts.
    """

    weight: Tensor
    bias: Tensor

    def __init__(
        self,
        classes: int,
        descriptor: parts.Spec,
        encoder: parts.Spec,
        settings: LocalizerSettings,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.dtype = dtype
        self.classes, self.settings, self._encoder = classes, settings, dict(encoder)
        self.descriptor = parts.build("descriptor", descriptor)
        self.encoding = Encoding(
            self.descriptor.dim, encoder, settings.pca, settings.pyramid, surround=settings.surround
        )
        if self.encoding.encoder.norm is None:
            raise InputError("Boxes of different sizes need encoder.norm=l1 or l2.")
        self.shapes = ShapePrior(classes)
        models = 5 if settings.regression else 1
        self.register_buffer("weight", torch.zeros(models, classes, self.encoding.dim))
        self.register_buffer("bias", torch.zeros(models, classes))
        self.eval()

    @property
    def is_costly(self) -> bool:
        """Whether `features` are worth keeping on disk."""
        return any(True for _ in self.descriptor.parameters())

    @torch.no_grad()
    def features(self, picture: Tensor) -> Local:
        """Of one picture ``(3, H, W)``."""
        with mixed(self.dtype, self.weight.device):
            return self.descriptor(picture[None].to(self.weight.device))

    def flair(self, features: Local, size: Sequence[int]) -> Flair:
        local = Local(*(each.to(self.weight) for each in features))
        spread = self.descriptor.spread(local) if hasattr(self.descriptor, "spread") else None
        return self.encoding.flair(local.vectors[0], local.points, size, spread)

    @torch.no_grad()
    def forward(
        self, features: Local, size: Sequence[int], proposals: Tensor, wanted: Tensor | None = None
    ) -> Found:
        """The best boxes of the ``wanted`` classes, in a picture of ``(height, width)``."""
        classes = torch.arange(self.classes, device=self.weight.device)
        weight, bias, proposals = self.weight, self.bias, proposals.to(self.weight)
        if wanted is not None:
            classes = wanted.to(classes.device).nonzero()[:, 0]
            weight, bias = weight.index_select(1, classes), bias.index_select(1, classes)
        outputs = self.flair(features, size).scores(proposals, weight.flatten(0, 1), bias.flatten())
        with unmixed(outputs.device):
            return self.select(outputs.unflatten(1, bias.shape), proposals, size, classes)

    def select(
        self, outputs: Tensor, proposals: Tensor, size: Sequence[int], classes: Tensor | None = None
    ) -> Found:
        """From the models' outputs ``(N, models, classes)`` to boxes, the best first."""
        if classes is None:
            classes = torch.arange(self.classes, device=outputs.device)
        prior = self.settings.shape_prior * self.shapes(proposals, size).index_select(1, classes)
        scores, best = (outputs[:, 0] + prior).T.topk(min(_CANDIDATES, len(proposals)))
        boxes = proposals.index_select(0, best.flatten()).view(*best.shape, 4)
        if outputs.shape[1] > 1:
            shifts = outputs[:, 1:].permute(2, 0, 1).take_along_dim(best[..., None], 1)
            boxes = moved(boxes, shifts, size)
        labels = classes[:, None].expand_as(best).flatten()
        if not len(labels):
            return Found(boxes.flatten(0, 1), labels, scores.flatten())
        overlaps = torch.stack([box_iou(each, each) for each in boxes]).nan_to_num_(1)
        votes = (_VOTE_SHARPNESS * scores[:, None]).masked_fill(overlaps < _VOTERS, -1e9)
        boxes, scores = (votes.softmax(2) @ boxes).flatten(0, 1), scores.flatten()
        apart = boxes.double() + labels[:, None] * 2 * boxes.abs().max()  # a class in each place
        kept = nms(apart, scores.double(), self.settings.suppression)
        survives = torch.zeros_like(labels).index_fill_(0, kept, 1).view_as(best)
        kept = kept.masked_select(survives.cumsum(1).take(kept) <= self.settings.keep)
        return Found(boxes.index_select(0, kept), labels.take(kept), scores.take(kept))

    def features_digest(self) -> str:
        """A hash of all that `features` depend on."""
        settings = [self.descriptor.spec, self.dtype, self.weight.device.type]
        classes = dict.fromkeys(map(type, self.descriptor.modules()))
        return digest_of(settings, classes, self.descriptor.state_dict().values())

    def describe(self) -> dict[str, Any]:
        """Plain values from which `rebuild` makes the same model, less what was fitted."""
        return {
            "classes": self.classes,
            "descriptor": self.descriptor.spec,
            "encoder": self._encoder,
            "settings": self.settings.model_dump(include=set(LocalizerSettings.model_fields)),
        }

    @classmethod
    def rebuild(cls, description: dict[str, Any], dtype: torch.dtype = torch.float32) -> Self:
        settings = LocalizerSettings(**description["settings"])
        descriptor, encoder = description["descriptor"], description["encoder"]
        return cls(description["classes"], descriptor, encoder, settings, dtype)
