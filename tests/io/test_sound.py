import numpy as np
import pytest

from tests.helpers import sliding_frames, sound_of, video_with_sound
from vidrec import InputError, VideoReader
from vidrec.io.sound import copy_sound
from vidrec.io.writer import QUICK, write_video


def silent_copy(source, path):
    reader = VideoReader(source, (48, 64))
    write_video(path, reader, reader.edges, QUICK)
    return path


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "ac3"), ("a.ts", "mp2")])
def test_a_tone_stays_at_its_frame(name, codec, tmp_path):
    source = video_with_sound(tmp_path / name, codec, start=0 if name == "a.mp4" else 2)
    video = silent_copy(source, tmp_path / "v.mp4")
    copy_sound(source, video)
    times, samples = sound_of(video)
    assert times[np.abs(samples) > 0.2][0] == pytest.approx(0.5, abs=0.03)
    assert VideoReader(video).times.tolist() == pytest.approx([n / 10 for n in range(10)])


def test_sound_that_cannot_be_copied_leaves_the_video_alone(tmp_path):
    source = video_with_sound(tmp_path / "a.mkv", "pcm_s16le")
    before = silent_copy(source, tmp_path / "v.mp4").read_bytes()
    with pytest.raises(InputError, match=r"a\.mkv: its pcm_s16le sound"):
        copy_sound(source, tmp_path / "v.mp4")
    write_video(tmp_path / "silent.mp4", sliding_frames(), 10)
    copy_sound(tmp_path / "silent.mp4", tmp_path / "v.mp4")
    assert (tmp_path / "v.mp4").read_bytes() == before


def test_a_real_recording_keeps_every_sample(real, tmp_path):
    source = real / "clips/talking_head.mpg"
    copy_sound(source, silent_copy(source, tmp_path / "v.mp4"))
    np.testing.assert_allclose(sound_of(tmp_path / "v.mp4")[1], sound_of(source)[1], atol=2e-3)
