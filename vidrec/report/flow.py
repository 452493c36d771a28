"""Pictures of optical flow, as ``uint8`` RGB on the input's device."""

import math
from functools import lru_cache
from itertools import pairwise, product

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

SMALLEST_SCALE = 2.0  # pixels: at this scale, the noise of a still video stays nearly white
# Middlebury's wheel (Baker et al. 2011): the corners, and how many hues lead from each to the next.
_CORNERS = (255, 0, 0), (255, 255, 0), (0, 255, 0), (0, 255, 255), (0, 0, 255), (255, 0, 255)
_RUNS = 15, 6, 4, 11, 13, 6
_ANGLES = 8192  # enough for the colours of neighbours to differ by less than one level
_SAMPLED_PIXELS = 1 << 16


def flow_scale(flow: Tensor) -> float:
    """The speed to draw in full colour, for ``(..., 2, H, W)`` flow. Use one for a whole clip.

    It is nearly the highest speed, so that a few wild vectors do not bleach the rest.
    """
    _check(flow)
    step = math.isqrt(flow.numel() // 2 // _SAMPLED_PIXELS) or 1
    speeds = torch.hypot(*flow[..., ::step, ::step].float().unbind(-3)).flatten()
    fast = speeds.nan_to_num(torch.nan, torch.nan).nanquantile(0.995).nan_to_num(0)
    return float(f"{max(float(fast), SMALLEST_SCALE):.2g}")


def colour_flow(flow: Tensor, scale: float | None = None) -> Tensor:
    """``(..., 2, H, W)`` flow as ``(..., 3, H, W)``: hue is direction, and white is rest.

    Colours are full at ``scale`` pixels, by default `flow_scale`, and darker beyond. NaN is black.
    """
    _check(flow)
    scale = flow_scale(flow) if scale is None else scale
    if not scale > 0:
        raise ValueError(f"scale must be positive, got {scale}")
    x, y = flow.detach().float().unbind(-3)
    speed = torch.hypot(x, y).div_(scale)[..., None]
    # Adding 0 turns -0 into 0, so that rightward flow is on one side of the wheel's seam.
    turn = torch.atan2(-(y + 0), -x).nan_to_num_(0).mul_(_ANGLES / math.tau).add_(_ANGLES / 2 + 0.5)
    hues = _hues().to(flow.device).index_select(0, turn.int().flatten()).view(*x.shape, 3)
    beyond = speed > 1 + 1e-6
    gain, white = torch.where(beyond, 0.75, speed), torch.where(beyond, 0, 1 - speed).mul_(255)
    return hues.mul_(gain).add_(white).nan_to_num_(0).round_().byte().movedim(-1, -3)


def flow_legend(scale: float, side: int = 96) -> Tensor:
    """The wheel, ``(3, side, side)``. Where there is room, it says how many pixels its rim is."""
    return _legend(scale, side).clone()


def with_legend(picture: Tensor, scale: float) -> Tensor:
    """A copy of a ``(3, H, W)`` picture of flow, with the legend in its lower right corner."""
    shorter = min(picture.shape[1:])
    side = max(shorter // 5, min(48, shorter // 3), 1)
    picture = picture.clone()
    picture[:, -side:, -side:] = _legend(scale, side).to(picture.device)
    return picture


def draw_arrows(frame: Tensor, flow: Tensor, across: int = 20, gain: float = 1.0) -> Tensor:
    """A dimmed ``(3, H, W)`` frame under a grid of arrows, ``gain`` times as long as the flow."""
    if flow.shape != (2, *frame.shape[1:]):
        raise ValueError(f"flow must be (2, H, W) for a frame of {frame.shape}, got {flow.shape}")
    step = max(1, max(frame.shape[1:]) // across)
    picture = Image.fromarray((frame // 2).permute(1, 2, 0).cpu().numpy())
    pen, width = ImageDraw.Draw(picture), max(1, step // 12)
    rows, columns = (range(step // 2, length, step) for length in frame.shape[1:])
    vectors = flow[:, step // 2 :: step, step // 2 :: step].flatten(1).T.tolist()
    for (y, x), vector in zip(product(rows, columns), vectors, strict=True):
        tail, arrow = complex(x, y), gain * complex(*vector)
        if not abs(arrow) < 1e6:  # unknown
            continue
        tip, barb = tail + arrow, arrow * min(0.4, 0.3 * step / max(abs(arrow), 1))
        points = tail, tip, tip - barb * (0.85 + 0.5j), tip, tip - barb * (0.85 - 0.5j)
        pen.line([(round(p.real), round(p.imag)) for p in points], "yellow", width)
    return _tensor(picture).to(frame.device)


@lru_cache(1)
def _hues() -> Tensor:
    runs = zip(pairwise([*_CORNERS, _CORNERS[0]]), _RUNS, strict=True)
    wheel = np.concatenate([np.linspace(*ends, count, endpoint=False) for ends, count in runs])
    places = np.linspace(0, len(wheel) - 1, _ANGLES + 1)
    fine = [np.interp(places, np.arange(len(wheel)), channel) for channel in wheel.T]
    return torch.from_numpy(np.stack(fine, 1)).float()


@lru_cache(8)
def _legend(scale: float, side: int) -> Tensor:
    text = side // 4 if side >= 36 else 0
    across = torch.linspace(-1, 1, side - text, device="cpu")
    flow = torch.stack(torch.meshgrid(across, across, indexing="xy"))
    wheel = colour_flow(flow, 1.0).masked_fill(torch.hypot(*flow) > 1, 255)
    picture = Image.new("RGB", (side, side), "white")
    picture.paste(Image.fromarray(wheel.permute(1, 2, 0).numpy()), (text // 2, 0))
    if text:
        font = ImageFont.load_default(text)
        ImageDraw.Draw(picture).text((side / 2, side), f"{scale:g} px", "black", font, "md")
    return _tensor(picture)


def _tensor(picture: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1)


def _check(flow: Tensor) -> None:
    if flow.shape[-3:-2] != (2,):
        raise ValueError(f"flow must be (..., 2, H, W), got {tuple(flow.shape)}")
