"""From a picture to its Fisher vector, and fitting the mixture, against the classic libraries."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from sklearn import mixture as scikit
from torch import Tensor

from benchmarks.peers import fisher_vectors as peers
from benchmarks.peers import vlfeat
from benchmarks.photographs import SIZE, fitted, photographs
from benchmarks.timing import Options, Row, row, take_turns
from vidrec.encoding import Encoding, GaussianMixture
from vidrec.features import DenseSift
from vidrec.ops.memory import reuse_freed_memory

_WORDS, _STEPS = 256, 10


def run(options: Options) -> Iterator[Row]:
    reuse_freed_memory()  # as jobs do; it serves both sides
    sift = DenseSift("opponent", contrast=0)
    encoding, rows = fitted(sift, options)
    yield from _pictures(sift, encoding, options)
    yield from _mixtures(rows[:: 1 if options.quick else 2].contiguous(), options)


def _pictures(sift: DenseSift, encoding: Encoding, options: Options) -> Iterator[Row]:
    """Opponent SIFT at three scales, PCA and the improved Fisher vector, from bytes in memory."""
    pictures = photographs(options, 2 if options.quick else 8, "test")
    arrays = [picture.permute(1, 2, 0).contiguous().numpy() for picture in pictures]
    state = {key: value.cpu().numpy() for key, value in encoding.state_dict().items()}
    encoders = peers.encoders(
        *(state[f"encoder.mixture.{k}"] for k in ("weights", "means", "variances"))
    )

    def ours() -> list[Tensor]:
        return [encoding(*sift(p[None].to(options.device)), SIZE)[0].cpu() for p in pictures]

    def peer(describe: Callable[..., Any], encode: peers.Encode, picture: np.ndarray) -> np.ndarray:
        descriptors = describe(picture, sift.cells, sift.step)
        return encode((descriptors - state["pca.mean"]) @ state["pca.axes"].T)

    describers = {"OpenCV": peers.opencv_sift}
    describers |= {"VLFeat": peers.vlfeat_sift} if vlfeat.is_installed() else {}
    sides = {
        (f"{a} SIFT, {b} Fisher vector", way): partial(way, partial(peer, describe, encode), arrays)
        for a, describe in describers.items()
        for b, encode in encoders.items()
        for way in (peers.in_turn, peers.in_threads)
    }
    mine, *theirs = take_turns([ours, *sides.values()], 1 if options.quick else 3)
    timings = sorted(zip(sides, theirs, strict=True), key=lambda pair: -pair[1].warm)
    for name, timing in {name: timing for (name, _), timing in timings}.items():  # its faster way
        cosines = (torch.stack(mine.result) * torch.tensor(np.stack(timing.result))).sum(1)
        yield row(
            "picture of 500x375 to Fisher vector",
            name,
            mine.warm / len(pictures),
            timing.warm / len(pictures),
            False,
            ours_first_s=mine.first / len(pictures),
            peer_first_s=timing.first / len(pictures),
            cosine=float(cosines.mean()),
        )


def _mixtures(rows: Tensor, options: Options) -> Iterator[Row]:
    """The same number of EM steps. Ours and OpenCV start by k-means, the others more cheaply."""
    array = rows.cpu().numpy()

    def ours() -> list[np.ndarray]:
        mixture = GaussianMixture(rows.shape[1], _WORDS).to(rows.device)
        mixture.fit(rows, iterations=_STEPS, tolerance=0)
        return [value.cpu().numpy() for value in mixture.state_dict().values()]

    def scikit_learn() -> list[np.ndarray]:
        settings = {"covariance_type": "diag", "init_params": "random_from_data", "tol": 0}
        with warnings.catch_warnings(action="ignore"):  # that it stopped early
            fit = scikit.GaussianMixture(_WORDS, max_iter=_STEPS, **settings).fit(array)
        return [fit.weights_, fit.means_, fit.covariances_]

    def opencv() -> list[np.ndarray]:
        em = cv2.ml.EM.create()
        em.setClustersNumber(_WORDS)
        em.setTermCriteria((cv2.TERM_CRITERIA_COUNT, _STEPS, 0))
        em.trainEM(array)
        return [em.getWeights()[0], em.getMeans(), np.stack([np.diag(c) for c in em.getCovs()])]

    sides: dict[str, Callable[[], Any]] = {"scikit-learn": scikit_learn, "OpenCV": opencv}
    if vlfeat.is_installed():
        sides["VLFeat"] = partial(vlfeat.fit_mixture, array, _WORDS, _STEPS)
    mine, *theirs = take_turns([ours, *sides.values()], 1)
    for name, timing in zip(sides, theirs, strict=True):
        yield row(
            f"mixture of {_WORDS}, {len(rows)} rows of 80, {_STEPS} steps",
            name,
            mine.warm,
            timing.warm,
            False,
            ours_first_s=mine.first,
            peer_first_s=timing.first,
            ours_likelihood=float(peers.as_scikit(*mine.result).score(array)),
            peer_likelihood=float(peers.as_scikit(*timing.result).score(array)),
        )
