"""Choosing and applying reduced precision."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import torch
from torch import nn

Precision = Literal["auto", "32", "32-true", "bf16-mixed"]  # as Lightning spells them
_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_MATRIX_LAYERS = (nn.Linear, *_CONVOLUTIONS)


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """``auto`` is bfloat16 where the hardware multiplies it natively, and float32 elsewhere."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bf16-mixed" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def mixed(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def unmixed(device: torch.device) -> torch.autocast:
    """Suspends a caller's autocast, for work that bfloat16 would spoil."""
    return torch.autocast(device.type, enabled=False)


def widened(values: torch.Tensor) -> torch.Tensor:
    """In float32 at least: 16 bits can neither count nor hold a box's area."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


@contextmanager
def lowered(module: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """For inference under `mixed`: hold the weights of matrix layers in ``dtype``, channels last.

    Autocast alone would convert them again for every batch. They are restored exactly afterwards.
    """
    layers = (layer for layer in module.modules() if isinstance(layer, _MATRIX_LAYERS))
    originals = {p: p.data for layer in layers for p in layer.parameters(recurse=False)}
    try:
        for parameter, data in originals.items():
            layout = torch.channels_last if data.ndim == 4 else torch.preserve_format
            parameter.data = data.to(dtype, memory_format=layout)
        yield
    finally:
        for parameter, data in originals.items():
            parameter.data = data


@contextmanager
def oversized_kernels(module: nn.Module) -> Iterator[list[nn.Module]]:
    """Collects the convolutions that, within the block, are larger than their input on some axis.

    On a CPU, torch 2.14 gives those garbage weight gradients in bfloat16, and raises nothing.
    """
    found: list[nn.Module] = []

    def check(layer: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        if any(n < k for n, k in zip(inputs[0].shape[2:], layer.kernel_size, strict=False)):
            found.append(layer)

    with ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, _CONVOLUTIONS):
                hooks.enter_context(layer.register_forward_pre_hook(check))
        yield found
