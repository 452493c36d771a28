"""Concepts from local descriptors, and their fusion with networks."""

import json
import shutil

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score
from sklearn.svm import LinearSVC

import vidrec
from tests.helpers import (
    CHECKOUT,
    ON_CPU,
    cli,
    metrics,
    python,
    refusal,
    scores,
    table,
    textured_frames,
    write_pictures,
)
from vidrec.data.scan import Sampling
from vidrec.errors import BadFileError
from vidrec.features.backbone import Network
from vidrec.io.files import fingerprint
from vidrec.tasks import extraction
from vidrec.tasks.encoded import EncodedBackbone

SMALL = ["encoder.words=8", "model.encoding.size=[48,64]", "model.encoding.samples=4000"]
SMALL += ["model.encoding.pca=16", "trainer.precision=32"]
ENCODED = {
    "part": "encoded",
    "descriptors": [{"part": "sift"}],
    "encoder": {"part": "average"},
    "pca": None,
    "size": [48, 64],
}


def arguments(data, out, *overrides, experiment="concepts_fisher"):
    layout = "folder" if data.is_dir() else "table"
    where = f"data={layout}", f"data.root={data}", f"out={out}"
    return f"experiment={experiment}", *where, *SMALL, *overrides


def train(data, out, *overrides, **options):
    cli("train", *arguments(data, out, *overrides, **options))
    return out


def vectors(paths, network, sampling, **options):
    return list(
        extraction.extract(paths, [network], sampling, torch.float32, lambda v: v[0], **options)
    )


