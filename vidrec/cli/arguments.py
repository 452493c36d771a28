"""Making what a user types at a shell mean the same to Hydra.

Hydra's grammar rejects brackets and accents, reads ``2007_000027`` as a number and ``a,b.mp4`` as
a sweep. So paths and free text are quoted here, before it sees them.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from vidrec.errors import InputError
from vidrec.jobs.folder import escape_interpolation

_PATHS = (
    *("out", "ckpt", "input", "data.root", "data.judgements", "cache.dir"),
    *("model.concepts_ckpt", "model.localizer_ckpt", "model.mask"),
)
# Paths too, unless they match: torchvision's names for weights are like C_T_V2.
_WEIGHTS = {"backbone.weights": "default", "flow.weights": "default|[A-Z][A-Z0-9_]*"}
_PATH_LISTS = ("plugins", "model.members")
_TEXT = re.compile(r"data\.(group|background|columns\.\w+)")
_FLAGS_WITH_VALUE = ("--config-dir", "-cd", "--cfg", "-c", "--package", "-p")
_SWITCHES = ("--multirun", "-m", "--help", "-h", "--resolve")


@dataclass
class Arguments:
    flags: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    config_dir: Path | None = None
    config: Path | None = None  # an earlier run's config.yaml, to start from
    out: Path | None = None

    @property
    def sweeps(self) -> bool:
        return (
            bool({"-m", "--multirun"} & set(self.flags)) or "hydra.mode=MULTIRUN" in self.overrides
        )


def parse_arguments(typed: Sequence[str]) -> Arguments:
    arguments, words = Arguments(), iter(typed)
    for word in words:
        key, has_value, value = word.partition("=")
        if key in (*_FLAGS_WITH_VALUE, "--config"):
            value = value if has_value else next(words, "")
            if key == "--config":
                arguments.config = _existing(key, value)
                continue
            if key in ("--config-dir", "-cd"):
                arguments.config_dir = _existing(key, value)
                value = str(arguments.config_dir)
            arguments.flags += [key, value]
        elif word in _SWITCHES:
            arguments.flags.append(word)
        elif word.startswith("-"):
            flags = "--multirun, --config FILE, --config-dir DIR, --cfg job, --help"
            raise InputError(f"Unknown option {word}. Choices: {flags}.")
        elif not has_value and not word.startswith("~"):
            raise InputError(
                f"{word!r} is not of the form key=value. Quote a path that has spaces: "
                'input="my videos".'
            )
        elif key.lstrip("+") == "out":
            arguments.out = _path(key, value)
        else:
            arguments.overrides.append(
                f"{key}={_value(key.lstrip('+'), value)}" if has_value else word
            )
    return arguments


def quote(text: object) -> str:
    return QuotedString(escape_interpolation(str(text)), Quote.single).with_quotes()


def _value(key: str, value: str) -> str:
    if value == "null" or (key in _WEIGHTS and re.fullmatch(_WEIGHTS[key], _unquoted(value))):
        return value
    if key in _PATHS or key in _WEIGHTS:
        return quote(_path(key, value))
    if key in _PATH_LISTS:
        return f"[{','.join(quote(item) for item in _path_list(key, value))}]"
    if key == "data.columns" and value.startswith("{") and value.endswith("}"):
        pairs = (pair.partition(":") for pair in re.split(r",(?=\s*\w+\s*:)", value[1:-1]))
        return f"{{{','.join(f'{k.strip()}:{quote(_unquoted(v.strip()))}' for k, _, v in pairs)}}}"
    return quote(_unquoted(value)) if _TEXT.fullmatch(key) else value


def _unquoted(text: str) -> str:
    """Users who know Hydra quote values themselves."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _path(key: str, text: str) -> Path:
    if not text:
        raise InputError(f"{key}= needs a path. Is a shell variable unset?")
    return Path(os.path.expanduser(text if os.path.lexists(text) else _unquoted(text))).absolute()  # noqa: PTH111


def _existing(key: str, text: str) -> Path:
    path = _path(key, text)
    if not path.exists():
        raise InputError(f"{key} {path} does not exist.")
    return path


def _path_list(key: str, text: str) -> list[str]:
    """``a``, ``a,b`` or ``[a,b]``. A comma belongs to a path if that makes it name a file."""
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    pieces, items = text.split(",") if text else [], []
    while pieces:
        joined = (",".join(pieces[:end]).strip() for end in range(1, len(pieces) + 1))
        exists = (os.path.lexists(_path(key, item)) for item in joined)
        length = next((n for n, found in enumerate(exists, 1) if found), 1)
        item, pieces = ",".join(pieces[:length]).strip(), pieces[length:]
        is_module = key == "plugins" and not _unquoted(item).endswith(".py")
        items.append(_unquoted(item) if is_module else str(_path(key, item)))
    return items
