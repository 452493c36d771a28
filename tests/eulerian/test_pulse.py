import weakref

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from tests.eulerian.pulsing import SIZE, face, oval, seconds, wave
from vidrec.errors import InputError
from vidrec.eulerian import pulse
from vidrec.eulerian.pulse import PulseMeter
from vidrec.eulerian.pulse_regions import cell_shares, skin_likeness
from vidrec.eulerian.pulse_traces import cell_traces, joined, stream_traces

TIMES = seconds(8)
NONE = torch.zeros(len(TIMES))


def read(frames, times=TIMES, **options):
    return PulseMeter(**options)(frames, times)


@settings(max_examples=10)
@given(st.floats(45, 180), st.sampled_from([(0, 1, 0), (1, 1, 1), (0.6, 1, 0.55)]))
def test_half_a_grey_level_is_measured_at_any_rate(bpm, colour):
    assert read(face(0.5 * wave(TIMES, bpm), colour)).bpm == pytest.approx(bpm, abs=1)


@pytest.mark.parametrize("method", ["green", "chrom", "pos"])
def test_each_method_finds_the_rate_and_the_skin_of_a_moving_face(method, device):
    frames = face(wave(TIMES, 77), shift=2 * wave(TIMES, 11) + wave(TIMES, 23))
    reading = read(frames.to(device), TIMES.to(device), method=method)
    assert (reading.method, reading.bpm) == (method, pytest.approx(77, abs=1))
    on_skin = F.adaptive_avg_pool2d(oval()[None].float(), reading.weights.shape)[0].to(device)
    assert (reading.weights * on_skin).sum() > 0.8 * reading.weights.sum()


@pytest.mark.parametrize("skin", [(245, 215, 200), (150, 105, 75), (70, 45, 35)])
def test_light_and_dark_skin_are_found(skin):
    assert read(face(0.5 * wave(TIMES, 66), skin=skin)).bpm == pytest.approx(66, abs=1)


def test_sky_grass_and_concrete_are_not_skin():
    colours = torch.tensor([[90, 150, 230], [80, 140, 50], [128, 128, 128]]).T / 255
    assert skin_likeness(colours).max() == 0


@pytest.mark.parametrize(("bpm", "second"), [(52, 0.6), (60, 1.3), (88, 1.0)])
def test_a_harmonic_is_not_taken_for_the_rate(bpm, second):
    beat = wave(TIMES, bpm) + second * wave(TIMES + 0.1, 2 * bpm) + 0.2 * wave(TIMES, 3 * bpm)
    assert read(face(beat)).bpm == pytest.approx(bpm, abs=1)


@pytest.mark.parametrize("bpm", [57, 80])
@pytest.mark.parametrize("rounded", [torch.round, lambda beat: (beat > 0).float()])
def test_a_pulse_in_whole_grey_levels_is_not_taken_for_key_frames(bpm, rounded):
    assert read(face(rounded(wave(TIMES, bpm)))).bpm == pytest.approx(bpm, abs=1)


def test_a_rate_below_the_range_gives_no_number_and_not_its_harmonic():
    assert read(face(wave(TIMES, 33) + 0.5 * wave(TIMES, 66))).bpm is None


IMPOSTORS = {
    "noise": lambda: face(NONE),
    "black": lambda: 0 * face(NONE),
    "frozen": lambda: face(NONE)[:1].expand(len(TIMES), -1, -1, -1),
    "flicker": lambda: face(NONE, light=1 + 0.01 * wave(TIMES, 80)),
    "flicker with a harmonic": lambda: face(NONE, light=1 + 0.02 * wave(TIMES, 40).abs()),
    "swaying": lambda: face(NONE, shift=1.5 * wave(TIMES, 70)),
    "swaying through shade": lambda: face(wave(TIMES, 70), (1, 1, 1), shift=wave(TIMES, 70)),
    "key frames": lambda: face(2 * (TIMES % 0.8 / 0.8).float(), (1, 1, 1)),
    "a blinking lamp": lambda: face(40 * wave(TIMES, 90)),
    "one flash": lambda: face(5.0 * ((TIMES - 4).abs() < 0.3)),
}


