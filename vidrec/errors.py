"""Errors that the user can mend. The command line prints them without a stack trace."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """A wrong setting, path or file."""


class BadFileError(InputError):
    """One file that cannot be used, and why."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def list_bad_files(errors: Iterable[BadFileError]) -> str:
    lines = sorted(f"  {error}" for error in errors)
    return "\n".join([f"{len(lines)} file{'s' * (len(lines) != 1)} cannot be used:", *lines])


def unknown(kind: str, name: object, choices: Iterable[str], hint: str = "") -> InputError:
    """The error for a name that is not among ``choices``."""
    choices = sorted(choices)
    guess = "".join(f" Did you mean {c!r}?" for c in get_close_matches(str(name), choices, 1))
    return InputError(f"Unknown {kind} {name!r}.{guess} Choices: {', '.join(choices)}.{hint}")


def some(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if texts[most:] else "")
