"""Generated faces: an oval of skin before a blue wall."""

import math

import torch
from torch.nn import functional as F

from vidrec.ops.sampling import coordinates, warp

SIZE = 48, 66
BLOOD = 0.6, 1.0, 0.55


def seconds(length, fps=20):
    return torch.arange(round(length * fps), dtype=torch.float64) / fps


def wave(times, bpm):
    return torch.sin(math.tau * bpm / 60 * times).float()


def oval(x=22):
    across, down = coordinates(torch.empty(SIZE))
    return torch.hypot((across - x) / 13, (down - 24) / 17) < 1


def face(beat, colour=BLOOD, skin=(200, 150, 120), light=1.0, shift=None, other=None, seed=0):
    """``uint8`` frames whose skin changes by ``beat`` ``(T,)`` grey levels.

    ``light`` multiplies each frame, ``shift`` moves it sideways, and ``other`` adds a second face.
    """
    random = torch.Generator().manual_seed(seed)
    texture = F.interpolate(torch.rand(1, 1, 12, 16, generator=random), SIZE, mode="bilinear")
    frames = torch.tensor([70.0, 110, 170]).view(1, 3, 1, 1).expand(len(beat), -1, *SIZE)
    for place, levels in [(22, beat)] if other is None else [(15, beat), (51, other)]:
        tone = torch.tensor(skin) + levels[:, None] * torch.tensor(colour)
        frames = torch.where(oval(place), tone[..., None, None], frames)
    frames = frames * (0.9 + 0.15 * texture) * torch.as_tensor(light).view(-1, 1, 1, 1)
    if shift is not None:
        flow = torch.stack([shift, 0 * shift], 1)[..., None, None].expand(-1, -1, *SIZE)
        frames = warp(frames, flow)
    return (frames + 1.5 * torch.randn(frames.shape, generator=random)).round().clamp(0, 255).byte()
