import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from torchvision.ops import box_iou

from vidrec.errors import InputError
from vidrec.localize import Example, Localizer, LocalizerSettings, fit_localizer
from vidrec.localize.pool import Pool, Rows, in_bytes
from vidrec.localize.regression import moved, shifts_between, solve_regression
from vidrec.localize.shapes import ShapePrior
from vidrec.ops.products import byte_dots, dots

SIZE = 72, 96
SIFT = {"part": "sift", "cells": [2], "step": 3}


def localizer(encoder=None, **settings):
    settings = LocalizerSettings(**{"pca": 8, "pyramid": "1x1+2x2", "surround": 0.25, **settings})
    return Localizer(2, SIFT, encoder or {"part": "fisher", "words": 4}, settings)


def example(model, seed):
    """A box of upright or level stripes in noise. No proposal fits it well."""
    random = torch.Generator().manual_seed(seed)
    picture = torch.rand(1, *SIZE, generator=random)
    x, y, width, height = (
        int(torch.randint(a, b, (), generator=random))
        for a, b in ((4, 50), (4, 30), (28, 42), (28, 38))
    )
    stripes = (torch.arange(99) // 2 % 2).float()
    picture[0, y : y + height, x : x + width] = (
        stripes[:height, None] if seed % 2 else stripes[:width]
    )
    box = torch.tensor([[x, y, x + width, y + height]]).float()
    corners = torch.rand(150, 2, generator=random) * torch.tensor([70, 50])
    anywhere = torch.cat([corners, corners + 15 + 25 * torch.rand(150, 2, generator=random)], 1)
    proposals = torch.cat([anywhere, box + 6 * torch.randn(20, 4, generator=random).clamp(-2, 2)])
    proposals = proposals[box_iou(proposals, box)[:, 0] < 0.7]
    nothing = torch.zeros(2, dtype=torch.bool)
    label = torch.tensor([seed % 2])
    return Example(model.features(picture), SIZE, proposals, box, label, nothing[:1], nothing)


def best_overlaps(model, examples):
    overlaps = []
    for each in examples:
        found = model(each.features, each.size, each.proposals)
        is_right = found.labels[0].cpu() == each.labels[0]
        overlaps.append(box_iou(found.boxes[:1].cpu(), each.boxes)[0, 0] * is_right)
    return torch.stack(overlaps)


@pytest.mark.parametrize(
    "encoder",
    [
        {"part": "fisher", "words": 4},
        {"part": "vlad", "words": 6},
        {"part": "bow", "words": 12, "power": 0.5, "norm": "l2"},
    ],
    ids=lambda spec: spec["part"],
)
def test_it_finds_and_names_boxes(encoder, device):
    model = localizer(encoder).to(device)
    examples = [example(model, seed) for seed in range(36)]
    held_out = fit_localizer(model, examples[:22], examples[22:26])
    assert [int(found.labels[0]) for found in held_out] == [0, 1, 0, 1]
    assert best_overlaps(model, examples[26:]).median() > 0.55


def test_regression_gives_better_boxes_than_any_proposal():
    model = localizer(regression=True)
    examples = [example(model, seed) for seed in range(40)]
    fit_localizer(model, examples[:30])
    assert best_overlaps(model, examples[30:]).median() > 0.75

    features, size, proposals, *_ = examples[-1]
    again = Localizer.rebuild(model.describe())
    again.load_state_dict(model.state_dict())
    every, second = (
        model(features, size, proposals),
        again(features, size, proposals, torch.tensor([False, True])),
    )
    torch.testing.assert_close(second.boxes, every.boxes[every.labels == 1], atol=1e-3, rtol=0)
    assert (every.labels == 1).sum() <= model.settings.keep
    assert (box_iou(second.boxes, second.boxes).triu(1) <= model.settings.suppression).all()
    for nothing in (
        model(features, size, proposals[:0]),
        model(features, size, proposals, torch.tensor([False] * 2)),
    ):
        assert [tuple(column.shape) for column in nothing] == [(0, 4), (0,), (0,)]


def test_a_small_pool_and_two_processes_give_what_one_gives():
    class Crew:
        count = 2

        def __init__(self, rank):
            self.rank = rank

        def gather(self, items):
            shares[self.rank] = items
            barrier.wait(60)
            everyone = [*shares[0], *shares[1]]
            barrier.wait(60)
            return everyone

    shares, barrier = {}, threading.Barrier(2)
    alone, *pair = (localizer(examples=100, regression=True) for _ in range(3))
    examples = [example(alone, seed) for seed in range(55)]
    expected = fit_localizer(alone, examples[:50], examples[50:])
    with ThreadPoolExecutor(2) as pool:
        found = list(
            pool.map(
                lambda r: fit_localizer(pair[r], examples[:50], examples[50:], Crew(r)), (0, 1)
            )
        )
    for model, boxes in zip(pair, found, strict=True):
        torch.testing.assert_close(model.state_dict(), alone.state_dict())
        torch.testing.assert_close(boxes, expected)
    assert best_overlaps(alone, [example(alone, 99), example(alone, 98)]).min() > 0.5


def test_autocast_and_the_dtype_of_boxes_change_nothing():
    plain, mixed, double = (localizer(regression=True, mining=[1]) for _ in range(3))
    examples = [example(plain, seed) for seed in range(6)]
    features, size, proposals, *_ = examples[0]
    fit_localizer(plain, examples)
    with torch.autocast("cpu", torch.bfloat16):
        fit_localizer(mixed, [each._replace(boxes=each.boxes.long()) for each in examples])
        found = mixed(features, size, proposals)
    torch.testing.assert_close(found, plain(features, size, proposals))
    fit_localizer(double.double(), examples)
    torch.testing.assert_close(
        double(features, size, proposals).boxes[0], found.boxes[0].double(), atol=1, rtol=0
    )


def test_nothing_to_learn_from_is_refused():
    model = localizer()
    with pytest.raises(InputError, match="no annotated picture"):
        fit_localizer(model, [])
    with pytest.raises(InputError, match="no box to learn from"):
        fit_localizer(model, [example(model, 0)._replace(difficult=torch.tensor([True]))])


def test_which_boxes_are_negatives():
    boxes = torch.tensor([[0, 0, 10, 10], [20, 0, 30, 10.0]])
    proposals = torch.tensor(
        [[0, 0, 10, 9], [0, 0, 10, 3], [0, 0, 10, 1], [20, 0, 30, 9], [20, 0, 30, 3.0]]
    )
    flags = torch.tensor([False, True]), torch.tensor([False, False, True])
    scene = Example(None, SIZE, proposals, boxes, torch.tensor([0, 1]), *flags)
    assert scene.positives()[1].tolist() == [[1, 0, -1]]  # not the difficult one
    first, targets, _ = scene.first_negatives(torch.Generator())
    assert (first.tolist(), targets.tolist()) == ([[0, 0, 10, 3]], [[0, 0, -1]])
    scores = torch.tensor([[9, -2, 9], [-3, -2, 9], [-0.5, -2, 9], [-3, 9, 9], [-3, -2, 9]])
    assert scene.hard_negatives(scores)[0].tolist() == [[0, 0, 10, 1]]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(1, 20))
