"""The pulse, file to rate, against a plain OpenCV loop that takes POS of all skin-coloured pixels.

It counts the clips that each side measures within 2 beats a minute, and those with no pulse for
which it gives a number. The loop has no confidence, so it always gives one where it sees skin.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from benchmarks.pulse_cases import cases
from benchmarks.timing import Options, Row, row
from vidrec.tasks.pulse import PulseTask

_WITHIN = 2  # beats a minute


def run(options: Options) -> Iterator[Row]:
    task = PulseTask().to(options.device)
    sides = {"ours": lambda path: _ours(task, path), "peer": _peer}
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for number, case in enumerate(cases(options.real_data("."))):
        path = case.write(options.scratch / f"{number:03}.mp4")
        name = f"{case.half}: {case.kind}"
        groups[name]["clips"] += 1
        for side, measure in sides.items():
            start = time.perf_counter()
            bpm = measure(path)
            seconds[name, side] += time.perf_counter() - start
            is_right = bool(bpm and case.bpm and abs(bpm - case.bpm) <= _WITHIN)
            groups[name][f"{side}_right"] += is_right
            groups[name][f"{side}_wrong"] += bpm is not None and not is_right
            print(name, case.name, "true", case.bpm, side, bpm)
    for name, counts in groups.items():
        yield row(
            name, "OpenCV POS loop", seconds[name, "ours"], seconds[name, "peer"], True, **counts
        )


def _ours(task: PulseTask, path: Path) -> float | None:
    rates = [reading.bpm for reading in task.stream(path) if reading.bpm]
    return median(rates) if rates else None


def _peer(path: Path) -> float | None:
    video, means = cv2.VideoCapture(str(path)), []
    while (frame := video.read()[1]) is not None:
        skin = cv2.inRange(cv2.cvtColor(frame, cv2.COLOR_BGR2YCrCb), (0, 133, 77), (255, 173, 127))
        means.append(cv2.mean(frame, skin)[:3])
    fps, colours = video.get(cv2.CAP_PROP_FPS), np.array(means)
    if not colours.all():
        return None
    signal, length = np.zeros(len(colours)), round(1.6 * fps)
    for start in range(len(colours) - length + 1):
        window = colours[start : start + length]
        blue, green, red = (window / window.mean(0)).T
        x, y = green - blue, green + blue - 2 * red
        mixed = x + x.std() / (y.std() + 1e-12) * y
        signal[start : start + length] += mixed - mixed.mean()
    rates, power = 60 * np.fft.rfftfreq(1 << 14, 1 / fps), abs(np.fft.rfft(signal, 1 << 14))
    return float(rates[(power * ((rates >= 40) & (rates <= 200))).argmax()])
