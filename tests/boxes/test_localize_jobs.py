import json
import shutil

import pytest
import torch

import vidrec
from tests.boxes.squares import QUICK, square_frames
from tests.helpers import cli, metrics, refusal, table, write_pictures
from vidrec.io.writer import write_video
from vidrec.localize import Localizer
from vidrec.metrics import box_overlap
from vidrec.regions.selective_search import SelectiveSearch

HEADER = ["path", "frame", "time", "tube", "label", "x1", "y1", "x2", "y2", "score"]


def data(root):
    return "data=table", f"data.root={root}"


def overlap(box, truth):
    corners = [float(box[key]) for key in HEADER[5:9]]
    return float(box_overlap(torch.tensor(corners), torch.tensor(truth)))


def counted(monkeypatch, kind, method):
    calls, original = [], getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda *a, **k: calls.append(1) or original(*a, **k))
    return calls


@pytest.fixture(scope="module")
def gated(squares, localizer, tmp_path_factory):
    """The localiser again, after a concept detector. Both of their checkpoints are then gone."""
    folder = tmp_path_factory.mktemp("gated")
    cli("train", "backbone=tiny", *data(squares), f"out={folder / 'concepts'}")
    earlier = shutil.copy(localizer / "model.ckpt", folder / "concepts/plain (1),a.ckpt")
    sources = f"model.localizer_ckpt={earlier}", f"model.concepts_ckpt={folder}/concepts/model.ckpt"
    cli("train", *QUICK, *sources, *data(squares), f"out={folder / 'both'}")
    shutil.rmtree(folder / "concepts")
    return folder / "both"


def test_training_finds_the_squares(localizer):
    figures = metrics(localizer)
    for key in ("map", "video_map", "corloc", "temporal_f"):
        assert figures[key] > 0.9, key
    assert 0.7 < figures["spatial_f"] <= 1
    assert json.loads((localizer / "validation.json").read_text())["map"] > 0.7
    parts = {row["path"]: row["split"] for row in table(localizer / "split.csv")}
    assert [list(parts.values()).count(part) for part in ("train", "val", "test")] == [18, 6, 6]
    assert {parts[row["path"]] for row in table(localizer / "boxes.csv")} == {"test"}


def test_eval_repeats_the_test_from_cached_proposals(squares, localizer, tmp_path, monkeypatch):
    searches = counted(monkeypatch, SelectiveSearch, "__call__")
    settings = f"ckpt={localizer / 'model.ckpt'}", *data(squares), "trainer.precision=32"
    cli("eval", *settings, f"out={tmp_path / 'a'}")
    assert table(tmp_path / "a/boxes.csv") == table(localizer / "boxes.csv")
    assert metrics(tmp_path / "a") == metrics(localizer)
    assert not searches
    cli("eval", *settings, f"cache.dir={tmp_path / 'cache'}", f"out={tmp_path / 'b'}")
    assert len(searches) == 6 * 2


def test_predict_says_what_when_and_where(localizer, tmp_path):
    frames, truth = square_frames("red", 100, 40, range(10, 30))
    write_video(tmp_path / "in/clip.mp4", frames, 10)
    blue, boxes = square_frames("blue", 101)
    write_video(tmp_path / "blue.mp4", blue, 10)  # for the artefacts that the training videos have
    picture = vidrec.VideoReader(tmp_path / "blue.mp4")
    write_pictures(tmp_path / "in/stills", [picture[0], frames[0]])
    out = tmp_path / "out"
    cli("predict", f"ckpt={localizer / 'model.ckpt'}", f"input={tmp_path / 'in'}", f"out={out}")

    task, rows = vidrec.load(localizer / "model.ckpt"), table(out / "boxes.csv")
    assert list(rows[0]) == HEADER
    *tube, still = (row for row in rows if float(row["score"]) >= task.threshold)
    assert still["path"].endswith("00000.png")
    assert still["label"] == "blue"
    assert overlap(still, boxes[0]) > 0.7
    assert [(int(row["frame"]), row["label"]) for row in tube] == [(n, "red") for n in truth]
    assert len({row["tube"] for row in tube}) == 1
    assert min(overlap(row, truth[int(row["frame"])]) for row in tube) > 0.6
    (segment,) = table(out / "segments.csv")
    assert (segment["start"], segment["end"], segment["label"]) == ("1.0", "3.0", "red")

    overlay = vidrec.VideoReader(out / "clip.mp4")[:]
    yellow = ((overlay[:, :2] > 170).all(1) & (overlay[:, 2] < 110)).sum((1, 2))
    assert (yellow > 50).tolist() == [number in truth for number in range(40)]

    found = task.predict(tmp_path / "in/clip.mp4")
    assert [list(map(str, box)) for box in found.boxes] == [
        list(row.values())[1:] for row in rows if row["path"].endswith(".mp4")
    ]
    assert found.segments == [(1, 3, "red", float(segment["score"]))]


