import math

import cv2
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from tests.helpers import textured_frames
from vidrec import VideoReader, motion
from vidrec.motion import stabilise
from vidrec.ops.sampling import stays_inside

SIZE = 90, 130


def random_matrices(count, seed, perspective=1e-4):
    spread = torch.tensor([[0.02, 0.02, 4], [0.02, 0.02, 4], [perspective, perspective, 0]])
    return torch.eye(3) + spread * torch.randn(count, 3, 3, generator=torch.manual_seed(seed))


def test_camera_flow_is_opencvs_transform():
    (matrix,) = matrices = random_matrices(1, 0)
    moved = cv2.perspectiveTransform(torch.tensor([[[100.0, 20.0]]]).numpy(), matrix.numpy())
    expected = torch.from_numpy(moved)[0, 0] - torch.tensor([100, 20])
    torch.testing.assert_close(
        motion.camera_flow(matrices, SIZE)[0, :, 20, 100], expected, atol=1e-4, rtol=0
    )


@given(st.integers(0, 10**6), st.booleans())
def test_the_camera_is_found_past_noise_and_a_large_actor(seed, is_affine):
    truth = motion.camera_flow(random_matrices(3, seed, 0 if is_affine else 1e-4), SIZE)
    flow = truth + 0.1 * torch.randn_like(truth)
    flow[..., 15:75, 30:95] += 5  # a third of the frame
    matrices = (motion.AffineCamera() if is_affine else motion.HomographyCamera())(flow)
    assert (motion.camera_flow(matrices, SIZE) - truth).abs().max() < 0.15
    assert not is_affine or matrices[:, 2, :2].abs().max() < 1e-9


def test_a_mask_leaves_out_an_actor_who_fills_the_frame(device):
    truth = motion.camera_flow(random_matrices(2, 1), SIZE).to(device)
    people = torch.zeros(2, *SIZE, dtype=torch.bool, device=device)
    people[:, 8:, 15:115] = True
    flow, camera = truth + 6 * people[:, None], motion.HomographyCamera()
    assert (motion.camera_flow(camera(flow, people), SIZE) - truth).abs().max() < 0.01
    assert (motion.camera_flow(camera(flow), SIZE) - truth).abs().mean() > 5


def test_without_agreement_or_points_the_camera_is_still():
    torch.manual_seed(0)
    flow = torch.stack(
        [40 * torch.randn(2, *SIZE), torch.ones(2, *SIZE), torch.full((2, *SIZE), torch.nan)]
    )
    ignore = torch.tensor([False, True, False]).view(3, 1, 1).expand(3, *SIZE)
    torch.testing.assert_close(
        motion.HomographyCamera()(flow, ignore), torch.eye(3).expand(3, 3, 3)
    )
    torch.testing.assert_close(motion.AffineCamera()(torch.ones(1, 2, 1, 3))[0], torch.eye(3))


def test_real_footage_gives_opencvs_homography(real):
    a, b = VideoReader(real / "davis/JPEGImages/480p/hike", (240, 427))[10:12].split(1)
    flow = motion.fast_flow()(a, b)
    starts = torch.cartesian_prod(torch.arange(4, 427, 8), torch.arange(4, 240, 8))
    ends = starts + flow[0][:, starts[:, 1], starts[:, 0]].T
    theirs, _ = cv2.findHomography(starts.float().numpy(), ends.numpy(), cv2.RANSAC, 1.0)
    both = torch.cat([motion.HomographyCamera()(flow), torch.from_numpy(theirs).float()[None]])
    ours, theirs = motion.camera_flow(both, (240, 427))
    assert (ours - theirs).norm(dim=0).mean() < 0.2 < theirs.norm(dim=0).mean() / 4


def test_independent_motion_marks_the_actor_and_not_noise():
    flow = 0.02 * torch.randn(1, 2, *SIZE, generator=torch.manual_seed(0))
    assert motion.independent_motion(flow).max() < 0.1
    flow[..., 20:40, 30:60] += 2
    assert torch.equal(motion.independent_motion(flow) == 1, flow[:, 0] > 1)


@given(st.floats(-30, 30), st.floats(-30, 30))
def test_motion_boundaries_do_not_change_under_a_constant_pan(x, y):
    flow = 0.05 * torch.randn(1, 2, 40, 50, generator=torch.manual_seed(0), dtype=torch.float64)
    flow[:, 0, 5:15, 5:20] += 5  # steep enough alone
    flow[:, 1, 22:35, 25:45] -= 2.2  # needs its change of direction
    still = motion.motion_boundaries(flow)
    panned = motion.motion_boundaries(flow + torch.tensor([x, y]).view(2, 1, 1))
    torch.testing.assert_close(panned, still, atol=1e-5, rtol=0)
    assert still[0, 10, 5] > 0.8
    assert 0.25 < still[0, 28, 25] < 0.6
    assert not still[0, 7:13, 7:18].any()


