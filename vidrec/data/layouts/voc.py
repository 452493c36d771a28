"""PASCAL VOC, as pictures with the classes and the boxes of their objects."""

from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from vidrec.data.layouts.roots import find_root
from vidrec.data.samples import Box, DataSettings, Sample
from vidrec.errors import BadFileError
from vidrec.io.tables import read_text


def read_voc(root: Path, settings: DataSettings) -> list[Sample]:
    year = find_root(root, "ImageSets", "VOC folder, with ImageSets, Annotations and JPEGImages")
    lists = year / "ImageSets" / "Main"
    # From 2008 on the test annotations are not public, and the custom is to test on val.
    has_test = (lists / "test.txt").exists() or not (lists / "val.txt").exists()
    names = ("trainval", "test") if has_test else ("train", "val")
    return [
        _sample(year, picture, split)
        for split, name in zip(("train", "test"), names, strict=True)
        for picture in read_text(lists / f"{name}.txt").split()
    ]


def is_of_2007(sample: Sample) -> bool:
    """Whether a sample of `read_voc` is from the year whose AP is a mean at eleven points."""
    year = sample.path.parents[1]
    folder = _parse(year / "Annotations" / f"{sample.path.stem}.xml").findtext("folder", "")
    return "VOC2007" in (year.name, folder.strip())


def _parse(annotation: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(annotation).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise BadFileError(annotation, getattr(error, "strerror", None) or str(error)) from None


def _sample(year: Path, picture: str, split: str) -> Sample:
    annotation = year / "Annotations" / f"{picture}.xml"
    boxes = []
    clear: set[str] = set()
    difficult: set[str] = set()
    for item in _parse(annotation).findall("object"):
        is_difficult = item.findtext("difficult", "0").strip() == "1"
        label = item.findtext("name", "").strip()
        (difficult if is_difficult else clear).add(label)
        if (corners := item.find("bndbox")) is not None:
            boxes.append(Box(label, 0, *_corners(annotation, corners), is_difficult))
    path = year / "JPEGImages" / f"{picture}.jpg"
    # VOC's rule: a class that shows only in difficult objects counts neither way.
    ignored = frozenset(difficult - clear)
    return Sample(path, frozenset(clear), split, ignored=ignored, boxes=tuple(boxes))


def _corners(annotation: Path, box: ElementTree.Element) -> tuple[float, float, float, float]:
    texts = [box.findtext(name, "").strip() for name in ("xmin", "ymin", "xmax", "ymax")]
    with suppress(ValueError):
        left, top, right, bottom = map(float, texts)
        if left <= right and top <= bottom:
            return left - 1, top - 1, right, bottom  # VOC counts from 1, and includes both ends
    raise BadFileError(annotation, f"xmin, ymin, xmax, ymax = {', '.join(texts)} is not a box")
