"""From the ``data`` settings to samples whose files are known to open."""

import filecmp
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from vidrec import parts
from vidrec.data.clip_sets import CLIP_LAYOUTS
from vidrec.data.generated import generated_parent, generated_table
from vidrec.data.layouts.boxes import with_boxes
from vidrec.data.samples import DataSettings, Sample, respell
from vidrec.errors import BadFileError, InputError, some, unknown
from vidrec.io.cache import Cache
from vidrec.io.files import fingerprint, stamp, usable_cores
from vidrec.io.progress import progress
from vidrec.io.reader import open_source
from vidrec.io.tables import plain_name

_LAYOUTS = "folder", "table", "voc", "jhmdb", "hmdb51", "ucf101", "kth"
_GENERATED, _FEWEST_GENERATED = 72, 24


def read_samples(settings: DataSettings, cache: Cache, known: Sequence[str] = ()) -> list[Sample]:
    """What the layout lists, in an order that does not depend on how it was listed."""
    settings = settings.model_copy()
    if settings.layout in CLIP_LAYOUTS:
        truth = CLIP_LAYOUTS[settings.layout][0]
        experiment = "flow" if truth == "flow" else "segment"
        raise InputError(
            f"data={settings.layout} holds true {truth}, not tags. It is for `vidrec eval "
            f"experiment={experiment}`. Concepts take data={', '.join(_LAYOUTS)} or generated."
        )
    if settings.sequences:
        raise InputError("data.sequences chooses among sequences with true flow or masks only.")
    is_generated = settings.layout == "generated"
    if is_generated:
        videos = settings.videos or _GENERATED
        if videos < _FEWEST_GENERATED:
            raise InputError(f"data.videos={videos}: concepts need {_FEWEST_GENERATED} or more.")
        parent = generated_parent(settings.root, cache, _LAYOUTS)
        settings.layout, settings.root = "table", generated_table(parent, videos, settings.seed)
    root = settings.existing_root()
    samples = parts.lookup("layout", settings.layout)(root, settings)
    if is_generated:
        samples = with_boxes(samples, root.with_name("boxes.csv"))
    if not samples:
        raise InputError(f"data.root={root} lists no videos or pictures.")
    samples = respell(_clear_background(samples, settings.background), known)
    if settings.group:
        samples = _group_by_pattern(samples, settings.group, root if root.is_dir() else root.parent)
    return sorted(samples, key=lambda sample: str(sample.path))


def _clear_background(samples: list[Sample], background: str | None) -> list[Sample]:
    labels = {label for sample in samples for label in sample.labels}
    names = {
        label for label in labels if plain_name(label) == plain_name(background or "background")
    }
    if background and not names:
        raise unknown("data.background", background, labels)
    return [
        replace(
            sample,
            labels=sample.labels - names,
            spans=tuple(span for span in sample.spans if span.label not in names),
            boxes=tuple(box for box in sample.boxes if box.label not in names),
        )
        for sample in samples
    ]


def _group_by_pattern(samples: list[Sample], pattern: str, root: Path) -> list[Sample]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"data.group={pattern} is not a regular expression: {error}.") from None
    names = [s.path.as_posix().removeprefix(f"{root.as_posix()}/") for s in samples]
    matches = [expression.search(name) for name in names]
    if missed := [name for name, match in zip(names, matches, strict=True) if not match]:
        raise InputError(
            f"data.group={pattern} is neither a column nor a regular expression that is found in "
            f"every path. It misses {some(missed)}."
        )
    return [
        replace(sample, group="/".join(match.groups("")) or match[0])
        for sample, match in zip(samples, matches, strict=True)
        if match
    ]


def check_files(samples: list[Sample], cache: Cache) -> tuple[list[Sample], list[BadFileError]]:
    """The samples that open, with fingerprints, and an error for each of the others."""
    key = [str(samples[0].path), str(samples[-1].path)]
    checked: dict[str, str] = cache.get("checks", key) or {}

    def check(sample: Sample) -> tuple[str, str] | BadFileError:
        try:
            state = stamp(sample.path)
            if state not in checked:
                open_source(sample.path, threads=1)
            return state, checked.get(state) or fingerprint(sample.path)
        except BadFileError as error:
            return BadFileError(sample.path, error.reason)

    with ThreadPoolExecutor(min(usable_cores(), 16)) as pool:
        results = list(progress(pool.map(check, samples), "Checking files", len(samples)))
    passed = dict(result for result in results if not isinstance(result, BadFileError))
    if passed != checked:
        cache.put("checks", key, passed)
    good = [
        replace(sample, fingerprint=result[1])
        for sample, result in zip(samples, results, strict=True)
        if not isinstance(result, BadFileError)
    ]
    return good, [result for result in results if isinstance(result, BadFileError)]


def merge_copies(samples: list[Sample]) -> list[Sample]:
    """One file in several class folders is one video with several tags."""
    merged: list[Sample] = []
    place_of: dict[tuple[str, str | None], int] = {}
    for sample in samples:
        place = place_of.setdefault((sample.fingerprint, sample.split), len(merged))
        first = merged[place] if place < len(merged) else sample
        if first.labels != sample.labels and filecmp.cmp(first.path, sample.path, shallow=False):
            merged[place] = replace(first, labels=first.labels | sample.labels)
        else:
            merged.append(sample)
    return merged
