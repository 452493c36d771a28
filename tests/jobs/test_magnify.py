import math
import re
from fractions import Fraction

import pytest
import torch

from tests.helpers import cli, refusal, sound_of, table, textured_frames, video_with_sound
from tests.motion.shaken import film, gain, shake
from vidrec import VideoReader
from vidrec.io.decoder import VideoFile
from vidrec.io.masks import write_mask
from vidrec.io.writer import video_writer, write_video
from vidrec.jobs.magnify_settings import MagnifySettings

BAND = "model.band=[1,4]"
FINE = {"crf": "0", "preset": "veryfast"}  # a lossy encoder drops a tenth of a pixel of motion


def magnify(source, out, *settings):
    cli("predict", "experiment=magnify", f"input={source}", f"out={out}", *settings)
    return (out / "report.html").read_text()


def stripes(path, kind, layout, pixels, length=75):
    write_video(path, film(shake(kind, length, pixels), layout), 30, FINE)
    return path


@pytest.fixture(scope="module")
def stirring(tmp_path_factory):
    """A still camera, and a patch of stripes that moves by 0.1 pixels at 2 Hz."""
    return stripes(tmp_path_factory.mktemp("clip") / "clip.mp4", "slow", "patch", 0, 120)


@pytest.mark.parametrize(
    ("kind", "layout", "method"), [("random", "half", "motion"), ("in band", "patch", "phase")]
)
def test_stripes_grow_elevenfold_under_a_shaking_camera(kind, layout, method, tmp_path):
    clip = stripes(tmp_path / "clip.mp4", kind, layout, 3)
    report = magnify(clip, tmp_path / "o", BAND, f"magnifier={method}")
    assert gain(VideoReader(tmp_path / "o/clip.mp4")[30:], layout)[0] == pytest.approx(11, rel=0.2)
    assert "75 of 75 frames were steadied" in report


def test_stripes_that_fill_a_still_frame_grow_elevenfold_from_one_decoding(tmp_path, monkeypatch):
    clip, read, decoded = stripes(tmp_path / "clip.mp4", "slow", "whole", 0), VideoFile.read, []
    with monkeypatch.context() as patch:
        patch.setattr(
            VideoFile, "read", lambda f, wanted: decoded.extend(wanted) or read(f, wanted)
        )
        patch.delattr(VideoFile, "rough_stretches")
        report = magnify(clip, tmp_path / "o", BAND, "model.alpha=10")
    assert decoded == list(range(75))
    assert gain(VideoReader(tmp_path / "o/clip.mp4")[30:], "whole")[0] == pytest.approx(11, rel=0.1)
    assert "The camera was still" in report


def test_auto_finds_the_motion_in_recorded_time_and_a_region_is_measured(tmp_path):
    clip, path = tmp_path / "clip.mp4", shake("in band", 120, 0.1) * torch.tensor([-1, 0, 0])
    write_video(clip, film(path, "none"), 30, FINE)
    report = magnify(clip, out := tmp_path / "o", "model.fps=300", "model.region=[80,48,176,96]")
    (signal,) = (row for row in table(out / "signals.csv") if row["chosen"] == "1")
    assert (float(signal["frequency"]), signal["kind"]) == (pytest.approx(20, abs=0.5), "motion")
    peak = max(table(out / "spectrum.csv"), key=lambda row: float(row["motion_pixels"]))
    assert float(peak["frequency"]) == pytest.approx(20, abs=1.5)
    rows = table(out / "displacement.csv")
    time, dx = (torch.tensor([float(row[key]) for row in rows]) for key in ("time", "dx"))
    torch.testing.assert_close(time, torch.arange(120) / 300)
    assert (dx - 0.1 * torch.sin(2 * math.pi * 20 * time)).std() < 0.03
    result, source = VideoReader(out / "clip.mp4"), VideoReader(clip)
    torch.testing.assert_close(result.edges, source.edges)
    change = result[60:].float().std(0)
    assert change[:, 48:96, 80:176].mean() > 2 * change[:, :32].mean()
    assert report.count("<img") == 5
    assert int(re.search(r"with alpha (\d+)", report)[1]) == pytest.approx(2 / 0.1, abs=4)


@pytest.mark.parametrize(
    ("choice", "method"),
    [([], "colour"), ([BAND], "colour"), (["magnifier=phase"], "phase")],
)
def test_a_colour_signal_gets_the_colour_method_by_default(choice, method, tmp_path):
    frames = textured_frames([(0, 0)] * 120).float() / 2 + 60
    frames[:, 1, 16:48, 24:72] += 3 * torch.sin(torch.arange(120) * math.pi / 10).view(-1, 1, 1)
    write_video(tmp_path / "skin.mp4", frames.round().byte(), 30, FINE)
    assert f"by the {method} method" in magnify(tmp_path / "skin.mp4", tmp_path / "o", *choice)
    red, green, _ = VideoReader(tmp_path / "o/skin.mp4")[:][..., 32, 48].float().T
    assert ((green - red).std() > 20) == (method == "colour")


def test_a_short_clip_has_the_full_gain_in_a_narrow_band(tmp_path):
    clip = stripes(tmp_path / "clip.mp4", "slow", "whole", 0, 60)
    magnify(clip, tmp_path / "o", "model.band=[1.8,2.2]", "model.alpha=10")
    assert gain(VideoReader(tmp_path / "o/clip.mp4")[:], "whole")[0] == pytest.approx(11, rel=0.1)


