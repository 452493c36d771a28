import cv2
import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from tests.helpers import CHECKOUT, textured_frames
from vidrec import VideoReader, motion, parts
from vidrec.data.scenes import Scene, Thing, fast_scene
from vidrec.errors import InputError
from vidrec.io.flo import read_flo
from vidrec.metrics import end_point_error

FLOWS = {
    "variational": motion.VariationalFlow(),
    "fast": motion.fast_flow(),
    "lucas_kanade": motion.LucasKanade(),
}
every_flow = pytest.mark.parametrize("flow", FLOWS.values(), ids=FLOWS)


def pair(scene):
    first, second = scene.render(0), scene.render(1)
    return first.frame[None] / 255, second.frame[None] / 255, first


def opencv_grey(frame):
    pixels = (frame * 255).round().byte().permute(1, 2, 0).contiguous()
    return cv2.cvtColor(pixels.numpy(), cv2.COLOR_RGB2GRAY)


@every_flow
def test_each_pair_of_a_batch_gets_its_own_shift(flow, device):
    shifts = [(5, -3), (0, 0), (-2, 7)]
    a = textured_frames([(0, 0)] * 3, (75, 101)).to(device)
    b = textured_frames([(-x, -y) for x, y in shifts], (75, 101)).to(device)
    found = flow(a / 255, b / 255)
    assert found.shape == (3, 2, 75, 101)
    error = found - found.new_tensor(shifts)[..., None, None]
    assert error[..., 10:-10, 10:-10].abs().mean() < 0.05
    assert found[1].abs().max() < 0.01
    assert (flow(a[2:], b[2:]) - found[2:]).abs().mean() < 0.01  # alone, and as bytes


@every_flow
@settings(max_examples=12)
@given(st.integers(1, 50), st.integers(1, 50), st.sampled_from([0, 1]), st.sampled_from([1, 3]))
def test_any_size_and_blank_frames_give_finite_flow(flow, height, width, contrast, channels):
    seeded = torch.Generator().manual_seed(0)
    a, b = contrast * torch.rand(2, 1, channels, height, width, generator=seeded)
    found = flow(a, b)
    assert found.shape == (1, 2, height, width)
    assert found.isfinite().all()
    assert contrast or not found.any()


@every_flow
def test_flow_follows_the_dtype_and_passes_gradients(flow):
    a, b = textured_frames([(0, 0), (1, 0)], (48, 50)).double().div(255).requires_grad_().split(1)
    found = flow(a, b)
    (gradient,) = torch.autograd.grad(found.square().mean(), b)
    assert found.dtype == torch.float64
    assert 0 < gradient.abs().sum() < torch.inf


@every_flow
def test_unlike_frames_are_refused(flow):
    with pytest.raises(ValueError, match=r"two like batches.*\(1, 3, 8, 9\)"):
        flow(torch.ones(1, 3, 8, 8), torch.ones(1, 3, 8, 9))


@pytest.mark.parametrize(
    ("name", "most"), [("variational", 0.208), ("fast", 0.363), ("lucas_kanade", 0.4)]
)
def test_middlebury(real, name, most):
    errors = []
    for folder in sorted((real / "middlebury/other-data").iterdir()):
        a, b = VideoReader(folder)[:].split(1)
        truth = read_flo(real / "middlebury/other-gt-flow" / folder.name / "flow10.flo")
        errors.append(end_point_error(FLOWS[name](a, b)[0], truth))
    assert len(errors) == 4
    assert torch.stack(errors).mean() <= most


def test_large_motion_is_closer_than_opencvs_dis():
    ours = theirs = 0
    for a, b, truth in (pair(fast_scene(seed)) for seed in range(100, 104)):
        ours += end_point_error(FLOWS["variational"](a, b)[0], truth.flow)
        dis = cv2.DISOpticalFlow_create(2).calc(opencv_grey(a[0]), opencv_grey(b[0]), None)
        theirs += end_point_error(torch.from_numpy(dis).permute(2, 0, 1), truth.flow)
    assert ours < 0.7 * theirs


def test_a_small_fast_thing_that_the_pyramid_loses_is_matched():
    thing = Thing("coffee", 0, 9, 0.09, (0.4, 0.5), (0.12, -0.05))
    a, b, truth = pair(Scene("gravel", (0.3, 0.3), (0, 0), (thing,), 2, 1.0, (240, 320)))

    def error(flow):
        return (flow(a, b)[0] - truth.flow).norm(dim=0)[truth.masks[0]].median()

    assert error(motion.VariationalFlow()) < 0.5
    assert error(motion.VariationalFlow(search_side=0)) > 20


def test_motion_edges_stay_sharp():
    thing = Thing("cat", 0, 9, 0.3, (0.6, 0.5), (0.03, 0.01))
    a, b, truth = pair(Scene("gravel", (0.3, 0.3), (0.01, 0), (thing,), 2, 1.0))
    mask = truth.masks.float()
    band = (F.max_pool2d(mask, 9, 1, 4) + F.max_pool2d(-mask, 9, 1, 4))[0] > 0
    sharp, smooth = (
        (FLOWS[name](a, b)[0] - truth.flow).norm(dim=0)[band].median()
        for name in ("variational", "lucas_kanade")
    )
    assert sharp < 0.3 < smooth / 4


@every_flow
def test_a_change_of_exposure_over_a_clear_sky_is_not_motion(flow):
    a, b, truth = pair(Scene("rocket", (0.3, 0.1), (0.01, 0.005), (), 2, 1.0))
    same, darker = (end_point_error(flow(a, gain * b)[0], truth.flow) for gain in (1, 0.9))
    assert darker < same + (0.5 if flow is FLOWS["fast"] else 0.15)


