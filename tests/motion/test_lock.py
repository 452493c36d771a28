import pytest
import torch

from tests.motion.shaken import film, gain, shake
from vidrec.motion import AffineCamera, HomographyCamera, KeyFrame, StillCamera, ViewLock
from vidrec.motion.registration import identities

INNER = ..., slice(10, -10), slice(10, -10)


def locked(frames, camera=None, ignore=None, **settings):
    """The steady frames, and each one's state."""
    batches = list(ViewLock(camera or HomographyCamera(), **settings).stream(frames, ignore))
    return torch.cat([b.steady for b in batches]), [b.state for b in batches for _ in b.steady]


def unrest(frames):
    return (frames.float() - frames[0]).abs().mean((1, 2, 3)).max()


def shifts(*corners):
    return torch.tensor([[x, y, 0.0] for x, y in corners])


def test_registration_is_right_to_two_hundredths_of_a_pixel_whatever_the_exposure(device):
    path = shake("random", 8)
    frames = film(path, "none").to(device)
    frames[4:] = (frames[4:] * 0.6 + 25).round().byte()
    matrices, found = KeyFrame(frames[0]).register(frames, identities(8, device))
    corners = torch.tensor([0, 255, 143j, 255 + 143j], dtype=torch.complex128)
    middle, moves = corners.mean(), torch.complex(*path[:, :2].double().T)[:, None]
    expected = (corners - middle - moves) * torch.exp(-1j * path[:, 2:].double()) + middle
    x, y, w = (matrices.cpu() @ torch.stack([corners.real, corners.imag, corners.real**0])).unbind(
        1
    )
    assert (torch.complex(x / w, y / w) - expected).abs().mean() < 0.02
    assert found.min() > 0.8


@pytest.mark.parametrize(
    ("kind", "layout", "camera"),
    [("random", "half", HomographyCamera), ("in band", "patch", AffineCamera)],
)
def test_shake_goes_and_the_subjects_tenth_of_a_pixel_stays(kind, layout, camera, device):
    steady, states = locked(film(shake(kind, 45), layout).to(device), camera())
    kept, rest = gain(steady.cpu(), layout)
    assert kept == pytest.approx(1, abs=0.15)
    assert rest < 0.025
    assert set(states) == {"steadied"}


@pytest.mark.parametrize("noise", [0, 5])
def test_a_still_camera_is_not_resampled_though_the_whole_picture_stirs(noise):
    frames = film(shake("slow", 24, pixels=0), "whole", noise=noise)
    steady, states = locked(frames)
    assert torch.equal(steady, frames)
    assert set(states) == {"still"}


def test_a_subject_before_a_bare_wall_is_not_the_camera():
    frames = torch.full((24, 3, 144, 256), 90, dtype=torch.uint8)
    subject = ..., slice(30, None), slice(70, 190)
    frames[subject] = film(shake("random", 24), "none")[subject]
    assert torch.equal(locked(frames)[0], frames)


def test_least_shake_and_the_camera_decide_what_is_steadied():
    frames = film(shake("random", 16, pixels=0.3), "none", noise=0)
    assert torch.equal(locked(frames)[0], frames)
    assert unrest(locked(frames, least_shake=0)[0][INNER]) < 0.3 * unrest(frames[INNER])
    shaken = film(shake("random", 16), "none")
    assert torch.equal(locked(shaken, StillCamera())[0], shaken)


def test_a_camera_that_is_picked_up_later_leaves_no_step_nor_a_restless_border():
    frames = film(torch.cat([torch.zeros(20, 3), shake("random", 20)]), "none", noise=0)
    steady, states = locked(frames)
    assert (states[0], states[-1]) == ("still", "steadied")
    change = (steady.float() - steady[0]).abs()
    assert change.mean() < 0.4
    assert change[..., :2].mean() < 1.5


def test_a_jolt_beyond_registration_is_found_by_the_cameras_fit():
    frames = film(shifts((0, 0), (2, 1), (21, 0), (-19, 8), (1, 2)), "none", noise=0)
    assert unrest(locked(frames)[0]) < 1


def test_a_flash_does_not_lose_the_view():
    frames = film(shake("random", 24), "none", noise=0)
    frames[10] = 255
    steady, _ = locked(frames)
    assert unrest(torch.cat([steady[:10], steady[11:]])[INNER]) < 1


def test_a_pan_is_followed_without_a_jump_and_locked_where_it_ends():
    path = shake("random", 88, pixels=1)
    path[:, 0] += 4 * (torch.arange(88) - 8).clamp(0, 32)
    frames = film(path, "none", noise=0)
    steady, states = locked(frames, patience=16)
    assert (states[0], states[30], states[-1]) == ("steadied", "panning", "steadied")
    assert torch.equal(steady[32:40], frames[32:40])
    assert unrest(steady[-16:][INNER]) < 1
    start = states.index("panning")
    for before, after in zip(steady[start - 1 : 32], steady[start:33], strict=True):
        step = KeyFrame(before).register(after[None], identities(1, before.device))
        assert step.found > 0.5
        assert step.matrices[0, :2, 2].norm() < 9


def test_an_ignored_subject_may_fill_most_of_the_frame():
    path, stir = shake("random", 24), shake("in band", 24, pixels=0.3)
    frames, subject = film(path, "none"), torch.zeros(144, 256, dtype=torch.bool)
    subject[:, 48:208] = True
    frames[..., 52:204] = film(path + stir, "none")[..., 52:204]
    expected = film(stir, "none", noise=0)[..., 10:-10, 64:192].float()
    error = locked(frames, ignore=subject)[0][..., 10:-10, 64:192] - expected
    assert error.abs().mean() < 1


def test_black_bars_stay_where_they_are():
    frames = torch.nn.functional.pad(film(shake("random", 16), "none", noise=0), (0, 0, 20, 20))
    steady, _ = locked(frames)
    assert not steady[..., :20, :].any()
    assert unrest(steady) < 1


@pytest.mark.parametrize("size", [(5, 7), (24, 25), (24, 900)])
def test_small_and_blank_frames_pass(size):
    frames = torch.full((9, 3, *size), 77, dtype=torch.uint8)
    assert torch.equal(locked(frames, least_shake=0)[0], frames)


@pytest.mark.parametrize("name", ["face.mp4", "talking_head.mpg"])
def test_a_head_that_sways_before_a_real_still_camera_is_left_alone(name, real):
    from vidrec import VideoReader

    assert set(locked(VideoReader(real / "clips" / name)[:72])[1]) == {"still"}
