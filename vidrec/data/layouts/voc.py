"""PASCAL VOC, as pictures tagged with the classes of their objects."""

from pathlib import Path
from xml.etree import ElementTree

from vidrec.data.layouts.roots import find_root
from vidrec.data.samples import DataSettings, Sample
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


def _sample(year: Path, picture: str, split: str) -> Sample:
    annotation = year / "Annotations" / f"{picture}.xml"
    try:
        objects = ElementTree.parse(annotation).findall("object")
    except (OSError, ElementTree.ParseError) as error:
        raise BadFileError(annotation, getattr(error, "strerror", None) or str(error)) from None
    clear: set[str] = set()
    difficult: set[str] = set()
    for item in objects:
        is_difficult = item.findtext("difficult", "0").strip() == "1"
        (difficult if is_difficult else clear).add(item.findtext("name", "").strip())
    path = year / "JPEGImages" / f"{picture}.jpg"
    # VOC's rule: a class that shows only in difficult objects counts neither way.
    return Sample(path, frozenset(clear), split, ignored=frozenset(difficult - clear))
