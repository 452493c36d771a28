"""Compiling the loops that cannot be tensor operations, because each step needs the last."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

Array = np.ndarray
Function = TypeVar("Function", bound=Callable[..., Any])


def sequential(function: Function) -> Function:
    """Compile with Numba on first use. Other threads run meanwhile, and the code is kept."""
    try:
        return cast(Function, njit(cache=True, nogil=True)(function))
    except RuntimeError:  # neither the install nor the home folder can hold the cache
        return cast(Function, njit(nogil=True)(function))


@njit(inline="always")
def root(parents: Array, node: int) -> int:
    """The top of a node's tree in a union-find forest. The way there is halved."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
