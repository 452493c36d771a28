"""The flow experiment, and through it what all experiments without training share."""

import shutil
from types import SimpleNamespace

import pytest
import torch

from tests.helpers import (
    CHECKOUT,
    ON_CPU,
    cli,
    metrics,
    python,
    refusal,
    sliding_frames,
    table,
    textured_frames,
    write_pictures,
)
from vidrec import VideoReader
from vidrec.io.flo import read_flo, write_flo
from vidrec.io.writer import write_video
from vidrec.tasks.flow import FlowTask

FLOW = "experiment=flow", "flow=fast"
PLUGIN = '''
import torch, vidrec

@vidrec.register("flow", "brightness")
class Brightness(torch.nn.Module):
    """Gives the grey levels of the two frames as x and y. Stops at the level in the file `stop`."""

    def __init__(self, channels: int = 2):
        super().__init__()
        self.channels = channels

    def forward(self, a, b):
        from pathlib import Path

        levels = (255 * torch.stack([a[:, 0], b[:, 0]], 1)).round()
        stop = Path(__file__).with_name("stop")
        if stop.exists() and (levels == int(stop.read_text())).any():
            raise KeyboardInterrupt
        return levels[:, : self.channels]
'''


@pytest.fixture
def own_flow(tmp_path):
    (tmp_path / "own/flow").mkdir(parents=True)
    (tmp_path / "own/flow/brightness.yaml").write_text("part: brightness\nchannels: 2")
    (tmp_path / "own/part.py").write_text(PLUGIN)
    own = tmp_path / "own"
    return "experiment=flow", "flow=brightness", f"plugins={own / 'part.py'}", f"--config-dir={own}"


def greys(folder, levels):
    frames = torch.tensor(list(levels), dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 3, 24, 32)
    return write_pictures(folder, frames)


def flows(folder):
    return torch.stack([read_flo(path) for path in sorted(folder.iterdir())])


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_flow_of_a_video_with_uneven_times(tmp_path):
    edges = torch.tensor([0, 0.1, 0.15, 0.5, 0.6], dtype=torch.float64)
    write_video(tmp_path / "clip.mp4", sliding_frames(4), edges)
    cli("predict", *FLOW, f"input={tmp_path / 'clip.mp4'}", f"out={tmp_path / 'out'}")
    flow = flows(tmp_path / "out/flow/clip")
    assert flow.shape == (3, 2, 64, 96)
    assert flow.flatten(2).median(2).values.flatten().tolist() == pytest.approx([2, 1] * 3, abs=0.2)
    video = VideoReader(tmp_path / "out/clip.mp4")
    torch.testing.assert_close(video.edges, edges[:-1])
    red, green, blue = video[1][:, 20, 40].tolist()
    assert red > 2 * green > 2 * blue  # orange: to the right and a little down

    again = "--config", tmp_path / "out/config.yaml", "flo=false", f"out={tmp_path / 'again'}"
    cli("predict", *again)
    assert files(tmp_path / "again") == [
        "clip.mp4",
        "config.yaml",
        "done",
        "files.csv",
        "report.html",
    ]


def test_the_cameras_motion_is_subtracted_from_files_and_video(tmp_path):
    source = write_pictures(tmp_path / "pan", sliding_frames(3))
    cli("predict", *FLOW, "camera=affine", f"input={source}", f"out={tmp_path / 'out'}")
    assert flows(tmp_path / "out/flow/pan").abs().median() < 0.1
    assert VideoReader(tmp_path / "out/pan.mp4")[0][:, 10:40, 10:60].float().mean() > 240


def test_a_noisy_still_video_stays_white(tmp_path):
    still = textured_frames([(0, 0)] * 12) * 0.9
    noisy = still + 8 * torch.rand(still.shape, generator=torch.Generator().manual_seed(0))
    source = write_pictures(tmp_path / "still", noisy.byte())
    cli("predict", *FLOW, f"input={source}", f"out={tmp_path / 'out'}")
    assert VideoReader(tmp_path / "out/still.mp4")[:][..., :60].float().mean() > 245