def test_a_mild_step_is_a_boundary_only_where_the_direction_turns():
    flow = torch.zeros(2, 2, 40, 60)
    flow[0, 0, :, 36:], flow[0, 0, :, 48:] = 3, 5.4
    flow[1, 0, :, 36:], flow[1, 0, :, 48:] = 1.2, -1.2
    along, against = motion.motion_boundaries(flow)[:, 20, 48].tolist()
    assert along == 0
    assert against == pytest.approx(1 - math.exp(-0.7 * 1.2), abs=1e-3)


def steadied(corners, smoothing, device="cpu"):
    stabiliser = motion.Stabiliser(
        motion.VariationalFlow(), motion.AffineCamera(), smoothing, zoom=1
    )
    return torch.stack(list(stabiliser.stream(textured_frames(corners).to(device)))).cpu()


def difference(a, b):
    return (a.float() - b)[..., 10:-10, 10:-10].abs().mean((1, 2, 3)).max()


def test_the_stabiliser_removes_shake_and_keeps_a_pan(device):
    pan = [(2 * k - 30, 0) for k in range(30)]
    shaken = [(x + 2 * (-1) ** k, y - 2 * (-1) ** k) for k, (x, y) in enumerate(pan)]
    expected = textured_frames(pan)
    assert difference(textured_frames(shaken), expected) > 25
    assert difference(steadied(shaken, 5, device)[4:-4], expected[4:-4]) < 3
    assert difference(steadied(pan, 5, device), expected) < 3  # also at the ends


def test_a_locked_view_is_the_first_frames():
    corners = [(k % 5, -(k % 3)) for k in range(12)]
    assert difference(steadied(corners, None), textured_frames(corners[:1])) < 3
    assert difference(steadied(corners[:1], 5), textured_frames(corners[:1])) == 0


def test_the_stabiliser_reads_only_a_little_ahead():
    frames = iter(textured_frames([(0, 0)] * 100, (32, 32)))
    next(motion.Stabiliser(motion.fast_flow(), motion.AffineCamera(), 3).stream(frames))
    assert len(list(frames)) >= 80


def stream(frames, smoothing=5, zoom=1.0):
    stabiliser = motion.Stabiliser(motion.fast_flow(), motion.AffineCamera(), smoothing, zoom)
    return torch.stack(list(stabiliser.stream(frames)))


@pytest.mark.parametrize("bottom", [100, 120])  # clear of the frame's edge, and on it
def test_a_subject_before_a_bare_wall_does_not_shake_a_tripod(bottom):
    frames = torch.full((12, 3, 120, 200), 200, dtype=torch.uint8)
    frames[..., 10:25, 15:30] = 60
    for k, frame in enumerate(frames):
        left = 60 + round(8 * math.sin(k))
        frame[:, bottom - 80 : bottom, left : left + 90] = textured_frames([(0, 0)], (80, 90))[0]
    assert (stream(frames).float() - frames).abs().max() <= 1


@pytest.mark.parametrize("bars", [(90, 90, 0, 0), (0, 0, 20, 20)])
def test_black_bars_stay_and_the_picture_between_them_is_steadied(bars):
    frames = textured_frames([(2 * (-1) ** k, -2 * (-1) ** k) for k in range(10)])
    assert torch.equal(stream(F.pad(frames, bars)), F.pad(stream(frames), bars))


def test_smoothing_corrects_no_more_than_the_zoom_hides(monkeypatch):
    offsets, warp = [], stabilise.warp
    monkeypatch.setattr(stabilise, "warp", lambda p, flow: offsets.append(flow) or warp(p, flow))
    frames = textured_frames([(4 * (-1) ** k, 0) for k in range(10)])
    for smoothing, is_limited in ((5, True), (None, False)):
        offsets.clear()
        stream(frames, smoothing, zoom=1.05)
        shown = torch.cat([flow for flow in offsets if flow.shape[2:] == frames.shape[2:]])
        assert stays_inside(shown).all() == is_limited
        assert shown[:, 0].mean((1, 2)).abs().max() > 2  # the margin is used


def test_the_stabiliser_refuses_floats():
    with pytest.raises(ValueError, match="must be uint8"):
        stream(textured_frames([(0, 0)] * 2) / 255)


def test_autocast_changes_no_camera_and_no_steady_frame():
    def results():
        flow = motion.camera_flow(random_matrices(2, 0), SIZE)
        frames = textured_frames([(k % 3, k % 2) for k in range(5)])
        return flow, motion.HomographyCamera()(flow), stream(frames, zoom=1.05)

    expected = results()
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(results(), expected, atol=0, rtol=0)
