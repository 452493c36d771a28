"""The table of swappable classes.

A config or a checkpoint names a part and gives plain settings, as in
``{"part": "timm", "name": "resnet18"}``. Only classes in this table are ever built, and only the
user's own imports add to it, so no file can choose which code runs.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from vidrec.errors import InputError, unknown

Spec = Mapping[str, Any]
Part = TypeVar("Part", bound=Callable[..., Any])

# Built-in parts are named, not imported, so that a job loads only what it uses.
_TABLE: dict[str, dict[str, str | Callable[..., Any]]] = {
    "backbone": {
        "timm": "vidrec.features.timm_backbone:TimmBackbone",
        "torchvision_video": "vidrec.features.video_backbone:VideoResNet",
        "encoded": "vidrec.tasks.encoded:EncodedBackbone",
    },
    "descriptor": {
        "sift": "vidrec.features.sift:DenseSift",
        "maps": "vidrec.features.maps:MapDescriptors",
    },
    "encoder": {
        "bow": "vidrec.encoding.encoders:BagOfWords",
        "vlad": "vidrec.encoding.encoders:Vlad",
        "fisher": "vidrec.encoding.encoders:Fisher",
        "average": "vidrec.encoding.encoders:Average",
    },
    "proposals": {
        "selective_search": "vidrec.regions.selective_search:SelectiveSearch",
    },
    "pooling": {
        "mean": "vidrec.learn.pooling:MeanPooling",
        "max": "vidrec.learn.pooling:MaxPooling",
        "attention": "vidrec.learn.pooling:AttentionPooling",
    },
    "fusion": {
        "frame": "vidrec.learn.fusion:FrameFusion",
        "video": "vidrec.learn.fusion:VideoFusion",
    },
    "reader": {
        "decord": "vidrec.io.proxy:DecordReader",
        "pyav": "vidrec.io.proxy:PyAVReader",
    },
    "flow": {
        "variational": "vidrec.motion.flow.variational:VariationalFlow",
        "lucas_kanade": "vidrec.motion.flow.lucas_kanade:LucasKanade",
        "raft": "vidrec.motion.flow.raft:Raft",
    },
    "camera": {
        "none": "vidrec.motion.camera:StillCamera",
        "affine": "vidrec.motion.camera:AffineCamera",
        "homography": "vidrec.motion.camera:HomographyCamera",
    },
    "magnifier": {
        "motion": "vidrec.eulerian.linear:LinearMotion",
        "colour": "vidrec.eulerian.linear:LinearColour",
        "phase": "vidrec.eulerian.riesz:PhaseMotion",
    },
    "filter": {
        "bandpass": "vidrec.eulerian.filters:BandPass",
        "ideal": "vidrec.eulerian.filters:Ideal",
        "butterworth": "vidrec.eulerian.filters:Butterworth",
        "iir": "vidrec.eulerian.filters:IIRDifference",
    },
    "layout": {
        "folder": "vidrec.data.layouts.folder:read_folder",
        "table": "vidrec.data.layouts.table:read_table",
        "voc": "vidrec.data.layouts.voc:read_voc",
        "hmdb": "vidrec.data.layouts.actions:read_hmdb",
        "ucf101": "vidrec.data.layouts.actions:read_ucf101",
        "kth": "vidrec.data.layouts.actions:read_kth",
    },
}


def register(group: str, name: str) -> Callable[[Part], Part]:
    """Class decorator that makes a class available as ``part: name`` in a config of ``group``."""
    if group not in _TABLE:
        raise unknown("group of parts", group, _TABLE)
    if isinstance(_TABLE[group].get(name), str):
        raise InputError(f"{name!r} is a built-in {group}; register yours under another name.")

    def add(part: Part) -> Part:
        _TABLE[group][name] = part
        return part

    return add


def lookup(group: str, name: object) -> Callable[..., Any]:
    entry = _TABLE[group].get(str(name))
    if entry is None:
        hint = " If it is your own, add plugins=FILE.py (in Python, import that file first)."
        raise unknown(f"{group} part", name, _TABLE[group], hint)
    if isinstance(entry, str):
        module, attribute = entry.split(":")
        return getattr(import_module(module), attribute)
    return entry


def parameters(group: str, name: object) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(lookup(group, name)).parameters


def build(group: str, spec: Spec) -> Any:
    """Call the part that ``spec`` names, with its settings checked against the annotations."""
    settings = dict(spec)
    name = settings.pop("part", None)
    accepted = parameters(group, name)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in accepted.values())
    for key, value in settings.items():
        if key in accepted:
            settings[key] = _checked(f"{group}.{key}", value, accepted[key].annotation)
        elif not takes_any:
            raise unknown(f"setting of {group} {name!r}:", key, accepted)
    for key, p in accepted.items():
        required = p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        if required and key not in settings:
            raise InputError(f"The {group} {name!r} needs the setting {group}.{key}.")
    return lookup(group, name)(**settings)


def _checked(key: str, value: Any, annotation: Any) -> Any:
    if annotation is inspect.Parameter.empty or isinstance(annotation, str):
        return value
    adapter = TypeAdapter(tuple[annotation], config=ConfigDict(arbitrary_types_allowed=True))
    try:
        return adapter.validate_python((value,))[0]
    except ValidationError as error:
        raise InputError(f"{key}={value}: {error.errors()[0]['msg']}.") from None


def source_digest(part: type) -> str:
    """A hash of the files of a class, its bases and what they use: an edit invalidates caches."""
    digest = hashlib.sha256()
    for base in part.__mro__:
        if base.__module__.partition(".")[0] in ("builtins", "torch"):
            continue
        file = getattr(sys.modules.get(base.__module__), "__file__", None)
        if file:
            for source in [Path(file), *_neighbours(Path(file)), *_used_by(base.__module__)]:
                digest.update(source.read_bytes())
        else:  # defined in a notebook, where the text of its methods is all there is
            methods = filter(inspect.isfunction, vars(base).values())
            digest.update("".join(map(inspect.getsource, methods)).encode())
    return digest.hexdigest()


def _used_by(module: str) -> list[Path]:
    """The files of this package whose functions and classes a module imports, at any depth."""
    found: set[str] = set()
    waiting = [module]
    while waiting:
        values = filter(callable, list(vars(sys.modules[waiting.pop()]).values()))
        homes = {str(getattr(value, "__module__", "")) for value in values}
        new = {home for home in homes if home.startswith("vidrec.")} - found - {module}
        found |= new
        waiting += new
    return [Path(str(sys.modules[name].__file__)) for name in sorted(found)]


def _neighbours(file: Path) -> list[Path]:
    """The modules that have been imported from the folder of a user's own file."""

    def is_users(path: Path) -> bool:
        return "site-packages" not in path.parts and not path.is_relative_to(Path(__file__).parent)

    if not is_users(file):
        return []
    names = (
        getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())
    )
    paths = {Path(name) for name in names if isinstance(name, str)}
    return sorted(p for p in paths if p.is_relative_to(file.parent) and is_users(p) and p.is_file())


def import_plugins(plugins: Iterable[str]) -> None:
    """Import the user's ``.py`` files or modules, whose classes then register themselves."""
    for plugin in plugins:
        if plugin.endswith(".py"):
            _import_file(Path(plugin))
            continue
        try:
            import_module(plugin)
        except ModuleNotFoundError as error:
            raise InputError(f"plugins={plugin}: {error}. Give a module or a .py file.") from None


def _import_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"plugins={path}: no such file.")
    module = ModuleType(f"vidrec_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # its neighbours import as they do for a script
    # Compiled here because Python's bytecode cache misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
