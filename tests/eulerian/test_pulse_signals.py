import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.eulerian.pulsing import seconds, wave
from vidrec.eulerian.filters import BandPass
from vidrec.eulerian.pulse_lines import Lines
from vidrec.eulerian.pulse_signals import METHODS, chrom, pos


def colours(count, seed=0):
    steps = torch.randn(2, 3, count, generator=torch.Generator().manual_seed(seed)).double()
    return torch.tensor([[0.8], [0.5], [0.3]]) + 0.002 * steps.cumsum(-1)


def uneven(count):
    random = torch.Generator().manual_seed(1)
    return 7 + (0.03 + 0.04 * torch.rand(count, generator=random).double()).cumsum(0)


def naive_pos(rgb, times):
    total, count = np.zeros(len(times)), np.zeros(len(times))
    for start in sorted({min(time, times[-1] - 1.6) for time in times}):
        inside = (times > start - 1e-9) & (times < start + 1.6 + 1e-9)
        red, green, blue = (channel[inside] / channel[inside].mean() for channel in rgb)
        x, y = green - blue, green + blue - 2 * red
        signal = x + x.std() / y.std() * y
        total[inside] += signal - signal.mean()
        count[inside] += 1
    return total / count


def naive_chrom(rgb, times):
    passed = BandPass(0.7, 3)(torch.tensor(rgb.T), torch.tensor(times)).numpy().T
    total = np.zeros(len(times))
    for start in np.arange(times[0] - 0.8, times[-1], 0.8):
        inside = (times > start - 1e-9) & (times < start + 1.6 - 1e-9)
        means = rgb[:, inside].mean(1, keepdims=True)
        (x, y), (x_passed, y_passed) = (
            (3 * red - 2 * green, 1.5 * red + green - 1.5 * blue)
            for red, green, blue in (rgb[:, inside] / means, passed[:, inside] / means)
        )
        signal = x - x_passed.std() / y_passed.std() * y
        hann = 0.5 - 0.5 * np.cos(2 * np.pi * (times[inside] - start) / 1.6)
        total[inside] += hann * (signal - signal.mean())
    return total


@pytest.mark.parametrize("times", [seconds(3.6, 25), uneven(90)], ids=["even", "uneven"])
@pytest.mark.parametrize(("method", "naive"), [(pos, naive_pos), (chrom, naive_chrom)])
@pytest.mark.parametrize(("dtype", "within"), [(torch.float64, 1e-9), (torch.float32, 1e-5)])
def test_signals_match_a_naive_loop(method, naive, times, dtype, within, device):
    batch = colours(len(times))
    expected = torch.tensor(np.stack([naive(rgb, times.numpy()) for rgb in batch.numpy()]))
    actual = method(batch.to(device, dtype), times.to(device))
    torch.testing.assert_close(actual, expected.to(device, dtype), atol=within, rtol=0)


@given(st.sampled_from(list(METHODS)), st.lists(st.floats(0.1, 10), min_size=3, max_size=3))
def test_the_colour_of_a_steady_lamp_does_not_matter(name, lamp):
    rgb, times = colours(60), seconds(3)
    tinted = rgb * torch.tensor(lamp).double()[:, None]
    torch.testing.assert_close(METHODS[name](tinted, times), METHODS[name](rgb, times))


@pytest.mark.parametrize("method", [pos, chrom])
def test_white_flicker_cancels_and_blood_does_not(method):
    times, skin = seconds(6), torch.tensor([[0.8], [0.5], [0.3]])
    blood = torch.tensor([[0.33], [0.77], [0.53]]) * wave(times, 70)
    signal = method(skin * (1 + 0.002 * blood) * (1 + 0.01 * wave(times, 130)), times)
    pulse, flicker = Lines(times, 6).power_at(signal[None], torch.tensor([[70, 130]]) / 60)[0]
    assert pulse > 20 * flicker


@given(st.floats(0.7, 3.3), st.floats(0, 1), st.floats(0.01, 100))
def test_a_sinusoid_at_uneven_times_is_found_between_bins(hertz, phase, amplitude):
    times = uneven(80)
    signal = amplitude * wave(times + phase, 60 * hertz)[None]
    lines = Lines(times, float(times[-1] - times[0]))
    found = lines.summit(signal, lines.hertz[lines.power(signal).argmax(1)])
    assert float(found) == pytest.approx(hertz, abs=0.005)
    assert float(lines.fit(signal, found)[0]) == pytest.approx(amplitude**2, rel=0.02)
