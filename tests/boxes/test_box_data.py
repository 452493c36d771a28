from pathlib import Path

import pytest
import torch

from vidrec.data.annotations import annotate
from vidrec.data.dataset import read_samples
from vidrec.data.generated import generated_scenes, write_scenes
from vidrec.data.layouts.voc import is_of_2007
from vidrec.data.samples import Box, DataSettings, Sample, Span
from vidrec.data.scan import Sampling
from vidrec.errors import InputError
from vidrec.io.cache import Cache
from vidrec.jobs.annotated import Annotated
from vidrec.jobs.each import Item
from vidrec.jobs.examples import choose_frames

HEADER = "path,label,frame,x1,y1,x2,y2\n"


def read(root, layout="table", **settings):
    return read_samples(DataSettings(layout=layout, root=root, **settings), Cache())


def from_table(folder, text, **settings):
    (folder / "t.csv").write_text(text, encoding="utf-8")
    return read(folder / "t.csv", **settings)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (HEADER + "a.mp4,fox,3,1.5,2,30,40\na.mp4,,7,,,,\nb.jpg,fox,,0,0,9,8\nc.jpg,fox", {}),
        (
            "\ufeffMy boxes\r\n\r\nX1;Y1;X2;Y2;Frame;Label;Path\r\n"
            "1,5;2 px;30,0;4E1;3,0;Fox;a.mp4\r\n"
            ";;;;7;background;a.mp4\r\n0;0;9;8;0;fox;b.jpg\r\n0;0;9;8;;fox;b.jpg\r\n"
            "NA;NA;NA;NA;NA;fox;c.jpg",
            {},
        ),
        (
            "path,label,n,xmin,ymin,xmax,ymax\na.mp4,fox,3,1.5,2,30,40\na.mp4,,7\n"
            "b.jpg,fox,,0,0,9,8\nc.jpg,fox",
            {"frame": "n", "x1": "xmin", "y1": "ymin", "x2": "xmax", "y2": "ymax"},
        ),
    ],
)
def test_a_table_gives_boxes_however_it_is_saved(tmp_path, text, columns):
    a, b, c = from_table(tmp_path, text, columns=columns)
    assert (a.boxes, a.empty_frames, a.labels) == ((Box("fox", 3, 1.5, 2, 30, 40),), {7}, {"fox"})
    assert (b.boxes, c.boxes, c.labels) == ((Box("fox", 0, 0, 0, 9, 8),), (), {"fox"})


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.jpg,fox,0,50,60,20,30", "inverted"),
        ("a.jpg,fox,0,0.1,0.2,0.5,1", "in shares"),
        ("a.jpg,,0,1,2,30,40", "has no label"),
        ("a.jpg,fox,0,1,2,30,", "y2 is '', not a number"),
        ("a.jpg,fox,0,1,2,inf,9", "x2 is 'inf', not a number"),
        ('a.jpg,fox,0,1,2,"1,200",40', "decimals or thousands"),
        ("a.mp4,fox,,1,2,30,40", "needs a frame"),
        ("a.mp4,fox,1.5,1,2,30,40", "not a whole number"),
        ("a.mp4,fox,-1,1,2,30,40", "not a whole number"),
        ("a.mp4,,4\na.mp4,fox,4,1,2,30,40", "another gives it a box"),
    ],
)
def test_a_wrong_box_is_refused_by_its_line(tmp_path, row, cause):
    with pytest.raises(InputError, match=rf"t\.csv: line 2.*{cause}"):
        from_table(tmp_path, HEADER + row)


def test_a_frame_column_without_boxes_is_not_read(tmp_path):
    assert not from_table(tmp_path, "path,label,frame\na.mp4,,IMG_1")[0].empty_frames


def annotated(*boxes, labels="a", length=6, **others):
    sample = Sample(Path("v.mp4"), frozenset(labels), boxes=boxes, **others)
    times = torch.arange(length).double() / 10
    item = Item(sample.path, "v", "", length, 100, 200)
    return Annotated(sample, item, annotate(sample, "abc", times, (100, 200)), times, length / 10)


