"""The files that ``input=`` means, and names for their results."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import count
from pathlib import Path
from unicodedata import normalize

from vidrec.errors import InputError, some
from vidrec.io.files import find_media, members
from vidrec.jobs.folder import DONE, read_config

log = logging.getLogger(__name__)
_LONGEST_NAME = 200  # bytes, of the 255 that file systems allow
_RUN_KEYS = {"out", "plugins", "progress", "trainer.devices"}


def find_inputs(source: Path, frames: bool) -> list[Path]:
    """The media under ``source``, except what this run or an earlier one wrote there."""
    if not source.exists():
        raise InputError(f"input={source} does not exist.")
    if not source.is_dir():
        return [source]

    @cache
    def run_around(path: Path) -> Path | None:
        if path == source:
            return None
        is_run = _RUN_KEYS.issubset(read_config(path) or ())
        return run_around(path.parent) or (path if is_run else None)

    found, others = find_media(source, frames)
    if runs := dict.fromkeys(filter(None, map(run_around, found))):
        # A run that resumes meets its own results, which is no cause for a warning.
        level = logging.WARNING if any((run / DONE).exists() for run in runs) else logging.INFO
        log.log(level, f"Results of vidrec, so not read: {some(runs)}.")
    if others := [path for path in others if not run_around(path)]:
        log.warning(f"Not videos or pictures by their names, so left out: {some(others)}.")
    paths = [path for path in found if not run_around(path)]
    holders = {parent for path in paths if not path.is_dir() for parent in path.parents}
    if covers := [path for path in paths if path in holders and len(members(path)) == 1]:
        pictures = [members(folder)[0] for folder in covers]
        log.warning(f"Lone pictures beside videos, so left out: {some(pictures)}.")
        paths = [path for path in paths if path not in covers]
    if not paths:
        raise InputError(f"input={source} holds no videos or pictures.")
    return paths


def shown_name(path: Path, source: Path) -> Path:
    return Path(Path(os.path.normpath(path)).name) if path == source else path.relative_to(source)


def result_names(paths: Sequence[Path], source: Path) -> list[str]:
    """A name for each file's results, which differs from the others in more than letter case.

    It is the file's stem. Where stems clash, it is the path below ``source`` with ``_`` between
    its parts; then that with the extension; then that with a number.
    """
    choices = [_choices(shown_name(path, source), path.is_dir()) for path in paths]
    names = [options[0] for options in choices]
    for level in (1, 2):
        uses = Counter(map(_folded, names))
        names = [
            name if uses[_folded(name)] == 1 else options[level]
            for name, options in zip(names, choices, strict=True)
        ]
    taken, given = set(map(_folded, names)), set()
    for place, name in enumerate(names):
        if _folded(name) in given:
            numbered = (f"{name}_{number}" for number in count(2))
            names[place] = next(new for new in numbered if _folded(new) not in taken)
            taken.add(_folded(names[place]))
        given.add(_folded(name))
    return names


def _choices(path: Path, is_folder: bool) -> list[str]:
    stem, suffix = (path.name, "") if is_folder else (path.stem, path.suffix.replace(".", "_"))
    joined = "_".join([*path.parts[:-1], stem])
    texts = (os.fsencode(text)[-_LONGEST_NAME:] for text in (stem, joined, joined + suffix))
    return [text.decode(errors="ignore").lstrip(".") or "video" for text in texts]


def _folded(name: str) -> str:
    return normalize("NFC", name).casefold()