@pytest.mark.parametrize("name", IMPOSTORS)
def test_what_is_no_pulse_gets_no_number(name):
    reading = read(IMPOSTORS[name]())
    assert reading.bpm is None
    assert 0 <= reading.confidence < 0.5


def test_a_pulse_is_found_under_stronger_flicker():
    frames = face(wave(TIMES, 64), light=1 + 0.02 * wave(TIMES, 150))
    assert read(frames).bpm == pytest.approx(64, abs=1)


def test_grey_video_is_measured_by_its_brightness():
    reading = read(face(wave(TIMES, 101))[:, 1:2].expand(-1, 3, -1, -1), method="pos")
    assert (reading.method, reading.bpm) == ("green", pytest.approx(101, abs=1))


def test_a_region_chooses_a_face_and_overrules_its_colour():
    frames = face(wave(TIMES, 60), skin=(120, 150, 140), other=wave(TIMES, 95))
    assert read(frames).weights is None
    assert read(frames, region=(0, 0, 0.45, 1)).bpm == pytest.approx(60, abs=1)
    assert read(frames, region=(0.75, 0.45, 0.8, 0.5)).bpm == pytest.approx(95, abs=1)


def test_a_box_covers_shares_of_cells():
    shares = cell_shares((0.125, 0.5, 0.5, 1), torch.empty(2, 4))
    torch.testing.assert_close(shares, torch.tensor([[0, 0, 0, 0], [0.5, 1, 0, 0]]))


@pytest.mark.parametrize(
    "times",
    [seconds(3, 15), seconds(3, 240), torch.cat([seconds(2, 60), 2 + seconds(3, 15)])],
    ids=["15", "240", "60 then 15"],
)
def test_rates_come_from_the_times(times):
    frames = zip(times.tolist(), face(wave(times, 172)), strict=True)
    (reading,) = PulseMeter().stream(frames, 0, float(2 * times[-1] - times[-2]))
    assert reading.bpm == pytest.approx(172, abs=2)


@pytest.mark.parametrize("times", [seconds(2.5), seconds(10, 5)], ids=["short", "slow"])
def test_too_few_frames_give_no_number(times):
    assert read(face(wave(times, 120)), times)[2:4] == (None, 0)


def test_streamed_traces_are_those_of_the_whole_clip():
    times = seconds(3.5)
    frames = face(wave(times, 60), shift=wave(times, 20))
    streamed = joined(list(stream_traces(zip(times.tolist(), frames, strict=True))))
    torch.testing.assert_close(streamed, cell_traces(frames, times), atol=1e-4, rtol=0)


def test_a_stream_follows_the_rate_and_forgets_what_it_has_passed(monkeypatch):
    times, alive, most = seconds(24.5, 15), weakref.WeakSet(), 0

    def watched(frames):
        for piece in stream_traces(frames):
            alive.add(piece.change)
            yield piece

    monkeypatch.setattr(pulse, "stream_traces", watched)
    frames = face(torch.where(times < 12, wave(times, 60), wave(times, 100)))
    readings = []
    for reading in PulseMeter(window=4, step=4).stream(
        zip(times.tolist(), frames, strict=True), 0, 24.5
    ):
        readings.append(reading)
        most = max(most, len(alive))
    assert [r[:2] for r in readings] == [(0, 4), (4, 8), (8, 12), (12, 16), (16, 20), (20, 24.5)]
    assert [r.bpm for r in readings] == pytest.approx([60] * 3 + [100] * 3, abs=2)
    assert 0 < most <= 4  # of 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "poss"}, "Did you mean 'pos'"),
        ({"window": 1}, "at least 2.8 s"),
        ({"step": 11}, "step=11"),
        ({"region": (0, 0, 20, 20)}, "between 0 and 1"),
    ],
)
def test_wrong_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        PulseMeter(**options)


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="frames must be"):
        read(torch.zeros(9, *SIZE, 3))
    with pytest.raises(ValueError, match=r"times must be \(9,\)"):
        read(torch.zeros(9, 3, *SIZE))
