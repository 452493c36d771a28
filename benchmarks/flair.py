"""Fisher scores of a picture's proposals: FLAIR against encoding each box alone.

Every side starts from the same projected descriptors, and ends with a score for each box.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers import fisher_vectors as peers
from benchmarks.photographs import SIZE, fitted, photographs
from benchmarks.timing import Options, Row, Timing, row, run_module, take_turns
from vidrec.encoding import Fisher, Flair, Pyramid
from vidrec.features import DenseSift
from vidrec.regions import SelectiveSearch

_BOXES = 2000
_THIRTY_CELLS = Pyramid("1x1+2x2+3x3+4x4")


class Scene(NamedTuple):
    encoder: Any
    vectors: Tensor
    points: Tensor
    boxes: Tensor

    def models(self, count: int, cells: int = 1) -> Tensor:
        random = torch.Generator().manual_seed(0)
        return torch.randn(count, cells * self.encoder.dim, generator=random).to(self.boxes.device)


def run(options: Options) -> Iterator[Row]:
    scene = _scene(options)
    case = f"{len(scene.boxes)} boxes, {len(scene.vectors)} descriptors, 256 words"
    one, many, cells = scene.models(1), scene.models(20), scene.models(1, len(_THIRTY_CELLS))
    encoders = peers.encoders(*(v.cpu().numpy() for v in scene.encoder.state_dict().values()))
    loops = {f"{n} for each box": (e, peers.in_turn) for n, e in encoders.items()}
    loops |= {f"{n}, a box for each core": (e, peers.in_threads) for n, e in encoders.items()}
    sides = [
        partial(_flair, scene, one),
        partial(_flair, scene, one, mode="never"),
        partial(_shared_posteriors, scene, one),
        *(partial(_each_box, scene, one, *loop) for loop in loops.values()),
    ]
    ours, eager, shared, *theirs = take_turns(sides, 1 if options.quick else 2)
    check = {"error": _error(scene, one, ours.result), "ours_mb": _memory(scene, options)}
    for name, timing in zip(loops, theirs, strict=True):
        yield _row(case, name, ours, timing, "core" in name, **check)
    yield _row(case, "torch loop, shared posteriors", ours, shared, True)
    name, fastest = min(zip(loops, theirs[: len(encoders)], strict=False), key=lambda p: p[1].warm)
    yield _row(f"{case}, not compiled", name, eager, fastest, True)

    sides = [partial(_flair, scene, many), partial(_shared_posteriors, scene, many)]
    ours, shared = take_turns(sides, 1)
    yield _row(f"{case}, 20 classes", "torch loop, shared posteriors", ours, shared, True)
    # A loop over 60,000 cells takes minutes, so it gets every 20th box, and its time is scaled.
    some = scene._replace(boxes=scene.boxes[::20])
    sides = [
        partial(_flair, scene, cells, _THIRTY_CELLS),
        partial(_each_box, some, cells, *loops[name], _THIRTY_CELLS),
    ]
    ours, peer = take_turns(sides, 1)
    scale = len(scene.boxes) / len(some.boxes)
    ours, peer = (
        ours._replace(result=ours.result[::20]),
        Timing(scale * peer.first, scale * peer.warm, peer.result),
    )
    yield _row(f"{case}, 30 cells", f"{name}, from every 20th", ours, peer, True)


def _scene(options: Options) -> Scene:
    sift = DenseSift("opponent", step=7)
    encoding, _ = fitted(sift, options)
    picture = photographs(options, 1, "test")[0].to(options.device)
    boxes = SelectiveSearch("quality", _BOXES // 20 if options.quick else _BOXES)(picture)
    (vectors,), points = sift(picture[None])
    return Scene(encoding.encoder, encoding.project(vectors, points, SIZE), points, boxes)


def _flair(
    scene: Scene, models: Tensor, pyramid: Pyramid | None = None, mode: str = "always"
) -> Tensor:
    with patch.dict(os.environ, VIDREC_COMPILE=mode):
        return Flair(*scene[:3], pyramid).scores(scene.boxes, models).cpu()


def _each_box(
    scene: Scene,
    models: Tensor,
    encode: peers.Encode,
    way: Callable[..., list[Any]],
    pyramid: Pyramid | None = None,
) -> Tensor:
    vectors, (x, y) = scene.vectors.cpu().numpy(), scene.points.T.contiguous().cpu().numpy()
    cells = (pyramid or Pyramid()).cells(scene.boxes).transpose(0, 1).cpu().numpy()
    weights = models.cpu().numpy().reshape(cells.shape[1], -1) / np.float32(cells.shape[1] ** 0.5)

    def score(box: np.ndarray) -> float:
        total = 0.0
        for (x1, y1, x2, y2), weight in zip(box, weights, strict=True):
            rows = vectors[(x >= x1) & (x < x2) & (y >= y1) & (y < y2)]
            total += encode(rows) @ weight if len(rows) else 0
        return total

    return torch.tensor(way(score, cells))[:, None]


def _shared_posteriors(scene: Scene, models: Tensor) -> Tensor:
    """Posteriors once for the picture, then one matrix product for each box."""
    mixture, vectors, points = scene.encoder.mixture, scene.vectors, scene.points
    posteriors = mixture(vectors)
    posteriors *= posteriors > scene.encoder.threshold
    powers = torch.cat([vectors, vectors.square(), torch.ones_like(vectors[:, :1])], 1)
    means, variances, weights = mixture.means, mixture.variances, mixture.weights[:, None]
    scores = []
    for box in scene.boxes:
        rows = ((points >= box[:2]) & (points < box[2:])).all(1).nonzero()[:, 0]
        moments = posteriors.index_select(0, rows).T @ powers.index_select(0, rows)
        first, second, mass = moments.split(means.shape[1], 1)
        u = (first - mass * means) * (variances * weights).rsqrt()
        v = ((second - 2 * means * first + mass * means**2) / variances - mass) * (
            2 * weights
        ).rsqrt()
        vector = torch.cat([u.flatten(), v.flatten()])
        sizes = vector.abs()
        scores.append(models @ sizes.sqrt().copysign(vector) / sizes.sum().sqrt().clamp(min=1e-12))
    return torch.stack(scores).cpu()


def _error(scene: Scene, models: Tensor, scores: Tensor) -> str:
    """The worst of every tenth box against float64, as a share of the scores' spread."""
    vectors = scene.vectors.double()[None]
    alone = [Pyramid().encode(scene.encoder, vectors, scene.points, b) for b in scene.boxes[::10]]
    exact = (torch.cat(alone) @ models.double().T).cpu()
    return f"{(scores[::10] - exact).abs().max() / exact.std():.1e}"


def _memory(scene: Scene, options: Options) -> int:
    """How far scoring raises a new process's peak, without compiling, which needs less."""
    path = options.scratch / "scene.pt"
    torch.save([scene.encoder.state_dict(), *scene[1:]], path)
    loaded, scored = (run_module("benchmarks.flair", path, step) for step in ("load", "score"))
    return scored.peak_mb - loaded.peak_mb


def _row(case: str, peer: str, ours: Timing, theirs: Timing, extra: bool, **more: Any) -> Row:
    agreement = torch.corrcoef(torch.stack([ours.result.flatten(), theirs.result.flatten()]))[0, 1]
    firsts = {"ours_first_s": ours.first, "peer_first_s": theirs.first}
    return row(
        case, peer, ours.warm, theirs.warm, extra, **firsts, correlation=float(agreement), **more
    )


if __name__ == "__main__":
    state, *tensors = torch.load(sys.argv[1], "cpu")
    stored = Scene(Fisher(tensors[0].shape[1]), *tensors)
    stored.encoder.load_state_dict(state)
    if sys.argv[2] == "score":
        _flair(stored, stored.models(1), mode="never")
