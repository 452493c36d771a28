"""The pulse. Each case makes (function, *arguments) for a size."""

import torch

from tests.eulerian.pulsing import face, seconds, wave
from vidrec.eulerian.pulse import PulseMeter
from vidrec.eulerian.pulse_signals import METHODS
from vidrec.eulerian.pulse_traces import cell_traces

TIMES = seconds(3, 15)


def frames(n):
    return face(wave(TIMES, 90)).repeat(1, 1, 1, n // 100 + 1)


def read(meter, frames, times):
    reading = meter(frames, times)
    return reading.bpm, reading.confidence


def stream(frames):
    (reading,) = PulseMeter().stream(zip(TIMES.tolist(), frames, strict=True), 0, 3)
    return reading.bpm, reading.confidence


def signal(method):
    return lambda n: (method, 1 + 0.01 * torch.randn(n, 3, len(TIMES)), TIMES)


CASES = {
    **{f"pulse {name}": signal(method) for name, method in METHODS.items()},
    "pulse traces": lambda n: (cell_traces, frames(n)[:4], TIMES[:4]),
    "pulse": lambda n: (read, PulseMeter(), frames(n), TIMES),
    "pulse in a region": lambda n: (read, PulseMeter(region=(0, 0, 0.5, 1)), frames(n), TIMES),
    "pulse stream": lambda n: (stream, frames(n)),
}
