"""Frequencies at which skin changes because of a lamp, or because it moves."""

import torch
from torch import Tensor

from vidrec.eulerian.pulse_lines import Lines

_LAMP = 0.5  # the surroundings' amplitude over the skin's
# Working pixels of motion for each unit of relative change. The nod of a heartbeat is near 10.
_MOTION, _SLOWER_MOTION = 30.0, 200.0
_CLEAR = 30.0  # times the background
_BLOOD = 1.4, 0.9  # green's amplitude over red's and over blue's, at least


def impostors(
    lines: Lines, skin: Tensor, around: Tensor, moved: Tensor, close_up: Tensor
) -> Tensor:
    """Which of ``lines.hertz`` cannot be taken for a pulse, bool ``(F,)``.

    The patches vote, each by how clearly it shows a frequency. If each were judged alone, one of
    so many would always slip through.

    Args:
        skin: The steps of each patch's colour, ``(N, 3, T)``.
        around: The steps of green in its surroundings, ``(N, T)``.
        moved: The power of its periodic motion, ``(N, F)``.
        close_up: Whether the surroundings are skin too. Blood's colour then excuses them.
    """
    amplitudes = lines.amplitudes(skin)
    in_phase = (amplitudes * amplitudes[:, 1:2]).sum(-1)
    green = in_phase[:, 1] + 1e-20
    clarity = lines.excess(green, 3) / lines.background(green)
    votes = (clarity + 1e-9) / (clarity + 1e-9).sum(0)

    def against_green(power: Tensor, most: float) -> Tensor:
        return (votes * (power / green).sqrt().clamp(max=most)).sum(0)

    red, _, blue = (votes[:, None] * in_phase / green[:, None]).sum(0)
    is_blood = (_BLOOD[0] * red < 1) & (_BLOOD[1] * blue < 1)
    lamp = against_green(lines.excess(lines.power(around), 3), 2 * _LAMP) > _LAMP
    lamp &= ~(close_up & is_blood)
    found = lamp | (against_green(moved, 3 * _MOTION) > _MOTION)
    for harmonic in (2, 3):
        base = lines.bin(lines.hertz / harmonic)
        slower = against_green(moved[:, base], 5 * _SLOWER_MOTION) > _SLOWER_MOTION
        bright = (lamp & (clarity.amax(0) > _CLEAR))[base]
        found |= (slower | bright) & (lines.hertz[base] > 0.5)
    return found


def key_frame_power(lines: Lines, left: Tensor, hertz: Tensor) -> Tensor:
    """The power above the noise of the high harmonics of ``hertz`` ``(N,)`` in ``(N, T)``.

    A codec's key frames are jumps, whose steps are as strong in every harmonic. A pulse's fade.
    """
    harmonics = hertz[:, None] * torch.arange(3, 9, device=hertz.device)
    at, below, above = (lines.power_at(left, harmonics + k / lines.seconds) for k in (0, -1.3, 1.3))
    return (at - below.minimum(above)).topk(3).values[:, -1]


def lopsidedness(steps: Tensor) -> Tensor:
    """Of ``(N, T)``: 1 if all large steps go one way, and 0 if they go both ways alike."""
    cubes = (steps / steps.abs().amax(1, keepdim=True).clamp(min=1e-12)) ** 3
    return cubes.sum(1).abs() / cubes.abs().sum(1).clamp(min=1)
