from fractions import Fraction

import torch

from tests.helpers import cli, sound_of, textured_frames, video_with_sound
from vidrec import VideoReader
from vidrec.io.writer import video_writer


def change(frames):
    return frames[..., 16:-16, 16:-16].float().diff(dim=0).abs().mean()


def test_shake_is_removed_within_each_shot_and_times_are_kept(tmp_path):
    corners = torch.randint(-2, 3, (32, 2), generator=torch.Generator().manual_seed(0)).tolist()
    frames = textured_frames(corners, (96, 128)) // 2
    frames[16:] += 128  # a cut
    edges = torch.arange(33).double() / 25
    edges[20:] += 0.2
    with video_writer(tmp_path / "shaky.mp4", edges, pixel_aspect=Fraction(4, 3)) as write:
        for frame in frames:
            write(frame)
    cli(
        "predict",
        "experiment=stabilize",
        f"input={tmp_path / 'shaky.mp4'}",
        f"out={tmp_path / 'o'}",
    )
    steady = VideoReader(tmp_path / "o/shaky.mp4")
    torch.testing.assert_close(steady.edges, edges)
    assert (steady[:].shape, steady.pixel_aspect) == (frames.shape, Fraction(4, 3))
    for shot in (slice(0, 16), slice(16, 32)):
        assert change(steady[shot]) < 0.3 * change(frames[shot])


def test_sound_is_kept_or_the_report_says_why_not(tmp_path):
    (tmp_path / "in").mkdir()
    video_with_sound(tmp_path / "in/phone.mp4", "aac")
    video_with_sound(tmp_path / "in/raw.mkv", "pcm_s16le")
    cli("predict", "experiment=stabilize", f"input={tmp_path / 'in'}", f"out={tmp_path / 'out'}")
    assert sound_of(tmp_path / "out/phone.mp4")[1].max() > 0.4
    assert len(VideoReader(tmp_path / "out/raw.mp4")) == 10
    report = (tmp_path / "out/report.html").read_text()
    assert "raw.mp4 is silent" in report
    assert "phone.mp4 is silent" not in report
