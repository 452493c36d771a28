import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vidrec.eulerian.bands import check_band
from vidrec.eulerian.periodic import aliases_of, band_around, is_multiple, mains_behind

RATES = st.floats(5, 1000)


@given(RATES, st.floats(0.01, 0.49))
def test_an_alias_gives_the_same_samples(rate, share):
    times = np.arange(50) / rate
    aliases = aliases_of(share * rate, rate, None)
    assert min(aliases) > rate / 2
    for alias in aliases:
        actual, expected = (np.cos(2 * np.pi * f * times) for f in (alias, share * rate))
        np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("hertz", "rate", "mains"),
    [(10.09, 29.97, 100), (0.12, 29.97, 120), (20, 60, 100), (120, 600, 120), (9, 30, None)],
)
def test_the_mains_are_recognised(hertz, rate, mains):
    assert mains_behind(hertz, rate, 0.03) == mains


def test_the_mains_come_first_and_only_once():
    assert aliases_of(20.02, 60, 100.0) == pytest.approx([100, 39.98, 80.02, 140.02])


def test_a_harmonic_may_fold_back():
    assert is_multiple(8, 11, 30, 0.1)
    assert not is_multiple(8.5, 11, 30, 0.1)
    assert not is_multiple(110, 82.4, 600, 2)


@given(RATES, st.integers(24, 3000), st.floats(0, 1), st.floats(0.01, 2))
def test_a_band_holds_its_signal_and_suits_the_clip(rate, steps, share, reach):
    duration = steps / rate
    hertz = (2.5 + share * (steps / 2 - 3.5)) / duration
    low, high = band_around(hertz, reach * hertz, [hertz, 1.1 * hertz], rate, duration)
    assert 2 / duration <= low < hertz < high < min(rate / 2, 1.1 * hertz)
    check_band(low, high, torch.arange(steps + 1).double() / rate)
