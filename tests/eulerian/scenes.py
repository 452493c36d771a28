"""Clips whose signals are known exactly. Shapes are formulas, so any shift is exact."""

import io
import math

import av
import torch

SIZE = 72, 96
SKIN = torch.tensor([190.0, 140.0, 115.0]).view(3, 1, 1)
BLOOD = torch.tensor([0.43, 1.0, 0.69]).view(3, 1, 1)


def even(seconds, rate=30.0):
    return torch.arange(round(seconds * rate), dtype=torch.float64) / rate


def wave(times, hertz, amplitude=1.0):
    return (amplitude * torch.sin(2 * math.pi * hertz * times + 0.4)).float()


def walk(count, step, seed):
    return step * torch.randn(count, generator=torch.Generator().manual_seed(seed)).cumsum(0)


def places(size):
    return torch.arange(size[1]).float()[None, None], torch.arange(size[0]).float()[None, :, None]


def texture(dx, dy, size=SIZE, seed=0):
    """``(T, 1, H, W)`` with a deviation of about 15, moved by ``dx`` and ``dy``, each ``(T,)``."""
    random = torch.Generator().manual_seed(seed)
    turns, angles, phases = torch.rand(3, 40, generator=random)
    speeds = 0.08 * 14**turns
    x, y = places(size)
    across = (x.mT - dx.view(-1, 1, 1)) * speeds * (7 * angles).cos() + 7 * phases
    down = (y - dy.view(-1, 1, 1)) * speeds * (7 * angles).sin()
    return 3.3 * (down.cos() @ across.sin().mT + down.sin() @ across.cos().mT)[:, None]


def box(corners, dx=None, dy=None, size=SIZE):
    """``(T, 1, H, W)`` from 0 to 1, with edges as soft as a lens makes them."""
    x1, y1, x2, y2 = corners
    x, y = (
        p if d is None else p - d.view(-1, 1, 1)
        for p, d in zip(places(size), (dx, dy), strict=True)
    )
    across = torch.sigmoid(1.6 * (x - x1)) * torch.sigmoid(1.6 * (x2 - x))
    return (across * (torch.sigmoid(1.6 * (y - y1)) * torch.sigmoid(1.6 * (y2 - y))))[:, None]


def room(size=SIZE, seed=0):
    return 0.6 * SKIN + texture(torch.zeros(1), torch.zeros(1), size, seed)


def each(values):
    return values.view(-1, 1, 1, 1)


def filmed(scene, count=None, noise=1.5, seed=0):
    """Grey levels ``(T or 1, 3 or 1, H, W)`` to noisy ``uint8`` frames."""
    shape = count or len(scene), *scene.shape[2:], 3
    grain = torch.randn(shape, generator=torch.Generator().manual_seed(seed)).permute(0, 3, 1, 2)
    return grain.mul_(noise).add_(scene).round_().clamp_(0, 255).byte()


def compressed(frames, crf=20, settings="keyint=250", preset="veryfast"):
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        options = {"crf": str(crf), "preset": preset, "x264-params": f"threads=1:{settings}"}
        stream = container.add_stream(
            "libx264", 30, options, width=frames.shape[3], height=frames.shape[2]
        )
        for pixels in frames.permute(0, 2, 3, 1).contiguous().numpy():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode(None))
    with av.open(io.BytesIO(file.getvalue())) as container:
        decoded = [torch.from_numpy(f.to_ndarray(format="rgb24")) for f in container.decode()]
    return torch.stack(decoded).permute(0, 3, 1, 2)
