"""DAVIS at 480p, in the layout of 2016 or of 2017."""

from pathlib import Path, PurePosixPath

from vidrec.data.clips import Clip, pictures_in
from vidrec.data.layouts.roots import find_root
from vidrec.data.samples import DataSettings
from vidrec.errors import BadFileError, InputError, some
from vidrec.io.tables import read_text


def read_davis(root: Path, settings: DataSettings) -> list[Clip]:
    root = find_root(root, "ImageSets", "DAVIS folder, with ImageSets, Annotations and JPEGImages")
    clips: dict[str, list[tuple[Path, Path]]] = {}
    for path in _lists(root, settings.subset or "val"):
        for number, line in enumerate(read_text(path).splitlines(), 1):
            words = [PurePosixPath(word.lstrip("/")) for word in line.split()]
            if len(words) == 2:  # 2016: a frame and its mask
                clips.setdefault(words[0].parent.name, []).append(
                    (root / words[0], root / words[1])
                )
            elif len(words) == 1 and len(words[0].parts) == 1:  # 2017: a sequence
                name = words[0].name
                frames = pictures_in(root / "JPEGImages/480p" / name)
                clips[name] = [(f, root / f"Annotations/480p/{name}/{f.stem}.png") for f in frames]
            elif words:
                raise BadFileError(path, f"line {number} is neither a name nor a frame and a mask")
    return [
        Clip(name, root / "JPEGImages/480p" / name, [f for f, _ in pairs], [[m] for _, m in pairs])
        for name, pairs in ((name, list(dict.fromkeys(clips[name]))) for name in sorted(clips))
    ]


def _lists(root: Path, subset: str) -> list[Path]:
    years = [root / "ImageSets" / name for name in ("480p", "2017", "2016")]
    folder = next((year for year in years if year.is_dir()), None)
    if folder is None:
        raise InputError(f"{root / 'ImageSets'} holds none of DAVIS's folders: 480p, 2017, 2016.")
    parts = [name for name in ("train", "val", "trainval") if (folder / f"{name}.txt").is_file()]
    if subset in parts:
        chosen = [subset]
    elif parts and (subset == "all" or (subset == "trainval" and len(parts) == 2)):
        chosen = parts
    else:
        advice = f" Choose one that it has: {some(f'data.subset={part}' for part in parts)}."
        raise InputError(f"{folder} has no {subset}.txt.{advice * bool(parts)}")
    return [folder / f"{name}.txt" for name in chosen]
