from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vidrec.localize.linking import link_tubes, sample_cells, true_tubes, tube_rows
from vidrec.metrics import Boxes
from vidrec.tasks.localization import appearances


def found(*entries):
    """From (label, left edge of a box of 10×10, score)."""
    labels = torch.tensor([entry[0] for entry in entries], dtype=torch.int64)
    boxes = torch.tensor([[x, 0.0, x + 10, 10] for _, x, _ in entries]).view(-1, 4)
    return Boxes.unlinked(labels * 0, labels, boxes, torch.tensor([e[2] for e in entries]))


def linked(samples, cuts=()):
    """With samples at frames 2, 6, 10 and so on."""
    shots = [range(*ends) for ends in pairwise([0, *cuts, 4 * len(samples)])]
    cells = sample_cells(range(2, 4 * len(samples), 4), shots)
    return list(link_tubes(zip(cells, (found(*sample) for sample in samples), strict=True)))


def spans(tubes):
    return sorted((tube.span.start, tube.span.stop) for tube in tubes)


@given(st.sets(st.integers(0, 29)), st.sets(st.integers(1, 29)))
def test_each_frame_belongs_to_the_nearest_sample_of_its_shot(frames, cuts):
    shots = [range(*ends) for ends in pairwise([0, *sorted(cuts), 30])]
    cells = sample_cells(sorted(frames), shots)
    assert [frame for cell in cells for frame in cell.span] == list(range(30))
    assert frames <= {cell.frame for cell in cells}
    for cell in cells:
        assert cell.frame in cell.span
        assert set(cell.span) <= set(shots[cell.shot])
        for frame in cell.span:
            nearest = min(abs(frame - other.frame) for other in cells if other.shot == cell.shot)
            assert abs(frame - cell.frame) == nearest


entry = st.tuples(st.integers(0, 1), st.integers(0, 20), st.sampled_from([0.0625, 0.5, 1.0]))


@given(st.lists(st.lists(entry, max_size=4), min_size=3, max_size=6))
def test_every_box_is_in_one_tube_of_its_label_and_shot(samples):
    tubes = linked(samples, cuts=[8])
    kept = [
        (cell.frame // 4, tube.label, box[0])
        for tube in tubes
        for cell, box in zip(tube.cells, tube.boxes, strict=True)
    ]
    assert sorted(kept) == sorted((n, c, x) for n, s in enumerate(samples) for c, x, _ in s)
    for tube in tubes:
        assert tube.span.stop <= 8 or tube.span.start >= 8
        assert all(0 < b.frame - a.frame <= 8 for a, b in pairwise(tube.cells))


def test_boxes_move_evenly_between_samples_and_over_one_that_is_missed():
    rows = tube_rows(linked([[(1, 0, 0.5)], [(1, 2, 1.0)], [], [(1, 6, 0.75)], [], []]))
    assert rows.frames.tolist() == list(range(16))
    assert rows.boxes[:, 0].tolist() == [0, 0, *(n / 2 for n in range(13)), 6]
    assert set(zip(rows.labels.tolist(), rows.scores.tolist(), strict=True)) == {(1, 0.75)}


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        ([[(0, 0, 0.9)], [], [], [(0, 0, 0.9)]], [(0, 4), (12, 16)]),  # gone for too long
        ([[(0, 0, 0.9)], [(0, 8, 0.9)]], [(0, 4), (4, 8)]),  # too far
        (
            [[(0, 0, 0.03)], [(0, 0, 0.9)], [(0, 0, 0.8)], [], [(0, 0, 0.04)]],
            [(0, 4), (4, 12), (16, 20)],
        ),
    ],
)
def test_a_tube_ends_with_its_object(samples, expected):
    assert spans(linked(samples)) == expected


def test_two_objects_keep_their_tubes_whatever_their_order():
    tubes = linked([[(0, 0, 0.9), (0, 6, 0.8)], [(0, 7, 0.9), (0, 1, 0.8)]])
    assert sorted([box[0] for box in tube.boxes] for tube in tubes) == [[0, 1], [6, 7]]


def test_a_tube_is_given_out_before_the_video_ends():
    cells = iter(sample_cells(range(1000), [range(1000)]))
    next(link_tubes((cell, found(*[(0, 0, 0.9)] * (cell.frame < 3))) for cell in cells))
    assert next(cells).frame < 10


def test_true_tubes_pass_unknown_frames_and_end_at_known_absence():
    boxes = found((0, 0, 1.0), (0, 50, 1.0), (0, 50, 1.0))
    known = torch.tensor([1, 0, 0, 1, 0, 1, 1]).bool()[:, None]
    truth = Boxes.unlinked(torch.tensor([0, 3, 6]), *boxes.columns()[1:4])
    rows = true_tubes(truth, known)
    assert (rows.frames.tolist(), rows.tubes.tolist()) == ([0, 3, 6], [0, 0, 1])
    assert torch.equal(rows.boxes, truth.boxes)


def test_overlapping_tubes_of_a_label_make_one_segment():
    samples = [
        [(0, 0, 0.5)],
        [(0, 0, 0.5), (0, 50, 1.0)],
        [(0, 50, 1.0), (1, 0, 0.25)],
        [(0, 50, 0.5)],
    ]
    segments = appearances(tube_rows(linked(samples, cuts=[12])), "ab", torch.arange(17) / 4)
    assert segments == [(0, 3, "a", 1), (2, 3, "b", 0.25), (3, 4, "a", 0.5)]
