"""Finding where a data set was unpacked."""

from pathlib import Path

from vidrec.errors import InputError, some


def find_root(root: Path, mark: str, what: str) -> Path:
    """The one folder, at or up to two levels below ``root``, that holds ``mark``."""
    found = [path.parent for depth in ("", "*/", "*/*/") for path in root.glob(depth + mark)]
    if len(found) != 1:
        raise InputError(
            f"data.root={root} must hold exactly one {what}. Found: {some(found) or 'none'}."
        )
    return found[0]
