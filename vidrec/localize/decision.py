"""From a localiser's raw scores to probabilities, alone or after a concept detector."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vidrec.learn.calibration import soften
from vidrec.learn.loss import minimise, tag_loss
from vidrec.metrics import Boxes, match_boxes

_OFFSET_SPREAD = 0.5  # prior deviation of a class's offset from the shared one, in logits
_HIGHEST_GATE = math.log(0.2 / 0.8)  # a few easy validation frames must not make it strict


class Decision(nn.Module):
    """The probability that a box is a hit, as a logistic function of a few cues.

    The cues are the box's score, how far that is below the best of its class in the frame, and
    with a concept detector, the frame's logit and log probability of the class. No weight is
    negative, so the order of a class's boxes within a frame never changes.

    The second cue counts only if it is fitted to some frame without the class. Otherwise it would
    make the best box of any frame a hit, whatever its score.

    Attributes:
        gate: The concept logit below which a class is not searched for.
        threshold: The probability from which a box is shown.
    """

    weights: Tensor
    offsets: Tensor
    gate: Tensor
    threshold: Tensor

    def __init__(self, classes: int, with_concepts: bool = False) -> None:
        super().__init__()
        self.register_buffer("weights", torch.tensor([4.0, 0.0, *[1.0, 0.0] * with_concepts]))
        self.register_buffer("offsets", torch.zeros(classes))
        self.register_buffer("gate", torch.tensor(_HIGHEST_GATE))
        self.register_buffer("threshold", torch.tensor(0.5))

    def forward(self, found: Boxes, concepts: Tensor | None = None) -> Tensor:
        """``concepts`` are logits ``(N,)``: of each box's class, in its frame."""
        # Not a matrix product, which autocast would round until scores tie.
        logits = (self._cues(found, concepts) * self.weights).sum(1) + self.offsets[found.labels]
        return logits.clamp(min=-30).sigmoid()

    def fit(
        self, found: Boxes, truth: Boxes, concepts: Tensor | None = None, recall: float = 0.98
    ) -> bool:
        """Fit to detections on held-out frames. False if they hold no hit to learn from.

        Args:
            concepts: Held-out logits ``(frames, C)``.
            recall: The share of true boxes that the gate must let pass.
        """
        logits, has_absences = None, not torch.isin(self._cells(found), self._cells(truth)).all()
        if concepts is not None:
            clear = truth[~truth.difficult]
            if len(clear):
                lowest = concepts[clear.frames, clear.labels].quantile(1 - recall)
                self.gate.copy_(lowest.clamp(max=_HIGHEST_GATE))
            found = found[concepts[found.frames, found.labels] >= self.gate]
            logits = concepts[found.frames, found.labels]
        outcomes, _ = match_boxes(found, truth, len(self.offsets))
        if not (outcomes == 1).any():
            return False
        cues = self._cues(found, logits).double()
        cues[:, 1] *= has_absences
        self._fit_weights(cues, found.labels, soften(outcomes))
        self.weights[1] *= has_absences
        counted = outcomes >= 0
        scores, hits = self(found, logits)[counted], outcomes[counted]
        self.threshold.copy_(_best_threshold(scores, hits, (~truth.difficult).sum()))
        return True

    def _cells(self, rows: Boxes) -> Tensor:
        return rows.frames * len(self.offsets) + rows.labels

    def _cues(self, found: Boxes, concepts: Tensor | None) -> Tensor:
        if (concepts is None) != (len(self.weights) == 2):
            raise ValueError("give concept logits if, and only if, with_concepts was set")
        scores = found.scores.float()
        _, cell = self._cells(found).unique(return_inverse=True)
        best = scores.scatter_reduce(0, cell, scores, "amax", include_self=False)[cell]
        context = () if concepts is None else (F.logsigmoid(concepts), concepts)
        return torch.stack([scores, scores - best, *context], 1)

    def _fit_weights(self, cues: Tensor, labels: Tensor, targets: Tensor) -> None:
        centre, spread = cues.mean(0), cues.std(0, correction=0).clamp(min=0.05)
        cues, sizes = (cues - centre) / spread, [cues.shape[1], 1, len(self.offsets)]

        def objective(point: Tensor) -> Tensor:
            weights, shared, own = point.split(sizes)
            logits = cues @ F.softplus(weights) + shared + own[labels]
            prior = (own / _OFFSET_SPREAD).square().sum() / 2 + weights.square().sum() / 18
            prior = prior + shared.square().sum() / 200
            return tag_loss(logits, targets).mean() + prior / len(labels)

        weights, shared, own = minimise(objective, cues.new_zeros(sum(sizes))).split(sizes)
        weights = F.softplus(weights) / spread
        self.weights.copy_(weights)
        self.offsets.copy_(shared + own - centre @ weights)


def _best_threshold(scores: Tensor, hits: Tensor, positives: Tensor) -> Tensor:
    """Half way from the last box that raises F1 to the next."""
    scores, order = scores.sort(descending=True, stable=True)
    returned = torch.arange(1, len(scores) + 1, device=scores.device)
    last = (hits[order].cumsum(0) / (returned + positives)).argmax()
    return (scores[last] + F.pad(scores, (0, 1))[last + 1]) / 2
