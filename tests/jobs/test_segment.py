import pytest
import torch
from vos_benchmark.benchmark import VideoEvaluator

from tests.helpers import cli, metrics, table, write_pictures
from vidrec import VideoReader
from vidrec.data.scenes import moving_scene
from vidrec.io.masks import read_mask
from vidrec.io.writer import write_video
from vidrec.metrics import jaccard, mask_boxes


def masks_in(folder):
    return torch.stack([read_mask(path) for path in sorted(folder.iterdir())])


def test_a_video_is_segmented_shot_by_shot(tmp_path):
    truths = [moving_scene((0, 1)).render(number) for number in range(16)]
    still = torch.tensor([20, 30, 200], dtype=torch.uint8).view(3, 1, 1).expand(3, 192, 256)
    write_video(tmp_path / "clip.mp4", [still] * 12 + [truth.frame for truth in truths], 10)
    out = tmp_path / "out"
    cli("predict", "experiment=segment", f"input={tmp_path / 'clip.mp4'}", f"out={out}")
    masks, true = masks_in(out / "masks/clip"), torch.stack([t.masks[0] for t in truths])
    assert not masks[:12].any()
    assert jaccard(masks[12:], true).mean() > 0.6

    rows = table(out / "boxes.csv")
    assert ",".join(rows[0]) == "path,frame,time,tube,label,x1,y1,x2,y2,score"
    assert [int(row["frame"]) for row in rows] == masks.any((1, 2)).nonzero()[:, 0].tolist()
    row = next(row for row in rows if row["frame"] == "20")
    assert (row["path"], row["time"], row["tube"]) == (str(tmp_path / "clip.mp4"), "2.0", "1")
    box = [int(row[key]) for key in ("x1", "y1", "x2", "y2")]
    assert box == pytest.approx(mask_boxes(true[8]).tolist(), abs=15)

    overlay = VideoReader(out / "clip.mp4")
    assert (len(overlay), overlay.duration) == (28, pytest.approx(2.8))
    tinted = overlay[20][0].float() - truths[8].frame[0]
    assert tinted[masks[20]].mean() > 20 > 3 * tinted[~masks[20]].mean()


def test_a_picture_and_two_equal_frames_give_empty_masks(tmp_path):
    frame = moving_scene(0).render(0).frame[:, :75, :101]
    write_pictures(tmp_path / "in/one", [frame])
    write_pictures(tmp_path / "in/two", [frame, frame])
    cli("predict", "experiment=segment", f"input={tmp_path / 'in'}", f"out={tmp_path / 'out'}")
    for name, length in (("one", 1), ("two", 2)):
        assert torch.equal(
            masks_in(tmp_path / "out/masks" / name), torch.zeros(length, 75, 101) > 0
        )
    assert table(tmp_path / "out/boxes.csv") == []


def test_eval_gives_what_the_official_code_makes_of_its_masks(tmp_path):
    out = tmp_path / "out"
    data = f"data.root={tmp_path / 'data'}", "data.videos=3", "data.sequences=[scene01,scene02]"
    cli("eval", "experiment=segment", *data, f"out={out}")
    (truth,) = tmp_path.glob("data/*/Annotations/480p")
    rows = table(out / "sequences.csv")
    assert [row["sequence"] for row in rows] == ["scene01", "scene02"]
    for row in rows:
        name, j, f = VideoEvaluator(str(truth), str(out / "masks"))(row["sequence"])
        wrong = int((masks_in(truth / name) != masks_in(out / "masks" / name)).sum()) / 24
        figures = [float(row[key]) for key in ("j_mean", "f_mean", "wrong_pixels")]
        assert figures == pytest.approx([j[255] / 100, f[255] / 100, wrong], abs=1e-5)
    keys = "j_mean", "f_mean", "corloc", "wrong_pixels"
    means = {key: sum(float(row[key]) for row in rows) / 2 for key in keys}
    assert metrics(out) == pytest.approx(means, abs=1e-5)
    assert min(means["j_mean"], means["corloc"]) > 0.6


def test_a_sequence_of_one_frame_without_an_object(tmp_path):
    write_pictures(tmp_path / "data/JPEGImages/void", torch.zeros(1, 3, 40, 50, dtype=torch.uint8))
    write_pictures(tmp_path / "data/GroundTruth/void", torch.zeros(1, 40, 50, dtype=torch.bool))
    data = "data=segtrack", f"data.root={tmp_path / 'data'}"
    cli("eval", "experiment=segment", *data, f"out={tmp_path / 'out'}")
    assert metrics(tmp_path / "out") == {"j_mean": 1, "f_mean": 1, "wrong_pixels": 0}


def test_features_come_from_the_chosen_backbone(tmp_path):
    cli("eval", "experiment=segment_features", "backbone=tiny", "data.videos=1", f"out={tmp_path}")
    assert metrics(tmp_path)["j_mean"] > 0.5
    assert "name test_resnet" in (tmp_path / "report.html").read_text()
