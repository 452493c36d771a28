"""Middlebury's pairs of frames with true flow."""

import logging
from pathlib import Path

from vidrec.data.clips import Clip
from vidrec.data.layouts.roots import find_root
from vidrec.data.samples import DataSettings
from vidrec.errors import some
from vidrec.io.files import subfolders

log = logging.getLogger(__name__)
# Sequences of the official download whose flow has never been published.
_WITHOUT_TRUTH = ("Beanbags", "DogDance", "MiniCooper", "Walking")


def read_middlebury(root: Path, settings: DataSettings) -> list[Clip]:
    root = find_root(root, "other-gt-flow", "Middlebury folder, with other-data and other-gt-flow")
    present = [root / name for name in ("other-data", "other-data-gray") if (root / name).is_dir()]
    annotated = {folder.name for folder in subfolders(root / "other-gt-flow")}
    names = annotated | {folder.name for frames in present[:1] for folder in subfolders(frames)}
    if unpublished := names.intersection(_WITHOUT_TRUTH) - annotated:
        log.warning(f"Middlebury gives no true flow for {some(sorted(unpublished))}: left out.")
    frames = present[0].name if present else "other-data"
    return [middlebury_pair(root, name, frames) for name in sorted(names - unpublished)]


def middlebury_pair(root: Path, name: str, frames: str = "other-data") -> Clip:
    folder, truth = root / frames / name, root / "other-gt-flow" / name / "flow10.flo"
    return Clip(name, folder, [folder / "frame10.png", folder / "frame11.png"], [[truth]])
