"""What a backbone states and returns, and the network that applies its preprocessing."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self

import torch
from torch import Tensor, nn

from vidrec import parts
from vidrec.errors import InputError


@dataclass(frozen=True)
class Preprocessing:
    """The input that a backbone expects. The whole frame is scaled to ``size``; none is cropped."""

    size: tuple[int, int]  # height, width
    mean: tuple[float, float, float]  # of RGB in [0, 1]
    std: tuple[float, float, float]
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos", "area"] = "bicubic"
    clip_length: int | None = None  # frames; None for a backbone of single frames
    clip_rate: float = 15.0  # frames a second within a clip


class Features(NamedTuple):
    maps: Tensor | None  # (B, C, h, w), or (B, C, t, h, w) for clips
    vectors: Tensor  # (B, dim)


class Backbone(Protocol):
    """An ``nn.Module`` over normalised frames ``(B, 3, H, W)`` or clips ``(B, T, 3, H, W)``.

    If its constructor takes ``weights``, that is None when it is rebuilt from a checkpoint, which
    holds all the weights: it must then read no file.

    One that is assembled from other parts may have ``rebuilt_by``, the settings to store in place
    of those it was given, and ``made_of``, the classes whose code its vectors depend on.
    """

    preprocessing: Preprocessing
    dim: int

    def __call__(self, inputs: Tensor) -> Features: ...


class Network(nn.Module):
    """A backbone with its normalisation: clips in, one vector each out."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: parts.Spec, preprocessing: Preprocessing | None = None) -> None:
        super().__init__()
        backbone = parts.build("backbone", spec)
        stated = getattr(backbone, "preprocessing", None)
        if not isinstance(stated, Preprocessing) or not hasattr(backbone, "dim"):
            raise InputError(
                f"The backbone {spec['part']!r} must set `dim`, and `preprocessing` to a "
                "vidrec.features.Preprocessing."
            )
        self.backbone: Backbone = backbone
        self.spec = without_weights(getattr(backbone, "rebuilt_by", spec))
        self.preprocessing = preprocessing or stated
        self.dim = int(backbone.dim)
        for name in ("mean", "std"):
            value = torch.tensor(getattr(self.preprocessing, name)).view(3, 1, 1)
            self.register_buffer(name, value.float(), persistent=False)
        self.eval()

    @property
    def name(self) -> str:
        return str(self.spec.get("name", self.spec["part"]))

    def forward(self, clips: Tensor) -> Tensor:
        """``(B, T, 3, H, W)``, ``uint8`` or in [0, 1], to float32 ``(B, dim)``.

        ``T`` is 1 for a backbone of frames.
        """
        white = 255 if clips.dtype == torch.uint8 else 1
        inputs = (clips - self.mean * white) / (self.std * white)
        if self.preprocessing.clip_length is None:
            inputs = inputs.squeeze(1).contiguous(memory_format=torch.channels_last)
        _, vectors = self.backbone(inputs)
        if vectors.shape != (len(clips), self.dim):
            raise InputError(
                f"The backbone {self.name!r} returned vectors of shape {tuple(vectors.shape)} for "
                f"{len(clips)} inputs, but states dim={self.dim}."
            )
        return vectors.float()

    def describe(self) -> dict[str, Any]:
        """Plain values from which `rebuild` makes the same network, less its weights."""
        settings = asdict(self.preprocessing)
        settings.update(
            size=[int(n) for n in settings["size"]],
            **{key: [float(v) for v in settings[key]] for key in ("mean", "std")},
        )
        return {"backbone": self.spec, "preprocessing": settings}

    @classmethod
    def rebuild(cls, description: dict[str, Any]) -> Self:
        stored = description["preprocessing"]
        settings: Any = {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
        return cls(without_weights(description["backbone"]), Preprocessing(**settings))

    def digest(self) -> str:
        """A hash of the settings, source code and weights: all that the vectors depend on."""
        classes = type(self), type(self.backbone), *getattr(self.backbone, "made_of", ())
        return digest_of(self.describe(), classes, self.state_dict().values())


def digest_of(settings: object, classes: Iterable[type], tensors: Iterable[Tensor]) -> str:
    """A hash of plain settings, the source code of classes, and tensors, to key a cache by."""
    digest = hashlib.sha256(repr(settings).encode())
    for part in classes:
        digest.update(parts.source_digest(part).encode())
    for tensor in tensors:
        digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def without_weights(spec: parts.Spec, group: str = "backbone") -> dict[str, Any]:
    """Settings that read no file, for a part and any backbone within it."""
    settings = dict(spec)
    if "weights" in spec or "weights" in parts.parameters(group, spec["part"]):
        settings["weights"] = None
    if isinstance(inner := spec.get("backbone"), Mapping) and "part" in inner:
        settings["backbone"] = without_weights(inner)
    return settings
