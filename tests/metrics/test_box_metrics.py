import json
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import table
from vidrec import metrics
from vidrec.metrics import Boxes

CLASSES = 3


def rows(*entries):
    """From (frame, label, box, score, tube)."""
    frames, labels, boxes, scores, tubes = zip(*entries, strict=True) if entries else [()] * 5
    whole = (torch.tensor(column, dtype=torch.int64) for column in (frames, labels, tubes))
    frames, labels, tubes = whole
    boxes, scores = (torch.tensor(column, dtype=torch.float64) for column in (boxes, scores))
    return Boxes(frames, labels, boxes.view(-1, 4), scores, tubes)


def pixels(box):
    return {(x, y) for x in range(box[0], box[2]) for y in range(box[1], box[3])}


def overlap(a, b):
    return len(pixels(a) & pixels(b)) / len(pixels(a) | pixels(b))


def naive_ap(found, truth, overlap_of, eleven_points=False):
    """Both are lists of (score, thing), and a true score of 0 means difficult."""
    positives, taken, points, hits = sum(score > 0 for score, _ in truth), set(), [], 0
    if not positives:
        return math.nan
    for _, thing in sorted(found, key=lambda entry: -entry[0]):
        overlaps = [overlap_of(thing, true) for _, true in truth]
        best = overlaps.index(max(overlaps))
        if overlaps[best] >= 0.5:
            if truth[best][0] == 0:
                continue
            hits += best not in taken
            taken.add(best)
        points.append((hits / (len(points) + 1), hits / positives))
    steps = range(11) if eleven_points else range(1, positives + 1)
    levels = [step / steps[-1] for step in steps]
    return sum(max((p for p, r in points if r >= x), default=0) for x in levels) / len(levels)


box = st.tuples(*[st.integers(0, 1)] * 2, st.integers(2, 4), st.integers(2, 3))


def entries(scores):
    entry = st.tuples(st.integers(0, 2), st.integers(0, 1), box, scores, st.just(0))
    return st.lists(entry, max_size=14)


FOUND, TRUE = entries(st.integers(-3, 3)), entries(st.sampled_from([1, 1, 0]))


def same(actual, expected):
    assert actual.tolist() == pytest.approx(expected, nan_ok=True)


@given(FOUND, TRUE, st.booleans())
def test_box_ap_matches_a_naive_loop(found, truth, eleven_points):
    def of(label, entries):
        return [(entry[3], entry) for entry in entries if entry[1] == label]

    def in_frame(a, b):
        return (a[0] == b[0]) * overlap(a[2], b[2])

    expected = [naive_ap(of(c, found), of(c, truth), in_frame, eleven_points) for c in range(3)]
    same(metrics.box_average_precision(rows(*found), rows(*truth), 3, eleven_points), expected)


tube = st.tuples(st.integers(0, 1), st.dictionaries(st.integers(0, 3), box, min_size=2))


@given(st.lists(tube, max_size=6), st.lists(tube, max_size=4))
def test_tube_ap_matches_a_naive_loop(found, truth):
    def tube_overlap(a, b):
        shared = sorted(a.keys() & b.keys())
        return sum(overlap(a[frame], b[frame]) for frame in shared) / len(a | b)

    def flat(tubes, score):
        numbered = enumerate(tubes)
        return rows(*((f, c, b, score(n), 3 * n) for n, (c, t) in numbered for f, b in t.items()))

    expected = [
        naive_ap(
            [(n, tube) for n, (c, tube) in enumerate(found) if c == label],
            [(1, tube) for c, tube in truth if c == label],
            tube_overlap,
        )
        for label in range(CLASSES)
    ]
    actual = metrics.tube_average_precision(flat(found, float), flat(truth, lambda _: 1), CLASSES)
    same(actual, expected)


@given(FOUND, TRUE)
def test_corloc_matches_a_naive_loop(found, truth):
    expected = []
    for label in range(CLASSES):
        right = []
        for frame in {t[0] for t in truth if t[1] == label and t[3]}:
            mine, true = ([e for e in side if e[:2] == (frame, label)] for side in (found, truth))
            best = max(mine, key=lambda entry: entry[3], default=None)
            right.append(best is not None and any(overlap(best[2], t[2]) >= 0.5 for t in true))
        expected.append(sum(right) / len(right) if right else math.nan)
    same(metrics.class_corloc(rows(*found), rows(*truth), CLASSES), expected)


def test_trecvid_figures_by_hand():
    square, wide, far = (0, 0, 4, 4), (0, 0, 8, 4), (9, 9, 12, 12)
    truth = [(frame, 0, square, 1, 0) for frame in (0, 1, 2, 3)] + [(5, 0, square, 0, 0)]
    truth += [(0, 1, square, 1, 0)]
    returned = [(0, 0, far, 0.9, 0), (0, 0, wide, 0.1, 0), (1, 0, square, 1, 0)]
    returned += [(4, 0, square, 1, 0), (5, 0, square, 1, 0), (0, 2, square, 1, 0)]
    figures = metrics.trecvid_localization(rows(*returned), rows(*truth), CLASSES)
    expected = {"temporal": (2 / 3, 2 / 4, 4 / 7), "spatial": (1.5 / 5, 2 / 5, 0.24 / 0.7)}
    for kind, values in expected.items():
        for name, value in zip(("precision", "recall", "f"), values, strict=True):
            same(figures[f"{kind}_{name}"], [value, 0, math.nan])


@given(st.lists(box, max_size=5), st.lists(box, min_size=1, max_size=4))
def test_best_overlaps_match_a_naive_loop(proposals, truth):
    boxes = torch.tensor(proposals).view(-1, 4).float(), torch.tensor(truth).float()
    for column, count in zip(metrics.best_overlaps(*boxes, [1, 3, 9]).T, [1, 3, 9], strict=True):
        same(column, [max((overlap(p, t) for p in proposals[:count]), default=0) for t in truth])
    assert torch.equal(metrics.best_overlaps(*boxes), column)


def test_mabo_weighs_classes_and_recall_weighs_boxes():
    overlaps, labels = torch.tensor([0.2, 0.4, 0.6, 1.0]), torch.tensor([7, 7, 7, 2])
    assert metrics.mabo(overlaps, labels) == pytest.approx(0.7)
    assert metrics.proposal_recall(overlaps) == 0.5


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match="need columns"):
        Boxes.unlinked(torch.zeros(2), torch.zeros(2), torch.zeros(3, 4), torch.zeros(2))


def test_ap_equals_that_of_the_voc_2007_rules(real):
    def corners(values):
        left, top, right, bottom = map(float, values)
        return left - 1, top - 1, right, bottom

    folder = real / "answers/voc_ap"
    expected = json.loads((folder / "expected.json").read_text())
    names, found = list(expected), []
    for label, name in enumerate(names):
        for line in (folder / f"comp4_det_test_{name}.txt").read_text().splitlines():
            picture, score, *values = line.split()
            found.append((int(picture), label, corners(values), float(score), 0))
    truth = [
        (int(picture), names.index(name), corners(values), 1 - int(difficult), 0)
        for picture, name, difficult, *values in map(dict.values, table(folder / "truth.csv"))
    ]
    actual = metrics.box_average_precision(rows(*found), rows(*truth), 3, eleven_points=True)
    assert actual.tolist() == pytest.approx(list(expected.values()), abs=1e-9)


def test_large_boxes_overlap_in_half_precision():
    boxes = torch.tensor([[0, 0, 400, 400], [0, 0, 400, 200]]).half()
    assert metrics.box_overlap(*boxes) == 0.5
