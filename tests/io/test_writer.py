import pytest
import torch

from tests.helpers import number_of, numbered_frame
from vidrec import VideoReader
from vidrec.io.proxy import DecordReader, PyAVReader, make_proxy
from vidrec.io.writer import QUICK, write_video


def test_odd_sizes_and_fractional_rates(tmp_path):
    write_video(tmp_path / "v.mp4", (numbered_frame(n, 241, 321) for n in range(10)), 29.97)
    reader = VideoReader(tmp_path / "v.mp4")
    assert (reader.height, reader.width) == (242, 322)
    assert [number_of(frame) for frame in reader] == list(range(10))
    assert reader.fps == pytest.approx(29.97, abs=1e-3)
    assert (reader[0][:, -10, 100] - torch.tensor([200, 40, 40])).abs().max() <= 3


@pytest.mark.parametrize(
    "edges", [[0, 0.1], [0, 1 / 30, 2 / 30, 0.5, 0.51, 3, 3.25], [n / 600 for n in range(9)]]
)
def test_frames_keep_their_times(edges, tmp_path):
    edges = torch.tensor(edges, dtype=torch.float64)
    planar = [numbered_frame(n) for n in range(len(edges) - 1)]
    write_video(tmp_path / "v.mp4", planar, edges, QUICK)
    reader = VideoReader(tmp_path / "v.mp4")
    torch.testing.assert_close(reader.edges, edges, atol=1e-5, rtol=0)
    assert [number_of(frame) for frame in reader] == list(range(len(planar)))
    with pytest.raises(ValueError, match="more frames than"):
        write_video(tmp_path / "long.mp4", [*planar, planar[0]], edges)


def test_copies_of_everyday_files_keep_their_times(real, tmp_path):
    for path in (real / "everyday").iterdir():
        if path.suffix != ".json":
            source = VideoReader(path, (48, 64))
            write_video(tmp_path / "v.mp4", source, source.edges, QUICK)
            copy = VideoReader(tmp_path / "v.mp4")
            torch.testing.assert_close(copy.edges, source.edges, atol=1e-5, rtol=0, msg=path.name)


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(ValueError, match="in one video"):
        write_video(tmp_path / "v.mp4", [numbered_frame(0), numbered_frame(1, 32)], 25)
    assert not list(tmp_path.iterdir())


def test_both_readers_give_the_same_frames_of_a_proxy(tmp_path):
    pytest.importorskip("decord")
    write_video(tmp_path / "v.mp4", map(numbered_frame, range(96)), 24)
    make_proxy(tmp_path / "v.mp4", (36, 40), "bicubic", 8, tmp_path / "proxy.mp4")

    def choose(length):
        assert length == 32
        return [31, 4, 3, 3, 17, 0]

    frames = DecordReader()(tmp_path / "proxy.mp4", choose)
    assert frames.shape == (6, 3, 36, 40)
    assert [number_of(frame) for frame in frames] == [3 * n + 1 for n in choose(32)]
    assert torch.equal(frames, PyAVReader()(tmp_path / "proxy.mp4", choose))


def test_proxies_of_everyday_files_are_right_in_decord(real, tmp_path):
    pytest.importorskip("decord")
    for path in (real / "everyday").iterdir():
        if path.suffix != ".json":
            make_proxy(path, (48, 64), "bicubic", 8, tmp_path / "proxy.mp4")
            source = VideoReader(path)
            frames = DecordReader()(tmp_path / "proxy.mp4", lambda n: range(n - 1, -1, -1))
            shown = [
                int((source.times <= (n + 0.5) / 8 + 1e-6).sum()) - 1 for n in range(len(frames))
            ]
            expected = [number_of(frame) for frame in source[shown[::-1]]]
            assert [number_of(frame) for frame in frames] == expected, path.name
