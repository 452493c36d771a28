"""Photographs of 500 x 375, and a Fisher encoding fitted to others like them."""

from itertools import islice

import torch
from skimage import data
from torch import Tensor

from benchmarks.timing import Options
from vidrec.encoding import Encoding
from vidrec.features import DenseSift
from vidrec.io.pictures import read_picture
from vidrec.ops.resize import resized

SIZE = 375, 500


def photographs(options: Options, count: int, part: str) -> list[Tensor]:
    """The first of this size in VOC's ``trainval`` or ``test``; without VOC, scikit-image's."""
    if root := options.real_data("voc/VOCdevkit/VOC2007"):
        names = (root / "ImageSets" / "Main" / f"{part}.txt").read_text().split()
        every = (read_picture(root / "JPEGImages" / f"{name}.jpg") for name in names)
        fitting = islice((picture for picture in every if picture.shape[:2] == SIZE), count)
        return [torch.tensor(picture).permute(2, 0, 1) for picture in fitting]
    bundled = (data.astronaut, data.coffee, data.rocket, data.chelsea)[:count]
    pictures = (torch.tensor(load()).permute(2, 0, 1)[None] for load in bundled)
    return [(255 * resized(picture, SIZE)[0]).round().byte() for picture in pictures]


def fitted(sift: DenseSift, options: Options) -> tuple[Encoding, Tensor]:
    """PCA to 80 and 256 Gaussians, with no pyramid; and the rows that they were fitted to."""
    encoding = Encoding(sift.dim, {"part": "fisher"}, pyramid="1x1").to(options.device)
    pictures = photographs(options, 100, "trainval")
    each = (8_000 if options.quick else 100_000) // len(pictures)
    drawn = []
    for seed, picture in enumerate(pictures):
        (vectors,), points = sift(picture[None].to(options.device))
        drawn.append(encoding.draw(vectors, points, SIZE, each, seed))
    rows = torch.cat(drawn)
    return encoding.fit(rows), encoding.project(rows[:, :-2], rows[:, -2:], SIZE)
