"""The one place that decides when ``torch.compile`` pays.

Compiling takes a minute the first time on a machine and seconds afterwards, so small jobs run the
same code eagerly. ``VIDREC_COMPILE=always`` or ``never`` overrides the choice. A compiler that
fails is an error only under ``always``.
"""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar, TypeVarTuple, cast

import torch
from torch import Tensor

from vidrec.errors import unknown
from vidrec.ops.memory import reuse_freed_memory
from vidrec.ops.precision import unmixed

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

log = logging.getLogger(__name__)

_WORTH_COMPILING = 10_000_000  # pixels: about where the time saved repays loading the kernels
_OPTIONS: dict[str, Any] = {
    # One kernel serves every size, so its threading must not follow the first size that it sees.
    "cpp.dynamic_threads": True,
    "cpp.threads": 64,  # with far more, innermost loops are shared out too, which is a third slower
    "cpp.min_chunk_size": 0,
    "cpp.enable_floating_point_contract_flag": "fast",
    "assert_indirect_indexing": False,  # every kernel clamps its indices
    "size_asserts": False,
}
_SMALLEST_SIDE = 10  # below it, edges meet and each size would need a kernel of its own
_expected = _done = 0
_has_failed = False


def expect(pixels: int) -> None:
    """Say how many pixels a job will handle, so that a large one compiles from its start."""
    global _expected, _done
    _expected, _done = pixels, 0


@contextmanager
def counted(frames: Tensor) -> Iterator[None]:
    """Around a method's work: once enough frames have gone by, kernels compile unannounced."""
    count(frames[:, 0].numel())
    with unmixed(frames.device):
        yield


def count(pixels: int) -> None:
    """Add work that compiling would shorten as much as it does the flow of so many pixels."""
    global _done
    _done += pixels


def fused(function: Callable[[*Arguments], Result]) -> Callable[[*Arguments], Result]:
    """Compile a function whose first argument is a tensor, for all sizes, when that pays."""

    @cache
    def compiled() -> Callable[..., Result]:
        _prepare()
        return torch.compile(function, dynamic=True, options=_OPTIONS)

    @wraps(function)
    def call(*arguments: *Arguments) -> Result:
        if torch.compiler.is_compiling() or not _pays(arguments):
            return function(*arguments)
        try:
            # A view, or another mode of autograd, would compile again.
            with torch.no_grad():
                return compiled()(*[a.detach() if isinstance(a, Tensor) else a for a in arguments])
        except RuntimeError as error:
            if os.environ.get("VIDREC_COMPILE") == "always" or not _is_the_compilers(error):
                raise
            _give_up(error)
        return function(*arguments)

    return cast(Callable[[*Arguments], Result], call)


def _pays(arguments: tuple[Any, ...]) -> bool:
    mode = os.environ.get("VIDREC_COMPILE") or "auto"
    if mode not in ("auto", "always", "never"):
        raise unknown("VIDREC_COMPILE", mode, ["auto", "always", "never"])
    if mode == "never" or (
        mode == "auto" and (_has_failed or max(_expected, _done) < _WORTH_COMPILING)
    ):
        return False
    tensors = [a for a in arguments if isinstance(a, Tensor)]
    if not tensors[0].numel() or (
        tensors[0].ndim < 5 and min(tensors[0].shape[-2:]) < _SMALLEST_SIDE
    ):
        return False
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return False
    return tensors[0].device.type in ("cpu", "cuda") and _has_compiler()


def _is_the_compilers(error: RuntimeError) -> bool:
    from torch._dynamo.exc import ShortenTraceback  # the base of a backend's and Triton's failures

    cause = getattr(error, "inner_exception", error)
    is_memory = isinstance(cause, MemoryError | torch.OutOfMemoryError)
    return isinstance(error, ShortenTraceback) and not is_memory


def _give_up(error: RuntimeError) -> None:
    global _has_failed
    _has_failed = True
    reason = str(error).strip().partition("\n")[0][:120]
    log.warning(
        f"Kernels did not compile ({reason}), so they run more slowly. "
        "VIDREC_COMPILE=always shows the whole error."
    )


@cache
def _has_compiler() -> bool:
    return shutil.which(os.environ.get("CXX", "g++")) is not None


@cache
def _prepare() -> None:
    from torch.fx.experimental import _config

    # Otherwise sizes that happen to be equal in a first call are taken to be always equal.
    _config.use_duck_shape = False
    reuse_freed_memory()
    log.info("Compiling kernels, which takes a minute or two the first time on a machine.")