def test_a_tube_ends_at_a_cut(localizer, tmp_path):
    frames, _ = square_frames("red", 102, 24)
    background = frames[:, 1:2] > 60
    frames[13:] = torch.where(background[13:], frames[13:] + 80, frames[13:])
    write_video(tmp_path / "cut.mp4", frames, 10)
    found = vidrec.load(localizer / "model.ckpt").predict(tmp_path / "cut.mp4")
    assert [segment[:3] for segment in found.segments] == [(0, 1.3, "red"), (1.3, 2.4, "red")]


def test_large_frames_give_boxes_in_their_own_pixels(squares, tmp_path):
    """With a network's maps, whose cache the second run must use."""
    lines = ["path,label,split,x1,y1,x2,y2"]
    for number in range(24):
        label = ["red", "blue"][number % 2]
        frames, boxes = square_frames(label, number, 1)
        large = frames.repeat_interleave(3, 2).repeat_interleave(3, 3)
        write_pictures(tmp_path, large, f"{number}.png")
        part = "test" if number >= 20 else "train"
        lines.append(f"{number}.png,{label},{part},{','.join(str(3 * x) for x in boxes[0])}")
    (tmp_path / "t.csv").write_text("\n".join(lines))
    settings = "experiment=localize_cnn", "backbone=tiny", "backbone.size=192", "model.pixels=6912"
    cli("train", *settings, *data(tmp_path / "t.csv"), f"out={tmp_path / 'out'}")
    assert metrics(tmp_path / "out")["corloc"] >= 0.75
    assert "video_map" not in metrics(tmp_path / "out")
    assert not (tmp_path / "out/segments.csv").exists()
    with pytest.MonkeyPatch.context() as patch:
        described = counted(patch, Localizer, "features")
        ckpt = f"ckpt={tmp_path / 'out/model.ckpt'}"
        cli("eval", ckpt, *data(tmp_path / "t.csv"), f"out={tmp_path / 'again'}")
    assert not described
    assert metrics(tmp_path / "again") == metrics(tmp_path / "out")


def test_what_is_not_annotated_is_no_false_alarm(squares, localizer, tmp_path):
    def run(name, *rows):
        lines = [line for line in squares.read_text().splitlines() if line.startswith("00.mp4")]
        text = "\n".join(f"{squares.parent}/{line}" for line in [*lines[4:6], *rows])
        (tmp_path / "t.csv").write_text(f"path,label,frame,x1,y1,x2,y2\n{text}")
        settings = *data(tmp_path / "t.csv"), "data.subset=all", f"out={tmp_path / name}"
        cli("eval", f"ckpt={localizer / 'model.ckpt'}", *settings)
        return metrics(tmp_path / name)

    tagged = run("tagged", "03.mp4,red")
    assert tagged["temporal_precision"] == tagged["video_map"] == 1
    assert run("empty file", "03.mp4,")["temporal_precision"] == pytest.approx(2 / 12, abs=1e-5)
    assert run("empty frame", "00.mp4,,8")["temporal_precision"] == pytest.approx(2 / 3, abs=1e-5)


