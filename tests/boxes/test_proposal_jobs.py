import shutil

import pytest

from tests.boxes.squares import square_frames
from tests.helpers import cli, metrics, refusal, table, write_pictures
from vidrec.io.writer import write_video

PLUGIN = """
import torch, vidrec

@vidrec.register("proposals", "halves")
class Halves:
    def __init__(self, count: int = 2, **others):
        self.count = count

    def __call__(self, picture):
        _, height, width = picture.shape
        return torch.tensor([[0, 0, width, height], [0, 0, width / 2, height]])[: self.count]
"""


@pytest.fixture
def halves(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "halves.py"
    path.write_text(PLUGIN)
    return "experiment=proposals", f"plugins={path}", "proposals.part=halves", "model.pixels=1728"


def test_the_figures_by_hand(halves, tmp_path):
    write_pictures(tmp_path, square_frames("red", 0, 3)[0])
    rows = "00000.png,a,0,0,48,72", "00000.png,a,0,0,12,72", "00001.png,b,0,0,96,54", "00002.png,b"
    (tmp_path / "t.csv").write_text("\n".join(["path,label,x1,y1,x2,y2", *rows]))
    data = "data=table", f"data.root={tmp_path / 't.csv'}"
    cli("eval", *halves, *data, f"out={tmp_path / 'a'}")
    expected = {"mabo": ((1 + 0.25) / 2 + 0.75) / 2, "recall": 2 / 3, "count": 2}
    assert metrics(tmp_path / "a") == pytest.approx(expected, abs=1e-5)
    cli("eval", *halves, *data, "+proposals.count=0", f"out={tmp_path / 'b'}")
    assert metrics(tmp_path / "b") == {"mabo": 0, "recall": 0, "count": 0}


def test_predict_lists_the_sampled_frames_in_the_sources_pixels(halves, tmp_path):
    frames = square_frames("red", 0, 30)[0]
    write_video(tmp_path / "in/clip.mp4", frames, 10)
    write_pictures(tmp_path / "in/stills", frames[:2])
    cli("predict", *halves, f"input={tmp_path / 'in'}", f"out={tmp_path / 'out'}")
    rows = [list(row.values())[1:] for row in table(tmp_path / "out/boxes.csv")]
    assert [int(row[0]) for row in rows[::2]] == [2, 7, 12, 17, 22, 27, 0, 0]
    assert rows[2:4] == [
        ["7", "0.7", "2", "object", "0.0", "0.0", "96.0", "72.0", "1.0"],
        ["7", "0.7", "3", "object", "0.0", "0.0", "48.0", "72.0", "0.5"],
    ]


def test_data_without_boxes_is_refused(colours, tmp_path, capsys):
    data = "data=table", f"data.root={colours}", f"out={tmp_path}"
    assert "has a box" in refusal(capsys, "eval", "experiment=proposals", *data)


def test_selective_search_covers_real_objects(real, tmp_path):
    source, year = real / "voc/VOCdevkit/VOC2007", tmp_path / "VOC2007"
    names = (source / "ImageSets/Main/test.txt").read_text().split()[:4]
    for name in names:
        for file in (f"JPEGImages/{name}.jpg", f"Annotations/{name}.xml"):
            (year / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / file, year / file)
    (year / "ImageSets/Main").mkdir(parents=True)
    (year / "ImageSets/Main/test.txt").write_text("\n".join(names))
    (year / "ImageSets/Main/trainval.txt").touch()
    cli("eval", "experiment=proposals", "data=voc", f"data.root={year}", f"out={tmp_path / 'out'}")
    assert metrics(tmp_path / "out")["mabo"] > 0.65
    assert 300 < metrics(tmp_path / "out")["count"] <= 2000
