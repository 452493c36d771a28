import itertools

import cv2
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vidrec.ops.batches import in_pieces
from vidrec.ops.pyramid import double, halve, pyramid
from vidrec.ops.rays import DIRECTIONS, ray_sums
from vidrec.ops.sampling import coordinates, sample, stays_inside, warp
from vidrec.ops.stencils import X, Y, median5, neighbour

sides = st.integers(1, 9)


@given(sides, sides, st.sampled_from(DIRECTIONS))
def test_ray_sums_match_a_walk(height, width, direction):
    values = torch.randint(100, (2, height, width), generator=torch.Generator().manual_seed(0))
    expected = torch.zeros(2, *values.shape, dtype=torch.int64)
    for side, y, x in itertools.product((0, 1), range(height), range(width)):
        for step in range(1, 9):
            to_x, to_y = (
                a + (2 * side - 1) * step * b for a, b in zip((x, y), direction, strict=True)
            )
            if 0 <= to_x < width and 0 <= to_y < height:
                expected[side, :, y, x] += values[:, to_y, to_x]
    assert torch.equal(torch.stack(ray_sums(values, direction)), expected)


@given(sides, st.integers(-10, 10))
def test_a_neighbour_beyond_the_edge_is_the_value_itself(length, step):
    expected = [k + step if 0 <= k + step < length else k for k in range(length)]
    assert neighbour(torch.arange(length)[None], step, X)[0].tolist() == expected
    assert neighbour(torch.arange(length)[:, None], step, Y)[:, 0].tolist() == expected


def test_the_median_of_five_in_every_order():
    rows = torch.tensor(list(itertools.permutations(range(5)))).float()
    assert (median5(rows, X)[:, 2] == 2).all()


@pytest.mark.parametrize("size", [(20, 31), (17, 12)])
def test_the_pyramid_is_opencvs(size):
    picture = torch.rand(size, generator=torch.Generator().manual_seed(0))
    half = halve(picture)
    expected = cv2.pyrDown(picture.numpy(), borderType=cv2.BORDER_REPLICATE)
    torch.testing.assert_close(half, torch.from_numpy(expected))
    expected = torch.from_numpy(cv2.pyrUp(expected))[: size[0], : size[1]]
    torch.testing.assert_close(double(half, size)[1:, 1:], expected[1:, 1:])  # it mirrors there


def test_pyramid_sizes():
    sizes = [level.shape for level in pyramid(torch.ones(3, 41, 90), 6)]
    assert sizes == [(3, 41, 90), (3, 21, 45), (3, 11, 23), (3, 6, 12)]
    with pytest.raises(ValueError, match="does not halve"):
        double(torch.ones(4, 4), (9, 8))


def test_warping_a_ramp_adds_the_flow(device):
    flow = 3 * torch.randn(2, 2, 9, 14, generator=torch.Generator().manual_seed(0)).to(device)
    places = coordinates(flow).expand_as(flow)
    limits = flow.new_tensor([13, 8]).view(2, 1, 1)
    expected = (places + flow).clamp(min=0).minimum(limits)
    torch.testing.assert_close(warp(places, flow), expected)
    torch.testing.assert_close(sample(places, places + flow), expected)
    assert torch.equal(stays_inside(flow), ((places + flow - expected).abs() <= 0.5).all(1))


def test_warping_has_true_gradients():
    torch.manual_seed(0)
    inputs = [torch.rand(1, 2, 4, 5, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    assert torch.autograd.gradcheck(warp, inputs)


@given(st.integers(0, 30), st.integers(1, 200))
def test_pieces_keep_order_and_pairs(count, pixels):
    batch, lengths = torch.arange(count * 12).view(count, 3, 4), []

    def work(piece):
        lengths.append(len(piece))
        return piece, -piece

    assert torch.equal(in_pieces(work, pixels, batch)[1], -batch)
    assert all(length % 2 == 0 for length in lengths[:-1])
    assert min(count, 2) <= min(lengths) <= max(lengths) <= max(pixels // 12, 2) + 1
