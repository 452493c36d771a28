import pytest
import torch

from vidrec.data.shapes import overlapping_shapes
from vidrec.metrics import jaccard
from vidrec.motion import VariationalFlow
from vidrec.regions import parse_moving, parse_still

drawings = pytest.mark.parametrize(
    ("style", "seed"), [(style, seed) for style in ("outlined", "translucent") for seed in range(4)]
)


def best_overlaps(found, truth):
    return jaccard(*torch.broadcast_tensors(found[:, None], truth)).amax(0)


@drawings
def test_static_cues_split_two_shapes_into_three_fragments(style, seed):
    video, (disc, square) = overlapping_shapes(style, seed=seed)
    fragments = parse_still(video[0])
    assert len(fragments) == 3
    expected = torch.stack([disc & ~square, disc & square, square & ~disc])
    assert best_overlaps(fragments, expected).min() > 0.8


@drawings
def test_motion_makes_them_whole(style, seed, device):
    video, truth = overlapping_shapes(style, seed=seed)
    shapes = parse_moving(video.to(device), VariationalFlow()).cpu()
    assert len(shapes) == 2
    assert best_overlaps(shapes, truth).min() > 0.85


@drawings
def test_shapes_that_move_together_stay_one(style, seed):
    video, truth = overlapping_shapes(style, together=True, seed=seed)
    (shape,) = parse_moving(video, VariationalFlow())
    assert jaccard(shape, truth.any(0)) > 0.85


def test_a_blank_page_has_no_objects():
    video = torch.full((3, 3, 20, 30), 255, dtype=torch.uint8)
    assert (
        parse_still(video[0]).shape == parse_moving(video, VariationalFlow()).shape == (0, 20, 30)
    )
