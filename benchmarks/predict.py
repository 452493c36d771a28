"""``vidrec predict``, whole process, against a plain loop over the same frames and weights.

The loop only scores. vidrec also finds cuts and segments, and writes its tables and report.
"""

import csv
from collections.abc import Iterator
from pathlib import Path

import torch

import vidrec
from benchmarks import footage
from benchmarks.timing import Options, Process, Row, row, run_module
from vidrec.io.reader import frames_at
from vidrec.ops.precision import choose_dtype


def run(options: Options) -> Iterator[Row]:
    short = options.input or footage.shots(2 if options.quick else 10)
    long = options.input or footage.repeat(short, 10, options.scratch / "long.mp4")
    reader = vidrec.VideoReader(long)
    lowered = choose_dtype("auto", torch.device(options.device)) == torch.bfloat16
    for backbone in ("dinov2_base", "resnet18"):
        folder = options.scratch / backbone
        _train(backbone, folder, options)
        _write_peer_job(folder, reader)
        brief = _ours(folder, short, "short", options)  # which also warms the disk cache
        ours = _ours(folder, long, "long", options)
        with (folder / "long" / "scores.csv").open() as table:
            scores = torch.tensor([float(line["score"]) for line in csv.DictReader(table)])
        for precision in ("float32", "bfloat16")[: 1 + lowered]:
            arguments = folder / "job.pt", long, options.device, precision, folder / "peer.pt"
            peer = run_module("benchmarks.peers.predict_loop", *arguments)
            yield row(
                f"{backbone}, {reader.duration:.0f} s of {reader.height}p",
                f"PyAV + timm loop, {precision}",
                ours.seconds,
                peer.seconds,
                extra=(backbone, precision) != ("dinov2_base", "float32"),
                ours_peak_mb=ours.peak_mb,
                peer_peak_mb=peer.peak_mb,
                **({} if options.input else {"ours_peak_mb_at_a_tenth": brief.peak_mb}),
                largest_score_difference=float(
                    (scores - torch.load(folder / "peer.pt")).abs().max()
                ),
            )


def _train(backbone: str, folder: Path, options: Options) -> None:
    settings = [f"backbone={backbone}", "data.videos=24", f"out={folder / 'train'}"]
    settings += ["backbone.weights=null"] if options.quick else []
    run_module("vidrec", "train", *settings, *options.overrides())


def _ours(folder: Path, video: Path, name: str, options: Options) -> Process:
    paths = f"ckpt={folder / 'train' / 'model.ckpt'}", f"input={video}", f"out={folder / name}"
    return run_module("vidrec", "predict", *paths, *options.overrides())


def _write_peer_job(folder: Path, reader: vidrec.VideoReader) -> None:
    task = vidrec.load(folder / "train" / "model.ckpt")
    member = task.members[0]
    network, size = member.network, member.network.preprocessing.size
    moments = task.sampling.moments(len(reader), reader.duration)
    job = {
        "name": network.name,
        "options": {"img_size": size} if network.name.startswith("vit") else {},
        "weights": network.backbone.model.state_dict(),
        "size": size,
        "mean": network.mean,
        "std": network.std,
        "frames": frames_at(reader.times.numpy(), moments).tolist(),
        "head": member.weight.mean(0),
        "bias": member.bias.mean(0),
        "slope": task.calibration.slope,
        "offset": task.calibration.offset,
    }
    torch.save(job, folder / "job.pt")
