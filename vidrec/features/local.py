"""What a local descriptor states and returns."""

from typing import Any, NamedTuple, Protocol

from torch import Tensor


class Local(NamedTuple):
    """A row of zeros is a place with nothing to describe, which encodings leave out."""

    vectors: Tensor  # (B, N, D)
    points: Tensor  # (N, 2) centres as x, y; pixel i spans i to i + 1


class Descriptor(Protocol):
    """An ``nn.Module`` over RGB pictures ``(B, 3, H, W)``, ``uint8`` or in [0, 1].

    For localisation it may also have ``mirrored(local, width)``, which doubles the examples, and
    ``spread(local)``, the offsets from its point at which a coarse descriptor counts.
    """

    dim: int
    spec: dict[str, Any]  # builds it again without reading a file

    def __call__(self, pictures: Tensor) -> Local: ...
