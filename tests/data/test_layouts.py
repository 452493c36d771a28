import shutil
from collections import Counter

import pytest

from vidrec import InputError
from vidrec.data.dataset import check_files, merge_copies, read_samples
from vidrec.data.samples import DataSettings, Span, concepts_of, targets_of
from vidrec.data.split import validation_folds
from vidrec.io.cache import Cache


def read(layout, root, **settings):
    return read_samples(DataSettings(layout=layout, root=root, **settings), Cache())


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def listing(samples, root):
    return {s.path.relative_to(root).as_posix(): (sorted(s.labels), s.split) for s in samples}


def from_text(folder, text, **settings):
    (folder / "t.csv").write_text(text, encoding="utf-8", newline="")
    return read("table", folder / "t.csv", **settings)


def test_folder(tmp_path, caplog):
    touch(tmp_path, "cat/a.MP4", "cat/b.jpg", "cat/walk/1.png", "cat/walk/2.png", "cat/x/y/c.avi")
    touch(tmp_path, "train/d.jpg", "Background/e.mov", "cat/._a.MP4", "cat/notes.txt", "README.md")
    assert listing(read("folder", tmp_path), tmp_path) == {
        **{f"cat/{name}": (["cat"], None) for name in ("a.MP4", "b.jpg", "walk", "x/y/c.avi")},
        "train/d.jpg": (["train"], None),
        "Background/e.mov": ([], None),
    }
    assert "notes.txt" in caplog.text
    assert "cat/walk/2.png" in listing(read("folder", tmp_path, frames=False), tmp_path)
    assert concepts_of(read("folder", tmp_path, background="cat")) == ["Background", "train"]
    with pytest.raises(InputError, match=r"Unknown data\.background 'none'.*cat"):
        read("folder", tmp_path, background="none")
    touch(tmp_path, "loose.mp4")
    with pytest.raises(InputError, match=r"outside any class folder: loose\.mp4"):
        read("folder", tmp_path)


def test_folder_with_splits(tmp_path):
    touch(tmp_path, "Train/cat/a.mp4", "valid/cat/b.mp4", "test/Cat/c.mp4")
    assert listing(read("folder", tmp_path), tmp_path) == {
        "Train/cat/a.mp4": (["cat"], "train"),
        "valid/cat/b.mp4": (["cat"], "val"),
        "test/Cat/c.mp4": (["cat"], "test"),
    }


