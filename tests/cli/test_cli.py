import csv
import json
import shutil

import pytest
import yaml

from tests.helpers import cli, python, refusal, table

AWKWARD = ["Vidéo 猫 (take 1), a=b [x]", "2007_000027", "1e3", 'it\'s "${HOME}" \\${x} #1 *', "a\\"]


@pytest.mark.parametrize("name", AWKWARD)
def test_paths_arrive_as_typed(name, colours, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir()
    shutil.copy(colours.parent / "00.mp4", f"{name}/{name}.mp4")
    shutil.copy(trained / "model.ckpt", f"{name}/epoch=3-step=40.ckpt")
    cli("predict", f"ckpt={name}/epoch=3-step=40.ckpt", f"input={name}", f"out=out/{name}")
    cli("predict", "--config", f"out/{name}/config.yaml", "out=again")
    for out in (f"out/{name}", "again"):
        assert table(f"{out}/scores.csv")[0]["path"] == str(tmp_path / name / f"{name}.mp4")
    assert {path.name for path in tmp_path.iterdir()} == {name, "out", "again"}


def test_text_settings_stay_text(capsys):
    typed = (
        r"data.group=cam(\d{1,2})_",
        "data.background=1e3",
        "data.columns={path:File (1),label:'a,b'}",
    )
    cli("train", "data=table", *typed, "--cfg", "job")
    data = yaml.safe_load(capsys.readouterr().out)["data"]
    assert (data["group"], data["background"]) == (r"cam(\d{1,2})_", "1e3")
    assert (data["columns"]["path"], data["columns"]["label"]) == ("File (1)", "a,b")


@pytest.mark.parametrize(
    ("typed", "is_path"),
    [("default", False), ("C_T_V2", False), ("raft (1),b.pth", True), ("RAFT.PTH", True)],
)
def test_flow_weights_are_a_name_or_a_path(typed, is_path, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("predict", "experiment=flow", "flow=raft", f"flow.weights={typed}", "--cfg", "job")
    weights = yaml.safe_load(capsys.readouterr().out)["flow"]["weights"]
    assert weights == (str(tmp_path / typed) if is_path else typed)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("fit", "Choices: eval, predict, table, train"),
        ("train experiment=concept", "Did you mean 'concepts'?"),
        ("train backbone=null", "resnet18"),
        ("train data=ucf", "hmdb51, jhmdb"),
        ("train backbone=vgg16", "backbone.name=NAME"),
        ("train trainer.epochs=3", "Did you mean 'trainer.max_epochs'?"),
        ("train modle.frozen=false", "Choices: backbone, cache"),
        ("train data=folder data.fold=2", "data.background"),
        ("train +model.nonsense=1", "no setting model.nonsense"),
        ("train trainer.max_epochs=many", "trainer.max_epochs=many"),
        ("train trainer.precision=16", "bf16-mixed"),
        ("train pooling.sharpness=-1", "pooling.sharpness=-1"),
        ("train pooling=mean,max", "Add -m"),
        ("train seed=(", "Cannot read seed=("),
        ("train --fast", "Unknown option --fast"),
        ("train backbone=tiny data=folder", "data.root=PATH"),
        ("train backbone=tiny data=folder data.root=nowhere", "nowhere does not exist"),
        ("train backbone=tiny backbone.weights=nowhere", "nowhere does not exist"),
        ("train plugins=nowhere.py", "nowhere.py: no such file"),
        ("predict input=.", "needs ckpt="),
        ("predict ckpt=nowhere.ckpt input=my videos", "Quote a path"),
        ("predict ckpt=nowhere.ckpt input=nowhere", "nowhere does not exist"),
        ("predict experiment=concepts input=.", "give ckpt=FILE"),
        ("predict experiment=concepts ckpt=a.ckpt input=.", "give ckpt=FILE"),
        ("train experiment=flow", "needs no training. Use `vidrec eval experiment=flow"),
        ("train experiment=segment input=.", "`vidrec predict experiment=segment input="),
        ("eval experiment=stabilize", "Use `vidrec predict experiment=stabilize"),
        ("predict experiment=flow ckpt=a.ckpt input=.", "not both"),
        ("predict flow=fast input=.", "flow= comes with an experiment="),
        ("predict experiment=flow", "needs input="),
        ("predict experiment=flow flow=raf input=.", "Did you mean 'raft'?"),
        ("predict experiment=flow camera=null input=.", "affine, homography, none"),
        ("predict experiment=flow scale=0 input=.", "scale=0"),
        ("predict experiment=segment +model.nonsense=1 input=.", "no setting model.nonsense"),
        ("predict experiment=stabilize model.zoom=0.5 input=.", "model.zoom=0.5"),
        ("predict experiment=stabilize camera=none input=.", "Choose affine"),
        ("eval experiment=flow camera=affine", "needs camera=none"),
        ("eval experiment=flow data=davis data.root=.", "Choose data=middlebury or generated"),
        ("eval experiment=segment data=folder data.root=.", "Choose data=davis, segtrack or"),
        ("eval experiment=segment data=davis", "data.root=PATH"),
        ("train backbone=tiny data=davis data.root=.", "vidrec eval experiment=segment"),
        ("train backbone=tiny data.videos=8", "24 or more"),
        ("eval ckpt=nowhere.ckpt", "no such checkpoint"),
        ("table .", "no finished run"),
    ],
)
def test_a_mistake_gets_a_short_message(typed, expected, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    message = refusal(capsys, *typed.split())
    assert expected in message
    assert len(message) < 500
    assert not list(tmp_path.glob("runs/*"))


@pytest.mark.parametrize("typed", [["--help"], ["train", "--help"], ["predict", "-h"]])
def test_help_does_not_import_torch(typed):
    result = python("-X", "importtime", "-m", "vidrec", *typed)
    assert result.returncode == 0
    assert "vidrec" in result.stdout
    assert " torch" not in result.stderr


def test_earlier_results_are_never_touched(colours, trained, tmp_path, capsys):
    def contents(folder):
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = contents(trained)
    settings = "train", "backbone=tiny", "data=table", f"data.root={colours}"
    assert "finished" in refusal(capsys, *settings, f"out={trained}")
    assert "differs in seed" in refusal(capsys, *settings, "seed=1", f"out={trained}")
    assert "other than this sweep" in refusal(capsys, *settings, "-m", "seed=1,2", f"out={trained}")
    assert "differs in" in refusal(
        capsys, "eval", f"ckpt={trained / 'model.ckpt'}", f"out={trained}"
    )
    assert contents(trained) == before
    (tmp_path / "thesis.tex").write_text("mine")
    assert "already holds thesis.tex" in refusal(capsys, *settings, f"out={tmp_path}")
    assert "is a file" in refusal(capsys, *settings, f"out={tmp_path / 'thesis.tex'}")


def test_a_sweep_skips_finished_jobs_and_gathers_into_a_table(colours, tmp_path, capsys):
    out = tmp_path / "sweep [a,b]"
    settings = (
        "train",
        "backbone=tiny",
        "data=table",
        f"data.root={colours}",
        "trainer.max_epochs=2",
    )
    sweep = *settings, "pooling=mean,max", "data.seed=0,1", f"out={out}", "--multirun"
    cli(*sweep)
    cli(*sweep)
    assert capsys.readouterr().out.count("Already finished") == 4
    assert "other than this sweep" in refusal(capsys, *sweep, "seed=3")
    for job, value in enumerate([0.5, 0.7, 0.25, 0.25]):
        (out / f"{job}/metrics.json").write_text(json.dumps({"temporal_map": value}))

    cli("table", out)
    assert capsys.readouterr().out.splitlines() == [
        "| pooling.part | runs | temporal_map |",
        "| --- | --- | --- |",
        "| mean | 2 | 0.6000 ± 0.1414 |",
        "| max | 2 | 0.2500 ± 0.0000 |",
    ]
    cli("table", out, "--format", "csv")
    assert list(csv.reader(capsys.readouterr().out.splitlines()))[1] == [
        "mean",
        "2",
        "0.6000",
        "0.1414",
    ]
    cli("table", out, "--format", "latex")
    assert r"pooling.part & runs & temporal\_map \\" in capsys.readouterr().out
