"""Stripes that stir in a still scene, drawn exactly through a shaking camera."""

import math

import torch

FPS, HERTZ, STIR, PERIOD = 30, 2.0, 0.1, 64


def shake(kind, length, pixels=3.0, seed=0):
    """Each frame's (x, y, angle). The first is at rest."""
    random, time = torch.Generator().manual_seed(seed), torch.arange(length)[:, None] / FPS
    if kind == "random":
        path = 2 * torch.rand(length, 3, generator=random) - 1
    else:
        rates = {"in band": [HERTZ, HERTZ, 1.7], "slow": [0.4, 0.3, 0.5], "fast": [7.5, 6.1, 9]}
        path = torch.sin(2 * math.pi * torch.tensor(rates[kind]) * time)
    path[0] = 0
    return path * torch.tensor([pixels, pixels, pixels / 1000])


def striped_area(layout, size):
    height, width = size
    return {
        "patch": (width // 2 - PERIOD, height // 4, width // 2 + PERIOD, 3 * height // 4),
        "half": (width // 2, -1000, width + 1000, height + 1000),
        "whole": (-1000, -1000, width + 1000, height + 1000),
        "none": (0, 0, 0, 0),
    }[layout]


def film(path, layout="patch", size=(144, 256), noise=1.0, seed=0):
    """``uint8`` ``(T, 3, H, W)``. The scene is a sum of waves, so no interpolation is involved."""
    random = torch.Generator().manual_seed(seed)
    turns, phases, octaves = torch.rand(3, 40, generator=random)
    waves = torch.polar(1.1 * 2 ** (-4 * octaves), 2 * math.pi * turns)
    rows, columns = (torch.arange(n) - (n - 1) / 2 for n in size)
    x1, y1, x2, y2 = striped_area(layout, size)
    frames = []
    for number, (dx, dy, angle) in enumerate(path.tolist()):
        turn = complex(math.cos(angle), math.sin(angle))
        seen = waves * turn.conjugate()
        start = 2 * math.pi * phases + waves.real * dx + waves.imag * dy
        down = torch.exp(1j * (rows[:, None] * seen.imag + start))
        scene = 8 * (down @ torch.exp(1j * seen.real[:, None] * columns)).real
        places = (columns + 1j * rows[:, None]) * turn + complex(dx - columns[0], dy - rows[0])
        x, y = places.real, places.imag
        stir = STIR * math.sin(2 * math.pi * HERTZ * number / FPS)
        stripes = 60 * torch.sin(2 * math.pi * (x - stir) / PERIOD)
        inside = torch.stack([x - x1, x2 - x, y - y1, y2 - y]).amin(0).div(2).clamp(0, 1)
        grey = 128 + scene.lerp(stripes, inside) + noise * torch.randn(size, generator=random)
        frames.append(grey.round().clamp(0, 255).byte().expand(3, -1, -1))
    return torch.stack(frames)


def gain(frames, layout):
    """How many times the stripes' own stir they show, and the rest of their motion in pixels."""
    height, width = frames.shape[2:]
    left = {"patch": width // 2 - PERIOD // 2, "half": 3 * width // 4 - PERIOD // 2}.get(layout, 64)
    profile = frames[:, 1, 3 * height // 8 : 5 * height // 8, left : left + PERIOD].double().mean(1)
    wave = (profile * torch.exp(2j * math.pi * torch.arange(PERIOD) / PERIOD)).sum(1)
    shifts = (wave / wave.mean()).angle() * PERIOD / (2 * math.pi)
    angles = 2 * math.pi * HERTZ * torch.arange(len(frames)).double() / FPS
    basis = torch.stack([angles.sin(), angles.cos(), torch.ones_like(angles)], 1)
    fit = torch.linalg.lstsq(basis, shifts[:, None]).solution
    return float(fit[:2].norm() / STIR), float((shifts - (basis @ fit)[:, 0]).std())
