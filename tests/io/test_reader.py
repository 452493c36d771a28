import json
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image

from tests.helpers import CHECKOUT, number_of, numbered_frame, python
from vidrec import InputError, VideoReader
from vidrec.io.writer import write_video

ENCODINGS = {
    "b_frames.mp4": ("libx264", {"g": "12", "bf": "3"}),
    "open_gop.mp4": ("libx264", {"x264-params": "open-gop=1:keyint=12:scenecut=0"}),
    "interlaced.mp4": ("libx264", {"x264-params": "interlaced=1:keyint=12"}),
    "h264.avi": ("libx264", {"g": "12", "bf": "3"}),
    "h264.ts": ("libx264", {"g": "12", "bf": "2"}),
    "raw.h264": ("libx264", {"g": "12", "bf": "2"}),
    "h264.flv": ("libx264", {"g": "12"}),
    "h264.mkv": ("libx264", {"g": "12"}),
    "hevc.mp4": ("libx265", {"x265-params": "keyint=12:log-level=none"}),
    "mpeg4.avi": ("mpeg4", {"g": "12", "bf": "2"}),
    "mpeg2.mpg": ("mpeg2video", {"g": "12", "bf": "2"}),
    "intra.mpg": ("mpeg2video", {"g": "1"}),
    "vp8.webm": ("libvpx", {"g": "12"}),
    "vp8.ogv": ("libvpx", {"g": "12"}),
    "wmv.wmv": ("wmv2", {"g": "12"}),
}


def encode(path, codec="libx264", options=None, ticks=range(70), matrix=None, **container):
    with av.open(path, "w", options=container) as output:
        stream = output.add_stream(codec, 25, options or {})
        coder = stream.codec_context
        coder.height, coder.width, coder.pix_fmt = 48, 64, "yuv420p"
        if matrix:
            stream.set_display_matrix(matrix)
        for number, tick in enumerate(ticks):
            pixels = numbered_frame(number).permute(1, 2, 0).contiguous().numpy()
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 25)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def assert_random_access_equals_one_pass(reader):
    frames = list(reader)
    assert len(frames) == len(reader)
    for number in random.Random(0).sample(range(len(reader)), len(reader)):
        assert torch.equal(reader[number], frames[number]), (reader, number)
    return frames


@pytest.mark.parametrize("name", ENCODINGS)
def test_frames_and_times_in_order_and_at_random(name, tmp_path):
    reader = VideoReader(encode(tmp_path / name, *ENCODINGS[name]))
    assert [number_of(f) for f in assert_random_access_equals_one_pass(reader)] == list(range(70))
    np.testing.assert_allclose(reader.times, np.arange(70) / 25, atol=2e-3)
    assert reader.duration == pytest.approx(2.8, abs=2e-3)


