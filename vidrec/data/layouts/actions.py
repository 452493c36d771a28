"""Action data sets with official split lists: HMDB51 and J-HMDB, UCF101, KTH."""

import re
from pathlib import Path

from vidrec.data.layouts.boxes import with_boxes
from vidrec.data.samples import DataSettings, Sample, Span
from vidrec.data.sources import source_of
from vidrec.errors import BadFileError, InputError
from vidrec.io.files import children
from vidrec.io.tables import read_text

_KTH_RATE = 25


def read_hmdb(root: Path, settings: DataSettings) -> list[Sample]:
    """``<class>_test_split<fold>.txt``: a name and 1 (train), 2 (test) or 0 (in neither).

    The actor's boxes come from a ``boxes.csv`` in the root or beside the class folders.
    """
    ending = f"_test_split{settings.fold or 1}.txt"
    lists = {path.name.removesuffix(ending): path for path in _find(root, f"*{ending}")}
    videos = _video_folder(root, set(lists))
    samples = []
    for label, path in sorted(lists.items()):
        for number, line in _lines(path):
            match = re.fullmatch(r"(.+?)\s+([012])", line)
            if match is None:
                raise BadFileError(path, f"line {number} is not a name followed by 0, 1 or 2")
            if match[2] != "0":
                split = "train" if match[2] == "1" else "test"
                samples.append(_sample(videos / label / match[1], split))
    table = next((f / "boxes.csv" for f in (root, videos) if (f / "boxes.csv").is_file()), None)
    return with_boxes(samples, table) if table else samples


def read_ucf101(root: Path, settings: DataSettings) -> list[Sample]:
    """``trainlist0<fold>.txt`` and ``testlist0<fold>.txt``. The class is the folder's name."""
    listed = [
        (line.split()[0], split)
        for split in ("train", "test")
        for _, line in _lines(_find(root, f"{split}list{settings.fold or 1:02}.txt")[0])
    ]
    videos = _video_folder(root, {name.partition("/")[0] for name, _ in listed})
    return [_sample(videos / name, split) for name, split in listed]


def read_kth(root: Path, settings: DataSettings) -> list[Sample]:
    """``00sequences.txt``: the split by person, and the frames where each action shows."""
    path = _find(root, "00sequences.txt")[0]
    text = read_text(path)
    split_of = {
        int(person): split
        for heading, split in (("Training", "train"), ("Validation", "val"), ("Test", "test"))
        for people in re.findall(rf"^{heading}:(.*)", text, re.MULTILINE)
        for person in re.findall(r"\d+", people)
    }
    entries = re.findall(r"^(person(\d+)_([a-z]+)_d\d)\s+frames(.*)", text, re.MULTILINE)
    videos = _video_folder(root, {label for _, _, label, _ in entries})
    samples = []
    for name, person, label, ranges in entries:
        if int(person) not in split_of:
            raise BadFileError(path, f"person{person} is in no split")
        spans: list[Span] = []
        for first, last in re.findall(r"(\d+)\s*-\s*(\d+)", ranges):  # from 1, both included
            start, end = (int(first) - 1) / _KTH_RATE, int(last) / _KTH_RATE
            if spans and start <= spans[-1].end:  # one unbroken action, listed in pieces
                start = spans.pop().start
            spans.append(Span(label, start, end))
        video = videos / label / f"{name}_uncomp.avi"
        samples.append(_sample(video, split_of[int(person)], tuple(spans)))
    return samples


def _sample(path: Path, split: str, spans: tuple[Span, ...] = ()) -> Sample:
    label = path.parent.name
    return Sample(path, frozenset([label]), split, source_of(path, label), spans)


def _lines(path: Path) -> list[tuple[int, str]]:
    lines = enumerate(read_text(path).splitlines(), 1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def _find(root: Path, pattern: str) -> list[Path]:
    for depth in ("", "*/", "*/*/"):
        if found := sorted(p for p in root.glob(depth + pattern) if not p.name.startswith(".")):
            return found
    raise InputError(f"{root} holds no split list named {pattern}. Check data.root and data.fold.")


def _video_folder(root: Path, classes: set[str]) -> Path:
    """The root or the folder in it that holds most of the class folders."""
    candidates = [root, *(path for path in children(root) if path.is_dir())]
    return max(candidates, key=lambda folder: sum((folder / c).is_dir() for c in classes))
