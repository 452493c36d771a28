from pathlib import Path

import pytest
import torch

import vidrec
from tests.helpers import square_video

DATA = Path(__file__).parent / "data"


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def changed(trained, path, change):
    stored = torch.load(trained / "model.ckpt", weights_only=True)
    change(stored, stored["description"]["members"][0]["backbone"])
    torch.save(stored, path)
    return path


def test_a_pickled_object_is_refused_and_does_not_run(trained, tmp_path):
    path = changed(
        trained, tmp_path / "m.ckpt", lambda s, _: s.update(extra=Trap(tmp_path / "ran"))
    )
    with pytest.raises(vidrec.InputError, match="more than tensors and plain values"):
        vidrec.load(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"part": "trap.Trap"}, "Unknown backbone part"),
        ({"part": "trap:Trap"}, "Unknown backbone part"),
        ({"_target_": "trap.Trap"}, "Unknown setting"),
        ({"name": "local-dir:."}, "timm has no model"),
    ],
)
def test_a_checkpoint_cannot_name_code(trained, tmp_path, monkeypatch, settings, cause):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)

    def change(stored, backbone):
        stored["plugins"] = stored["description"]["plugins"] = ["trap"]
        backbone.update(settings)

    with pytest.raises(vidrec.InputError, match=cause):
        vidrec.load(changed(trained, tmp_path / "m.ckpt", change))
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_cannot_make_load_open_a_file(trained, tmp_path):
    (tmp_path / "weights.pth").write_text("opening this as weights would fail")
    weights = str(tmp_path / "weights.pth")
    path = changed(
        trained, tmp_path / "m.ckpt", lambda _, backbone: backbone.update(weights=weights)
    )
    assert vidrec.load(path).concepts == ["blue", "red"]


def test_what_is_no_checkpoint_is_refused_by_name(trained, tmp_path):
    (tmp_path / "cut.ckpt").write_bytes((trained / "model.ckpt").read_bytes()[:5000])
    (tmp_path / "empty.ckpt").touch()
    torch.save({"state_dict": {}}, tmp_path / "foreign.ckpt")
    changed(trained, tmp_path / "newer.ckpt", lambda stored, _: stored.update(vidrec=99))
    changed(trained, tmp_path / "partial.ckpt", lambda stored, _: stored["state"].pop("enter"))
    for name in ("cut", "empty", "foreign", "newer", "partial", "absent"):
        with pytest.raises(vidrec.InputError, match=rf"{name}\.ckpt: "):
            vidrec.load(tmp_path / f"{name}.ckpt")


def test_format_1_still_opens_and_finds_what_it_found(tmp_path):
    task = vidrec.load(DATA / "format-1.ckpt")
    found = task.predict(square_video(tmp_path / "v.mp4", [(0, 10, 30)], 100, 40), "32")
    (segment,) = found.segments
    assert (segment.label, segment.start, segment.end) == ("red", 1, 3)
    assert found.scores["blue"] < 0.1
    assert found.scores["red"] == pytest.approx(0.881, abs=0.02)


def test_format_1_of_fisher_vectors_and_of_boxes_still_finds_what_it_found(tmp_path):
    video = square_video(tmp_path / "v.mp4", [(0, 10, 30)], 100, 40)
    found = vidrec.load(DATA / "format-1-fisher.ckpt").predict(video, "32")
    assert [(s.label, s.start, s.end) for s in found.segments] == [("red", 1, 3)]
    assert found.scores["red"] == pytest.approx(0.892, abs=0.03)
    boxes = vidrec.load(DATA / "format-1-localize.ckpt").predict(video, "32").boxes
    best = max(boxes, key=lambda box: box.score)
    assert (best.label, best.frame) == ("red", 10)
    assert (best.x1, best.y1, best.x2, best.y2) == pytest.approx((1.2, 20.6, 23.6, 44), abs=2)