def test_both_ways_is_two_calls():
    a, b, _ = pair(fast_scene(0, (60, 80)))
    for flow in FLOWS.values():
        forward, backward = motion.flow_both_ways(flow, a, b)
        assert (forward - flow(a, b)).abs().mean() < 0.02
        assert (backward - flow(b, a)).abs().mean() < 0.02


def test_the_configs_are_the_python_presets():
    accurate, fast = (
        yaml.safe_load((CHECKOUT / f"configs/flow/{name}.yaml").read_text())
        for name in ("variational", "fast")
    )
    del fast["defaults"]
    assert vars(parts.build("flow", accurate)) == vars(motion.VariationalFlow())
    assert vars(parts.build("flow", accurate | fast)) == vars(motion.fast_flow())


def test_tracked_points_agree_with_opencv(real, device):
    a, b = VideoReader(real / "middlebury/other-data/Hydrangea")[:].div(255).split(1)
    corners = cv2.goodFeaturesToTrack(opencv_grey(a[0]), 300, 0.01, 5)
    theirs, _, _ = cv2.calcOpticalFlowPyrLK(opencv_grey(a[0]), opencv_grey(b[0]), corners, None)
    points = torch.from_numpy(corners).view(1, -1, 2)
    tracked = motion.track_points(a.to(device), b.to(device), points.to(device))
    apart = (tracked.points.cpu() - torch.from_numpy(theirs).view(1, -1, 2)).norm(dim=2)
    assert apart.median() < 0.15
    assert apart.quantile(0.9) < 0.5
    x, y = points[0].long().T
    truth = read_flo(real / "middlebury/other-gt-flow/Hydrangea/flow10.flo")[:, y, x].T + points
    ours, peer = (
        (p - truth).norm(dim=2).nanmedian()
        for p in (tracked.points.cpu(), torch.from_numpy(theirs).view(1, -1, 2))
    )
    assert ours < 1.1 * peer
    assert tracked.found.float().mean() > 0.95


def test_points_on_flat_ground_or_leaving_the_frame_are_not_found():
    a, b = textured_frames([(0, 0), (-6, 2)], (96, 160)).clone().split(1)
    a[..., :40], b[..., :46] = 90, 90
    points = torch.tensor([[[100.5, 40.25], [12, 40], [157, 40], [200, 40]]])
    tracked = motion.track_points(a, b, points)
    assert tracked.found.tolist() == [[True, False, False, False]]
    torch.testing.assert_close(
        tracked.points[0, 0], torch.tensor([106.5, 38.25]), atol=0.02, rtol=0
    )
    assert motion.track_points(a, b, points[:, :0]).points.shape == (1, 0, 2)


def test_occlusions_are_what_a_moving_square_covers(device):
    forward, backward = torch.zeros(2, 1, 2, 20, 30, device=device)
    forward[:, 0, 5:15, 5:15], backward[:, 0, 5:15, 9:19] = 4, -4
    forward[:, 1, 0, 0] = -1  # leaves the frame
    expected = torch.zeros(1, 20, 30, dtype=torch.bool, device=device)
    expected[:, 5:15, 15:19] = expected[:, 0, 0] = True
    assert torch.equal(motion.occlusions(forward, backward), expected)


def test_resized_flow_is_rescaled_on_each_axis():
    flow = torch.tensor([2.0, 1.0]).view(1, 2, 1, 1).expand(1, 2, 6, 8)
    assert motion.resize_flow(flow, (6, 16)).unique().tolist() == [1, 4]
    torch.testing.assert_close(motion.resize_flow(flow, (3, 8))[0, :, 1, 1], torch.tensor([2, 0.5]))


def test_raft_gets_torchvisions_input_and_keeps_the_size(tmp_path):
    from torchvision.models.optical_flow import Raft_Small_Weights, raft_small

    torch.manual_seed(0)
    model = raft_small().eval()
    torch.save(model.state_dict(), tmp_path / "raft.pth")
    flow = motion.Raft("raft_small", str(tmp_path / "raft.pth"), updates=2)
    a, b = textured_frames([(0, 0), (2, 1)], (128, 136)).split(1)
    with torch.no_grad():
        expected = model(*Raft_Small_Weights.DEFAULT.transforms()(a, b), 2)[-1]
        torch.testing.assert_close(flow(a / 255, b / 255), expected, atol=1e-3, rtol=1e-3)
        assert flow(a[..., :50, :131], b[..., :50, :131]).shape == (1, 2, 50, 131)
    with pytest.raises(InputError, match="did not load into raft_large"):
        motion.Raft("raft_large", str(tmp_path / "raft.pth"))
    with pytest.raises(InputError, match=r"flow.weights=best is neither a file nor one of C_T_V1"):
        motion.Raft("raft_small", "best")


def test_raft_fetches_the_weights_that_are_named(monkeypatch):
    from torchvision.models import _api
    from torchvision.models.optical_flow import Raft_Small_Weights, raft_small

    weights, asked = raft_small().state_dict(), []
    monkeypatch.setattr(
        _api, "load_state_dict_from_url", lambda url, **_: asked.append(url) or weights
    )
    flow = motion.Raft("raft_small", "c_t_v1")
    assert asked == [Raft_Small_Weights.C_T_V1.url]
    torch.testing.assert_close(flow.model.state_dict(), weights)
