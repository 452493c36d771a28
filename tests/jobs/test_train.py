import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
import yaml

import vidrec
from tests.helpers import CHECKOUT, cli, metrics, refusal, scores, square_video, table
from vidrec import parts

TUNE = ["model.frozen=false", "trainer.max_epochs=8", "model.finetune.lr=1e-3"]


def train(colours, out, *overrides):
    cli("train", "backbone=tiny", "data=table", f"data.root={colours}", f"out={out}", *overrides)
    return out


def state(run):
    return torch.load(run / "model.ckpt", weights_only=True)["state"]


def rewritten(colours, path, change):
    """A copy of the table elsewhere, with each row changed, or dropped if that gives None."""
    rows = [change({**row, "path": str(colours.parent / row["path"])}) for row in table(colours)]
    rows = [row for row in rows if row]
    path.write_text("\n".join(",".join(line) for line in [rows[0], *(r.values() for r in rows)]))
    return path


def test_tags_alone_give_times(trained):
    assert metrics(trained) == {"map": 1, "temporal_map": 1, "false_alarms": 0}
    assert json.loads((trained / "validation.json").read_text())["temporal_map"] > 0.9
    assert "train_loss" in table(trained / "logs/version_0/metrics.csv")[0]
    assert not (trained / "resume").exists()


def test_times_and_test_labels_do_not_touch_the_model(colours, trained, tmp_path):
    split = {row["path"]: row["split"] for row in table(trained / "split.csv")}

    def change(row):
        label = "red" if split[row["path"]] == "test" else row["label"]
        return {"path": row["path"], "label": label, "split": split[row["path"]]}

    out = train(rewritten(colours, tmp_path / "t.csv", change), tmp_path / "out")
    torch.testing.assert_close(state(out), state(trained), rtol=0, atol=0)


def test_a_run_repeats_from_its_config_and_the_seed_matters(trained, tmp_path):
    cli("train", "--config", trained / "config.yaml", f"out={tmp_path / 'same'}")
    cli("train", "--config", trained / "config.yaml", "seed=1", f"out={tmp_path / 'other'}")
    assert torch.equal(scores(tmp_path / "same"), scores(trained))
    assert not torch.equal(scores(tmp_path / "other"), scores(trained))


@pytest.mark.parametrize("overrides", [["pooling=max", "fusion=video"], ["pooling=mean"]])
def test_other_poolings_learn(colours, trained, tmp_path, overrides):
    out = train(colours, tmp_path, "logger=tensorboard", *overrides)
    assert metrics(out)["map"] > 0.9
    assert not torch.equal(scores(out), scores(trained))
    assert list(out.glob("logs/version_0/events.out.tfevents*"))


def test_fine_tuning_changes_the_network_alike_with_both_readers(colours, trained, tmp_path):
    pytest.importorskip("decord")
    first = train(colours, tmp_path / "decord", *TUNE)
    second = train(colours, tmp_path / "pyav", *TUNE, "reader=pyav", "trainer.workers=1")
    torch.testing.assert_close(state(first), state(second))
    key = "members.0.network.backbone.model.conv1.0.weight"
    assert not torch.equal(state(first)[key], state(trained)[key])
    assert metrics(first)["map"] > 0.9
    losses = [
        float(r["val_loss"]) for r in table(first / "logs/version_0/metrics.csv") if r["val_loss"]
    ]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("tuned", [False, True])
def test_on_each_device(colours, tmp_path, device, tuned):
    on = f"trainer.accelerator={device.type}"
    out = train(
        colours, tmp_path / "train", on, *["reader=pyav"] * (not find_spec("decord")), *TUNE * tuned
    )
    assert metrics(out)["map"] > 0.9
    video = colours.parent / "04.mp4"
    here, on_cpu = (
        vidrec.load(out / "model.ckpt", d).predict(video, "32") for d in (device, "cpu")
    )
    assert here.scores == pytest.approx(on_cpu.scores, abs=0.02)
    assert min(here.scores.values()) > 0.5


@pytest.mark.parametrize("tuned", [False, True])
def test_a_backbone_of_clips(colours, tmp_path, tuned):
    settings = ["backbone.weights=null", "backbone.size=[16,16]", "backbone.clip_length=2"]
    settings += ["model.frozen=false", "trainer.max_epochs=2", "model.finetune.lr=1e-6"] * tuned
    data = "data=table", f"data.root={colours}", "reader=pyav"
    cli("train", "backbone=r3d_18", *data, *settings, f"out={tmp_path}")
    assert metrics(tmp_path)["map"] > 0.8
    assert len(vidrec.load(tmp_path / "model.ckpt").predict(colours.parent / "00.mp4").numbers) == 6


