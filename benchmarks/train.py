"""Fine-tuning ResNet-18 for five epochs, making the proxies included, against a plain loop.

Each side runs in a fresh process, with an empty cache, and validates and saves after each epoch.
The clock runs from the built network to the end of the last epoch, and so covers vidrec's
check of the files too.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks import footage
from benchmarks.timing import Options, Row, row, run_module
from vidrec.cli.main import main
from vidrec.data.generated import generated_scenes
from vidrec.data.layouts.actions import read_hmdb
from vidrec.data.samples import DataSettings, Sample
from vidrec.data.scenes import CONCEPTS
from vidrec.data.split import validation_folds, with_test_split
from vidrec.io.tables import write_rows
from vidrec.jobs.inputs import Inputs
from vidrec.jobs.members import Training
from vidrec.metrics import average_precision
from vidrec.ops.precision import choose_dtype

EPOCHS = 5


def run(options: Options) -> Iterator[Row]:
    lowered = choose_dtype("auto", torch.device(options.device)) == torch.bfloat16
    weights = "null" if options.quick else "default"
    for number, (case, samples) in enumerate(_cases(options)):
        folder = options.scratch / str(number)
        clips = EPOCHS * _write_table(samples, folder / "data.csv")
        settings = ["data=table", f"data.root={folder / 'data.csv'}", "backbone=resnet18"]
        settings += [f"backbone.weights={weights}", "model.frozen=false"]
        settings += [f"trainer.max_epochs={EPOCHS}", f"cache.dir={folder / 'cache'}"]
        settings += [f"out={folder / 'ours'}", *options.overrides()]
        run_module("benchmarks.train", folder / "seconds", *settings)
        ours = float((folder / "seconds").read_text())
        metrics = json.loads((folder / "ours" / "metrics.json").read_text())
        for precision in ("float32", "bfloat16")[: 1 + lowered]:
            arguments = folder / "data.csv", options.device, precision, weights, EPOCHS
            run_module("benchmarks.peers.lightning_loop", *arguments, folder / "peer.json")
            peer = json.loads((folder / "peer.json").read_text())
            scores, targets = torch.tensor(peer["scores"]), torch.tensor(peer["targets"])
            quality = {"ours_map": metrics["map"]}
            quality["peer_map"] = float(average_precision(scores, targets).nanmean())
            if (targets.sum(1) == 1).all():
                quality["ours_accuracy"] = metrics["accuracy"]
                quality["peer_accuracy"] = float(
                    (scores.argmax(1) == targets.argmax(1)).float().mean()
                )
            yield row(
                case,
                f"Lightning + PyAV loop, {precision}",
                ours,
                peer["seconds"],
                extra=precision != "float32",
                ours_clips_per_s=clips / ours,
                peer_clips_per_s=clips / peer["seconds"],
                **quality,
            )


def _cases(options: Options) -> Iterator[tuple[str, list[Sample]]]:
    scenes = generated_scenes(24 if options.quick else 48)
    samples = [
        Sample(footage.film([scene]), frozenset(t.name for t in scene.things) & set(CONCEPTS))
        for scene in scenes
    ]
    yield f"{len(scenes)} generated videos, 6 s of 720p", with_test_split(samples, 0.25, 0)
    if root := options.real_data("jhmdb"):
        yield "J-HMDB, 1 s of 240p", read_hmdb(root, DataSettings(layout="hmdb"))


def _write_table(samples: list[Sample], path: Path) -> int:
    """One table for both sides, with a val part. Returns the number of training videos."""
    learning = [sample for sample in samples if sample.split == "train"]
    folds = validation_folds(learning, 5, 0)
    listed = [
        s if fold else replace(s, split="val") for s, fold in zip(learning, folds, strict=True)
    ]
    listed += [sample for sample in samples if sample.split == "test"]
    rows = [(s.path, label, s.split) for s in listed for label in sorted(s.labels) or [""]]
    write_rows(path, ["path", "label", "split"], rows)
    return int((folds != 0).sum())


def _time_our_job(seconds_file: str, *overrides: str) -> None:
    spent = []

    def timed(stage: Callable[..., Any]) -> Any:
        def run_stage(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = stage(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        return run_stage

    Inputs.samples = timed(Inputs.samples)  # type: ignore[method-assign]
    Training.fine_tuned = timed(Training.fine_tuned)  # type: ignore[method-assign]
    main(["train", *overrides])
    Path(seconds_file).write_text(str(sum(spent)))


if __name__ == "__main__":
    _time_our_job(*sys.argv[1:])