def test_after_concepts_only_detected_frames_are_searched(gated, localizer, tmp_path, monkeypatch):
    assert metrics(gated)["map"] > 0.9
    task, plain = (vidrec.load(run / "model.ckpt") for run in (gated, localizer))
    assert torch.equal(task.localizer.weight, plain.localizer.weight)
    assert task.decision.weights[2:].sum() > 0
    searches = counted(monkeypatch, SelectiveSearch, "__call__")
    write_video(tmp_path / "in/red.mp4", square_frames("red", 100, 40, range(10, 30))[0], 10)
    write_video(tmp_path / "in/none.mp4", square_frames("", 103, 40)[0], 10)
    out = tmp_path / "out"
    cli("predict", f"ckpt={gated / 'model.ckpt'}", f"input={tmp_path / 'in'}", f"out={out}")
    assert 4 <= len(searches) <= 8  # of 16 samples
    assert [list(row.values())[1:4] for row in table(out / "segments.csv")] == [
        ["1.0", "3.0", "red"]
    ]
    assert len(vidrec.VideoReader(out / "none.mp4")) == 40


def test_two_processes_equal_one(squares, localizer, tmp_path):
    cli("train", *QUICK, *data(squares), "trainer.devices=2", f"out={tmp_path / 'two'}")
    assert metrics(tmp_path / "two") == pytest.approx(metrics(localizer), abs=0.01)
    one, two = (vidrec.load(run / "model.ckpt") for run in (localizer, tmp_path / "two"))
    torch.testing.assert_close(
        two.held_out.found.scores, one.held_out.found.scores, atol=0.02, rtol=0
    )


def test_a_run_that_was_cut_short_does_not_train_again(localizer, tmp_path, monkeypatch):
    for name in ("config.yaml", "model.ckpt"):
        shutil.copy(localizer / name, tmp_path)
    monkeypatch.delattr("vidrec.jobs.localize_training.fit_localizer")
    cli("train", "--config", tmp_path / "config.yaml", f"out={tmp_path}")
    assert metrics(tmp_path) == metrics(localizer)


def test_a_bad_file_stops_no_other(localizer, tmp_path, capsys):
    frames = square_frames("red", 100, 4)[0]
    write_pictures(tmp_path / "in/a", [frames[0], frames[1, :, :50]])  # fails at its second frame
    write_pictures(tmp_path / "in/b", frames)
    settings = f"ckpt={localizer / 'model.ckpt'}", f"input={tmp_path / 'in'}", "frames=true"
    assert "differ in size" in refusal(capsys, "predict", *settings, f"out={tmp_path / 'out'}")
    assert {row["path"] for row in table(tmp_path / "out/boxes.csv")} == {str(tmp_path / "in/b")}


def test_mistakes_are_explained(squares, colours, localizer, trained, tmp_path, capsys):
    def message(*settings):
        return refusal(capsys, *settings, f"out={tmp_path / 'out'}")

    train, ckpt = ("train", *QUICK), localizer / "model.ckpt"
    assert "columns frame,x1,y1,x2,y2" in message(*train, *data(colours))
    assert "No test file has a box" in message("eval", f"ckpt={ckpt}", *data(colours))
    assert "a concept detector is needed" in message(*train, f"model.concepts_ckpt={ckpt}")
    wrong = f"model.localizer_ckpt={trained / 'model.ckpt'}"
    assert "a localiser is needed" in message(*train, wrong)
    assert "give ckpt=FILE" in message("predict", "experiment=localize_cnn", "input=.")

    assert "encoder.norm=l1 or l2" in message(*train, "encoder.norm=null", *data(squares))
    assert "localize_cnn" in message(*train[:2], "descriptor=cnn", *data(squares))
    clips = "experiment=localize_cnn", "backbone=r3d_18"
    assert "not a backbone of clips" in message("train", *clips, *data(squares))

    shutil.copytree(squares.parent, tmp_path / "data")
    changed = tmp_path / "data/boxes.csv"
    changed.write_text(squares.read_text().replace("blue", "green"))
    concepts = f"model.concepts_ckpt={trained / 'model.ckpt'}"
    assert "but not green" in message(*train, concepts, *data(changed))
    changed.write_text(squares.read_text() + "\n00.mp4,red,10,1,1,9,9")
    assert "00.mp4: frame 10 is annotated" in message(*train, *data(changed))


