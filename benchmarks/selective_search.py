"""Selective search against OpenCV's, from RGB bytes in memory to ranked boxes."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from benchmarks.peers.opencv_flow import each
from benchmarks.timing import Options, Row, row, take_turns
from vidrec import VideoReader
from vidrec.data.layouts.voc import read_voc
from vidrec.data.samples import DataSettings
from vidrec.data.scenes import fast_scene
from vidrec.io.files import usable_cores
from vidrec.metrics import best_overlaps, mabo
from vidrec.regions import SelectiveSearch

_LIMITS = {"fast": 2000, "quality": 10_000}  # as in configs/proposals; the peer keeps all its boxes
_TIMED = {"fast": 40, "quality": 10}  # pictures


class _Picture(NamedTuple):
    pixels: Tensor  # uint8 (3, H, W)
    boxes: Tensor
    labels: list[str]


def run(options: Options) -> Iterator[Row]:
    name, everything = _pictures(options)
    for preset, pooled in (("fast", False), ("fast", True), ("quality", True)):
        pictures = everything[: _TIMED[preset]]
        ours = partial(_ours, SelectiveSearch(preset, _LIMITS[preset]), options.device, pooled)
        arrays = [(preset, p.pixels.permute(1, 2, 0).contiguous().numpy()) for p in pictures]
        sides = [partial(ours, pictures), partial(each, _peer, arrays, pooled)]
        mine, peer = take_turns(sides, 1 if options.quick else 2)
        figures = _quality("ours", mine.result, pictures) | _quality("peer", peer.result, pictures)
        if pooled and len(everything) > len(pictures):  # the timed few give only a rough MABO
            figures |= _quality("ours_whole_set", ours(everything), everything)
        yield row(
            f"{preset}, {len(pictures)} {name}, {'one on each core' if pooled else 'one by one'}",
            f"OpenCV {preset}",
            mine.warm / len(pictures),
            peer.warm / len(pictures),
            preset != "fast",
            ours_first_s=mine.first,
            peer_first_s=peer.first,
            **figures,
        )


def _pictures(options: Options) -> tuple[str, list[_Picture]]:
    """Not the pictures on which the settings were chosen."""
    pictures = []
    if root := options.real_data("voc"):
        samples = [s for s in read_voc(root, DataSettings(layout="voc")) if s.split == "test"]
        for sample in Random(0).sample(samples, len(samples)):
            clear = [box for box in sample.boxes if not box.difficult]
            boxes = torch.tensor([[b.x1, b.y1, b.x2, b.y2] for b in clear]).view(-1, 4)
            pictures.append(_Picture(VideoReader(sample.path)[0], boxes, [b.label for b in clear]))
        return "VOC test pictures", pictures
    for seed in range(2 if options.quick else max(_TIMED.values())):
        scene = fast_scene(seed, (120, 160) if options.quick else (375, 500))
        truth = scene.render(0)
        names = [scene.things[place].name for place in truth.boxes()]
        pictures.append(_Picture(truth.frame, torch.tensor([*truth.boxes().values()]), names))
    return "generated pictures", pictures


def _ours(
    search: SelectiveSearch, device: str, pooled: bool, pictures: Sequence[_Picture]
) -> list[Tensor]:
    def boxes(picture: _Picture) -> Tensor:
        return search(picture.pixels.to(device)).cpu()

    if not pooled:
        return list(map(boxes, pictures))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(usable_cores()) as pool:
            return list(pool.map(boxes, pictures))
    finally:
        torch.set_num_threads(threads)


def _peer(preset: str, picture: np.ndarray) -> Tensor:
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
    getattr(search, f"switchToSelectiveSearch{preset.title()}")()
    corners, sizes = torch.from_numpy(search.process()).float().split(2, 1)
    return torch.cat([corners, corners + sizes], 1)


def _quality(side: str, found: Sequence[Tensor], pictures: Sequence[_Picture]) -> dict[str, float]:
    overlaps = [best_overlaps(f, p.boxes.float()) for f, p in zip(found, pictures, strict=True)]
    _, labels = np.unique([label for p in pictures for label in p.labels], return_inverse=True)
    return {
        f"{side}_mabo": float(mabo(torch.cat(overlaps), torch.from_numpy(labels))),
        f"{side}_boxes": fmean(map(len, found)),
    }
