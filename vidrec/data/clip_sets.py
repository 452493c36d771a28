"""From the ``data`` settings to clips with true flow or true masks."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from vidrec.data.clips import Clip
from vidrec.data.generated import generated_parent
from vidrec.data.generated_clips import generated_clips
from vidrec.data.layouts.davis import read_davis
from vidrec.data.layouts.middlebury import read_middlebury
from vidrec.data.layouts.segtrack import read_segtrack
from vidrec.data.samples import DataSettings
from vidrec.errors import InputError, unknown
from vidrec.io.cache import Cache

Truth = Literal["flow", "masks"]
CLIP_LAYOUTS: dict[str, tuple[Truth, Callable[[Path, DataSettings], list[Clip]]]] = {
    "middlebury": ("flow", read_middlebury),
    "davis": ("masks", read_davis),
    "segtrack": ("masks", read_segtrack),
}
_GENERATED = 8


def read_clips(settings: DataSettings, truth: Truth, cache: Cache) -> list[Clip]:
    fitting = [name for name, (kind, _) in CLIP_LAYOUTS.items() if kind == truth]
    layout = settings.layout
    if layout == "generated":
        parent = generated_parent(settings.root, cache, fitting)
        layout, root = generated_clips(parent, truth, settings.videos or _GENERATED, settings.seed)
        settings = DataSettings(layout=layout, root=root, sequences=settings.sequences)
    if layout not in fitting:
        has = CLIP_LAYOUTS[layout][0] if layout in CLIP_LAYOUTS else "tags"
        raise InputError(
            f"This experiment is measured against true {truth}, and the {layout} layout holds "
            f"{has}. Choose data={', '.join(fitting)} or generated."
        )
    clips = CLIP_LAYOUTS[layout][1](settings.existing_root(), settings)
    if not clips:
        raise InputError(f"data.root={settings.root} lists no sequences.")
    names = [clip.name for clip in clips]
    for name in settings.sequences or ():
        if name not in names:
            raise unknown("sequence", name, names)
    return [clip for clip in clips if clip.name in (settings.sequences or names)]
