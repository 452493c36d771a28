"""Measures of boxes, and their probabilities. Each case makes (function, *arguments) for a size."""

import torch

from vidrec import metrics
from vidrec.localize.decision import Decision

CLASSES = 3


def boxes(n):
    return torch.rand(n, 4) + torch.tensor([0, 0, 3, 3])


def columns(n):
    """Of `metrics.Boxes`: tubes of two frames."""
    tubes = torch.arange(n) // 2
    return [torch.arange(n) % 10, tubes % CLASSES, boxes(n), torch.rand(n), tubes]


def against_truth(measure):
    def call(found, truth):
        return measure(metrics.Boxes(*found), metrics.Boxes(*truth), CLASSES)

    return lambda n: (call, columns(2 * n), columns(n))


def decide(decision, found, concepts):
    return decision(metrics.Boxes(*found), concepts)


def fit(decision, found, truth, concepts):
    assert decision.fit(metrics.Boxes(*found), metrics.Boxes(*truth), concepts)
    return decide(decision, found, concepts[found[0], found[1]]), decision.gate


def fit_case(n):
    """A box in each frame, of which every other is right, and tends to score higher."""
    frames = torch.arange(2 * n)
    found = [frames, frames % CLASSES, boxes(2 * n), torch.randn(2 * n) - frames % 2, frames]
    truth = [column[::2] for column in found]
    return fit, Decision(CLASSES, True), found, truth, torch.randn(2 * n, CLASSES)


CASES = {
    "box overlap": lambda n: (metrics.box_overlap, boxes(n)[:, None], boxes(7)),
    "box matches": against_truth(metrics.match_boxes),
    "box ap": against_truth(metrics.box_average_precision),
    "box ap at 11 points": against_truth(lambda *a: metrics.box_average_precision(*a, True)),
    "tube ap": against_truth(metrics.tube_average_precision),
    "class corloc": against_truth(metrics.class_corloc),
    "trecvid localization": against_truth(metrics.trecvid_localization),
    "best overlaps": lambda n: (metrics.best_overlaps, boxes(3 * n), boxes(n), [1, 10, 1000]),
    "mabo": lambda n: (metrics.mabo, torch.rand(n), torch.arange(n) % CLASSES),
    "proposal recall": lambda n: (metrics.proposal_recall, torch.rand(n)),
    "decision": lambda n: (decide, Decision(CLASSES, True), columns(n), torch.randn(n)),
}
FITS = {"decision fit": fit_case}
