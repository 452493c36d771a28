"""The fast flow against OpenCV's Farnebäck and DIS, and Lucas-Kanade against its namesake."""

import os
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import cv2
import numpy as np
import torch

from benchmarks.pairs import Pair, compare, large_motion, middlebury
from benchmarks.peers import opencv_flow
from benchmarks.timing import Options, Row, row, take_turns
from vidrec.motion import LucasKanade, fast_flow, track_points


def run(options: Options) -> Iterator[Row]:
    against = partial(compare, flow=fast_flow(), peers=["Farnebäck", "DIS medium"], options=options)
    if pairs := middlebury(options):
        yield from against("Middlebury, in batches of 16", pairs=8 * pairs, is_target=True)
        yield from against("Middlebury, a pair a call", pairs=pairs, batched=False)
        yield from against("Middlebury, dense Lucas-Kanade", pairs=8 * pairs, flow=LucasKanade())
        yield _points(pairs, options)
    yield from against("generated large motion, 320x240", pairs=large_motion(48))


def _points(pairs: list[Pair], options: Options) -> Row:
    corners = [cv2.goodFeaturesToTrack(opencv_flow.grey(p.a.numpy()), 1000, 1e-3, 3) for p in pairs]
    items = [(p.a.numpy(), p.b.numpy(), c) for p, c in zip(pairs, corners, strict=True)]

    def ours(*arrays: np.ndarray) -> np.ndarray:
        a, b, points = (torch.from_numpy(array).to(options.device) for array in arrays)
        a, b = (frame.permute(2, 0, 1)[None] for frame in (a, b))
        return track_points(a, b, points.view(1, -1, 2)).points.cpu().numpy()

    def peer(a: np.ndarray, b: np.ndarray, points: np.ndarray) -> np.ndarray:
        return cv2.calcOpticalFlowPyrLK(opencv_flow.grey(a), opencv_flow.grey(b), points, None)[0]

    def error(results: list[np.ndarray]) -> float:
        errors = []
        for pair, start, end in zip(pairs, corners, results, strict=True):
            x, y = start[:, 0].astype(int).T
            moves = (end.reshape(start.shape) - start)[:, 0].T
            errors.append(np.nanmean(np.hypot(*(moves - pair.truth.numpy()[:, y, x]))))
        return float(np.mean(errors))

    with patch.dict(os.environ, VIDREC_COMPILE="always"):
        mine, theirs = take_turns(
            [partial(opencv_flow.each, f, items, False) for f in (ours, peer)], 5
        )
    seconds = mine.warm / len(pairs), theirs.warm / len(pairs)
    errors = {"ours_epe": error(mine.result), "peer_epe": error(theirs.result)}
    return row("Middlebury, 1000 corners", "OpenCV calcOpticalFlowPyrLK", *seconds, True, **errors)
