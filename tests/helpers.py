import csv
import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from vidrec.cli.main import main
from vidrec.io.writer import write_video

CHECKOUT = Path(__file__).parents[1]
ON_CPU = "trainer.accelerator=cpu"


def cli(*arguments):
    """Run a command in this process, on the CPU unless it says otherwise."""
    arguments = [str(argument) for argument in arguments]
    is_job = arguments[0] in ("train", "eval", "predict")
    chosen = any(argument.startswith("trainer.accelerator") for argument in arguments)
    main([*arguments, *[ON_CPU] * (is_job and not chosen)])


def refusal(capsys, *arguments):
    """The message of a command that must fail cleanly."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as ended:
        cli(*arguments)
    assert ended.value.code == 1
    message = capsys.readouterr().err
    assert "Traceback" not in message
    assert "Error executing job" not in message
    return message[message.index("Error: ") :]


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=400, **options)


def table(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def scores(run):
    return torch.tensor([float(row["score"]) for row in table(run / "scores.csv")])


def numbered_frame(number, height=48, width=64):
    """Eight upright bars that spell the number in binary, over a strip that tells up from down."""
    bits = (number >> (torch.arange(width) * 8 // width)) & 1
    frame = (bits * 255).byte().expand(3, height, width).clone()
    frame[:, -height // 4 :] = torch.tensor([200, 40, 40], dtype=torch.uint8)[:, None, None]
    return frame


def number_of(frame):
    _, height, width = frame.shape
    columns = (2 * torch.arange(8) + 1) * width // 16
    return int(((frame[:, height // 6, columns].float().mean(0) > 128) << torch.arange(8)).sum())


def square_video(path, events, seed, length=30):
    """Ten frames a second of grey texture; each event is (channel, first frame, end frame)."""
    random = torch.Generator().manual_seed(seed)
    frames = torch.randint(90, 130, (1, 1, 12, 16), generator=random, dtype=torch.uint8)
    frames = frames.repeat_interleave(4, 2).repeat_interleave(4, 3).repeat(length, 3, 1, 1)
    for channel, first, end in events:
        top, left = int(torch.randint(24, (), generator=random)), 2 + 18 * channel
        frames[first:end, :, top : top + 22, left : left + 22] = 20
        frames[first:end, channel, top : top + 22, left : left + 22] = 240
    write_video(path, frames, 10)
    return path


def make_colour_videos(folder):
    lines = ["path,label,start,end"]
    for number in range(43):
        names = [["red"], [], ["blue"], [], ["red", "blue"]][number % 5]
        first = 5 * (number % 3)
        events = [(0 if name == "red" else 2, first, first + 15) for name in names]
        square_video(folder / f"{number:02}.mp4", events, number)
        lines += [f"{number:02}.mp4,{name},{first / 10},{first / 10 + 1.5}" for name in names]
        lines += [f"{number:02}.mp4,,,"] * (not names)
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"


def sliding_frames(length=8, step=(2, 1), size=(64, 96), seed=0):
    """Smooth texture that moves by ``step`` (x, y) pixels a frame."""
    return textured_frames([(-step[0] * n, -step[1] * n) for n in range(length)], size, seed)


def textured_frames(corners, size=(64, 96), seed=0):
    """Views of one smooth texture from these (x, y) corners, within 64 pixels of (0, 0)."""
    whole = size[0] + 128, size[1] + 128
    random = torch.Generator().manual_seed(seed)
    coarse = torch.rand(1, 3, whole[0] // 5, whole[1] // 5, generator=random)
    texture = (255 * torch.nn.functional.interpolate(coarse, whole, mode="bilinear")[0]).byte()
    return torch.stack(
        [texture[:, 64 + y :, 64 + x :][:, : size[0], : size[1]] for x, y in corners]
    )


def write_pictures(folder, pictures, name="{:05}.png"):
    """Frames ``(T, 3, H, W)``, or masks ``(T, H, W)``, as numbered files."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(pictures):
        pixels = picture.byte() * 255 if picture.ndim == 2 else picture.permute(1, 2, 0)
        Image.fromarray(pixels.numpy()).save(folder / name.format(number))
    return folder


def video_with_sound(path, codec, start=0):
    """A second of video whose clock starts at ``start`` seconds, with a tone from its middle on."""
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", 10, width=96, height=64)
        audio = container.add_stream(codec, 48000, layout="mono")
        for number, pixels in enumerate(sliding_frames(10).permute(0, 2, 3, 1).contiguous()):
            frame = av.VideoFrame.from_ndarray(pixels.numpy(), format="rgb24")
            frame.pts = 10 * start + number
            container.mux(video.encode(frame))
        steps = np.arange(48000, dtype=np.float32)[None]
        tone = av.AudioFrame.from_ndarray(np.sin(steps / 9) * (steps > 24000) / 2, "flt", "mono")
        tone.sample_rate, tone.pts, tone.time_base = 48000, 48000 * start, Fraction(1, 48000)
        container.mux([*video.encode(None), *audio.encode(tone), *audio.encode(None)])
    return path


def sound_of(path):
    """The time in seconds and the value of each sample, in mono."""
    with av.open(str(path)) as container:
        resampler = av.AudioResampler("flt", "mono")
        frames = [mono for frame in container.decode(audio=0) for mono in resampler.resample(frame)]
    times = [frame.time + np.arange(frame.samples) / frame.sample_rate for frame in frames]
    return np.concatenate(times), np.concatenate([frame.to_ndarray()[0] for frame in frames])


class HostSyncs(TorchDispatchMode):
    """Counts the operators that make the host wait for a GPU."""

    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        self.count += bool(waits & set(operator.tags))
        return operator(*args, **(kwargs or {}))
