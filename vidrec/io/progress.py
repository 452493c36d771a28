"""Progress bars."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm


def shows_progress() -> bool:
    """Bars follow the package's logger, which jobs turn down in all processes but the first."""
    return logging.getLogger("vidrec").isEnabledFor(logging.INFO)


def progress(
    items: Iterable[Any] | None, title: str, total: float | None, unit: str = "file"
) -> tqdm:
    interval = 0.1 if sys.stderr.isatty() else 10  # a log file needs few lines
    return tqdm(items, title, total, unit=unit, mininterval=interval, disable=not shows_progress())
