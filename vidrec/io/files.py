"""Finding media files, naming them by content, and writing files whole or not at all."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from vidrec.errors import BadFileError

PICTURE_SUFFIXES = frozenset(
    ".avif .bmp .heic .heif .jfif .jpe .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
VIDEO_SUFFIXES = frozenset(
    ".264 .3g2 .3gp .asf .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .m2t .m2ts .m2v .m4v "  # noqa: SIM905
    ".mjpeg .mjpg .mkv .mod .mov .mp4 .mpe .mpeg .mpg .mts .mxf .ogv .qt .rm .rmvb .ts .vob .webm "
    ".wmv .y4m".split()
)
_PROBES, _PROBE_BYTES = 8, 1 << 15
_PARTIAL = ".partial-"


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def is_media(path: Path) -> bool:
    return is_picture(path) or path.suffix.lower() in VIDEO_SUFFIXES


def children(folder: Path) -> list[Path]:
    """What a folder holds, in natural order (2 before 10), without hidden and system entries."""

    def natural(path: Path) -> tuple[list[int | str], str]:
        pieces = re.split(r"(\d+)", path.name.casefold())
        return [int(p) if i % 2 else p for i, p in enumerate(pieces)], path.name

    system = ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")
    try:
        shown = [p for p in folder.iterdir() if p.name[0] != "." and p.name not in system]
    except OSError as error:
        raise BadFileError(folder, error.strerror or "cannot be listed") from None
    return sorted(shown, key=natural)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in children(folder) if path.is_dir()]


def find_media(
    folder: Path, frames: bool, _parents: tuple[Path, ...] = ()
) -> tuple[list[Path], list[Path]]:
    """The media under a folder, at any depth, and the files that are not media.

    With ``frames``, a folder that holds pictures is listed in their place, as one video.
    """
    media: list[Path] = []
    others: list[Path] = []
    if folder.resolve() in _parents:  # a link back up the tree
        return media, others
    try:
        entries = children(folder)
    except BadFileError:
        return [folder], others  # reading it will fail, so it is listed among the bad files
    for path in entries:
        if path.is_dir():
            inner_media, inner_others = find_media(path, frames, (*_parents, folder.resolve()))
            media += inner_media
            others += inner_others
        elif frames and is_picture(path):
            media.append(folder)
        else:
            (media if is_media(path) else others).append(path)
    return list(dict.fromkeys(media)), others


def members(path: Path) -> list[Path]:
    """The files that make up one video: itself, or the pictures of a folder of frames."""
    return [p for p in children(path) if is_picture(p)] if path.is_dir() else [path]


def stamp(*paths: Path) -> str:
    """Text that changes whenever a file, or a frame of a folder, is changed."""
    stats = []
    for path in paths:
        try:
            stats += [(str(p), p.stat()) for p in members(path)]
        except OSError as error:
            raise BadFileError(path, error.strerror or "cannot be read") from None
    state = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats]
    return hashlib.sha256(repr(state).encode()).hexdigest()[:32]


def fingerprint(path: Path) -> str:
    """A name for the content that survives copying: its size and samples of its bytes."""
    digest = hashlib.sha256()
    for member in members(path):
        size = member.stat().st_size
        digest.update(str(size).encode())
        with member.open("rb") as file:
            for offset in range(0, size, max(size // _PROBES, _PROBE_BYTES)):
                file.seek(offset)
                digest.update(file.read(_PROBE_BYTES))
    return digest.hexdigest()[:16]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A hidden path for a file or a folder, which becomes ``path`` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_PARTIAL}{uuid4().hex}{path.suffix[:16]}")
    try:
        yield partial
        if partial.is_dir():
            _remove(path)  # a rename replaces files only
        partial.replace(path)
    finally:
        _remove(partial)


def remove_partial(folder: Path) -> None:
    """Delete what `atomic` left in a folder, or in those inside it, when a process was killed."""
    for partial in [*folder.glob(f"{_PARTIAL}*"), *folder.glob(f"[!.]*/{_PARTIAL}*")]:
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
