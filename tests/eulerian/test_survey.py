import math
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from tests.eulerian.scenes import (
    BLOOD,
    SIZE,
    box,
    compressed,
    each,
    even,
    filmed,
    places,
    room,
    texture,
    walk,
    wave,
)
from vidrec.eulerian.bands import check_band
from vidrec.eulerian.cells import Cells
from vidrec.eulerian.periodic import choose
from vidrec.eulerian.survey import Survey
from vidrec.io.reader import VideoReader

LEFT, RIGHT = (10, 14, 34, 50), (52, 20, 88, 60)
SMALL = 32, 40
TIMES = even(8)


def survey(frames, times=TIMES, mask=None, chunk=64):
    surveyor = Survey(tuple(frames.shape[2:]), times, mask)
    for piece in frames.split(chunk):
        surveyor.add(piece)
    return surveyor.finish()


def listed(spectra):
    return sorted((found.kind, round(found.frequency, 1)) for found in spectra.signals())


def is_near(place, corners, margin=8):
    x1, y1, x2, y2 = corners
    return x1 - margin <= place[0] <= x2 + margin and y1 - margin <= place[1] <= y2 + margin


def shaken(hertz, pixels, corners=LEFT, times=TIMES):
    return 70 * box(corners, wave(times, hertz, pixels))


def pulsing(hertz, tint=BLOOD, corners=RIGHT):
    return box(corners) * each(wave(TIMES, hertz)) * tint


def lamp(times, mains, depth=0.05, band=math.inf):
    """The gain of a lamp, whose period spans ``band`` rows of a rolling shutter."""
    phases = mains * each(times) + places(SIZE)[1] / band
    return 1 + depth * (torch.pi * phases).sin().abs().float()


@pytest.mark.parametrize(("hertz", "pixels"), [(7.3, 0.02), (2.1, 0.2), (11.6, 1.0), (0.5, 0.5)])
def test_a_vibrating_edge_is_one_motion(hertz, pixels):
    spectra = survey(filmed(room() + shaken(hertz, pixels), noise=1))
    [found] = spectra.signals()
    assert found.kind == "motion"
    assert found.frequency == pytest.approx(hertz, abs=0.03)
    assert is_near(found.place, LEFT)
    assert found.band[0] < hertz < found.band[1]
    assert found.aliases[:2] == pytest.approx([30 - hertz, 30 + hertz], abs=0.03)


@pytest.mark.parametrize("tint", [BLOOD, 1.0], ids=["blood", "grey"])
def test_a_pulse_of_one_grey_level_is_colour(tint):
    spectra = survey(filmed(room() + pulsing(1.3, tint)))
    assert listed(spectra) == [("colour", 1.3)]
    assert is_near(spectra.signals()[0].place, RIGHT, 0)


def test_a_pulse_that_fills_the_frame_is_no_flicker():
    frames = filmed(room() + each(wave(TIMES, 1.3)) * BLOOD)
    assert listed(survey(frames)) == [("colour", 1.3)]


@pytest.mark.parametrize(
    ("rate", "hertz", "shows_at", "mains", "band"),
    [
        (30, 100, 10, 100, math.inf),
        (25, 120, 5, 120, 30),
        (24, 100, 4, 100, 100),
        (240, 100, 100, 100, math.inf),
        (30, 36.7, 6.7, None, 50),
    ],
)
def test_a_lamp_is_flicker_and_is_not_chosen(rate, hertz, shows_at, mains, band):
    times = even(150 / rate, rate)
    [found] = survey(filmed(room() * lamp(times, hertz, band=band)), times).signals()
    assert (found.kind, found.mains) == ("flicker", mains)
    assert found.frequency == pytest.approx(shows_at, rel=0.01)
    assert hertz == shows_at or pytest.approx(hertz, abs=0.05) in found.aliases
    assert choose([found]) is None


def test_a_camera_that_shakes_at_the_mains_alias_is_motion():
    shake = wave(TIMES, 10, 0.2)
    assert listed(survey(filmed(110 + texture(shake, shake / 2)))) == [("motion", 10)]


@pytest.mark.parametrize("noise", [0, 1.5])
def test_smooth_stripes_that_move_are_not_colour(noise):
    (x, y), shift = places(SIZE), each(wave(TIMES, 2, 0.1))
    frames = filmed(128 + 80 * torch.sin(2 * math.pi * (x - shift) / 64) + 0 * y, noise=noise)
    assert listed(survey(frames)) == [("motion", 2)]


def test_a_blinking_light_is_one_signal():
    frames = filmed(room() + 60 * box((20, 20, 32, 32)) * each(wave(TIMES, 1.4) > 0))
    assert listed(survey(frames)) == [("colour", 1.4)]


