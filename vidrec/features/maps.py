"""A network's feature maps as local descriptors."""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from vidrec import parts
from vidrec.features.dense import DenseFeatures
from vidrec.features.local import Local
from vidrec.ops.precision import Precision, choose_dtype


class MapDescriptors(nn.Module):
    """One unit vector for each cell of a backbone's last feature map.

    Args:
        backbone: Its settings, as in ``{"part": "timm", "name": "resnet18"}``.
        size: The side of the square that pictures are scaled to, unless the backbone's settings
            give their own.
        precision: ``auto`` is bfloat16 where the hardware has it.
    """

    def __init__(
        self, backbone: dict[str, Any], size: PositiveInt = 448, precision: Precision = "auto"
    ) -> None:
        super().__init__()
        takes_size = "size" in parts.parameters("backbone", backbone.get("part"))
        if takes_size and backbone.get("size") is None:
            backbone = {**backbone, "size": size}
        self.maps, self._precision = DenseFeatures(backbone), precision
        self.dim = self.maps.channels
        self.spec = {"part": "maps", "backbone": self.maps.network.spec, "precision": precision}

    def forward(self, pictures: Tensor) -> Local:
        self.maps.dtype = choose_dtype(self._precision, pictures.device)
        with torch.autocast(pictures.device.type, enabled=False):
            maps = self.maps(pictures.expand(-1, 3, -1, -1))
        y, x = (
            (torch.arange(cells, device=maps.device) + 0.5) * side / cells
            for cells, side in zip(maps.shape[2:], pictures.shape[2:], strict=True)
        )
        return Local(maps.flatten(2).mT, torch.cartesian_prod(y, x).flip(1))