def test_the_least_data_trains_and_odd_pictures_are_searched(squares, tmp_path, capsys):
    """One video for each class leaves nothing to validate on."""
    parts = {"00.mp4": "train", "01.mp4": "train", "03.mp4": "test"}
    rows = (line for line in squares.read_text().splitlines() if line[:6] in parts)
    lines = (f"{squares.parent}/{line},{parts[line[:6]]}" for line in rows)
    (tmp_path / "t.csv").write_text("\n".join(["path,label,frame,x1,y1,x2,y2,split", *lines]))
    cli("train", *QUICK, *data(tmp_path / "t.csv"), f"out={tmp_path / 'out'}")
    assert "not calibrated" in capsys.readouterr().err
    write_pictures(tmp_path / "in", [torch.ones(1, 1), torch.zeros(3, 200), torch.ones(50, 60)])
    ckpt = f"ckpt={tmp_path / 'out/model.ckpt'}"
    cli("predict", ckpt, f"input={tmp_path / 'in'}", f"out={tmp_path / 'found'}")
    assert len(table(tmp_path / "found/files.csv")) == 3
    assert all(float(row["score"]) < 0.5 for row in table(tmp_path / "found/boxes.csv"))


def some_videos(squares, path, *names):
    header, *lines = squares.read_text().splitlines()
    rows = (f"{squares.parent}/{line}" for line in lines if line.startswith(names))
    path.write_text("\n".join([header, *rows]))
    return data(path)


def test_one_video_trains_on_request_and_its_gaps_are_named(squares, tmp_path, capsys):
    train = "train", *QUICK, *some_videos(squares, tmp_path / "t.csv", "00")
    assert "data.subset=train" in refusal(capsys, *train, f"out={tmp_path / 'a'}")
    cli(*train, "data.subset=train", f"out={tmp_path / 'b'}")
    notes = capsys.readouterr().err
    assert metrics(tmp_path / "b")["corloc"] == 1
    assert "used in training" in notes
    assert "known to be without red" in notes
    assert "Proposals cover" not in notes

    (tmp_path / "t.csv").write_text(
        f"path,label,frame,x1,y1,x2,y2\n{squares.parent}/00.mp4,dot,0,90,2,93,5\n"
        f"{squares.parent}/02.mp4,"
    )
    cli(*train, "data.subset=train", f"out={tmp_path / 'c'}")
    notes = capsys.readouterr().err
    assert "Proposals cover only 0 of 1 boxes of dot" in notes
    assert "known to be without" not in notes


def test_a_detector_that_met_few_files_leaves_the_others_to_train_on(squares, tmp_path):
    few = some_videos(squares, tmp_path / "t.csv", "0")
    cli("train", "backbone=tiny", *few, f"out={tmp_path / 'concepts'}")
    ckpt = tmp_path / "concepts/model.ckpt"
    cli("train", *QUICK, f"model.concepts_ckpt={ckpt}", *data(squares), f"out={tmp_path / 'out'}")
    met, tested = (
        {row["path"] for row in table(tmp_path / run / "split.csv") if row["split"] == part}
        for run, part in (("concepts", "train"), ("out", "test"))
    )
    assert len(tested) == 6
    assert met
    assert not met & tested


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_a_gpu_trains_and_searches_after_concepts(squares, tmp_path):
    on_gpu = *data(squares), "trainer.accelerator=gpu"
    cli("train", "backbone=tiny", *on_gpu, f"out={tmp_path / 'concepts'}")
    concepts = f"model.concepts_ckpt={tmp_path / 'concepts/model.ckpt'}"
    cli("train", *QUICK, concepts, *on_gpu, f"out={tmp_path / 'boxes'}")
    assert metrics(tmp_path / "boxes")["video_map"] > 0.9
    found = vidrec.load(tmp_path / "boxes/model.ckpt", "cuda").predict(squares.parent / "00.mp4")
    assert [segment.label for segment in found.segments] == ["red"]
    cli("eval", "experiment=proposals", *on_gpu, f"out={tmp_path / 'proposals'}")
    assert metrics(tmp_path / "proposals")["recall"] == 1
