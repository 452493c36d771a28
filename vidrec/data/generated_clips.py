"""Generated scenes with their exact flow or masks, in the layouts of Middlebury and DAVIS."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image
from torch import Tensor

from vidrec.data.generated import made_once
from vidrec.data.layouts.middlebury import middlebury_pair
from vidrec.data.scenes import Scene, moving_scene
from vidrec.io.files import atomic, write_text
from vidrec.io.flo import write_flo
from vidrec.io.masks import write_mask
from vidrec.io.progress import progress


def generated_clips(parent: Path, truth: str, count: int, seed: int = 0) -> tuple[str, Path]:
    """The layout and the root of a data set in a folder under ``parent``, made if not there."""
    layout, write = ("middlebury", _write_pairs) if truth == "flow" else ("davis", _write_shots)
    scenes = [moving_scene((seed, number)) for number in range(count)]
    return layout, made_once(parent, f"{truth}-{count}-{seed}", lambda root: write(root, scenes))


def _write_pairs(root: Path, scenes: Sequence[Scene]) -> None:
    for place, scene in enumerate(scenes):
        clip = middlebury_pair(root, f"scene{place:02}")
        first, second = scene.render(0), scene.render(1)
        _write_frame(clip.frames[0], first.frame)
        _write_frame(clip.frames[1], second.frame)
        write_flo(clip.truth[0][0], first.flow)


def _write_shots(root: Path, scenes: Sequence[Scene]) -> None:
    names = [f"scene{place:02}" for place in range(len(scenes))]
    for name, scene in zip(names, progress(scenes, "Generating videos", len(scenes)), strict=True):
        for number in range(scene.length):
            frame, masks, _ = scene.render(number)
            _write_frame(root / f"JPEGImages/480p/{name}/{number:05}.png", frame)
            write_mask(root / f"Annotations/480p/{name}/{number:05}.png", masks.any(0))
    write_text(root / "ImageSets/2017/val.txt", "".join(f"{name}\n" for name in names))


def _write_frame(path: Path, frame: Tensor) -> None:
    with atomic(path) as partial:
        Image.fromarray(frame.permute(1, 2, 0).numpy()).save(partial, compress_level=1)