def test_a_label_is_known_where_it_has_a_box_or_is_absent():
    file = annotated(
        Box("a", 1, 0, 0, 9, 9),
        Box("b", 3, -1, 0, 203, 9),
        labels="ab",
        spans=(Span("b", 0.2, 0.5),),
        empty_frames=frozenset([4]),
    )
    truth, known = file.annotation
    assert known.T.int().tolist() == [[0, 1, 0, 0, 1, 0], [1, 1, 0, 1, 1, 1], [1] * 6]
    assert truth.boxes[1].tolist() == [0, 0, 200, 9]


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        (Box("a", 6, 0, 0, 9, 9), "frame 6 is annotated.* last is 5"),
        (Box("a", 0, 0, 0, 9, 110), "outside its 200×100"),
        (Box("a", 0, -20, 0, 9, 9), "outside"),
        (Box("a", 0, 200, 0, 201, 9), "outside"),
    ],
)
def test_a_box_beyond_the_video_is_refused(box, cause):
    with pytest.raises(InputError, match=rf"v\.mp4: .*{cause}"):
        annotated(box)


def test_training_frames_are_bounded_and_spread():
    def chosen(frames, most, **others):
        file = annotated(*(Box("a", n, 0, 0, 9, 9) for n in frames), length=100, **others)
        return choose_frames(file, Sampling(2, 4), most)

    assert chosen(range(100), 2) == [27, 77]
    assert len(chosen(range(100), 1000)) == 20
    assert {3, 40, 41, 90} <= set(chosen([3, 40, 41, 90], 1000))
    assert chosen([50], 2, empty_frames=frozenset([8])) == [8, 50]
    assert len(chosen([], 1000, labels="")) == 4
    assert chosen([], 1000, labels="abc") == []
    assert {40, 90} <= set(chosen([*range(20), 40, 90], 1000))
    assert 90 in chosen([*range(5), 90], 1000)


def test_every_label_of_a_video_gets_training_frames():
    def chosen(most, **tracks):
        boxes = [Box(label, n, 0, 0, 9, 9) for label, frames in tracks.items() for n in frames]
        return choose_frames(annotated(*boxes, labels="abc", length=100), Sampling(2, 4), most)

    assert chosen(3, a=range(100), b=[1]) == [1, 27, 77]
    assert chosen(1, a=range(100), b=[1]) == [1]
    assert chosen(1, a=[5], b=[1]) == [1, 5]
    assert len(chosen(10, a=range(100), b=range(100))) == 10


def voc(folder, corners):
    (folder / "ImageSets/Main").mkdir(parents=True)
    (folder / "ImageSets/Main/trainval.txt").write_text("1")
    (folder / "ImageSets/Main/test.txt").touch()
    tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
    part = "<part><name>head</name><bndbox><xmin>5</xmin></bndbox></part>"
    thing = f"<name>cat</name>{part}<difficult>1</difficult><bndbox>{box}</bndbox>"
    (folder / "Annotations").mkdir()
    (folder / "Annotations/1.xml").write_text(f"<annotation><object>{thing}</object></annotation>")
    return read(folder, "voc")[0]


def test_voc_boxes_are_converted_once(tmp_path):
    sample = voc(tmp_path / "VOC2012", (1, 45.5, 10, 60))
    assert sample.boxes == (Box("cat", 0, 0, 44.5, 10, 60, True),)
    assert not is_of_2007(sample)
    assert is_of_2007(voc(tmp_path / "VOC2007", (1, 1, 1, 1)))
    with pytest.raises(InputError, match=r"1\.xml: .* is not a box"):
        voc(tmp_path / "wrong", (30, 1, 10, 60))


def test_generated_data_has_the_scenes_boxes(tmp_path, monkeypatch):
    (scene,) = generated_scenes(1)
    write_scenes(tmp_path, [scene])
    monkeypatch.setattr("vidrec.data.dataset.generated_table", lambda *_: tmp_path / "labels.csv")
    (sample,) = read(None, "generated")
    box = sample.boxes[3]
    assert box[2:6] == scene.render(box.frame).boxes()[1]
    times = torch.arange(scene.length).double() / scene.fps
    assert (~annotate(sample, [box.label], times, scene.size).known).sum() <= 1


def test_the_real_data_sets_have_their_boxes(real):
    pictures, clips = read(real / "voc", "voc"), read(real / "jhmdb", "hmdb")
    assert all({box.label for box in s.boxes} == s.labels | s.ignored for s in pictures + clips)
    assert is_of_2007(pictures[0])
    assert sum(len(clip.boxes) for clip in clips) == 22712
