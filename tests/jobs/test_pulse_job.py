import pytest
import torch

from tests.eulerian.pulsing import face, seconds, wave
from tests.helpers import cli, refusal, table
from vidrec import VideoReader
from vidrec.io.writer import write_video
from vidrec.tasks.pulse import PulseTask


def command(source, out):
    return "predict", "experiment=pulse", f"input={source}", f"out={out}"


def test_a_folder_gives_rows_and_a_report_and_names_what_is_too_short(tmp_path, capsys):
    source, times = tmp_path / "in", seconds(5)
    source.mkdir()
    uneven = torch.cat([seconds(2, 60), 2 + seconds(4, 15)])
    write_video(source / "<b>uneven.mp4", face(2 * wave(uneven[:-1], 140)), uneven)
    shots = (
        face(2 * wave(times, 60)),
        face(4 * wave(times, 100)).flip(3) // 2,
        255 - face(0 * times),
    )
    write_video(source / "cuts.mp4", torch.cat(shots)[:220], 20)
    write_video(source / "still.mp4", face(0 * times), 20, {"g": "16"})
    write_video(source / "short.mp4", face(0 * times)[:30], 20)
    message = refusal(capsys, *command(source, tmp_path / "out"))
    assert "short.mp4: it lasts 1.5 s, and a pulse needs 2.8 s" in message

    rows = table(tmp_path / "out/pulse.csv")
    assert list(rows[0]) == ["path", "start", "end", "bpm", "confidence"]
    found = [
        (row["path"], float(row["start"]), float(row["end"]), row["bpm"] and float(row["bpm"]))
        for row in rows
    ]
    assert found == [
        (str(source / "<b>uneven.mp4"), 0, 5.933, pytest.approx(140, abs=2)),
        (str(source / "cuts.mp4"), 0, 5, pytest.approx(60, abs=2)),
        (str(source / "cuts.mp4"), 5, 10, pytest.approx(100, abs=2)),
        (str(source / "cuts.mp4"), 10, 11, ""),
        (str(source / "still.mp4"), 0, 5, ""),
    ]
    assert [float(row["confidence"]) >= 0.5 for row in rows] == [True] * 3 + [False] * 2
    report = (tmp_path / "out/report.html").read_text()
    assert "no medical device" in report
    assert "&lt;b&gt;uneven" in report
    assert "<b>uneven" not in report
    assert report.count("No pulse was found") == 1


def test_slow_motion_a_region_and_grey_video(tmp_path):
    times = seconds(4, 60)
    frames = face(2 * wave(times, 70), other=2 * wave(times, 115))[:, 1:2].expand(-1, 3, -1, -1)
    write_video(tmp_path / "slow.mp4", frames, 15)
    options = "model.fps=60", "model.region=[36,0,66,48]", "model.method=chrom"
    cli(*command(tmp_path / "slow.mp4", tmp_path / "out"), *options)
    (row,) = table(tmp_path / "out/pulse.csv")
    assert (float(row["end"]), float(row["bpm"])) == (4, pytest.approx(115, abs=2))
    assert "the video is grey" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("model.region=[0,0,99,10]", "a.mp4: model.region=[0,0,99,10] is no box within its 66×48"),
        ("model.region=[1,2]", "model.region"),
        ("model.fps=5", "a.mp4: it has 5 frames a second, and a pulse needs 8"),
        ("model.window=1", "2.8"),
        ("model.method=red", "'green', 'chrom' or 'pos'"),
    ],
)
def test_wrong_settings_are_explained(option, message, tmp_path, capsys):
    write_video(tmp_path / "a.mp4", face(torch.zeros(60)), 20)
    assert message in refusal(capsys, *command(tmp_path / "a.mp4", tmp_path / "out"), option)


def test_a_real_face_has_its_pulse_and_a_guitar_has_none(real):
    (reading,) = PulseTask().stream(real / "clips/face.mp4")
    assert 50 < reading.bpm < 60
    (reading,) = PulseTask().stream(real / "clips/guitar.mp4")
    assert reading.bpm is None


def test_a_grey_level_on_a_talking_face_survives_compression(real, tmp_path):
    reader = VideoReader(real / "clips/talking_head.mpg")
    frames = reader[:].float()
    skin = frames[:, 0] > frames[:, 2] + 20
    frames[:, 1] += skin * wave(reader.times, 150)[:, None, None]
    write_video(tmp_path / "a.mp4", frames.round().clamp(0, 255).byte(), reader.fps, {"crf": "20"})
    (reading,) = PulseTask().stream(tmp_path / "a.mp4")
    assert reading.bpm == pytest.approx(150, abs=2)
