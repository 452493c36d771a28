"""Gathering the runs under a folder into one table, with means over folds and seeds."""

import json
import re
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from vidrec.errors import BadFileError, InputError
from vidrec.io.tables import format_rows, read_text
from vidrec.jobs.folder import CONFIG, read_config

_REPEATS = ("data.fold", "seed", "data.seed")  # runs that differ only in these are averaged
_IRRELEVANT = ("out", "progress", "logger", "cache.dir", "cache.limit_gb", "trainer.workers")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
_LATEX |= {"[": "{[}", "]": "{]}"} | {character: f"\\{character}" for character in "&%$#_{}"}


def gather(folder: Path, style: str = "markdown") -> tuple[str, list[Path]]:
    """The table as ``markdown``, ``csv`` or ``latex``, and the runs that have no metrics."""
    runs, without = [], []
    for path in sorted(folder.rglob(CONFIG), key=lambda p: (len(str(p)), p)):
        config, metrics = read_config(path.parent), path.parent / "metrics.json"
        if config is None or not metrics.exists():
            without.append(path.parent)
            continue
        try:
            runs.append((config, json.loads(read_text(metrics))))
        except json.JSONDecodeError as error:
            raise BadFileError(metrics, str(error)) from None
    if not runs:
        raise InputError(f"{folder} holds no finished run with a metrics.json.")

    keys = dict.fromkeys(key for config, _ in runs for key in config)
    varying = [
        key
        for key in keys
        if key not in _REPEATS + _IRRELEVANT and len({repr(c.get(key)) for c, _ in runs}) > 1
    ]
    names = list(dict.fromkeys(name for _, metrics in runs for name in metrics))
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for config, metrics in runs:
        settings = tuple("" if config.get(key) is None else str(config[key]) for key in varying)
        groups.setdefault(settings, []).append(metrics)

    header, rows = [*varying, "runs", *names], []
    for settings, members in groups.items():
        values = [[metrics[name] for metrics in members if name in metrics] for name in names]
        means = [f"{fmean(v):.4f}" if v else "" for v in values]
        spreads = [f"{stdev(v):.4f}" if len(v) > 1 else "" for v in values]
        joined = [" ± ".join(filter(None, pair)) for pair in zip(means, spreads, strict=True)]
        rows.append(
            [*settings, str(len(members)), *(means + spreads if style == "csv" else joined)]
        )
    if style == "csv":
        return format_rows([*header, *(f"{name}_std" for name in names)], rows), without
    return (_latex if style == "latex" else _markdown)(header, rows), without


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        escaped = (re.sub(r"([\\|<>*`\[\]])", r"\\\1", " ".join(c.split())) for c in cells)
        return f"| {' | '.join(escaped)} |\n"

    return "".join(map(line, [header, ["---"] * len(header), *rows]))


def _latex(header: list[str], rows: list[list[str]]) -> str:
    first, *lines = (
        " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in cells) + r" \\"
        for cells in [header, *rows]
    )
    start = rf"\begin{{tabular}}{{{'l' * len(header)}}}"
    return "\n".join([start, r"\hline", first, r"\hline", *lines, r"\hline", "\\end{tabular}\n"])
