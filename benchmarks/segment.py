"""The whole of ``vidrec eval experiment=segment`` against just the two inputs of the original."""

import json
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from skimage.segmentation import slic

from benchmarks.peers import opencv_flow
from benchmarks.timing import Options, Row, row, run_module
from vidrec.data.clip_sets import read_clips
from vidrec.data.samples import DataSettings
from vidrec.io.cache import Cache

_SEQUENCES = ["bmx-bumps", "car-turn", "elephant", "horsejump-low", "rhino", "swing"]
_SUPERPIXELS = 1500  # half as many as vidrec makes


def run(options: Options) -> Iterator[Row]:
    root = options.real_data("davis")
    data = DataSettings(layout="generated")
    if root:
        data = DataSettings(layout="davis", root=root, subset="train", sequences=_SEQUENCES)
    clips = read_clips(data, "masks", Cache())

    def ours(out: Path) -> tuple[float, int]:
        chosen = [f"data.root={root}", "data.subset=train", f"data.sequences={_SEQUENCES}"]
        settings = [f"data={data.layout}", *chosen * bool(root), f"out={out}"]
        return run_module("vidrec", "eval", "experiment=segment", *settings, *options.overrides())

    first, _ = ours(options.scratch / "first")  # compiles, unless torch's cache has the kernels
    peer_s, frames = 0.0, 0
    for clip in clips:
        video = [frame.permute(1, 2, 0).contiguous().numpy() for frame in clip.read_frames()]
        start = time.perf_counter()
        opencv_flow.each(_inputs, list(pairwise(video)), pooled=True)
        peer_s, frames = peer_s + time.perf_counter() - start, frames + len(video)
    ours_s, peak_mb = ours(options.scratch / "warm")
    yield row(
        f"{frames} frames of {data.layout}",
        "OpenCV DeepFlow + scikit-image SLIC, a frame on each core",
        ours_s,
        peer_s,
        not root,
        ours_first_s=first,
        ours_peak_mb=peak_mb,
        ours_j=json.loads((options.scratch / "warm/metrics.json").read_text())["j_mean"],
    )


def _inputs(a: np.ndarray, b: np.ndarray) -> None:
    opencv_flow.flow("DeepFlow", a, b)
    slic(a, _SUPERPIXELS)