def test_a_users_flow_sees_every_pair_once_and_one_scale_serves_the_clip(
    own_flow, tmp_path, capsys
):
    source = greys(tmp_path / "ramp", range(0, 200, 5))  # longer than two batches
    cli("predict", *own_flow, f"input={source}", f"out={tmp_path / 'out'}")
    pairs = flows(tmp_path / "out/flow/ramp")[:, :, 0, 0].tolist()
    assert pairs == [[level, level + 5] for level in range(0, 195, 5)]
    blue = VideoReader(tmp_path / "out/ramp.mp4")[::8][:, 2, 4, 4].int()
    assert (blue.diff() < -30).all()  # ever less white

    wrong = *own_flow, "flow.channels=1", f"input={source}", f"out={tmp_path / 'wrong'}"
    assert "Brightness" in refusal(capsys, "predict", *wrong)
    assert not (tmp_path / "wrong").exists()


def test_bad_files_are_listed_and_leave_nothing(own_flow, tmp_path, capsys):
    source = tmp_path / "in"
    greys(source / "good", [1, 2])
    greys(source / "single", [1])
    (greys(source / "torn", range(40)) / "00038.png").write_bytes(b"not a picture")
    (source / "empty.mp4").touch()
    message = refusal(capsys, "predict", *own_flow, f"input={source}", f"out={tmp_path / 'out'}")
    assert "3 files cannot be used" in message
    assert "single: flow needs two frames" in message
    assert len(table(tmp_path / "out/bad_files.csv")) == 3
    results = [name for name in files(tmp_path / "out") if name.endswith((".flo", ".mp4"))]
    assert results == ["flow/good/00000.flo", "good.mp4"]

    apart = *own_flow, f"input={source / 'good'}", "frames=false", f"out={tmp_path / 'apart'}"
    assert refusal(capsys, "predict", *apart).count("flow needs two frames") == 2
    assert not (tmp_path / "apart").exists()


def test_results_inside_the_input_are_not_read_and_names_do_not_clash(own_flow, tmp_path):
    source = tmp_path / "in"
    greys(source / "a/clip", [1, 2])
    greys(source / "b/clip", [3, 4])
    for out in (source / "runs/first", source / "second"):
        cli("predict", *own_flow, f"input={source}", f"out={out}")
        assert [row["name"] for row in table(out / "files.csv")] == ["a_clip", "b_clip"]
        assert flows(out / "flow/b_clip")[0, :, 0, 0].tolist() == [3, 4]


def test_an_interrupted_run_skips_finished_files_unless_they_changed(own_flow, tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    for name, levels in (("a", [1, 2]), ("b", [3, 4]), ("c", range(10, 50))):
        greys(source / name, levels)
    command = "predict", *own_flow, f"input={source}", f"out={out}"
    (tmp_path / "own/stop").write_text("49")
    with pytest.raises(SystemExit, match="130"):
        cli(*command)
    assert sorted(path.name for path in (out / "flow").iterdir()) == ["a", "b"]
    assert not (out / "c.mp4").exists()

    greys(out / "flow/.partial-0123", [0])  # as a kill leaves it
    greys(source / "b", [7, 8])
    (tmp_path / "own/stop").write_text("1")  # it would stop again if it redid the first file
    cli(*command)
    assert sorted(path.name for path in (out / "flow").iterdir()) == ["a", "b", "c"]
    assert flows(out / "flow/b")[0, :, 0, 0].tolist() == [7, 8]
    assert (out / "report.html").read_text().count("<img") == 3 * (1 + 1 + 3)


def test_too_little_space_is_refused_at_once(own_flow, tmp_path, capsys, monkeypatch):
    source, needed = greys(tmp_path / "clip", range(5)), 4 * (12 + 8 * 24 * 32)
    command = "predict", *own_flow, f"input={source}", f"out={tmp_path / 'out'}"
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=needed - 1))
    assert "flo=false" in refusal(capsys, *command)
    cli(*command, "flo=false")
    assert len(VideoReader(tmp_path / "out/clip.mp4")) == 4