def test_three_clean_cycles_are_enough():
    times = even(3.4)
    assert listed(survey(filmed(room() + shaken(1, 0.3, times=times)), times)) == [("motion", 1)]


def test_several_signals_get_their_own_kinds_places_and_bands():
    spectra = survey(filmed((room() + shaken(4.4, 0.5) + pulsing(1.2)) * lamp(TIMES, 100)))
    assert listed(spectra) == [("colour", 1.2), ("flicker", 10), ("motion", 4.4)]
    assert spectra.signals()[0].kind == "flicker"
    assert choose(spectra.signals()).kind == "motion"
    edges = [edge for band in sorted(found.band for found in spectra.signals()) for edge in band]
    assert edges == sorted(edges)
    for band, columns in (((4, 5), range(5)), ((1, 1.4), range(6, 11))):
        energy = spectra.energy(*band)
        assert int(energy.argmax()) % energy.shape[1] in columns


def test_an_overtone_is_a_harmonic_only_in_the_same_place():
    both = wave(TIMES, 3.1, 0.3) + wave(TIMES, 6.2, 0.1)
    [found] = survey(filmed(room() + 70 * box(LEFT, both))).signals()
    assert [found.frequency, found.harmonics[0]] == pytest.approx([3.1, 6.2], abs=0.03)
    apart = survey(filmed(room() + shaken(3.1, 0.3) + shaken(6.2, 0.1, RIGHT)))
    assert [round(found.frequency, 1) for found in apart.signals()] == [3.1, 6.2]


def test_a_mask_chooses_the_signal_but_flicker_is_judged_by_the_whole_frame():
    frames = filmed(room() + shaken(4.4, 0.5) + pulsing(1.2, 1.0))
    assert listed(survey(frames, mask=box(RIGHT)[0, 0] > 0.5)) == [("colour", 1.2)]
    assert listed(survey(frames, mask=torch.zeros(SIZE))) == []


@pytest.mark.parametrize("way", ["dropped", "jittered", "halved"])
def test_a_variable_rate_gives_the_true_frequency(way):
    draws = torch.rand(len(TIMES), generator=torch.Generator().manual_seed(0))
    times = {
        "dropped": TIMES[draws > 0.25],
        "jittered": TIMES + 0.015 * draws,
        "halved": torch.cat([TIMES[:140], TIMES[140::2]]),
    }[way] + 5
    spectra = survey(filmed(room() + shaken(2.7, 0.3, times=times)), times)
    assert listed(spectra) == [("motion", 2.7)]
    check_band(*spectra.signals()[0].band, times)


def test_slow_uneven_breathing_is_found_in_a_minute():
    times = even(60)
    breaths = (1 + wave(times + 0.4 * (times / 3).sin(), 0.2)) ** 2 / 6 + walk(1800, 0.01, 1)
    frames = filmed(room(SMALL) + 60 * box((8, 10, 30, 22), None, breaths, SMALL))
    assert listed(survey(frames, times)) == [("motion", 0.2)]


@pytest.mark.parametrize("hertz", [4.4, 7.5])
def test_a_vibration_survives_compression_even_at_the_b_frames_frequency(hertz):
    frames = compressed(filmed(room() + shaken(hertz, 0.5)), 16, "keyint=24:b-adapt=0")
    assert listed(survey(frames)) == [("motion", hertz)]


@pytest.mark.parametrize("pattern", ["keyint=15", "keyint=12", "keyint=250:b-adapt=0"])
def test_a_codecs_beat_is_no_signal(pattern, monkeypatch):
    frames = compressed(filmed(room(), len(TIMES), noise=4), 16, f"{pattern}:scenecut=0")
    assert listed(survey(frames)) == []
    for check in ("is_codecs", "is_codecs_tint"):
        monkeypatch.setattr(f"vidrec.eulerian.search.{check}", lambda *_: False)
    assert listed(survey(frames)), "the clip must have a beat to overlook"


def test_false_alarms_are_rare_in_noise_and_in_chance_movements():
    times, alarms = even(6), []
    for seed in range(30):
        dx, dy = (walk(len(times), 0.1, 2 * seed + n) for n in (0, 1))
        scene = [
            room(SMALL, seed),
            110 + texture(dx, dy, SMALL, seed),
            110 + texture(dx.diff(prepend=dx[:1]), dy.cumsum(0) / 20, SMALL, seed),
            room(SMALL, seed) + 60 * box((10, 8, 28, 24), dx, dy, SMALL),
            room(SMALL, seed) * each(1 + dx / 50),
        ][seed % 5]
        alarms += survey(filmed(scene, len(times), 2, seed), times).signals()
    assert len(alarms) <= 1


