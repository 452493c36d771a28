"""TRECVID's sampled relevance judgements."""

from pathlib import Path

from vidrec.errors import BadFileError
from vidrec.io.tables import read_text
from vidrec.metrics.inferred import Judgements


def read_judgements(path: Path) -> dict[str, Judgements]:
    """Lines of ``topic unused shot stratum relevance``, by topic."""
    topics: dict[str, dict[str, tuple[str, int]]] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            topic, _, shot, stratum, relevance = line.split()
            topics.setdefault(topic, {})[shot] = stratum, int(relevance)
        except ValueError:
            raise BadFileError(
                path, f"line {number} is not 'topic unused shot stratum relevance'"
            ) from None
    return dict(topics)
