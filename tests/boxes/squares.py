"""Videos in which a striped square slides, with its boxes."""

import torch

from vidrec.io.writer import write_video

QUICK = (
    "experiment=localize",
    "encoder.words=8",
    "descriptor.cells=[4]",
    "descriptor.step=4",
    "model.pca=16",
    "model.pyramid=[2x2]",
    "model.mining=[1]",
    "model.min_samples=2",
    "model.validation_share=0.25",
    "trainer.precision=32",
)
SIDE = 30


def square_frames(label, seed, length=10, shown=None):
    """Frames of 72×96, and the square's box in those of ``shown``: all, by default."""
    random = torch.Generator().manual_seed(seed)
    coarse = torch.randint(90, 140, (1, 1, 6, 8), generator=random).float()
    frames = torch.nn.functional.interpolate(coarse, (72, 96), mode="bilinear").byte()
    frames, boxes = frames.repeat(length, 3, 1, 1), {}
    top, start = torch.randint(4, 34, (2,), generator=random).tolist()
    stripes = 220 + 12 * (torch.arange(SIDE) // 3 % 2)
    for number in (shown or range(length)) if label else ():
        left = start + number % 30
        square = frames[number, :, top : top + SIDE, left : left + SIDE].fill_(20)
        square[0 if label == "red" else 2] = stripes if label == "red" else stripes[:, None]
        boxes[number] = left, top, left + SIDE, top + SIDE
    return frames, boxes


def make_boxed_videos(folder):
    lines = ["path,label,frame,x1,y1,x2,y2"]
    for number in range(30):
        name, label = f"{number:02}.mp4", ["red", "blue", ""][number % 3]
        frames, boxes = square_frames(label, number)
        write_video(folder / name, frames, 10)
        rows = [",".join(map(str, [name, label, frame, *box])) for frame, box in boxes.items()]
        lines += rows or [f"{name},"]
    (folder / "boxes.csv").write_text("\n".join(lines))
    return folder / "boxes.csv"
