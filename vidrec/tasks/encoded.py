"""Local descriptors and their encodings, as a backbone."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from vidrec import parts
from vidrec.encoding import Encoding, Pyramid
from vidrec.features.backbone import Features, Preprocessing, without_weights
from vidrec.ops.precision import unmixed


class EncodedBackbone(nn.Module):
    """A frame's vector joins one encoding for each descriptor, each with its own PCA and words.

    Args:
        descriptors: The settings of each.
        encoder: With ``pca``, ``pyramid`` and ``coordinates``, as for `vidrec.encoding.Encoding`.
        size: A side or ``(height, width)``, to which frames are scaled.
        mirror: Take the mean of the frame's vector and its mirror image's.
        weights: None keeps the descriptors from reading any, as a checkpoint holds them.
        name: For reports; by default made from the parts.
    """

    def __init__(
        self,
        descriptors: Annotated[list[dict[str, Any]], Field(min_length=1)],
        encoder: dict[str, Any],
        size: PositiveInt | tuple[PositiveInt, PositiveInt] = (240, 320),
        pca: PositiveInt | None = 80,
        pyramid: str | Sequence[str] = ("1x1", "1x3"),
        coordinates: NonNegativeFloat = 0.0,
        mirror: bool = False,
        weights: Literal["default"] | None = "default",
        name: str | None = None,
    ) -> None:
        super().__init__()
        if weights is None:
            descriptors = [without_weights(spec, "descriptor") for spec in descriptors]
        built = [parts.build("descriptor", spec) for spec in descriptors]
        encodings = [Encoding(each.dim, encoder, pca, pyramid, coordinates) for each in built]
        self.descriptors: Any = nn.ModuleList(built)
        self.encodings: Any = nn.ModuleList(encodings)
        sides = (size, size) if isinstance(size, int) else size
        self.preprocessing = Preprocessing(sides, (0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
        self.dim, self.mirror = sum(encoding.dim for encoding in encodings), mirror
        classes = [*map(type, built), *map(type, self.encodings.modules()), Pyramid]
        self.made_of = list(dict.fromkeys(classes))
        specs = [descriptor.spec for descriptor in built]
        self.rebuilt_by = {
            "part": "encoded",
            "name": name or "_".join([encoder["part"], *map(_short_name, specs)]),
            "descriptors": specs,
            "encoder": encoder,
            "size": list(sides),
            "pca": pca,
            "pyramid": pyramid if isinstance(pyramid, str) else list(pyramid),
            "coordinates": coordinates,
            "mirror": mirror,
        }

    def forward(self, pictures: Tensor) -> Features:
        """``(B, 3, H, W)`` in [0, 1]."""
        vectors = self._encode(pictures)
        return Features(
            None, (vectors + self._encode(pictures.flip(3))) / 2 if self.mirror else vectors
        )

    def draw(self, picture: Tensor, count: int, seed: int) -> list[Tensor]:
        """For each encoding, up to ``count`` rows to fit it to, from ``(3, H, W)`` in [0, 1]."""
        rows = []
        for descriptor, encoding in zip(self.descriptors, self.encodings, strict=True):
            vectors, points = descriptor(picture[None])
            rows.append(encoding.draw(vectors[0], points, picture.shape[1:], count, seed))
        return rows

    def _encode(self, pictures: Tensor) -> Tensor:
        with unmixed(pictures.device):  # as in `draw`, to which the words were fitted
            each = [
                encoding(*descriptor(pictures), pictures.shape[2:])
                for descriptor, encoding in zip(self.descriptors, self.encodings, strict=True)
            ]
        return torch.cat(each, 1) / len(each) ** 0.5


def _short_name(spec: parts.Spec) -> str:
    if "backbone" in spec:
        return str(spec["backbone"].get("name", spec["backbone"]["part"])).partition(".")[0]
    colour = spec.get("colour", "grey")
    return spec["part"] if colour == "grey" else f"{colour}_{spec['part']}"
