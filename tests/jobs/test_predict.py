import shutil
from pathlib import Path

import pytest
import torch

import vidrec
from tests.helpers import cli, refusal, square_video, table
from vidrec.io.writer import write_video


def test_segments_are_in_seconds_and_an_empty_video_has_none(trained, tmp_path):
    square_video(tmp_path / "in/deep/er/a.mp4", [(0, 10, 30), (2, 50, 75)], 100, length=90)
    square_video(tmp_path / "in/empty.mp4", [], 101, length=90)
    cli(
        "predict",
        f"ckpt={trained / 'model.ckpt'}",
        f"input={tmp_path / 'in'}",
        f"out={tmp_path / 'out'}",
    )
    found = table(tmp_path / "out/segments.csv")
    assert [(Path(row["path"]).name, row["label"]) for row in found] == [
        ("a.mp4", "red"),
        ("a.mp4", "blue"),
    ]
    times = [float(row[key]) for row in found for key in ("start", "end")]
    assert times == pytest.approx([1, 3, 5, 7.5], abs=0.5)
    scores = table(tmp_path / "out/scores.csv")
    assert [float(row["score"]) > 0.5 for row in scores] == [True, True, False, False]
    in_python = vidrec.load(trained / "model.ckpt").predict(tmp_path / "in/empty.mp4")
    assert in_python.scores == pytest.approx(
        {row["label"]: float(row["score"]) for row in scores[2:]}
    )


def test_a_segment_ends_at_a_cut(trained, tmp_path):
    red = vidrec.VideoReader(square_video(tmp_path / "red.mp4", [(0, 0, 17)], 100, 17))[:]
    write_video(tmp_path / "cut.mp4", [*red, *torch.full_like(red, 20)], 10)
    found = vidrec.load(trained / "model.ckpt").predict(tmp_path / "cut.mp4")
    assert next(s for s in found.segments if s.label == "red")[:2] == pytest.approx((0, 1.7))


def test_bad_files_are_listed_and_the_good_ones_finished(colours, trained, tmp_path, capsys):
    folder = tmp_path / "in"
    folder.mkdir()
    for name in ("a.mp4", "c.mp4", "e.mp4"):
        shutil.copy(colours.parent / "00.mp4", folder / name)
    (folder / "b.mp4").touch()
    data = bytearray(
        square_video(folder / "d.mp4", [(0, n, n + 1) for n in range(200)], 0, 200).read_bytes()
    )
    data[len(data) // 2 : len(data) // 2 + 2000] = bytes(2000)  # found only after many good frames
    (folder / "d.mp4").write_bytes(data)
    out = tmp_path / "out"
    message = refusal(
        capsys, "predict", f"ckpt={trained / 'model.ckpt'}", f"input={folder}", f"out={out}"
    )
    assert "b.mp4: the file is empty" in message
    assert "d.mp4: the video is damaged" in message
    scores = [row["score"] for row in table(out / "scores.csv")]
    assert scores == scores[:2] * 3
    assert [Path(row["path"]).name for row in table(out / "bad_files.csv")] == ["b.mp4", "d.mp4"]
    assert "d.mp4" in (out / "report.html").read_text()


def test_everyday_files(real, trained, tmp_path):
    cli(
        "predict", f"ckpt={trained / 'model.ckpt'}", f"input={real / 'everyday'}", f"out={tmp_path}"
    )
    assert len({row["path"] for row in table(tmp_path / "scores.csv")}) == 25


def test_a_folder_of_pictures_is_one_video_only_when_asked(real, trained, tmp_path):
    frames = shutil.copytree(real / "faces/train/contingent", tmp_path / "frames")
    for as_video, files in ((False, 34), (True, 1)):
        out = tmp_path / str(as_video)
        cli(
            "predict",
            f"ckpt={trained / 'model.ckpt'}",
            f"input={frames}",
            f"frames={as_video}",
            f"out={out}",
        )
        assert len(table(out / "scores.csv")) == 2 * files
        assert (out / "segments.csv").exists() == as_video


def test_a_frame_that_is_held_counts_for_as_long_as_it_shows(trained, tmp_path):
    frames = vidrec.VideoReader(square_video(tmp_path / "v.mp4", [(0, 1, 2)], 100, 3))
    write_video(tmp_path / "slow.mp4", frames, 0.1)
    (segment,) = vidrec.load(trained / "model.ckpt").predict(tmp_path / "slow.mp4").segments
    assert (segment.start, segment.end) == pytest.approx((10, 20), abs=0.5)
