import itertools
import math
import shutil

import cv2
import numpy as np
import pytest
import torch

from tests.helpers import textured_frames
from vidrec.errors import InputError
from vidrec.eulerian import BandPass, Ideal, LinearColour, LinearMotion, Magnifier, PhaseMotion
from vidrec.ops.pyramid import double, halve

METHODS = {
    "motion": LinearMotion(),
    "motion in colour": LinearMotion(40, 0.5),
    "colour": LinearColour(2),
    "phase": PhaseMotion(),
}
TIMES = torch.arange(120).double() / 30


def stripes(hertz, shift=0.1, wavelength=64, size=(6, 320)):
    x = torch.arange(size[1]) - shift * (2 * math.pi * hertz * TIMES[:, None]).sin()
    shades = 0.5 + 0.3 * (2 * math.pi * x / wavelength).sin()
    return shades.float()[:, None, None].expand(-1, 3, size[0], -1)


def swing(video, hertz):
    """Of the stripes in pixels, in the last two seconds."""
    waves = (
        video[60:, 1, :, 64:256].mean(1) * torch.exp(-2j * math.pi * torch.arange(192) / 64)
    ).sum(1)
    shifts = (waves / waves.mean()).angle() * 64 / (2 * math.pi)
    return 2 * float((shifts * torch.exp(-2j * math.pi * hertz * TIMES[60:])).mean().abs())


def trembling(size=(33, 45), length=21):
    noise = torch.randn(length, 3, *size, generator=torch.Generator().manual_seed(0))
    return (textured_frames([(0, 0)], size) / 255 + 0.01 * noise).clamp(0, 1)


@pytest.mark.parametrize("name", ["motion", "phase"])
@pytest.mark.parametrize("upright", [True, False])
def test_stripes_move_elevenfold_in_the_band_and_hardly_more_outside(name, upright, device):
    magnifier = Magnifier(METHODS[name], BandPass(1, 3), 10)
    for hertz, least, most in ((2, 9.9, 12.1), (0.5, 0.7, 1.3), (6, 0.7, 1.3)):
        video = stripes(hertz).to(device)
        result = magnifier(video, TIMES) if upright else magnifier(video.mT, TIMES).mT
        assert least < swing(result.cpu(), hertz) / 0.1 < most


def test_phase_bears_larger_motion_and_leaves_less_noise():
    video, errors, noises = stripes(2, 1), {}, {}
    noise = 0.01 * torch.randn(40, 1, 6, 320, generator=torch.Generator().manual_seed(0))
    for name in ("motion", "phase"):
        result = Magnifier(METHODS[name], Ideal(1, 3), 10)(video, TIMES)
        errors[name] = (result - stripes(2, 11))[60:90, ..., 64:256].std()
        result = Magnifier(METHODS[name], BandPass(1, 3), 50)(video[:1] + noise, 30)
        noises[name] = (result - video[:1]).std()
    assert errors["phase"] < errors["motion"] / 3
    assert noises["phase"] < noises["motion"] / 1.5


def test_linear_motion_is_the_papers_loop_over_levels_in_yiq():
    video, band_pass = 0.3 + 0.4 * trembling((70, 91)).double(), BandPass(2, 5)
    video[:5] = video[5]  # while the steps fade in
    to_yiq = torch.tensor(
        [[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]]
    ).double()
    levels = [torch.einsum("ac,tchw->tahw", to_yiq, video)]
    for _ in range(5):
        levels.append(halve(levels[-1]))
    change = 10 * band_pass(levels[-1], 30)
    for k in range(4, -1, -1):
        size, gain = levels[k].shape[2:], min(10, max(0, 11 * 4 * 2**k / 40 - 1)) if k else 0
        change = double(change, size) + gain * band_pass(
            levels[k] - double(levels[k + 1], size), 30
        )
    for chroma in (0, 0.5):
        back = to_yiq.inverse() * torch.tensor([1, chroma, chroma])
        expected = video + torch.einsum("ca,tahw->tchw", back, change)
        torch.testing.assert_close(
            Magnifier(LinearMotion(40, chroma), band_pass, 10)(video, 30), expected
        )


def test_linear_colour_is_opencvs_pyramid_away_from_the_edges():
    video = 0.3 + 0.4 * trembling((64, 80))
    video[:5] = video[5]  # while the steps fade in
    coarse = [
        cv2.pyrDown(cv2.pyrDown(frame)) for frame in video.permute(0, 2, 3, 1).contiguous().numpy()
    ]
    filtered = BandPass(2, 5)(torch.tensor(np.stack(coarse)), 30).numpy()
    change = torch.tensor(np.stack([cv2.pyrUp(cv2.pyrUp(each)) for each in filtered]))
    actual = Magnifier(LinearColour(2), BandPass(2, 5), 20)(video, 30) - video
    inner = ..., slice(16, -16), slice(16, -16)
    torch.testing.assert_close(actual[inner], 20 * change.permute(0, 3, 1, 2)[inner])


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("size", [(1, 1), (2, 7), (41, 23)])
def test_no_gain_or_no_change_gives_the_input_at_any_size(name, size):
    video = torch.randint(256, (11, 3, *size), dtype=torch.uint8)
    assert torch.equal(Magnifier(METHODS[name], BandPass(3, 9), 0)(video, 30), video)
    still = video[:1].expand_as(video)
    assert torch.equal(Magnifier(METHODS[name], BandPass(3, 9), 50)(still, 30), still)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("kind", [BandPass, Ideal])
