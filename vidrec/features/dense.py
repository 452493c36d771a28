"""A backbone's feature maps, for whole frames in their own proportions."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vidrec import parts
from vidrec.errors import InputError
from vidrec.features.backbone import Network
from vidrec.ops.precision import lowered, mixed
from vidrec.ops.resize import resized

_PIXELS = 336 * 602  # about a thousand patches of DINOv2
_WRONG_SIZE = RuntimeError, AssertionError, ValueError, ZeroDivisionError  # as models raise them


class DenseFeatures(nn.Module):
    """``uint8`` frames ``(B, 3, H, W)`` to unit vectors ``(B, C, h, w)`` that cover them.

    A backbone that takes a ``size`` and was given none sees about 200,000 pixels, if it can.
    """

    def __init__(self, spec: parts.Spec, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.network, self._spec, self.dtype = Network(spec), spec, dtype
        self._stride: int | None = None
        size = self.network.preprocessing.size
        maps = _probe(self.network) if self.network.preprocessing.clip_length is None else None
        if maps is None:
            raise InputError(f"The backbone {self.network.name!r} gives no maps of single frames.")
        self.channels = maps.shape[1]
        if "size" in parts.parameters("backbone", spec["part"]) and spec.get("size") is None:
            self._stride = round(size[1] / maps.shape[3])

    @torch.no_grad()
    def forward(self, frames: Tensor) -> Tensor:
        if self._stride:
            scale = (_PIXELS / (frames.shape[2] * frames.shape[3])) ** 0.5 / self._stride
            size = tuple(self._stride * max(3, round(n * scale)) for n in frames.shape[2:])
            if size != self.network.preprocessing.size:  # a transformer is built for one size
                self._rebuild(size, frames.device)
        network = self.network
        inputs = (resized(frames, network.preprocessing.size) - network.mean) / network.std
        # A CPU's cache holds the attention of one frame.
        pieces = inputs.contiguous(memory_format=torch.channels_last).split(
            1 if frames.is_cpu else 16
        )
        with lowered(network, self.dtype), mixed(self.dtype, frames.device):
            maps = [network.backbone(piece).maps for piece in pieces]
        return F.normalize(torch.cat([each.float() for each in maps if each is not None]), dim=1)

    def _rebuild(self, size: tuple[int, ...], device: torch.device) -> None:
        try:
            network = Network({**self._spec, "size": size})
            _probe(network)
        except (InputError, *_WRONG_SIZE):  # some take no size but their own
            network, self._stride = Network(self._spec), None
        self.network = network.to(device)


@torch.no_grad()
def _probe(network: Network) -> Tensor | None:
    """The maps of a blank frame."""
    size = network.preprocessing.size
    try:
        return network.backbone(network.mean.new_zeros(1, 3, *size)).maps
    except _WRONG_SIZE as error:
        raise InputError(
            f"The backbone {network.name!r} cannot take frames of {size[0]} x {size[1]}, so change "
            f"backbone.size: {str(error)[:200]}"
        ) from error
