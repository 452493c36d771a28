"""A network's feature maps as local descriptors."""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from vidrec import parts
from vidrec.errors import InputError
from vidrec.features.dense import DenseFeatures
from vidrec.features.local import Local
from vidrec.ops.precision import unmixed


class MapDescriptors(nn.Module):
    """One unit vector for each cell of a backbone's last feature map. It follows autocast.

    Args:
        backbone: Its settings, as in ``{"part": "timm", "name": "resnet18"}``.
        size: The side of the square that pictures are scaled to, unless the backbone's settings
            give their own.
    """

    def __init__(self, backbone: dict[str, Any], size: PositiveInt = 448) -> None:
        super().__init__()
        if backbone.get("clip_length"):
            raise InputError(
                "Boxes need the feature maps of single frames, not a backbone of clips."
            )
        takes_size = "size" in parts.parameters("backbone", backbone.get("part"))
        if takes_size and backbone.get("size") is None:
            backbone = {**backbone, "size": size}
        self.maps = DenseFeatures(backbone)
        self.dim = self.maps.channels
        self.spec = {"part": "maps", "backbone": self.maps.network.spec}

    def forward(self, pictures: Tensor) -> Local:
        kind = pictures.device.type
        is_mixed = torch.is_autocast_enabled(kind)
        self.maps.dtype = torch.get_autocast_dtype(kind) if is_mixed else torch.float32
        with unmixed(pictures.device):
            maps = self.maps(pictures.expand(-1, 3, -1, -1))
        y, x = (
            (torch.arange(cells, device=maps.device) + 0.5) * side / cells
            for cells, side in zip(maps.shape[2:], pictures.shape[2:], strict=True)
        )
        return Local(maps.flatten(2).mT, torch.cartesian_prod(y, x).flip(1))

    def spread(self, local: Local) -> Tensor:
        """Offsets that cover a cell of the map, which is larger than a small object's parts."""
        thirds = local.points.new_tensor([-1 / 3, 0, 1 / 3])
        return torch.cartesian_prod(thirds, thirds) * 2 * local.points[0]