def test_everyday_files(real):
    expected = json.loads((real / "everyday/expected.json").read_text())
    colours = torch.tensor([(200, 40, 40), (40, 180, 60), (40, 60, 200), (224, 172, 140)])
    assert len(expected) == 25
    for name, truth in expected.items():
        reader = VideoReader(real / "everyday" / name)
        frames = assert_random_access_equals_one_pass(reader)
        height, width = truth["height"], truth["width"]
        assert frames[0].shape == (3, height, width) == (3, reader.height, reader.width), name
        assert [number_of(frame) for frame in frames] == truth["frames"], name
        times = truth.get("times") or np.arange(len(frames)) / truth["fps"]
        np.testing.assert_allclose(reader.times, times, atol=1e-3, err_msg=name)
        seen = torch.stack(frames)[:, :, 5 * height // 6, (2 * torch.arange(4) + 1) * width // 8]
        assert not truth["colour"] or (seen.mT - colours).abs().max() <= 6, name


def test_an_avi_whose_header_counts_too_many_frames(real):
    for path in sorted((real / "jhmdb/videos/catch").iterdir())[:5]:
        with av.open(path) as container:
            decoded = sum(1 for _ in container.decode(video=0))
        reader = VideoReader(path)
        assert len(assert_random_access_equals_one_pass(reader)) == decoded
        assert (reader.times.diff() > 0).all()


def test_variable_rate_and_a_late_start(tmp_path):
    ticks = [*range(35, 60), *range(60, 100, 4)]
    reader = VideoReader(encode(tmp_path / "v.mkv", ticks=ticks))
    np.testing.assert_allclose(reader.times, (np.array(ticks) - 35) / 25, atol=1e-3)


def test_joined_transport_streams_whose_clock_restarts(tmp_path):
    part = encode(tmp_path / "part.ts", options={"g": "12"}).read_bytes()
    (tmp_path / "both.ts").write_bytes(part + part)
    reader = VideoReader(tmp_path / "both.ts")
    assert [number_of(f) for f in assert_random_access_equals_one_pass(reader)] == [*range(70)] * 2
    np.testing.assert_allclose(reader.times, np.arange(140) / 25, atol=1e-3)


def test_a_broadcast_joined_between_two_keys(tmp_path):
    options = {"x264-params": "keyint=12:scenecut=0"}
    whole = encode(tmp_path / "whole.ts", options=options).read_bytes()
    (tmp_path / "late.ts").write_bytes(whole[188 * (len(whole) // 188 // 4) :])
    frames = assert_random_access_equals_one_pass(VideoReader(tmp_path / "late.ts"))
    numbers = [number_of(frame) for frame in frames]
    assert numbers == list(range(24, 70))


@pytest.mark.parametrize(
    ("a", "b", "c", "d", "turn"),
    [
        (0, 1, -1, 0, lambda f: f.rot90(-1, (1, 2))),  # a phone held upright
        (0, -1, 1, 0, lambda f: f.rot90(1, (1, 2))),
        (-1, 0, 0, -1, lambda f: f.rot90(2, (1, 2))),
        (-1, 0, 0, 1, lambda f: f.flip(2)),
        (0, 1, 1, 0, lambda f: f.mT),
    ],
)
def test_turned_and_mirrored_video_is_upright(a, b, c, d, turn, tmp_path):
    matrix = [a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30]
    reader = VideoReader(encode(tmp_path / "turned.mp4", matrix=matrix))
    expected = turn(VideoReader(encode(tmp_path / "plain.mp4"))[5])
    assert torch.equal(reader[5], expected)
    assert (reader.height, reader.width) == expected.shape[1:]
    assert VideoReader(reader.path, size=(20, 30))[5].shape == (3, 20, 30)


def test_indexing(tmp_path):
    reader = VideoReader(str(encode(tmp_path / "a:b %d.mp4")))
    for which in (slice(3, 30, 9), slice(None, None, -20), slice(68, 99), slice(5, 5)):
        assert [number_of(frame) for frame in reader[which]] == list(range(70))[which]
    assert [number_of(frame) for frame in reader[torch.tensor([9, -1, 9])]] == [9, 69, 9]
    assert number_of(reader[np.int64(-2)]) == 68
    assert [(number_of(a), number_of(b)) for a, b in zip(reader, reader, strict=True)][9] == (9, 9)
    with pytest.raises(IndexError, match="no frame 70"):
        reader[70]


def test_pickled_and_shared_between_threads(tmp_path):
    reader = VideoReader(encode(tmp_path / "v.mp4", options={"g": "12"}))
    reader[3]
    assert number_of(pickle.loads(pickle.dumps(reader))[40]) == 40
    order = random.Random(0).sample(range(70), 70)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda number: number_of(reader[number]), order)) == order


def test_forked_loader_workers_after_a_read_in_the_parent(tmp_path):
    program = f"""
import sys, torch, vidrec
from tests.helpers import number_of
reader = vidrec.VideoReader({str(encode(tmp_path / "v.mp4"))!r})
reader[3]
loader = torch.utils.data.DataLoader(reader, None, num_workers=2, timeout=60)
assert [number_of(frame) for frame in loader] == list(range(70))
assert number_of(reader[4]) == 4 and "decord" not in sys.modules
"""
    result = python("-c", program, cwd=CHECKOUT)
    assert result.returncode == 0, result.stderr


def test_memory_does_not_grow_with_length(tmp_path):
    frame = numbered_frame(1, 360, 640)
    write_video(tmp_path / "long.mp4", [frame] * 1000, 25, {"preset": "ultrafast"})
    program = f"""
import psutil, vidrec
reader = vidrec.VideoReader({str(tmp_path / "long.mp4")!r})
sizes = [psutil.Process().memory_info().rss for _ in reader]
print(max(sizes) - sizes[100])
"""
    assert int(python("-c", program).stdout) < 30e6  # the frames come to 690 MB


@pytest.mark.parametrize(
    "name",
    [
        "b_frames.mp4",
        "mpeg4.avi",
        "h264.mkv",
        "h264.ts",
        "vp8.webm",
        "h264.flv",
        "wmv.wmv",
        "vp8.ogv",
    ],
)
@pytest.mark.parametrize("share", [0.0, 0.5, 0.9])
def test_a_cut_off_file_is_refused_by_name(name, share, tmp_path):
    options = {"movflags": "faststart"} if name.endswith("mp4") else {}
    data = encode(tmp_path / name, *ENCODINGS[name], **options).read_bytes()
    (tmp_path / name).write_bytes(data[: int(len(data) * share) | (share > 0)])
    with pytest.raises(InputError, match=name):
        VideoReader(tmp_path / name)


def test_what_is_not_video_is_refused_by_name(tmp_path):
    encode(tmp_path / "other.mp4")
    (tmp_path / "notes.txt").write_text("some words\n" * 500)
    (tmp_path / "text.jpg").write_text("some words")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with av.open(tmp_path / "sound.mp4", "w") as output:
        stream = output.add_stream("aac", 8000, layout="mono")
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        samples.sample_rate = 8000
        output.mux([*stream.encode(samples), *stream.encode(None)])
    for name in ("notes.txt", "text.jpg", "list.mp4", "sound.mp4", "absent.mp4"):
        with pytest.raises(InputError, match=name):
            VideoReader(tmp_path / name)


def test_damage_in_the_middle_is_an_error_and_never_another_frame(tmp_path):
    data = bytearray(encode(tmp_path / "v.mp4", options={"g": "12"}).read_bytes())
    start = (data.index(b"mdat") + data.index(b"moov")) // 2
    data[start : start + 400] = bytes(400)
    (tmp_path / "v.mp4").write_bytes(data)
    with pytest.raises(InputError, match=r"v\.mp4: the video is damaged"):
        list(VideoReader(tmp_path / "v.mp4"))


def test_pictures_are_upright_rgb(tmp_path):
    frame = numbered_frame(5)
    exif = Image.Exif()
    exif[274] = 6  # stored a quarter turn to the left
    Image.fromarray(frame.rot90(1, (1, 2)).permute(1, 2, 0).numpy()).save(
        tmp_path / "a.png", exif=exif
    )
    Image.fromarray(np.full((4, 6), 128 * 257, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (6, 4), (9, 9, 9, 0)).save(tmp_path / "clear.png")
    assert torch.equal(VideoReader(tmp_path / "a.png")[:], frame[None])
    assert VideoReader(tmp_path / "deep.png")[0].unique().tolist() == [128]
    assert VideoReader(tmp_path / "clear.png")[0].unique().tolist() == [255]


def test_a_folder_of_frames_is_a_video_in_natural_order(tmp_path):
    for number in range(12):
        Image.fromarray(numbered_frame(number).permute(1, 2, 0).numpy()).save(
            tmp_path / f"{number}.PNG"
        )
    assert [number_of(frame) for frame in VideoReader(tmp_path)] == list(range(12))
    Image.new("RGB", (5, 5)).save(tmp_path / "12.png")
    with pytest.raises(InputError, match="differ in size"):
        list(VideoReader(tmp_path))
