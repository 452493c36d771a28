"""Timing two sides in turns, and the rows that result."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

Row = dict[str, Any]
CHECKOUT = Path(__file__).resolve().parents[1]


@dataclass
class Options:
    device: str
    quick: bool
    input: Path | None
    scratch: Path

    def real_data(self, name: str) -> Path | None:
        path = Path(os.environ.get("VIDREC_DATA", self.scratch)) / name
        return path if path.exists() and not self.quick else None

    def overrides(self) -> list[str]:
        return [f"trainer.accelerator={self.device}", "progress=false"]


class Timing(NamedTuple):
    first: float
    warm: float
    result: Any


class Process(NamedTuple):
    seconds: float
    peak_mb: int


def take_turns(sides: Sequence[Callable[[], Any]], rounds: int) -> list[Timing]:
    """Each side's first call, and the median of ``rounds`` more."""
    times: list[list[float]] = [[] for _ in sides]
    results: list[Any] = [None] * len(sides)
    for _ in range(rounds + 1):
        for place, side in enumerate(sides):
            start = time.perf_counter()
            results[place] = side()
            times[place].append(time.perf_counter() - start)
    return [Timing(t[0], median(t[1:]), r) for t, r in zip(times, results, strict=True)]


def run_module(module: str, *arguments: object) -> Process:
    """Time a whole Python process, from its start to its exit."""
    # A process's peak memory starts at its parent's, so a small one stands in between.
    command = [sys.executable, "-m", "benchmarks.timing", module, *map(str, arguments)]
    output = subprocess.run(command, cwd=CHECKOUT, check=True, stdout=subprocess.PIPE).stdout
    seconds, peak_mb = output.split()
    return Process(float(seconds), int(peak_mb))


def row(case: str, peer: str, ours_s: float, peer_s: float, extra: bool, **more: Any) -> Row:
    figures = {"ours_s": ours_s, "peer_s": peer_s, "ratio": peer_s / ours_s, **more}
    rounded = {key: round(v, 4) if isinstance(v, float) else v for key, v in figures.items()}
    return {"case": case, "peer": peer, **rounded, **({"extra": True} if extra else {})}


if __name__ == "__main__":
    import resource

    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", *sys.argv[1:]], check=True, stdout=sys.stderr)
    unit = 1 << (20 if sys.platform == "darwin" else 10)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // unit
    print(time.perf_counter() - started, peak)
