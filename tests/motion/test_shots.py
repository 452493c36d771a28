import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vidrec.motion import ShotDetector, colour_histograms


def film(*shots):
    random = torch.Generator().manual_seed(0)
    shades = torch.tensor([shade for shade, length in shots for _ in range(length)])
    return (
        shades.view(-1, 1, 1, 1) + torch.randint(6, (len(shades), 3, 16, 20), generator=random)
    ).byte()


def cuts(frames, chunk=1000):
    detector = ShotDetector()
    for part in frames.split(chunk):
        detector.update(part)
    return detector.cuts().tolist()


def test_histograms_match_a_naive_loop():
    frames = torch.randint(256, (2, 3, 5, 9), dtype=torch.uint8, generator=torch.manual_seed(0))
    expected = torch.zeros(2, 3, 4, 4, 8)
    for t, c, y, x in itertools.product(*map(range, frames.shape)):
        place = min(max((int(frames[t, c, y, x]) // 8 * 8 + 4) / 32 - 0.5, 0), 7)
        for k in range(8):
            expected[t, c, y * 4 // 5, x * 4 // 9, k] += max(0, 1 - abs(place - k)) / 135
    torch.testing.assert_close(colour_histograms(frames), expected.flatten(1))


@given(st.lists(st.integers(10, 30), min_size=1, max_size=5), st.integers(1, 40))
def test_cuts_are_found_however_the_stream_is_chunked(lengths, chunk):
    frames = film(*((40 + 140 * (shot % 2), length) for shot, length in enumerate(lengths)))
    assert cuts(frames, chunk) == list(itertools.accumulate(lengths))[:-1]


@pytest.mark.parametrize(
    "shots",
    [
        [(40, 20), (240, 2), (40, 20)],  # a flash
        [(shade, 1) for shade in range(0, 240, 4)],  # a fade
        [(40, 1)],
    ],
)
def test_what_is_no_cut(shots):
    assert cuts(film(*shots)) == []


def test_of_two_close_cuts_the_stronger_stays():
    assert cuts(film((40, 20), (56, 5), (200, 20))) == [25]