def test_two_processes_write_what_one_does(own_flow, tmp_path):
    for number in range(3):
        greys(tmp_path / f"in/{number}", range(number, 5))
    (tmp_path / "in/1.mp4").touch()
    for devices in (1, 2):
        settings = f"input={tmp_path / 'in'}", f"out={tmp_path / str(devices)}", ON_CPU
        result = python(
            "-m", "vidrec", "predict", *own_flow, *settings, f"trainer.devices={devices}"
        )
        assert result.returncode == 1
        assert result.stderr.count("the file is empty") == 1, result.stderr
    assert files(tmp_path / "1") == files(tmp_path / "2")
    assert len(flows(tmp_path / "2/flow/2")) == 2
    for name in set(files(tmp_path / "1")) - {"config.yaml"}:
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes(), name


def test_eval_averages_known_pixels_then_pairs(own_flow, tmp_path, capsys):
    root = tmp_path / "middlebury"
    for name, error in (("near", (3, 4)), ("far", (0, 15)), ("unmarked", None)):
        frames = torch.full((2, 3, 24, 32), 9, dtype=torch.uint8)
        write_pictures(root / "other-data" / name, frames, "frame1{}.png")
        if error:
            truth = (9.0 + torch.tensor(error)).view(2, 1, 1).repeat(1, 24, 32)
            truth[:, : error[1]] = torch.nan
            write_flo(root / f"other-gt-flow/{name}/flow10.flo", truth)
    command = "eval", *own_flow, "data=middlebury", f"data.root={root}", f"out={tmp_path / 'out'}"
    assert "unmarked/flow10.flo" in refusal(capsys, *command)
    cli(*command, "data.skip_bad=true")
    assert metrics(tmp_path / "out") == {"epe": 10, "skipped_files": 1}
    rows = table(tmp_path / "out/sequences.csv")
    assert {row["sequence"]: float(row["epe"]) for row in rows} == {"far": 15, "near": 5}


def test_eval_needs_no_download(tmp_path):
    cli("eval", "experiment=flow", "data.videos=2", f"out={tmp_path}")
    assert 0 < metrics(tmp_path)["epe"] < 0.5


class Levels(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.batches = []

    def forward(self, a, b):
        self.batches.append(len(a))
        return (255 * torch.stack([a[:, 0], b[:, 0]], 1)).round()


@pytest.mark.parametrize("length", [0, 1, 2, 3, 17, 18, 19, 34, 35])
def test_batches_cover_every_pair_and_leave_none_alone(length):
    task = FlowTask(Levels())
    frames = (torch.full((3, 4, 6), n, dtype=torch.uint8) for n in range(length))
    found = [[int(f[0, 0, 0]), *flow[:, 0, 0].tolist()] for f, flow in task.stream_frames(frames)]
    assert found == [[n, n, n + 1] for n in range(length - 1)]
    assert (1 in task.flow.batches) == (length == 2)


def test_a_sample_pairs_each_frame_with_the_next(tmp_path):
    sampled = FlowTask(Levels()).sample(greys(tmp_path, range(12)), [0, 4, 10])
    assert [flow[:, 0, 0].tolist() for flow in sampled] == [[0, 1], [4, 5], [10, 11]]


def test_a_stream_reads_only_a_little_ahead():
    frames = (torch.zeros(3, 4, 6, dtype=torch.uint8) for _ in range(1000))
    stream = FlowTask(Levels()).stream_frames(frames)
    for _ in range(100):
        next(stream)
    stream.close()
    assert len(list(frames)) > 850


def test_the_example_flow_plugs_in(tmp_path):
    frames = write_pictures(tmp_path / "clip", textured_frames([(0, 0), (3, -2), (-1, 0)]))
    example = CHECKOUT / "examples/plugin"
    own = f"plugins={example / 'global_shift.py'}", f"--config-dir={example / 'configs'}"
    cli(
        "predict",
        "experiment=flow",
        "flow=global_shift",
        *own,
        f"input={frames}",
        f"out={tmp_path}/out",
    )
    assert flows(tmp_path / "out/flow/clip")[:, :, 0, 0].tolist() == [[-3, 2], [4, -2]]