def test_chunks_batches_bytes_and_autocast_do_not_change_the_result(name, kind):
    magnifier, video = Magnifier(METHODS[name], kind(3, 6), 10), (255 * trembling()).byte()
    whole = magnifier(video, 30)
    assert not torch.equal(whole, video)
    for size in (1, 5):
        assert torch.equal(torch.cat(list(magnifier.stream(video.split(size), TIMES[:21]))), whole)
    with torch.autocast("cpu"):
        batch = magnifier(torch.stack([video, video.flip(0)]) / 255, 30)
    assert (255 * batch[0] - whole).abs().max() < 0.6


def test_bright_pixels_clamp_and_a_mask_limits_the_effect():
    flicker = (
        (250 + 2 * (2 * math.pi * 2 * TIMES).sin())
        .round()
        .byte()
        .view(-1, 1, 1, 1)
        .repeat(1, 3, 8, 9)
    )
    mask = (torch.arange(9) < 4).float().expand(8, 9)
    result = Magnifier(LinearColour(), BandPass(1, 3), 10)(flicker, TIMES, mask)
    assert result[..., :4].max() == 255
    assert 220 < result[..., :4].min() < 235
    assert torch.equal(result[..., 4:], flicker[..., 4:])


@pytest.mark.parametrize("name", METHODS)
def test_gradients_are_right_and_finite_on_flat_frames(name):
    magnifier = Magnifier(METHODS[name], BandPass(4, 9), 2)
    video = (0.3 + 0.4 * trembling((5, 6), 10)).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda v: magnifier(v, 30), video, fast_mode=True, atol=1e-4)
    flat = torch.full((10, 3, 5, 6), 0.5, requires_grad=True)
    magnifier(flat, 30).sum().backward()
    assert flat.grad.isfinite().all()


@pytest.mark.parametrize(("band_pass", "ahead"), [(BandPass(1, 2), 8), (Ideal(1, 2, 2), 48)])
def test_a_stream_reads_only_a_little_ahead(band_pass, ahead):
    read = itertools.count()
    frames = (torch.zeros(1, 3, 4, 4) for _ in read)
    blocks = Magnifier(LinearMotion(), band_pass, 10).stream(
        frames, torch.arange(10**6).double() / 30
    )
    given = sum(map(len, itertools.islice(blocks, 50)))
    assert next(read) - given <= ahead


@pytest.mark.skipif(not shutil.which("g++"), reason="no compiler")
def test_compiled_kernels_give_the_eager_frames(device, monkeypatch):
    magnifier = Magnifier(LinearMotion(), BandPass(3, 6), 10)
    for size in ((61, 90), (48, 75)):
        video = (255 * trembling(size, 16)).byte().to(device)
        expected = magnifier(video, 30).int()
        with monkeypatch.context() as patch:
            patch.setenv("VIDREC_COMPILE", "always")
            assert (magnifier(video, 30) - expected).abs().max() <= 1


def test_frames_and_times_must_match():
    magnifier = Magnifier(LinearMotion(), BandPass(3, 6), 10)
    for count in (20, 22):
        with pytest.raises(ValueError, match="times"):
            list(magnifier.stream([trembling()], TIMES[:count]))
    with pytest.raises(ValueError, match="mask must be"):
        magnifier(trembling(), 30, torch.ones(3, 3))


@pytest.mark.parametrize("kind", [BandPass, Ideal])
def test_a_fast_change_does_not_flash_at_either_end(kind):
    wave = 0.01 * torch.cos(2 * math.pi * 6 * torch.arange(61) / 30).view(-1, 1, 1, 1)
    result = Magnifier(LinearColour(), kind(0.4, 3), 10)((0.5 + wave).expand(-1, 3, 4, 4), 30)
    assert (result - 0.5).abs().max() < 0.02


def test_the_frames_that_wait_for_a_window_count_as_its_memory():
    frames, times = torch.zeros(8, 3, 1080, 1920, dtype=torch.uint8), torch.arange(3000) / 60
    with pytest.raises(InputError, match=r"would hold 4\.\d GB"):
        next(Magnifier(LinearColour(), Ideal(0.83, 1), 50).stream([frames], times))
