from dataclasses import replace

import pytest
import torch

from vidrec.localize.decision import Decision
from vidrec.metrics import Boxes, box_average_precision, match_boxes
from vidrec.tasks.localize import ConceptScores

CLASSES, KEPT = 4, 3


def scene(seed, frames=400, skill=1.5):
    """Each frame shows one class, at its first candidate. Boxes and concepts are both noisy."""
    random = torch.Generator().manual_seed(seed)
    shown = torch.randint(CLASSES, (frames,), generator=random)
    frame, label, rank = torch.cartesian_prod(*map(torch.arange, (frames, CLASSES, KEPT))).T
    boxes = torch.tensor([0.0, 0, 10, 10]) + 20 * rank[:, None]
    is_true = (label == shown[frame]) & (rank == 0)
    scores = 0.2 * (skill * is_true + torch.randn(len(frame), generator=random)) - 1
    truth = Boxes.unlinked(frame, label, boxes, torch.ones_like(scores))[is_true]
    present = shown[:, None] == torch.arange(CLASSES)
    concepts = 6 * present + 1.5 * torch.randn(frames, CLASSES, generator=random) - 4
    return Boxes.unlinked(frame, label, boxes, scores), truth, concepts


def test_scores_are_probabilities_on_new_frames():
    decision = Decision(CLASSES)
    assert decision.fit(*scene(0)[:2])
    found, truth, _ = scene(1, 2000)
    probabilities, hits = decision(found), match_boxes(found, truth, CLASSES)[0].float()
    for low, high in ((0, 0.05), (0.05, 0.3), (0.3, 1)):
        inside = (probabilities >= low) & (probabilities < high)
        assert (hits - probabilities)[inside].mean().abs() < 0.05

    def f1(threshold):
        returned = probabilities >= threshold
        return 2 * hits[returned].sum() / (returned.sum() + len(truth))

    assert f1(decision.threshold) > max(map(f1, torch.linspace(0, 1, 30))) - 0.02


@pytest.mark.parametrize(("informative", "least_gain"), [(True, 0.25), (False, -0.02)])
def test_concepts_count_as_much_as_they_know(informative, least_gain):
    def with_concepts(seed):
        found, truth, concepts = scene(seed)
        return found, truth, concepts if informative else scene(seed + 9)[2]

    decision = Decision(CLASSES, with_concepts=True)
    decision.fit(*with_concepts(0))
    found, truth, concepts = with_concepts(1)
    assert (concepts[truth.frames, truth.labels] >= decision.gate).float().mean() > 0.95
    if informative:
        assert (concepts >= decision.gate).float().mean() < 0.35
    combined = replace(found, scores=decision(found, concepts[found.frames, found.labels]))
    before, after = (box_average_precision(f, truth, CLASSES).mean() for f in (found, combined))
    assert after - before > least_gain


def test_one_box_a_frame_and_perfect_scores_give_a_threshold_between():
    found, truth, _ = scene(0, 10, skill=50)
    found, decision = found[found.boxes[:, 0] == 0], Decision(CLASSES)
    decision.fit(found, truth)
    assert torch.equal(decision(found) >= decision.threshold, found.scores > 4)
    assert 0.2 < decision.threshold < 0.8


def test_with_no_frame_that_lacks_the_class_a_faint_best_box_is_still_no_hit():
    found, truth, _ = scene(0, skill=4)
    found = found[found.labels == truth.labels[found.frames]]
    lighting = torch.randn(len(truth), generator=torch.Generator().manual_seed(0))
    found, decision = replace(found, scores=found.scores + lighting[found.frames] / 4), Decision(4)
    decision.fit(found, truth)
    without_objects = found[found.boxes[:, 0] > 0]
    assert (decision(without_objects) >= decision.threshold).float().mean() < 0.2


def test_autocast_changes_no_probability():
    found, decision = scene(0, 10)[0], Decision(CLASSES)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = decision(found)
    assert torch.equal(mixed, decision(found))


def test_without_a_hit_nothing_is_fitted():
    found, truth, _ = scene(0, 10)
    decision = Decision(CLASSES)
    assert not decision.fit(found[found.boxes[:, 0] > 0], truth)
    assert torch.equal(decision(found) >= decision.threshold, found.scores >= 0)


def test_between_two_samples_a_concept_has_the_higher_score():
    scores = ConceptScores(torch.tensor([2, 6, 10]), torch.tensor([[1.0], [-3.0], [-2.0]]))
    assert scores.at([0, 2, 5, 6, 7, 99])[:, 0].tolist() == [1, 1, 1, -3, -2, -2]
