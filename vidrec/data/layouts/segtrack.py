"""SegTrack, in the layout of version 1 or 2."""

from pathlib import Path

from vidrec.data.clips import Clip, pictures_in
from vidrec.data.layouts.roots import find_root
from vidrec.data.samples import DataSettings
from vidrec.errors import InputError
from vidrec.io.files import subfolders

_TRUTH_OF_VERSION_1 = "ground[-_]truth"  # the download spells it both ways


def read_segtrack(root: Path, settings: DataSettings) -> list[Clip]:
    for depth in ("*/", "*/*/"):
        if found := {path.parent: path for path in root.glob(depth + _TRUTH_OF_VERSION_1)}:
            folders = (f for f in subfolders(min(found).parent) if f in found or pictures_in(f))
            return [_clip(folder, found.get(folder, folder / "ground-truth")) for folder in folders]
    what = "SegTrack folder, with JPEGImages and GroundTruth, or with <sequence>/ground-truth"
    root = find_root(root, "GroundTruth", what)
    if not (root / "JPEGImages").is_dir():
        raise InputError(f"{root} holds GroundTruth, but no JPEGImages.")
    names = {f.name for part in ("JPEGImages", "GroundTruth") for f in subfolders(root / part)}
    return [_clip(root / "JPEGImages" / n, root / "GroundTruth" / n) for n in sorted(names)]


def _clip(folder: Path, truth: Path) -> Clip:
    frames = pictures_in(folder)
    objects = [f for f in subfolders(truth) if f.name.isdigit()] if truth.is_dir() else []
    masks = zip(*(_masks(frames, place) for place in objects or [truth]), strict=True)
    return Clip(folder.name, folder, frames, [list(each) for each in masks], soft_masks=True)


def _masks(frames: list[Path], folder: Path) -> list[Path]:
    """Each frame's mask: by name, or in order where masks are named otherwise, as in version 1."""
    masks = pictures_in(folder)
    by_stem = {mask.stem: mask for mask in masks}
    if len(masks) == len(frames) and not any(frame.stem in by_stem for frame in frames):
        return masks
    return [by_stem.get(frame.stem, folder / f"{frame.stem}.png") for frame in frames]
