"""``ROOT/<class>/*`` and ``ROOT/{train,val,test}/<class>/*``."""

import logging
from pathlib import Path

from vidrec.data.samples import SPLIT_NAMES, DataSettings, Sample
from vidrec.data.sources import source_of
from vidrec.errors import InputError, some
from vidrec.io.files import children, find_media, is_media

log = logging.getLogger(__name__)


def read_folder(root: Path, settings: DataSettings) -> list[Sample]:
    folders = _folders(root)
    # "train" may be a class too, but a split holds folders.
    splits = [
        folder
        for folder in folders
        if folder.name.casefold() in SPLIT_NAMES and any(p.is_dir() for p in children(folder))
    ]
    if not splits:
        return _read_classes(folders, None, settings)
    if strays := [f.name for f in folders if f not in splits and find_media(f, False)[0]]:
        raise InputError(
            f"{root} holds both split folders ({some(f.name for f in splits)}) and other folders "
            f"of media ({some(strays)}). Put each class inside train/, val/ or test/."
        )
    return [
        sample
        for split in splits
        for sample in _read_classes(_folders(split), SPLIT_NAMES[split.name.casefold()], settings)
    ]


def _folders(parent: Path) -> list[Path]:
    if not parent.is_dir():
        raise InputError(f"{parent} is not a folder. For a CSV file, use data=table.")
    entries = children(parent)
    if loose := [path.name for path in entries if is_media(path) and not path.is_dir()]:
        raise InputError(
            f"{parent} holds media outside any class folder: {some(loose)}. Move each into the "
            "folder of its class, or list them with their tags in a CSV file and use data=table."
        )
    return [path for path in entries if path.is_dir()]


def _read_classes(folders: list[Path], split: str | None, settings: DataSettings) -> list[Sample]:
    samples: list[Sample] = []
    others: list[Path] = []
    for folder in folders:
        media: list[Path] = []
        for path in children(folder):
            if path.is_dir():
                inner_media, inner_others = find_media(path, settings.frames)
                media += inner_media
                others += inner_others
            else:
                (media if is_media(path) else others).append(path)
        if not media:
            log.warning(f"{folder} holds no video or picture, so it is not a class.")
        label = folder.name
        samples += [Sample(p, frozenset([label]), split, source_of(p, label)) for p in media]
    if others:
        log.warning(f"Not videos or pictures by their names, so left out: {some(others)}.")
    return samples