def test_late_fusion_trusts_the_member_that_validates_well(colours, trained, tmp_path):
    shuffled = iter(["red", "blue", "", "blue", "", "red", ""] * 9)
    tested = {row["path"] for row in table(trained / "split.csv") if row["split"] == "test"}

    def scramble(row):
        split = "test" if row["path"] in tested else "train"
        return {"path": row["path"], "label": next(shuffled), "split": split}

    noise = train(rewritten(colours, tmp_path / "t.csv", scramble), tmp_path / "a,b", "seed=1")
    members = f"model.members=[{noise / 'model.ckpt'},{trained / 'model.ckpt'}]"
    fused = train(colours, tmp_path / "fused", members)
    shutil.rmtree(noise)
    weights = vidrec.load(fused / "model.ckpt").shares
    assert weights.sum().item() == pytest.approx(1)
    assert weights[1] > 0.55
    assert metrics(fused)["map"] == 1
    alone = train(
        colours, tmp_path / "alone", f"model.members={trained / 'model.ckpt'}", "data.seed=1"
    )
    assert torch.equal(scores(alone), scores(trained))  # so its held-out scores were recovered


def test_an_edited_plugin_has_its_features_recomputed(colours, tmp_path, capsys):
    folder = shutil.copytree(CHECKOUT / "examples/plugin", tmp_path / "my plug-in")
    plugin, cache = folder / "colour_grid.py", tmp_path / "cache"

    def run(name, *overrides):
        cli(
            *("train", "backbone=colour_grid", "data=table", f"data.root={colours}", *overrides),
            *("--config-dir", folder / "configs", f"plugins={plugin}", f"cache.dir={cache}"),
            f"out={tmp_path / name}",
        )
        return scores(tmp_path / name), len(list(cache.glob("features/*")))

    first, again = run("first"), run("again", "pooling=max")
    assert first[1] == again[1] == 43
    assert "colour_grid:" not in capsys.readouterr().err.rpartition("Checking files")[2]
    plugin.write_text(plugin.read_text().replace("adaptive_avg", "adaptive_max"))
    edited = run("edited")
    assert edited[1] == 86
    assert not torch.equal(edited[0], first[0])


def test_all_bad_files_are_listed_before_training(colours, tmp_path, capsys):
    data = shutil.copytree(colours.parent, tmp_path / "data")
    (data / "00.mp4").write_bytes(b"")
    (data / "01.mp4").write_bytes((data / "01.mp4").read_bytes()[:900])
    (data / "02.mp4").write_text("not a video")
    (data / "03.mp4").unlink()
    settings = "backbone=tiny", "data=table", f"data.root={data}", f"out={tmp_path / 'out'}"
    message = refusal(capsys, "train", *settings)
    assert all(f"0{number}.mp4: " in message for number in range(4))
    assert not (tmp_path / "out").exists()
    cli("train", *settings, "data.skip_bad=true")
    assert (
        metrics(tmp_path / "out")["skipped_files"]
        == len(table(tmp_path / "out/bad_files.csv"))
        == 4
    )


def test_one_concept_needs_negatives(tmp_path, capsys):
    for number in range(5):
        square_video(tmp_path / f"data/red/{number}.mp4", [(0, 0, 10)], number, 10)
    settings = (
        "backbone=tiny",
        "data=folder",
        f"data.root={tmp_path / 'data'}",
        f"out={tmp_path / 'out'}",
    )
    assert "Add videos without it" in refusal(capsys, "train", *settings)
    for number in range(5):
        square_video(tmp_path / f"data/background/{number}.mp4", [], number, 10)
    cli("train", *settings)
    assert metrics(tmp_path / "out") == {"map": 1, "accuracy": 1, "false_alarms": 0}


def test_evaluation_finds_the_test_split_again_and_takes_in_new_files(colours, trained, tmp_path):
    ckpt = f"ckpt={trained / 'model.ckpt'}"
    data = shutil.copytree(colours.parent, tmp_path / "moved")
    cli("eval", ckpt, "data=table", f"data.root={data}", f"out={tmp_path / 'same'}")
    assert metrics(tmp_path / "same") == metrics(trained)
    assert torch.equal(scores(tmp_path / "same"), scores(trained))

    square_video(data / "new.mp4", [(0, 5, 20)], 99)
    (data / "labels.csv").write_text(colours.read_text() + "\nnew.mp4,RED,,")
    cli("eval", ckpt, "data=table", f"data.root={data}", f"out={tmp_path / 'grown'}")
    assert torch.equal(scores(tmp_path / "grown")[:-2], scores(trained))
    assert metrics(tmp_path / "grown") == metrics(trained)