@pytest.fixture(scope="module", autouse=True)
def _small_batches():
    """Or most of the time would go on the padding of batches."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extraction, "_LARGEST_BATCH", 8)
        yield


@pytest.fixture(scope="module")
def fisher(colours, tmp_path_factory):
    return train(colours, tmp_path_factory.mktemp("fisher"))


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    """Pictures of texture with upright or level stripes."""
    root = tmp_path_factory.mktemp("stripes")
    waves = {"upright": torch.arange(64.0).sin(), "level": torch.arange(48.0).sin()[:, None]}
    for seed, (name, wave) in enumerate(waves.items()):
        texture = textured_frames([(9 * n - 60, 60 - 7 * n) for n in range(13)], (48, 64), seed)
        write_pictures(root / name, texture // 2 + (40 * (1 + wave)).byte(), name + "-{}.png")
    return root


def test_tags_alone_give_scores_and_times(colours, fisher):
    assert metrics(fisher)["map"] == 1
    assert json.loads((fisher / "validation.json").read_text())["temporal_map"] > 0.8
    truth, found = (
        {(row["path"][-6:], row["label"], row["start"], row["end"]) for row in table(path)}
        for path in (colours, fisher / "segments.csv")
    )
    assert {label for _, label, *_ in found} == {"red", "blue"}
    assert found <= truth


def test_a_head_is_liblinears_on_the_mean_vectors_outside_its_fold(colours, tmp_path):
    run = train(colours, tmp_path, "model.svm.costs=[3]")
    task = vidrec.load(run / "model.ckpt")
    (member,) = task.members
    rows = [row for row in table(run / "split.csv") if row["split"] == "train"]
    paths = sorted({colours.parent / row["path"] for row in rows})
    means = torch.stack([v.rows.mean(0) for v in vectors(paths, member.network, task.sampling)])
    is_red = np.array(
        [any(r["path"] == str(p) and r["label"] == "red" for r in rows) for p in paths]
    )
    learns = np.array([member.folds[fingerprint(path)] != 2 for path in paths])
    assert 0 < learns.sum() < len(paths)
    scaled = (means / means.square().sum(1).mean().sqrt()).double().numpy()
    peer = LinearSVC(C=3, tol=1e-8, max_iter=10**5).fit(scaled[learns], is_red[learns])
    ours = member(means, 2)[:, task.concepts.index("red")]
    np.testing.assert_allclose(ours, peer.decision_function(scaled), atol=5e-3)


def test_a_checkpoint_alone_repeats_the_scores(colours, fisher, tmp_path):
    ckpt, fresh = f"ckpt={fisher / 'model.ckpt'}", f"cache.dir={tmp_path / 'cache'}"
    cli("eval", ckpt, "data=table", f"data.root={colours}", fresh, f"out={tmp_path / 'eval'}")
    torch.testing.assert_close(scores(tmp_path / "eval"), scores(fisher))
    # Logits and not vectors: a video's would be several times this.
    assert max(f.stat().st_size for f in (tmp_path / "cache").glob("features/*")) < 6 * 1024 * 4
    first = table(fisher / "scores.csv")[0]
    cli("predict", ckpt, f"input={first['path']}", f"out={tmp_path / 'predict'}")
    torch.testing.assert_close(scores(tmp_path / "predict"), scores(fisher)[:2])


def test_a_second_run_describes_nothing_again(colours, fisher, tmp_path, monkeypatch):
    monkeypatch.delattr(EncodedBackbone, "forward")
    monkeypatch.delattr(EncodedBackbone, "draw")
    assert torch.equal(scores(train(colours, tmp_path)), scores(fisher))


def test_a_cache_that_is_too_small_changes_nothing(stripes, tmp_path):
    tight = f"cache.dir={tmp_path / 'cache'}", "cache.limit_gb=5e-5"
    whole = train(stripes, tmp_path / "whole")
    torch.testing.assert_close(scores(train(stripes, tmp_path / "tight", *tight)), scores(whole))


def test_two_processes_equal_one(stripes, tmp_path):
    train(stripes, tmp_path / "one")
    two = "trainer.devices=2", f"cache.dir={tmp_path / 'cache'}", ON_CPU
    result = python(CHECKOUT / "train.py", *arguments(stripes, tmp_path / "two", *two))
    assert result.returncode == 0, result.stderr
    one, two = (torch.load(tmp_path / run / "model.ckpt")["state"] for run in ("one", "two"))
    torch.testing.assert_close(two, one, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        # One word: offsets from words that each belong to one class would average to nothing.
        (
            ["encoder=vlad", "encoder.words=1", "descriptor=c_sift", "model.svm.loss=hinge"],
            "vlad_c_sift",
        ),
        (["encoder=bow", "model.svm.kernel=intersection", "descriptor=sift"], "bow_sift"),
        (
            [
                *("encoder=bow", "model.svm.kernel=exp_chi2"),
                *("descriptor=sift", "+descriptor@descriptors.second=c_sift"),
            ],
            "bow_sift_c_sift",
        ),
        (
            ["descriptor=cnn", "backbone=tiny", "descriptor.size=128", "encoder.words=1"],
            "fisher_test_resnet",
        ),
    ],
)
def test_parts_swap_and_survive_a_checkpoint(stripes, tmp_path, overrides, name):
    run = train(stripes, tmp_path, *overrides)
    assert metrics(run)["map"] == 1
    task, first = vidrec.load(run / "model.ckpt"), table(run / "scores.csv")[0]
    assert task.member_names == [name]
    again = task.predict(first["path"], "32").scores[first["label"]]
    assert again == pytest.approx(float(first["score"]), abs=1e-4)


def test_a_checkpoint_cannot_make_a_descriptor_read_a_file(tmp_path):
    inner = {"part": "timm", "name": "test_resnet.r160_in1k", "weights": None}
    spec = {**ENCODED, "descriptors": [{"part": "maps", "backbone": inner, "size": 64}]}
    description = Network(spec).describe()
    description["backbone"]["descriptors"][0]["backbone"]["weights"] = str(tmp_path / "absent")
    assert "absent" not in repr(Network.rebuild(description).describe())


def test_a_fusion_shows_each_part_as_it_scores_alone(colours, fisher, trained, tmp_path):
    networks = "backbone=tiny", "backbone@backbones.second=tiny", "backbones.third=null"
    run = train(
        colours, tmp_path / "a", *networks, "trainer.max_epochs=1", experiment="concepts_fusion"
    )
    task = vidrec.load(run / "model.ckpt")
    assert task.member_names[:2] == ["test_resnet", "test_resnet_2"]
    assert task.member_names[2].startswith("fisher")
    assert (task.weights > 0).all()
    assert metrics(run).keys() >= {f"map_{name}" for name in task.member_names}
    page = (run / "report.html").read_text().partition('id="parts"')[2].partition("</table>")[0]
    assert all(name in page for name in task.member_names)

    # Tags that are partly wrong, so that the parts' figures differ.
    paths = sorted(colours.parent.glob("*.mp4"))[:20]
    is_red = [number % 3 == 0 for number in range(len(paths))]
    lines = [f"{path},{'red' * red},test" for path, red in zip(paths, is_red, strict=True)]
    (tmp_path / "t.csv").write_text("\n".join(["path,label,split", *lines]))
    data = "data=table", f"data.root={tmp_path / 't.csv'}", "trainer.precision=32"
    members = f"model.members=[{trained / 'model.ckpt'},{fisher / 'model.ckpt'}]"
    train(colours, tmp_path / "b", members, experiment="concepts_fusion")
    cli("eval", f"ckpt={tmp_path / 'b/model.ckpt'}", *data, f"out={tmp_path / 'eval'}")
    for part in (trained, fisher):
        alone = vidrec.load(part / "model.ckpt")
        red = [found.scores["red"] for found in alone.predict_all(paths, "32")]
        reported = metrics(tmp_path / "eval")[f"map_{alone.member_names[0]}"]
        assert reported == pytest.approx(average_precision_score(is_red, red), abs=1e-5)


@pytest.mark.parametrize("batch", [1, 4, 64])
def test_a_files_mean_is_the_mean_of_its_frames(colours, stripes, tmp_path, monkeypatch, batch):
    monkeypatch.setattr(extraction, "_LARGEST_BATCH", batch)
    (tmp_path / "bad.mp4").write_text("no video")
    paths = [colours.parent / "00.mp4", tmp_path / "bad.mp4", stripes / "level/level-0.png"]
    paths += [colours.parent / "02.mp4", colours.parent / "04.mp4"]
    each, means = (vectors(paths, Network(ENCODED), Sampling(3), mean=m) for m in (False, True))
    assert isinstance(means.pop(1), BadFileError)
    for frames, mean in zip(each[:1] + each[2:], means, strict=True):
        torch.testing.assert_close(mean.rows, frames.rows.mean(0, keepdim=True))


@pytest.mark.parametrize("mirror", [False, True])
def test_only_mirroring_makes_left_and_right_one(mirror):
    network, clips = Network({**ENCODED, "mirror": mirror}), textured_frames([(0, 0)], (48, 64))
    assert torch.allclose(network(clips[None]), network(clips[None].flip(-1)), atol=1e-5) == mirror


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["model.svm.kernel=chi2"], "add encoder=bow"),
        (["model.frozen=false"], "this experiment has none"),
        (["model.encoding.size=16"], "too few for 8 words"),
        (["encoder=bow", "model.svm.kernel=chi2", "model.svm.memory_gb=1e-6"], "memory_gb"),
    ],
)
def test_refusals_say_what_to_change(stripes, tmp_path, capsys, overrides, expected):
    assert expected in refusal(capsys, "train", *arguments(stripes, tmp_path, *overrides))


def test_a_damaged_training_picture_is_named_or_skipped(stripes, tmp_path, capsys):
    root = shutil.copytree(stripes, tmp_path / "data")
    for damaged in sorted(root.glob("level/*"))[:4]:
        damaged.write_bytes(damaged.read_bytes()[:900])
    assert "level-" in refusal(capsys, "train", *arguments(root, tmp_path / "a"))
    assert metrics(train(root, tmp_path / "b", "data.skip_bad=true"))["skipped_files"] == 4
