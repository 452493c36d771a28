"""The energy of Papazoglou and Ferrari over a window of frames, and its minimisation."""

import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from vidrec.regions.appearance import FeatureModel, colour_log_odds
from vidrec.regions.evidence import peak
from vidrec.regions.graph_cut import GraphCut
from vidrec.regions.location import location_prior
from vidrec.regions.observation import Nodes

_SURELY_OBJECT, _SURELY_BACKGROUND = 0.5, 0.45  # the prior that trains the first colour models
_CONTRAST, _FEATURE_CONTRAST, _WEAKEST_LINK = 3.0, 0.05, 0.02
_PRIOR_CONTRAST = 5.0  # parts a camouflaged object from its ground
_RIM_POWER, _RIM_GAIN = 2.0, 1.3  # the gain gives back what the cue takes from the object itself
_LIKE_ENOUGH, _LABEL_SHARE = 0.45, 0.7
_LEAST_PRIOR = 0.05


class SegmenterSettings(BaseModel):
    """configs/experiment/segment.yaml explains each."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    pixels: int = Field(default=240 * 427, ge=1024)
    cell: int = Field(default=6, ge=2, le=64)
    window: int = Field(default=128, ge=48)
    least_speed: PositiveFloat = 0.15
    threshold: float = Field(default=0.45, gt=0, lt=1)
    location: NonNegativeFloat = 2.4
    colour: NonNegativeFloat = 0.6
    features: NonNegativeFloat = 3.0
    spatial: NonNegativeFloat = 5.0
    temporal: NonNegativeFloat = 14.0
    rounds: PositiveInt = 4
    refine: bool = False


def label_superpixels(nodes: Nodes, maps: Tensor | None, settings: SegmenterSettings) -> Tensor:
    """Which superpixels belong to a moving object, bool ``(T, N)``.

    Appearance models and an exact cut take turns. ``maps`` are a backbone's, if one is used.
    """
    prior = location_prior(nodes, settings.least_speed)
    labels = torch.zeros_like(prior, dtype=torch.bool)
    if not (prior > settings.threshold).any():
        return labels
    features = None if maps is None else FeatureModel(maps, nodes)
    if features:
        weighted = prior * features.unlike_rim() ** _RIM_POWER
        prior = (weighted * (_RIM_GAIN * peak(prior, 0) / peak(weighted, 1e-9))).clamp(max=1)
    cut = GraphCut(prior.numel(), *_edges(nodes, prior, features, settings))
    located = (
        settings.location * ((prior + _LEAST_PRIOR) / (settings.threshold + _LEAST_PRIOR)).log()
    )
    foreground = prior * (prior > _SURELY_OBJECT)
    background, soft = (1 - prior) * (prior < _SURELY_BACKGROUND), prior
    for _ in range(settings.rounds):
        gains = located + settings.colour * colour_log_odds(nodes, foreground, background)
        if features:
            gains += settings.features * (features.likeness(soft) - _LIKE_ENOUGH)
        earlier, labels = labels, cut((gains * nodes.size).flatten()).view_as(prior)
        if torch.equal(labels, earlier) or not labels.any() or labels.all():
            break
        foreground, background = labels.to(prior.dtype), (~labels).to(prior.dtype)
        soft = prior.lerp(foreground, _LABEL_SHARE)
    return labels


def _edges(
    nodes: Nodes, prior: Tensor, features: FeatureModel | None, settings: SegmenterSettings
) -> tuple[Tensor, Tensor]:
    """Pairs of superpixels, and the cost of parting them, which falls as they look less alike."""
    count, looks = nodes.size.shape[1], [(nodes.colour.flatten(0, 1), _CONTRAST)]
    if features:
        looks.append((features.descriptors().flatten(0, 1), _FEATURE_CONTRAST))
    pairs, costs = [], []
    kinds = (nodes.touching, 0, settings.spatial), (nodes.backward, 1, settings.temporal)
    for links, lag, weight in kinds:
        a, b = links.frame * count + links.source, (links.frame - lag) * count + links.target
        unlike = _PRIOR_CONTRAST * (prior.take(a) - prior.take(b)).square()
        for values, contrast in looks:
            distance = (values.index_select(0, a) - values.index_select(0, b)).square_().sum(1)
            usual = distance @ links.pixels / links.pixels.sum()
            unlike += contrast * distance / usual.clamp(min=1e-6)
        pairs.append(torch.stack([a, b]))
        costs.append(weight * links.pixels * (torch.exp(-unlike) + _WEAKEST_LINK))
    return torch.cat(pairs, 1), torch.cat(costs)
