"""A backbone from outside the package. docs/extending.md shows how to run it."""

from torch import Tensor, nn
from torch.nn import functional as F

import vidrec
from vidrec.features import Features, Preprocessing


@vidrec.register("backbone", "colour_grid")
class ColourGrid(nn.Module):
    """The mean colour of each cell of a grid."""

    def __init__(self, cells: int = 4) -> None:
        super().__init__()
        self.cells = cells
        self.dim = 3 * cells * cells
        self.preprocessing = Preprocessing(size=(64, 64), mean=(0.5,) * 3, std=(0.5,) * 3)

    def forward(self, frames: Tensor) -> Features:
        maps = F.adaptive_avg_pool2d(frames, self.cells)
        return Features(maps, vectors=maps.flatten(1))
