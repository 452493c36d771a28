"""The demo's data: video files of random scenes, and a table like the one a user would write."""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from filelock import FileLock
from torch import Tensor

from vidrec import parts
from vidrec.data.scenes import CONCEPTS, Scene, random_scene
from vidrec.errors import InputError
from vidrec.io.cache import Cache
from vidrec.io.progress import progress
from vidrec.io.tables import write_rows
from vidrec.io.writer import write_video

Rows = list[list[object]]


def generated_scenes(videos: int, seed: int = 0) -> list[Scene]:
    """Every other scene is empty of concepts, and a quarter of the others show two."""
    scenes = []
    for number in range(videos):
        turn = number // 2
        count = 0 if number % 2 else 2 if turn % 4 == 3 else 1
        concepts = tuple(CONCEPTS[(turn + k) % len(CONCEPTS)] for k in range(count))
        scenes.append(random_scene(concepts, (seed, number)))
    return scenes


def generated_table(parent: Path, videos: int, seed: int = 0) -> Path:
    """``labels.csv`` of a data set in a folder of its own under ``parent``, made if not there."""
    scenes = generated_scenes(videos, seed)
    return made_once(parent, f"{videos}-{seed}", lambda f: write_scenes(f, scenes)) / "labels.csv"


def generated_parent(root: Path | None, cache: Cache, layouts: Sequence[str]) -> Path:
    """Where to generate. A root with files of its own means that one of ``layouts`` was meant."""
    if root is None:
        return cache.folder
    if root.is_file() or any(not p.name.startswith("generated-") for p in root.glob("[!.]*")):
        raise InputError(
            f"data.root={root} holds files of its own, so say how they are laid out: "
            f"data={', '.join(layouts)}. (data=generated, the default, needs an empty folder.)"
        )
    return root


def made_once(parent: Path, name: str, write: Callable[[Path], None]) -> Path:
    """The folder of a generated data set, which ``write`` fills unless that has been done."""
    folder = parent / f"generated-{name}-{parts.source_digest(Scene)[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / ".done").exists():
            write(folder)
            (folder / ".done").touch()
    return folder


def write_scenes(folder: Path, scenes: list[Scene]) -> None:
    """Write ``videos/``, ``boxes.csv`` and ``labels.csv`` with tags and times."""
    labels: Rows = []
    boxes: Rows = []
    for number, scene in enumerate(progress(scenes, "Generating videos", len(scenes))):
        name = f"videos/{number:04}.mp4"
        frames = _frames(scene, name, boxes)
        write_video(folder / name, frames, scene.fps, {"preset": "veryfast", "threads": "1"})
        shown = [thing for thing in scene.things if thing.name in CONCEPTS]
        labels += [[name, t.name, f"{t.start:.4f}", f"{t.end:.4f}"] for t in shown]
        if not shown:
            labels.append([name, "", "", ""])
    write_rows(folder / "boxes.csv", ["path", "frame", "label", "x1", "y1", "x2", "y2"], boxes)
    write_rows(folder / "labels.csv", ["path", "label", "start", "end"], labels)


def _frames(scene: Scene, name: str, boxes: Rows) -> Iterator[Tensor]:
    for number in range(scene.length):
        truth = scene.render(number)
        for place, box in truth.boxes().items():
            if scene.things[place].name in CONCEPTS:
                boxes.append([name, number, scene.things[place].name, *box])
        yield truth.frame


if __name__ == "__main__":  # footage that the demo's detector has not seen
    write_scenes(Path(sys.argv[1]), generated_scenes(8, seed=1))
