import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from tests.eulerian.scenes import box, each, even, filmed, places, texture, wave
from vidrec.errors import InputError
from vidrec.eulerian.displacement import Displacement
from vidrec.io.reader import VideoReader

SIZE, REGION, TIMES = (110, 150), (44, 30, 106, 80), even(1)


def path(pixels):
    dx, dy = wave(TIMES, 2, pixels), wave(TIMES, 1.3, pixels / 2)
    return torch.stack([dx - dx[0], dy - dy[0]], 1)


def scene(shifts):
    return 110 + texture(*shifts.T, SIZE)


def assert_within(actual, expected, pixels):
    torch.testing.assert_close(actual, expected, atol=pixels, rtol=0)


@pytest.mark.parametrize("pixels", [0.03, 0.5, 9])
def test_motion_of_any_size_is_right_to_hundredths(pixels):
    assert_within(Displacement(REGION).add(filmed(scene(path(pixels)))), path(pixels), 0.02)


@settings(max_examples=15)
@given(st.floats(-6, 6), st.floats(-6, 6), st.floats(0.6, 1.4), st.floats(-20, 20))
def test_without_noise_no_shift_or_light_leaves_a_bias(dx, dy, gain, offset):
    shifts = torch.tensor([[0, 0], [dx, dy]])
    frames = scene(shifts).repeat(1, 3, 1, 1)
    frames[1] = gain * frames[1] + offset
    assert_within(Displacement(REGION).add(frames / 255), shifts, 0.003)


def test_a_real_picture_shifted_by_scipy(real):
    picture = VideoReader(real / "clips/face.mp4")[0][:, 150:330, 100:300].float().numpy()
    shifts = torch.tensor([[0, 0], [0.05, -0.02], [0.4, 0.7], [-5.3, 2.25]])
    moved = [[ndimage.shift(c, (dy, dx), order=5) for c in picture] for dx, dy in shifts.tolist()]
    frames = torch.stack([torch.stack([torch.from_numpy(c) for c in frame]) for frame in moved])
    assert_within(Displacement((50, 50, 150, 130)).add(filmed(frames, noise=1)), shifts, 0.01)


def test_chunks_change_nothing_and_errors_do_not_add_up():
    frames = filmed(scene(path(3)))
    frames = torch.cat([frames, frames[:1]])
    meter = Displacement(REGION)
    pieces = torch.cat([meter.add(piece) for piece in frames.split([0, 1, 7, 23])])
    assert_within(pieces, Displacement(REGION).add(frames), 1e-4)
    assert_within(pieces[[0, -1]], torch.zeros(2, 2), 1e-4)


@pytest.mark.parametrize("degrees", [0, 30, 90])
@pytest.mark.parametrize("pixels", [0.2, 4])
def test_a_straight_edge_moves_only_across_itself(degrees, pixels):
    across = torch.tensor([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))])
    (x, y), moved = places(SIZE), path(pixels) @ across
    distances = (x - 75) * across[0] + (y - 55) * across[1] - each(moved)
    frames = filmed(70 + 100 * torch.sigmoid(1.6 * distances))
    assert_within(Displacement(REGION).add(frames), moved[:, None] * across, 0.03)


@pytest.mark.parametrize("period", [4.5, 7, 40])
def test_stripes_are_not_taken_for_their_neighbours(period):
    (x, y), moved = places(SIZE), path(0.4) * torch.tensor([1, 0])
    frames = filmed(120 + 60 * torch.sin(2 * math.pi * (x - each(moved[:, 0])) / period) + 0 * y)
    assert_within(Displacement(REGION).add(frames), moved, 0.015)


@pytest.mark.parametrize("band", [math.inf, 80])
def test_flicker_and_rolling_bands_are_not_motion(band):
    gain = 1 + 0.1 * torch.sin(2 * math.pi * (10 * each(TIMES.float()) + places(SIZE)[1] / band))
    assert_within(Displacement(REGION).add(filmed(scene(path(0.3)) * gain)), path(0.3), 0.03)


def test_a_mask_leaves_out_what_moves_otherwise():
    hole = box((60, 40, 90, 70), size=SIZE)
    frames = filmed(scene(path(0.5)).lerp(scene(-path(0.5)), hole))
    ring = box((30, 12, 120, 98), size=SIZE) - box((54, 34, 96, 76), size=SIZE)
    assert_within(Displacement(ring[0, 0] > 0.5).add(frames), path(0.5), 0.02)
    assert_within(Displacement((65, 45, 85, 65)).add(frames), -path(0.5), 0.06)


def test_a_large_region_that_leaves_the_frame_is_cut_to_it():
    frames = filmed(110 + texture(*path(2)[:6].T, (270, 330)))
    assert_within(Displacement((-20, -5, 999, 999)).add(frames), path(2)[:6], 0.01)


@pytest.mark.parametrize(("size", "noise"), [(SIZE, 3), (SIZE, 0), ((1, 1), 0), ((3, 2), 0)])
def test_a_blank_region_stays_put(size, noise):
    frames = filmed(torch.full((5, 1, *size), 90.0), noise=noise)
    assert_within(Displacement((0, 0, 60, 50)).add(frames), torch.zeros(5, 2), 0)


@pytest.mark.parametrize("region", [REGION, (60, 40, 80, 60)])
def test_a_region_out_of_reach_or_hidden_gives_nan_and_no_wrong_number(region):
    shifts = torch.arange(41.0)[:, None] * torch.tensor([2, 0.3])
    frames = filmed(scene(torch.cat([shifts, shifts[:2]])))
    frames[-2] = 90
    found = Displacement(region).add(frames)
    is_found = found[:41].isfinite().all(1)
    assert is_found[:3].all()
    assert_within(found[:41][is_found], shifts[is_found], 0.1)
    assert found[-2].isnan().all()
    assert_within(found[-1], shifts[1], 0.05)


def test_wrong_regions_are_refused():
    frames = filmed(scene(path(0)))
    with pytest.raises(InputError, match="no pixel of the 150×110 frame"):
        Displacement((200, 0, 260, 50)).add(frames)
    with pytest.raises(ValueError, match="mask must be"):
        Displacement(torch.ones(5, 5)).add(frames)
    with pytest.raises(ValueError, match="region must be"):
        Displacement((1, 2, 3))