def test_evaluating_on_training_files_says_so(colours, trained, tmp_path):
    (tmp_path / "qrels").write_text("red 0 00 1 1\nred 0 01 1 0\nred 0 05 1 -1\nred 0 gone 1 1\n")
    settings = "data=table", f"data.root={colours}", f"data.judgements={tmp_path / 'qrels'}"
    cli(
        "eval",
        f"ckpt={trained / 'model.ckpt'}",
        *settings,
        "data.subset=all",
        f"out={tmp_path / 'out'}",
    )
    assert "of these 43 files were used in training" in (tmp_path / "out/report.html").read_text()
    assert 0 < metrics(tmp_path / "out")["inferred_ap"] <= 0.5


def test_evaluation_keeps_to_the_fold_that_was_trained_on(colours, tmp_path):
    for label, first in (("red", 0), ("blue", 2)):
        names = [f"{number:02}.mp4" for number in range(first, 40, 5)]
        (tmp_path / label).mkdir()
        for name in names:
            shutil.copy(colours.parent / name, tmp_path / label)
        for fold in (1, 2):
            lines = [f"{name} {1 + (place // 2 == fold)} \r\n" for place, name in enumerate(names)]
            (tmp_path / f"{label}_test_split{fold}.txt").write_text("".join(lines))
    data = "data=hmdb51", f"data.root={tmp_path}"
    cli("train", "backbone=tiny", *data, "data.fold=2", f"out={tmp_path / 'train'}")
    cli("eval", f"ckpt={tmp_path / 'train/model.ckpt'}", *data, f"out={tmp_path / 'eval'}")
    assert table(tmp_path / "eval/scores.csv") == table(tmp_path / "train/scores.csv")
    assert yaml.safe_load((tmp_path / "train/config.yaml").read_text())["data"]["fold"] == 2


def test_real_pictures_with_a_pretrained_network(real, tmp_path):
    cli(
        "train",
        "backbone=resnet18",
        "data=folder",
        f"data.root={real / 'faces'}",
        f"out={tmp_path}",
    )
    assert metrics(tmp_path)["map"] > 0.9
    assert not (tmp_path / "segments.csv").exists()


def test_a_forgotten_tag_is_named_and_silences_nothing(colours, trained, tmp_path, capsys):
    split = {row["path"]: row["split"] for row in table(trained / "split.csv")}
    forgotten = next(p for p in split if split[p] == "train" and int(p[-6:-4]) % 5 == 0)

    def change(row):
        return {
            **row,
            "split": split[row["path"]],
            "label": "" if row["path"] == forgotten else row["label"],
        }

    out = train(rewritten(colours, tmp_path / "t.csv", change), tmp_path / "out")
    assert metrics(out)["temporal_map"] == 1
    assert f"Is one missing? {forgotten}" in capsys.readouterr().err


def test_editing_a_module_that_a_plugin_imports_changes_its_digest(tmp_path):
    (tmp_path / "plugin_helper.py").write_text("GAIN = 1")
    source = (CHECKOUT / "examples/plugin/colour_grid.py").read_text()
    (tmp_path / "plugin.py").write_text(f"{source}\nimport plugin_helper\n")
    parts.import_plugins([str(tmp_path / "plugin.py")])
    before = parts.source_digest(parts.lookup("backbone", "colour_grid"))
    (tmp_path / "plugin_helper.py").write_text("GAIN = 2")
    assert parts.source_digest(parts.lookup("backbone", "colour_grid")) != before


def test_a_slurm_allocation_without_srun_is_one_process(colours, tmp_path, monkeypatch):
    for name, value in {"NTASKS": 2, "NTASKS_PER_NODE": 2, "NNODES": 1, "PROCID": 0}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert metrics(train(colours, tmp_path))["map"] == 1


@pytest.mark.parametrize(("edited", "matters"), [("grouping.py", True), ("sift.py", False)])
def test_a_parts_digest_follows_just_the_modules_that_it_uses(edited, matters, monkeypatch):
    search, read = parts.lookup("proposals", "selective_search"), Path.read_bytes
    before = parts.source_digest(search)
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * (path.name == edited))
    assert (parts.source_digest(search) != before) == matters
