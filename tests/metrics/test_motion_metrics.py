import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou, masks_to_boxes
from vos_benchmark.benchmark import VideoEvaluator
from vos_benchmark.evaluator import Evaluator

from tests.helpers import write_pictures
from vidrec import metrics
from vidrec.io.masks import read_mask


def blobs(shape, seed, share=0.5):
    coarse = torch.rand(1, shape[0], 4, 5, generator=torch.Generator().manual_seed(seed))
    return torch.nn.functional.interpolate(coarse, shape[1:], mode="bicubic")[0] < share


def test_end_point_error_matches_a_naive_loop(device):
    flow, truth = torch.randn(2, 3, 2, 4, 5, generator=torch.Generator().manual_seed(0))
    truth[0, 0, 1, 2], truth[0, 1, 3, 3], truth[2] = torch.nan, -1e10, 1e10
    expected = []
    for mine, true in zip(flow[:2], truth[:2], strict=True):
        pairs = zip(mine.flatten(1).T.tolist(), true.flatten(1).T.tolist(), strict=True)
        errors = [math.dist(a, b) for a, b in pairs if all(abs(value) < 1e9 for value in b)]
        expected.append(sum(errors) / len(errors))
    flow, truth = flow.to(device), truth.to(device)
    actual = metrics.end_point_error(flow, truth).tolist()
    assert actual == pytest.approx([*expected, math.nan], nan_ok=True)
    assert metrics.end_point_errors(flow, truth).isnan().sum((1, 2)).tolist() == [2, 0, 20]
    flow[1, 0, 0, 0] = torch.nan
    assert metrics.end_point_error(flow, truth)[1].isnan()


@given(
    st.integers(1, 60),
    st.integers(1, 60),
    st.integers(0, 1000),
    st.sampled_from([0.008, 0.05, 0.11, 1.0]),
    st.sampled_from([-1, 0.2, 0.5, 2]),
)
def test_j_and_f_are_those_of_the_official_code(height, width, seed, tolerance, share):
    masks, truth = blobs((3, height, width), seed, share), blobs((3, height, width), seed + 1)
    truth[0, 0, 0], truth[2] = True, False  # it counts from the first frame with an object
    official = Evaluator(tolerance)
    for mask, true in zip(masks, truth, strict=True):
        official.feed_frame(mask.byte().numpy(), true.byte().numpy())
    assert metrics.jaccard(masks, truth).tolist() == pytest.approx(official.object_iou[1])
    assert metrics.boundary_f(masks, truth, tolerance).tolist() == pytest.approx(
        official.boundary_f[1]
    )


@pytest.mark.parametrize("name", ["bmx-bumps", "kite-walk"])
def test_sequence_means_on_davis_are_the_official_ones(name, real, tmp_path, device):
    files = sorted((real / "davis/Annotations/480p" / name).iterdir())
    every = torch.stack([read_mask(path) for path in files[::10]])
    masks, truth = every.roll((3, -9), (1, 2)) | every.roll(1, 0), every
    write_pictures(tmp_path / "masks" / name, masks)
    write_pictures(tmp_path / "truth" / name, truth)
    _, j, f = VideoEvaluator(str(tmp_path / "truth"), str(tmp_path / "masks"))(name)
    for measure, official in ((metrics.jaccard, j), (metrics.boundary_f, f)):
        mean = metrics.davis_mean(measure(masks.to(device), truth.to(device)))
        assert 100 * float(mean) == pytest.approx(official[255], abs=1e-4)


def test_short_sequences_count_every_frame():
    means = [float(metrics.davis_mean(torch.tensor([1.0, 0.5, 0.0])[:n])) for n in (1, 2, 3)]
    assert means == [1, 0.75, 0.5]


def test_wrong_pixels_and_boxes(device):
    masks, truth = blobs((4, 9, 13), 0, 0.15), blobs((4, 9, 13), 1)
    masks[3] = False
    places = list(itertools.product(range(9), range(13)))
    expected = [sum(bool(masks[n][p] != truth[n][p]) for p in places) for n in range(4)]
    assert metrics.wrong_pixels(masks.to(device), truth.to(device)).tolist() == expected
    boxes = (masks_to_boxes(masks[:3]) + torch.tensor([0, 0, 1, 1])).tolist()
    assert metrics.mask_boxes(masks.to(device)).tolist() == [*boxes, [0, 0, 0, 0]]


def test_corloc_matches_torchvisions_overlaps(device):
    corners = torch.randint(4, (2, 200, 4), generator=torch.Generator().manual_seed(0))
    boxes, truth = corners + torch.tensor([0, 0, 4, 6])
    boxes[:20], truth[10:40] = 0, 0  # found nothing; nothing to find
    hits = box_iou(boxes, truth).diag() >= 0.5
    actual = metrics.corloc(boxes.to(device), truth.to(device))
    assert float(actual) == pytest.approx(int(hits.sum()) / 170)
    assert metrics.corloc(boxes[10:40], truth[10:40]).isnan()


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="must be bool"):
        metrics.jaccard(torch.ones(3, 4), torch.ones(3, 4))
    with pytest.raises(ValueError, match="of one shape"):
        metrics.boundary_f(torch.ones(3, 4).bool(), torch.ones(1, 4).bool())
    with pytest.raises(ValueError, match=r"\(\.\.\., 2, H, W\)"):
        metrics.end_point_error(torch.ones(3, 4, 2), torch.ones(3, 4, 2))
