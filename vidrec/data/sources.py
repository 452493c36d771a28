"""Which recording a clip was cut from, where its name says so."""

import re
from pathlib import Path

_PATTERNS = [
    re.compile(r"(v_.+_g\d\d)_c\d\d"),  # UCF
    re.compile(r"(person\d\d)_[a-z]+_d\d(?:_uncomp)?"),  # KTH
    re.compile(r"(.+)-Scene-\d+"),  # PySceneDetect
]
_HMDB = re.compile(r"(.+)_[fuhl]_[cn]m_np\d+_[a-z]{2}_[a-z]{3}_\d+")


def source_of(path: Path, label: str) -> str | None:
    if match := _HMDB.fullmatch(path.stem):
        return match[1].removesuffix(f"_{label}")  # one film gives clips to several classes
    return next((m[1] for pattern in _PATTERNS if (m := pattern.fullmatch(path.stem))), None)
