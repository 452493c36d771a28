"""What one frame's flow says about which superpixels move on their own."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.motion import HomographyCamera, camera_flow, flow_gradient, motion_boundaries
from vidrec.motion.backdrop import bare_places
from vidrec.ops.pyramid import BINOMIAL, halve
from vidrec.ops.sampling import stays_inside, warp
from vidrec.ops.stencils import blurred, rim
from vidrec.regions.inside import inside_map
from vidrec.regions.superpixels import Superpixels

_STEEPNESS = 5.0  # for a frame whose fastest motion is one pixel
_SLOWEST_SCALE = 0.3  # pixels: slower motion is not amplified further
# How much of the frame's rim must move alike to weaken the evidence, and to rule an object out.
_RIM_SHARES = 0.045, 0.2
_PROOF_RATIO, _PROOF_MARGIN = 2.0, 0.4  # the margin is in grey levels
_PROOF_REACH = 0.1  # of the side of a square of the frame's area
_VOTES = 1.0, 0.25, 1.5  # the inside map, the speed against the camera, and against the rim


class Evidence(NamedTuple):
    share: Tensor  # (B, N), from 0 to 1
    velocity: Tensor  # (B, 2, N), with the camera subtracted
    against_rim: Tensor  # (B, N), in pixels
    roughness: Tensor  # (B, N): the flow's mean gradient
    boundaries: Tensor  # (B, H, W)
    inside: Tensor  # bool (B, H, W)


def motion_evidence(a: Tensor, b: Tensor, flow: Tensor, superpixels: Superpixels) -> Evidence:
    """The inside-outside map, with two cues that need no closed boundary.

    One is the speed left after the camera's homography. The other is the distance to the nearest
    motions on the frame's rim, which discounts the parallax of ground and walls. ``a`` and ``b``
    are the grey frames that the flow joins.
    """
    is_bare = bare_places(a)
    matrices = HomographyCamera(0.7)(flow, is_bare)
    camera = camera_flow(matrices, (flow.shape[2], flow.shape[3]))
    flow = (flow - camera) * _support(a, b, flow, camera)
    scale = peak(torch.hypot(*flow[..., ::4, ::4].flatten(2).unbind(1)), _SLOWEST_SCALE)
    boundaries = motion_boundaries(flow, _STEEPNESS / scale[..., None])
    inside = inside_map(boundaries > 0.5)
    maps = torch.cat([flow, torch.stack([flow_gradient(flow), inside.to(flow.dtype)], 1)], 1)
    means, _ = superpixels.means(maps)
    velocity, roughness, ratio = means[:, :2], means[:, 2], means[:, 3]
    on_rim = velocity[..., rim(superpixels.grid, flow.device, inset=1)[::2]]
    on_rim = on_rim * ~is_bare.flatten(1).all(1)[:, None, None]  # a backdrop's flow is a guess
    few, many = (int(share * on_rim.shape[2]) for share in _RIM_SHARES)
    nearest = torch.cdist(velocity.mT, on_rim.mT).topk(many + 1, 2, largest=False).values
    against_rim = nearest[..., few]
    speeds = torch.hypot(*velocity.unbind(1)), against_rim
    cues = ratio, *(relative_to_peak(speed, _SLOWEST_SCALE) for speed in speeds)
    share = torch.stack([vote * cue for vote, cue in zip(_VOTES, cues, strict=True)]).sum(0)
    return Evidence(
        share / sum(_VOTES), velocity, nearest[..., many], roughness, boundaries, inside
    )


def _support(a: Tensor, b: Tensor, flow: Tensor, camera: Tensor) -> Tensor:
    """1 near places that the flow explains far better than the camera does, and 0 far from them.

    In sky and on bare walls flow follows the noise, and must not pass for motion.
    """
    change = halve(torch.cat([warp(b, flow), warp(b, camera)], 1) - a)
    errors = halve(halve((change - blurred(change, BINOMIAL)).abs()))  # blind to exposure
    is_proof = errors[:, 1:] > _PROOF_RATIO * errors[:, :1] + _PROOF_MARGIN
    is_proof &= stays_inside(camera)[:, None, ::8, ::8]
    reach = max(1, round(_PROOF_REACH * is_proof[0].numel() ** 0.5))
    near = F.max_pool2d(is_proof.to(flow.dtype), 2 * reach + 1, 1, reach)
    return F.interpolate(blurred(near, BINOMIAL), flow.shape[2:], mode="bilinear")


def steady_speed(forward: Evidence, backward: Evidence) -> Tensor:
    """How fast each frame's fastest object keeps moving, in pixels, ``(B,)``.

    Noise in a frame pulls its forward and its backward flow the same way; motion opposes them.
    """
    onward = -(forward.velocity * backward.velocity).sum(1)
    speed = onward.clamp(min=0).sqrt().minimum(forward.against_rim.minimum(backward.against_rim))
    return _nth_largest(speed, 0.002)[:, 0]


def peak(values: Tensor, least: float) -> Tensor:
    """Each row's top, ``(B, 1)``: its 99th percentile, or more where a tiny object stands out."""
    return _nth_largest(values, 0.01).maximum(0.6 * _nth_largest(values, 0.001)).clamp(min=least)


def relative_to_peak(values: Tensor, least: float) -> Tensor:
    return (values / peak(values, least)).clamp(0, 1)


def _nth_largest(values: Tensor, share: float) -> Tensor:
    return values.topk(1 + int(share * values.shape[1]), 1).values[:, -1:]