def test_the_brightness_spectrum_is_welchs():
    times = even(1025 / 16, 16)
    light = (120 + walk(1025, 0.5, 3) + wave(times, 3.3, 4)).double()
    spectra = survey(each(light.float() / 255).expand(-1, 3, 8, 8), times)
    # Of the steps, whose power is that of the signal times the gain of a difference.
    window = signal.windows.cosine(512)
    frequencies, power = signal.welch(
        np.diff(light), 16, window, nfft=1024, scaling="spectrum", detrend=False
    )
    expected = np.sqrt(2 * power[1:]) / (2 * np.sin(np.pi * frequencies[1:] / 16))
    np.testing.assert_allclose(spectra.frequencies, frequencies[1:])
    actual = spectra.columns["brightness_grey_levels"]
    np.testing.assert_allclose(actual[40:-1], expected[40:-1], rtol=0.02)


@pytest.mark.parametrize("size", [SIZE, (300, 420)])
def test_motion_is_in_the_sources_pixels(size):
    times = even(2)
    shake = wave(times, 5, 0.3)
    spectra = survey(filmed(110 + 2 * texture(shake, 0 * shake, size)), times)
    assert float(spectra.columns["motion_pixels"].max()) == pytest.approx(0.3, rel=0.15)


def test_energy_is_the_variance_within_the_band():
    spectra = survey(filmed(room()[:, 1:2] + each(wave(TIMES, 2, 3) + wave(TIMES, 6, 9))))
    assert float(spectra.energy(1.5, 2.5).median()) == pytest.approx(3**2 / 2, rel=0.05)


@settings(max_examples=3)
@given(st.integers(1, 700))
def test_chunks_do_not_change_the_result(chunk):
    times = even(65, 10) + 0.03 * torch.rand(650, generator=torch.Generator().manual_seed(0))
    frames = filmed(room((16, 24)) + each(wave(times, 1.1)) * BLOOD)
    whole, pieces = (survey(frames, times, chunk=n) for n in (650, chunk))
    torch.testing.assert_close(pieces.columns, whole.columns, rtol=1e-3, atol=1e-5)
    assert listed(pieces) == listed(whole) == [("colour", 1.1)]


def test_only_a_segment_of_frames_is_held(monkeypatch):
    alive, measure = weakref.WeakValueDictionary(), Cells.changes

    def watched(cells, frames):
        result = measure(cells, frames)
        alive[id(result[0])] = result[0]
        return result

    monkeypatch.setattr(Cells, "changes", watched)
    surveyor = Survey((8, 8), even(300, 10))
    for piece in filmed(room((8, 8)), 3000).split(50):
        surveyor.add(piece)
        assert sum(map(len, alive.values())) < 600


@given(st.integers(1, 40), st.integers(1, 20), st.integers(1, 20), st.sampled_from([0, 30]))
def test_short_and_tiny_clips_give_none(count, height, width, noise):
    spectra = survey(filmed(torch.zeros(1, 1, height, width), count, noise), even(count / 30))
    assert spectra.signals() == []
    assert spectra.energy(1, 2).isfinite().all()
    for column in spectra.columns.values():
        assert column.shape == spectra.frequencies.shape
        assert column.isfinite().all()


def test_wrong_input_is_refused():
    frames = filmed(room(), 3)
    with pytest.raises(ValueError, match="mask must be"):
        Survey(SIZE, TIMES, torch.ones(SIZE[::-1]))
    with pytest.raises(ValueError, match="frames must be"):
        Survey(SMALL, TIMES).add(frames)
    with pytest.raises(ValueError, match="3 frames for 2 times"):
        survey(frames, TIMES[:2])
    with pytest.raises(ValueError, match="3 frames for 240 times"):
        survey(frames)


def signals_in(path, rate=None):
    reader = VideoReader(path)
    times = torch.arange(len(reader)).double() / rate if rate else reader.times
    surveyor = Survey(tuple(reader[0].shape[1:]), times)
    for frame in reader:
        surveyor.add(frame[None])
    return surveyor.finish().signals()


def test_the_face_has_a_pulse(real):
    found = choose(signals_in(real / "clips/face.mp4"))
    assert found.kind == "colour"
    assert 50 < 60 * found.frequency < 60
    assert is_near(found.place, (100, 60, 430, 500), 0)


def test_the_baby_breathes(real):
    found = choose(signals_in(real / "clips/baby.mp4"))
    assert found.kind == "motion"
    assert 25 < 60 * found.frequency < 40  # five breaths show in nine seconds
    assert is_near(found.place, (400, 170, 640, 330), 0)


def test_the_guitars_two_low_strings_are_the_strongest(real):
    low, high = sorted(s.frequency for s in signals_in(real / "clips/guitar.mp4", 600)[:2])
    assert 72 < low < 92
    assert 100 < high < 120


@pytest.mark.parametrize("name", ["bikes.mp4", "talking_head.mpg"])
def test_a_busy_clip_has_no_signal(real, name):
    assert signals_in(real / "clips" / name) == []
