"""The location model: evidence of motion, carried along the flow in both directions of time."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.regions.evidence import peak
from vidrec.regions.observation import Nodes

_FORGETTING = 0.3  # a frame
_DOUBT = 0.5  # frames of no evidence that every superpixel starts with
_LEAST_PEAK, _LEAST_STILL_PEAK = 0.25, 0.7  # weaker evidence is not amplified to certainty
_SAME_COLOUR = 0.06


def activity(speed: Tensor, least_speed: float) -> Tensor:
    """How surely something moves in each frame: 0 up to ``least_speed``, 1 from twice that."""
    if len(speed) < 3:
        return torch.zeros_like(speed)
    # The end frames have flow on one side only, and a median passes over a lone glitch.
    usual = F.pad(speed[None, 1:-1], (2, 2), "replicate")[0].unfold(0, 3, 1).sort(1).values[:, 1]
    return (usual / least_speed - 1).clamp(0, 1)


def location_prior(nodes: Nodes, least_speed: float) -> Tensor:
    """From 0 to 1, ``(T, N)``. A frame in which nothing moves passes its neighbours' on."""
    active = activity(nodes.speed, least_speed)
    own = torch.stack([nodes.evidence, torch.ones_like(nodes.evidence)], 2) * active[:, None, None]
    kept, reliable = 1 - _FORGETTING * active, torch.exp(-2 * nodes.roughness)
    links, frames = nodes.backward, len(own)
    starts = torch.searchsorted(links.frame, torch.arange(frames + 1, device=own.device)).tolist()
    total = -own
    for step in (1, -1):
        sums = own.clone()
        for frame in range(1, frames)[::step]:
            here = slice(starts[frame], starts[frame + 1])
            ends = [(frame - 1, links.target[here]), (frame, links.source[here])]
            (giver, sources), (taker, targets) = ends[::step]
            weights = links.pixels[here] * reliable[giver].take(sources)
            given = F.pad(sums[giver].index_select(0, sources), (0, 1), value=1) * weights[:, None]
            # What has gone from a place must not leave its evidence on the ground behind it.
            colours = nodes.colour[giver].index_select(0, sources)
            change = (colours - nodes.colour[taker].index_select(0, targets)).norm(dim=1)
            given[:, 0] *= 1 - (change / _SAME_COLOUR - 1).clamp(0, 1) * (1 - active[taker])
            taken = given.new_zeros(own.shape[1], 3).index_add_(0, targets, given)
            sums[taker] += kept[taker] * taken[:, :2] / (taken[:, 2:] + 1e-3)
        total += sums
    prior = total[..., 0] / (total[..., 1] + _DOUBT)
    least = _LEAST_STILL_PEAK + (_LEAST_PEAK - _LEAST_STILL_PEAK) * active[:, None]
    return (prior / peak(prior, 0).maximum(least)).clamp(0, 1)
