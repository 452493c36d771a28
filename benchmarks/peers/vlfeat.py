"""VLFeat's C library (Debian's libvlfeat1, or conda-forge's vlfeat), through ctypes."""

import ctypes
from ctypes import POINTER, c_double, c_float, c_int, c_size_t, c_void_p
from ctypes.util import find_library
from functools import cache
from typing import Any

import numpy as np

Array = np.ndarray
_FLOAT = 1  # VL_TYPE_FLOAT
ROOT, NORMALISED = 1, 2  # flags of `fisher`


class _Sift(ctypes.Structure):
    """VlDsiftFilter, whose accessors are inline and so not in the library."""

    _fields_ = (
        ("size_and_step", c_int * 4),
        ("bounds", c_int * 4),
        ("geometry", c_int * 5),
        ("flat_window", c_int),
        ("window", c_double),
        ("count", c_int),
        ("dim", c_int),
        ("frames", POINTER(c_double)),
        ("descriptors", POINTER(c_float)),
    )


def is_installed() -> bool:
    return find_library("vl") is not None


@cache
def _library() -> Any:
    library = ctypes.CDLL(find_library("vl"))
    library.vl_dsift_new_basic.restype = POINTER(_Sift)
    for name in ("new", "get_means", "get_covariances", "get_priors"):
        getattr(library, f"vl_gmm_{name}").restype = c_void_p
    return library


def _call(name: str, *arguments: Any) -> Any:
    """Arrays go as pointers, and whole numbers as sizes, which also fill an int's register."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.ctypes.data_as(c_void_p)
        if isinstance(value, int | float):
            return c_size_t(value) if isinstance(value, int) else c_double(value)
        return value

    return getattr(_library(), name)(*map(plain, arguments))


def _floats(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float32)


def dense_sift(channel: Array, cell: int, step: int, largest_cell: int) -> tuple[Array, Array]:
    """One scale as vl_phow makes it: descriptors, and ``x, y, scale, contrast`` of each."""
    (height, width), smooth = channel.shape, np.empty(channel.shape, np.float32)
    _call("vl_imsmooth_f", smooth, width, _floats(channel), width, height, width, *[cell / 6] * 2)
    pointer = _call("vl_dsift_new_basic", width, height, step, cell)
    sift, margin = pointer.contents, 3 * (largest_cell - cell) // 2
    sift.bounds[:] = margin, margin, width - 1 - margin, height - 1 - margin
    sift.flat_window, sift.window = 1, 1.5
    _call("_vl_dsift_update_buffers", pointer)
    _call("vl_dsift_process", pointer, smooth)
    descriptors = np.ctypeslib.as_array(sift.descriptors, (sift.count, sift.dim)).copy()
    frames = np.ctypeslib.as_array(sift.frames, (sift.count, 4)).copy()
    _call("vl_dsift_delete", pointer)
    return descriptors, frames


def fisher(rows: Array, weights: Array, means: Array, variances: Array, flags: int = 0) -> Array:
    vector, (words, dim) = np.zeros(2 * means.size, np.float32), means.shape
    mixture = _floats(means), dim, words, _floats(variances), _floats(weights)
    _call("vl_fisher_encode", vector, _FLOAT, *mixture, _floats(rows), len(rows), flags)
    return vector


def vlad(rows: Array, centres: Array, assignments: Array, flags: int) -> Array:
    vector, (words, dim) = np.zeros(centres.size, np.float32), centres.shape
    data = _floats(rows), len(rows), _floats(assignments)
    _call("vl_vlad_encode", vector, _FLOAT, _floats(centres), dim, words, *data, flags)
    return vector


def fit_mixture(rows: Array, words: int, iterations: int) -> tuple[Array, Array, Array]:
    """Weights, means and variances, from its default start at random rows."""
    dim = rows.shape[1]
    mixture = c_void_p(_call("vl_gmm_new", _FLOAT, dim, words))
    _call("vl_gmm_set_max_num_iterations", mixture, iterations)
    _call("vl_gmm_cluster", mixture, _floats(rows), len(rows))

    def read(name: str, *shape: int) -> Array:
        address = ctypes.cast(_call(f"vl_gmm_get_{name}", mixture), POINTER(c_float))
        return np.ctypeslib.as_array(address, shape).copy()

    fitted = read("priors", words), read("means", words, dim), read("covariances", words, dim)
    _call("vl_gmm_delete", mixture)
    return fitted