@pytest.mark.parametrize(
    ("kind", "size", "seconds", "expected"),
    [
        ("colour", (720, 1280), 600, "ideal"),
        ("colour", (2160, 3840), 600, "bandpass"),
        ("motion", (720, 1280), 60, "bandpass"),
        ("motion", (720, 1280), 3, "ideal"),
    ],
)
def test_the_default_filter_is_ideal_where_it_helps_and_fits(kind, size, seconds, expected):
    settings = MagnifySettings(task="magnify", input="in", out="o", camera={})
    times = torch.arange(30 * seconds).double() / 30
    assert f"the {expected} filter" in settings.build((0.75, 2.5), size, times, kind)[1]


def test_frames_in_which_the_region_is_lost_are_left_out_with_a_note(tmp_path):
    frames = film(torch.zeros(40, 3), "none")
    frames[30:, :, 50:90, 100:140] = 128
    write_video(tmp_path / "clip.mp4", frames, 30, FINE)
    report = magnify(tmp_path / "clip.mp4", tmp_path / "o", BAND, "model.region=[105,55,135,85]")
    assert "displacement.csv leaves out 10 of 40 frames" in report
    assert len(table(tmp_path / "o/displacement.csv")) == 30


def test_auto_may_find_nothing_and_then_writes_no_video(tmp_path):
    write_video(tmp_path / "wall.mp4", film(torch.zeros(90, 3), "none", (64, 96)), 30, FINE)
    assert "wall.mp4 has no periodic signal" in magnify(tmp_path / "wall.mp4", tmp_path / "o")
    assert not list((tmp_path / "o").glob("*.mp4"))
    assert table(tmp_path / "o/spectrum.csv")


@pytest.mark.parametrize("choice", ["filter=bandpass", "filter=ideal"])
def test_a_cut_does_not_ring_and_uneven_times_are_kept(choice, tmp_path):
    shots = [(0, 21, 0), (1, 35, 128), (2, 4, 0)]
    frames = torch.cat([textured_frames([(0, 0)] * n, seed=s) // 2 + b for s, n, b in shots])
    edges = torch.arange(61).double() / 30
    edges[30:] += 0.05
    with video_writer(tmp_path / "cut.mp4", edges, FINE, pixel_aspect=Fraction(4, 3)) as write:
        for frame in frames:
            write(frame)
    settings = BAND, choice, "magnifier=colour", "model.alpha=10"
    assert "3 views" in magnify(tmp_path / "cut.mp4", tmp_path / "o", *settings)
    result = VideoReader(tmp_path / "o/cut.mp4")
    torch.testing.assert_close(result.edges, edges)
    assert result.pixel_aspect == Fraction(4, 3)
    assert (result[:].float() - frames).mean((2, 3)).abs().max() < 3


def test_a_pan_is_left_unmagnified(tmp_path):
    path = torch.zeros(80, 3)
    path[:, 0] = 4 * (torch.arange(80) - 8).clamp(0, 32)
    write_video(tmp_path / "pan.mp4", frames := film(path, "none"), 30, FINE)
    assert "in pans were not magnified" in magnify(tmp_path / "pan.mp4", tmp_path / "o", BAND)
    assert (VideoReader(tmp_path / "o/pan.mp4")[32:].float() - frames[32:]).abs().mean() < 4


def test_a_mask_limits_the_effect_side_by_side_and_slowed(stirring, tmp_path):
    mask = torch.zeros(144, 256, dtype=torch.bool)
    mask[:72] = True
    write_mask(tmp_path / "top, [1].png", mask)
    settings = f"model.mask={tmp_path / 'top, [1].png'}", "model.side_by_side=true"
    magnify(stirring, tmp_path / "o", BAND, "model.slowdown=4", *settings)
    result = VideoReader(tmp_path / "o/clip.mp4")
    assert (result.duration, result.height, result.width) == (pytest.approx(16), 144, 512)
    source, magnified = result[30:].chunk(2, 3)
    assert gain(source, "patch")[0] < 2
    assert gain(magnified[..., 32:80, :], "patch")[0] > 8
    assert gain(magnified[..., 72:112, :], "patch")[0] < 2


def test_sound_is_kept_and_a_video_that_the_preset_does_not_suit_is_named(tmp_path, capsys):
    (tmp_path / "in").mkdir()
    video_with_sound(tmp_path / "in/<b>phone.mp4", "aac")
    write_video(tmp_path / "in/brief.mp4", textured_frames([(0, 0)] * 5), 30)
    places = f"input={tmp_path / 'in'}", f"out={tmp_path / 'o'}"
    message = refusal(capsys, "predict", "experiment=magnify", *places, "model.preset=pulse")
    assert "brief.mp4: The clip lasts 0.167 s" in message
    assert sound_of(tmp_path / "o/<b>phone.mp4")[1].max() > 0.4
    report = (tmp_path / "o/report.html").read_text()
    assert "0.75 to 2.5 Hz by the colour method, with alpha 50" in report
    assert "<b>phone" not in report


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("model.band=[20,25]", "clip.mp4: The band 20 to 25 Hz is above the Nyquist limit"),
        ("model.band=[0.05,0.1]", "clip.mp4: The clip lasts 4 s"),
        ("model.band=[3,1]", "0 < low < high"),
        ("model.band=2", "give [low,high] in hertz, or auto"),
        ("model.preset=vibration model.fps=6", "above the Nyquist limit of 6 frames"),
        ("model.region=[0,0,300,10]", "no box within its 256×144 frames"),
        ("model.mask=absent.png", "absent.png"),
        ("model.mask=small.png", "is 9×8, unlike its 256×144 frames"),
        ("magnifier.chroma=1", "need a choice of magnifier="),
    ],
)
def test_wrong_settings_are_explained(settings, expected, stirring, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_mask("small.png", torch.ones(8, 9, dtype=torch.bool))
    command = "predict", "experiment=magnify", f"input={stirring}", "out=o"
    assert expected in refusal(capsys, *command, *settings.split())
    assert not (tmp_path / "o").exists()