CLEAN = """path,label,split,start,end
v/a.mp4,cat,train,1.5,62
v/a.mp4,dog,train,,
b.mp4,,test,,
c.mp4,cat,val,,
"""


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n,,,,\r\n\r\n"),
        "\ufeffMy clips, 2024\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("path,label", "Path,LABEL").replace("train", "Training"),
        CLEAN.replace("c.mp4,cat", "c.mp4,Cat"),
        CLEAN.replace("v/a.mp4,dog", ".\\v\\a.mp4,dog"),
        CLEAN.replace("1.5,62", "0:01.5,00:01:02"),
        CLEAN.replace(",,\n", "\n") + CLEAN,
    ],
)
def test_a_table_as_people_save_it(text, tmp_path):
    clean = from_text(tmp_path, CLEAN)
    assert listing(clean, tmp_path) == {
        "v/a.mp4": (["cat", "dog"], "train"),
        "b.mp4": ([], "test"),
        "c.mp4": (["cat"], "val"),
    }
    assert clean[-1].spans == (Span("cat", 1.5, 62),)
    assert from_text(tmp_path, text) == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,tag\na.mp4,cat", "data.columns.path=HEADER"),
        ("path,label\na.mp4,cat,dog", "line 2 has more cells"),
        ("path,label\na.mp4,cat\nb.mp4,cat;dog", "looks like several"),
        ("path,label\nb.mp4,cat|dog", "looks like several"),
        ("path,label\na.mp4,N/A", "data.background=n/a"),
        ("path,label\n,cat", "line 2 has no path"),
        ("path,label,label\na.mp4,cat,dog", "twice"),
        ("path,label,split\na.mp4,cat,train\na.mp4,dog,test", "more than one split"),
        ("path,label,split\na.mp4,cat,train\nb.mp4,dog,", "line 3"),
        ("path,label,split\na.mp4,cat,later", "not train, val or test"),
        ("path,label,start,end\na.mp4,cat,5,2", "not after start"),
        ("path,label,start,end\na.mp4,cat,5,", "not a time"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(text, cause, tmp_path):
    with pytest.raises(InputError, match=rf"t\.csv.*{cause}"):
        from_text(tmp_path, text)


def test_the_users_own_columns_and_groups(tmp_path):
    text = "File Name,Species,Camera\nn1/a.mp4,fox,A\nn1/b.mp4,none,B\nn2/c.mp4,fox,a"
    own = {"columns": {"path": "file name", "label": "Species"}, "background": "None"}
    samples = from_text(tmp_path, text, group="Camera", **own)
    assert [(sorted(s.labels), s.group) for s in samples] == [
        (["fox"], "a"),
        ([], "b"),
        (["fox"], "a"),
    ]
    assert [s.group for s in from_text(tmp_path, text, group=r"n(\d)/", **own)] == ["1", "1", "2"]
    with pytest.raises(InputError, match="neither a column nor"):
        from_text(tmp_path, text, group="site", **own)


def test_voc_ignores_a_class_that_is_only_difficult(tmp_path):
    year = tmp_path / "VOCdevkit/VOC2012"
    touch(year, "ImageSets/Main/val.txt", "Annotations/2007_000027.xml")
    (year / "ImageSets/Main/train.txt").write_text("2007_000027\n")
    objects = [("cat", 0), ("cat", 1), ("dog", 1)]
    inner = "".join(
        f"<object><name>{n}</name><difficult>{d}</difficult><part><name>head</name></part></object>"
        for n, d in objects
    )
    (year / "Annotations/2007_000027.xml").write_text(f"<annotation>{inner}</annotation>")
    samples = read("voc", tmp_path)
    assert samples[0].path.name == "2007_000027.jpg"
    assert targets_of(samples, ["cat", "dog", "head"]).tolist() == [[1, -1, 0]]


@pytest.mark.parametrize(
    ("layout", "folder", "fold", "concepts", "splits"),
    [
        ("voc", "voc", None, 20, {"train": 800, "test": 400}),
        ("hmdb", "jhmdb", 1, 21, {"train": 466, "test": 194}),
        ("hmdb", "layouts/hmdb51", 1, 4, {"train": 280, "test": 120}),
        ("ucf101", "layouts/ucf101", None, 101, {"train": 9537, "test": 3783}),
        ("ucf101", "layouts/ucf101", 2, 101, {"train": 9586, "test": 3734}),
        ("ucf101", "layouts/ucf101", 3, 101, {"train": 9624, "test": 3696}),
        ("kth", "layouts/kth", None, 6, {"train": 191, "val": 192, "test": 216}),
        ("folder", "faces", None, 2, {"train": 234, "test": 100}),
    ],
)
def test_published_data_sets(real, layout, folder, fold, concepts, splits):
    samples = read(layout, real / folder, fold=fold)
    assert Counter(sample.split for sample in samples) == splits
    assert len(concepts_of(samples)) == concepts
    assert folder == "layouts/hmdb51" or any(sample.path.exists() for sample in samples)


@pytest.mark.parametrize(("layout", "folder"), [("ucf101", "layouts/ucf101"), ("hmdb", "jhmdb")])
def test_no_recording_is_on_both_sides_of_a_validation_fold(real, layout, folder):
    samples = [sample for sample in read(layout, real / folder) if sample.split == "train"]
    folds = validation_folds(samples, 5, 0).tolist()
    sources = [s.path.name.rpartition(f"_{s.path.parent.name}_")[0] for s in samples]
    if layout == "ucf101":
        sources = [sample.path.name.rpartition("_c")[0] for sample in samples]
    assert len(set(zip(sources, folds, strict=True))) == len(set(sources)) < len(samples) / 2
    assert all(0.15 < folds.count(fold) / len(folds) < 0.25 for fold in range(5))


def test_kth_frames_become_seconds(real):
    spans = {s.path.name: s.spans for s in read("kth", real / "layouts/kth")}
    assert spans["person01_boxing_d1_uncomp.avi"] == (Span("boxing", 0, 14.4),)
    assert spans["person01_jogging_d1_uncomp.avi"][1] == Span("jogging", 119 / 25, 170 / 25)


def test_accents_spelled_as_macos_does_are_the_same_label(tmp_path):
    assert len(concepts_of(from_text(tmp_path, "path,label\na,caf\u00e9\nb,cafe\u0301"))) == 1


def test_a_file_in_two_class_folders_has_both_tags(colours, tmp_path):
    for name, source in [("red/a", "04"), ("blue/b", "04"), ("blue/c", "02")]:
        touch(tmp_path, f"{name}.mp4")
        shutil.copy(colours.parent / f"{source}.mp4", tmp_path / f"{name}.mp4")
    samples = merge_copies(check_files(read("folder", tmp_path), Cache())[0])
    assert [sorted(sample.labels) for sample in samples] == [["blue", "red"], ["blue"]]


def test_demo_data_is_never_written_into_the_users_folder(tmp_path):
    touch(tmp_path, "fox/a.mp4")
    with pytest.raises(InputError, match="data=folder"):
        read("generated", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["fox"]
