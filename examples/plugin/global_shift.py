"""A flow from outside the package: one whole-pixel shift for the frame, by phase correlation."""

import torch
from torch import Tensor, nn

import vidrec


@vidrec.register("flow", "global_shift")
class GlobalShift(nn.Module):
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        height, width = a.shape[2:]
        down, across = (torch.hann_window(n, device=a.device) for n in (height, width))
        first, second = (torch.fft.rfft2(p.mean(1) * down[:, None] * across) for p in (a, b))
        spectrum = second * first.conj()
        peak = torch.fft.irfft2(spectrum.sgn(), (height, width)).flatten(1).argmax(1)
        x = (peak % width + width // 2) % width - width // 2
        y = (peak // width + height // 2) % height - height // 2
        return torch.stack([x, y], 1).to(a.dtype)[..., None, None].expand(-1, -1, height, width)
