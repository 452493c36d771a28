import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from vidrec.errors import InputError
from vidrec.eulerian import BandPass, Butterworth, Ideal, IIRDifference, check_band
from vidrec.eulerian.bands import alias
from vidrec.eulerian.streaming import in_blocks

NOISE = torch.randn(203, 3, generator=torch.Generator().manual_seed(0)).double()
FROM_REST = (NOISE - NOISE[0]).numpy()


def gains(band_pass, hertz, times):
    """Of a wave, at each moment."""
    turns = 2 * math.pi * hertz * times
    return band_pass(100 + torch.stack([turns.sin(), turns.cos()], 1), times).norm(dim=1)


@pytest.mark.parametrize("order", [2, 4, 8])
@pytest.mark.parametrize("band", [(0.83, 1), (0.4, 3), (9, 14)])
def test_the_band_pass_is_scipys(band, order, device):
    expected = signal.sosfilt(signal.butter(order, band, "band", fs=30, output="sos"), FROM_REST, 0)
    np.testing.assert_allclose(
        BandPass(*band, order)(NOISE.to(device), 30).cpu(), expected, atol=1e-8
    )


def test_the_papers_filters_are_differences_of_low_passes():
    slow, fast = (signal.lfilter(*signal.butter(1, f, fs=24), FROM_REST, 0) for f in (0.5, 4))
    np.testing.assert_allclose(Butterworth(0.5, 4)(NOISE, 24), fast - slow, atol=1e-10)
    means, rates, expected = NOISE[[0, 0]], torch.tensor([[0.05], [0.4]]).double(), []
    for row in NOISE:
        means = means + rates * (row - means)
        expected.append(means[1] - means[0])
    band = (-30 * (1 - rates).log() / (2 * math.pi)).flatten().tolist()
    torch.testing.assert_close(IIRDifference(*band)(NOISE, 30), torch.stack(expected))


def test_the_ideal_filter_is_a_windowed_sinc_without_delay(device):
    taps = signal.firwin(61, [1, 5], window="hann", pass_zero=False, fs=30, scale=False)
    taps -= signal.windows.hann(61) * taps.sum() / 30
    held = np.pad(NOISE.numpy(), ((30, 30), (0, 0)), "edge")
    expected = signal.convolve(held, taps[:, None], "valid")
    filtered = Ideal(1, 5, 2)(NOISE.to(device), 30).cpu()
    np.testing.assert_allclose(filtered[36:-36], expected[36:-36], atol=1e-10)


@pytest.mark.parametrize(("rate", "seconds", "band"), [(24, 4, (0.8, 1.2)), (60, 3, (1.8, 2))])
def test_the_ideal_filter_has_its_gain_all_through_a_short_clip(rate, seconds, band):
    times = torch.arange(rate * seconds).double() / rate
    assert (gains(Ideal(*band), sum(band) / 2, times) - 1).abs().max() < 0.05


def test_a_window_too_long_for_the_clip_is_cut_and_one_too_short_for_the_band_refused():
    assert Ideal(2, 2 + 1e-9)(NOISE, 30).isfinite().all()
    with pytest.raises(InputError, match=r"less than a period of 0\.5 s"):
        Ideal(1, 3, 0.1)


TIMES = {
    "24": torch.arange(24 * 30).double() / 24,
    "60": torch.arange(60 * 30).double() / 60,
    "in milliseconds": (torch.arange(900).double() / 29.97).round(decimals=3),
    "30, then 10": torch.cat([torch.arange(450) / 30, 15 + torch.arange(150) / 10]).double(),
    "dropped frames": (torch.arange(900).double() / 30)[torch.arange(900) % 17 % 7 != 3],
}


@pytest.mark.parametrize("kind", [BandPass, Ideal])
@pytest.mark.parametrize("name", TIMES)
def test_gains_follow_hertz_at_any_times(kind, name):
    times, band_pass = TIMES[name], kind(0.8, 1.2)
    settled = (times > 8) & (times < 24)
    assert (gains(band_pass, 1, times)[settled] - 1).abs().max() < 0.05
    assert max(gains(band_pass, f, times)[settled].mean() for f in (0.4, 2.4)) < 0.05


@given(st.floats(0.3, 4), st.floats(1.1, 20))
def test_tenfold_is_elevenfold_in_the_middle_and_under_1_3_an_octave_outside(low, ratio):
    high, times = low * ratio, torch.arange(1200).double() / max(4.2 * low * ratio, 20 * low)

    def total(hertz):
        wave = torch.view_as_real(torch.exp(2j * math.pi * hertz * times))
        return (wave + 10 * BandPass(low, high)(wave, times))[-1].norm()

    assert 9.9 < total((low * high) ** 0.5) < 11.01
    assert total((low + high) / 2) > 9.9
    assert max(total(low / 2), total(2 * high)) < 1.3


@pytest.mark.parametrize("kind", [BandPass, Ideal, Butterworth, IIRDifference])
def test_a_long_gap_and_repeated_times_do_no_harm(kind):
    times = torch.cat([torch.arange(100) / 30, 3600 + torch.arange(103) // 2 / 15]).double()
    assert kind(1, 3)(NOISE, times).abs().max() < 4
    assert not kind(1, 3)(torch.full((203, 2), 250.0), times).any()


@given(st.lists(st.integers(0, 20), max_size=8))
def test_blocks_do_not_depend_on_chunks(sizes):
    rows = torch.arange(sum(sizes))
    blocks = [block.tolist() for block in in_blocks(rows.split(sizes) if sizes else [])]
    assert blocks == [block.tolist() for block in rows.split(8) if len(block)]


def test_impossible_bands_say_what_would_work():
    times = torch.arange(60).double() / 30
    with pytest.raises(InputError, match=r"usable range is 0.5 to 15 Hz. .* show at 10 to 15 Hz"):
        check_band(10, 20, times)
    with pytest.raises(InputError, match=r"lasts 2 s, .* needs 4 s or more"):
        check_band(0.2, 0.3, times)
    with pytest.raises(InputError, match="single frame"):
        check_band(1, 2, times[:1])
    for band in ((2, 1), (0, 1), (1, math.nan)):
        with pytest.raises(InputError, match="0 < low < high"):
            BandPass(*band)
    check_band(10, 15, times)
    assert (alias(72, 74, 30), alias(99, 101, 30), alias(58, 61, 30)) == ((12, 14), (9, 11), (0, 2))