def test_a_pools_gram_matrix_follows_its_rows(sizes, room):
    random, pool = torch.Generator().manual_seed(room), Pool(torch.device("cpu"))
    vectors = torch.randn(sum(sizes), 40, generator=random)
    for numbers in torch.arange(len(vectors)).split(sizes):
        draws = torch.rand(len(numbers), generator=random)
        pool.add([Rows(*in_bytes(vectors[numbers]), numbers, (numbers > 1).long(), draws)])
        pool.thin_evenly(room)
        kept = vectors[pool.column("targets")]
        torch.testing.assert_close(pool.gram(), kept @ kept.T, atol=0.5, rtol=0)
    assert len(pool) == min(room, len(vectors))
    assert room < 4 or (pool.column("kinds") == 0).sum() == min(2, len(vectors))  # rare ones stay
    torch.testing.assert_close(pool.combine(torch.eye(len(pool))), kept, atol=0.03, rtol=0)


def test_products_of_bytes_do_not_overflow(device, monkeypatch):
    entries, steps = in_bytes(torch.ones(2, 400_000, device=device))
    for has_vnni in {False, torch.cpu._is_vnni_supported()}:
        monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda has=has_vnni: has)
        products = byte_dots(entries, entries) * steps**2
        assert products.flatten().tolist() == pytest.approx([400_000] * 4, rel=0.02)


def test_large_products_are_plain_ones(device):
    rows, others, bias = (torch.randn(*s, device=device) for s in ((300, 500), (200, 300), (200,)))
    torch.testing.assert_close(
        dots(rows.T, others, bias), rows.T @ others.T + bias, atol=1e-3, rtol=0
    )


def test_regression_is_ridge_on_shared_and_own_features():
    random = torch.Generator().manual_seed(0)
    vectors, shifts = (torch.randn(30, n, generator=random).double() for n in (5, 4))
    labels = torch.arange(30) % 3
    padded = torch.cat([vectors, torch.ones(30, 1)], 1)
    wide = torch.cat([padded, *(padded * (labels == c)[:, None] for c in range(3))], 1)
    expected = Ridge(0.5, fit_intercept=False).fit(wide, shifts).predict(wide)
    coefficients = solve_regression(vectors @ vectors.T, shifts, labels, 3)
    every = torch.einsum("md,nd,nsc->mcs", padded, padded, coefficients)
    torch.testing.assert_close(every[torch.arange(30), labels], torch.tensor(expected))


def test_shifts_lead_to_their_goal_and_stay_in_the_picture():
    boxes, goals = torch.tensor([[10, 20, 30, 50.0]]), torch.tensor([[5, 25, 45, 45.0]])
    torch.testing.assert_close(moved(boxes, shifts_between(boxes, goals), SIZE), goals)
    assert moved(boxes, torch.tensor([[99, 0, 0, 99.0]]), SIZE).tolist() == [[86, 0, 96, 72]]


def test_the_shape_prior_favours_each_class_its_own_shapes():
    prior, shapes = ShapePrior(3), torch.tensor([[0, 0, 60, 20], [0, 0, 20, 60], [0, 0, 5, 5.0]])
    labels, proposals = torch.arange(2).repeat(20), shapes[torch.tensor([0, 1, 2, 2, 2, 2])]
    prior.fit(prior.moments(shapes[labels], labels, proposals.repeat(50, 1), SIZE))
    odds = prior(shapes * 2, (2 * SIZE[0], 2 * SIZE[1]))
    assert (odds[:2, :2].diagonal() > 0).all()
    assert odds[0, 1] < 0
    assert odds[2].tolist() == [-4, -4, -4]  # also for the class that has no box
