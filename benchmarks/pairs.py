"""Pairs of frames with true flow, and the timing of a flow on them against OpenCV's."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor, nn

from benchmarks.peers import opencv_flow
from benchmarks.timing import Options, Row, row, take_turns
from vidrec import VideoReader
from vidrec.data.scenes import fast_scene
from vidrec.io.flo import read_flo
from vidrec.metrics import end_point_error


class Pair(NamedTuple):
    a: Tensor  # uint8 (H, W, 3)
    b: Tensor
    truth: Tensor


def middlebury(options: Options) -> list[Pair]:
    pairs = []
    if root := options.real_data("middlebury"):
        for folder in sorted((root / "other-data").iterdir()):
            a, b = VideoReader(folder)[:].permute(0, 2, 3, 1)
            pairs.append(Pair(a, b, read_flo(root / "other-gt-flow" / folder.name / "flow10.flo")))
    return pairs


def large_motion(count: int) -> list[Pair]:
    """Scenes other than those on which the settings were chosen."""
    pairs = []
    for scene in map(fast_scene, range(1000, 1000 + count)):
        first, second = scene.render(0), scene.render(1)
        a, b = (truth.frame.permute(1, 2, 0).contiguous() for truth in (first, second))
        pairs.append(Pair(a, b, first.flow))
    return pairs


def compare(
    case: str,
    flow: nn.Module,
    pairs: list[Pair],
    peers: Sequence[str],
    options: Options,
    *,
    is_target: bool = False,
    batched: bool = True,
    compiled: bool = True,
) -> Iterator[Row]:
    """Seconds a pair, from RGB bytes in memory. A batched peer gets its better way of threading."""
    groups: dict[object, list[Pair]] = {}
    for place, pair in enumerate(pairs):
        groups.setdefault(pair.a.shape if batched else place, []).append(pair)
    pairs = [pair for group in groups.values() for pair in group]
    batches = [
        [torch.stack([pair[k] for pair in group]).permute(0, 3, 1, 2) for k in (0, 1)]
        for group in groups.values()
    ]

    def ours() -> list[Tensor]:
        results = [flow(a.to(options.device), b.to(options.device)).cpu() for a, b in batches]
        return [each for result in results for each in result]

    def error(flows: Sequence[Tensor]) -> float:
        return fmean(float(end_point_error(f, p.truth)) for f, p in zip(flows, pairs, strict=True))

    arrays, ways = [(p.a.numpy(), p.b.numpy()) for p in pairs], (False, True)[: 1 + batched]
    sides = [
        partial(opencv_flow.each, partial(opencv_flow.flow, name), arrays, pooled)
        for name in peers
        for pooled in ways
    ]
    with patch.dict(os.environ, VIDREC_COMPILE="always" if compiled else "never"):
        mine, *theirs = take_turns([ours, *sides], 1 if options.quick else 5)
    for place, name in enumerate(peers):
        peer = min(theirs[place * len(ways) :][: len(ways)], key=lambda timing: timing.warm)
        yield row(
            case,
            f"OpenCV {name}",
            mine.warm / len(pairs),
            peer.warm / len(pairs),
            not is_target or place > 0,
            ours_first_s=mine.first,
            peer_first_s=peer.first,
            ours_epe=error(mine.result),
            peer_epe=error([torch.from_numpy(f).permute(2, 0, 1) for f in peer.result]),
        )
