"""Fisher vectors as a user of scikit-image, VLFeat and OpenCV makes them."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import numpy as np
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.peers import vlfeat
from vidrec.io.files import usable_cores

Array = np.ndarray
Encode = Callable[[Array], Array]
_OPPONENT = np.array([[1, -1, 0], [1, 1, -2], [1, 1, 1]]) / np.sqrt([[2], [6], [3]]) / 255


def as_scikit(weights: Array, means: Array, variances: Array) -> Any:
    mixture = GaussianMixture(len(weights), covariance_type="diag")
    mixture.weights_, mixture.means_, mixture.covariances_ = weights, means, variances
    mixture.precisions_cholesky_ = variances**-0.5
    return mixture


def encoders(weights: Array, means: Array, variances: Array) -> dict[str, Encode]:
    """Each gives the improved Fisher vector in VLFeat's layout."""
    mixture = as_scikit(weights, means, variances)

    def scikit(rows: Array) -> Array:
        vector = fisher_vector(rows, mixture)[len(weights) :]
        vector[means.size :] *= -1
        vector = np.copysign(np.sqrt(np.abs(vector)), vector)
        return vector / np.linalg.norm(vector)

    def vl(rows: Array) -> Array:
        return vlfeat.fisher(rows, weights, means, variances, vlfeat.ROOT | vlfeat.NORMALISED)

    return {"scikit-image": scikit, **({"VLFeat": vl} if vlfeat.is_installed() else {})}


def vlfeat_sift(picture: Array, cells: Iterable[int], step: int) -> Array:
    """Opponent RootSIFT of ``(H, W, 3)`` bytes."""
    channels, cells = _opponent(picture), list(cells)
    scales = [
        np.stack([vlfeat.dense_sift(each, cell, step, max(cells))[0] for each in channels], 1)
        for cell in cells
    ]
    return _rooted(np.concatenate(scales))


def opencv_sift(picture: Array, cells: Iterable[int], step: int) -> Array:
    (height, width), cells = picture.shape[:2], list(cells)
    margin = 1.5 * max(cells)
    points = [
        cv2.KeyPoint(x, y, cell / 1.5, 0)  # a cell is 1.5 times a key point's size
        for cell in cells
        for y in np.arange(margin, height - margin, step).tolist()
        for x in np.arange(margin, width - margin, step).tolist()
    ]
    channels = (
        cv2.normalize(c, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U) for c in _opponent(picture)
    )
    return _rooted(np.stack([cv2.SIFT.create().compute(c, points)[1] for c in channels], 1))


def in_turn(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """With the library's own threads."""
    return list(map(work, items))


def in_threads(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """An item for each core."""
    with (
        threadpool_limits(1),
        ThreadPoolExecutor(usable_cores(), initializer=threadpool_limits, initargs=(1,)) as pool,
    ):
        return list(pool.map(work, items))


def _opponent(picture: Array) -> Array:
    return np.tensordot(_OPPONENT.astype(np.float32), picture.astype(np.float32), (1, 2))


def _rooted(descriptors: Array) -> Array:
    descriptors /= descriptors.sum(2, keepdims=True) + 1e-12
    return np.sqrt(descriptors, out=descriptors).reshape(len(descriptors), -1)
