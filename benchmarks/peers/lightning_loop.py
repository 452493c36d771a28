"""Fine-tunes ResNet-18 by vidrec's recipe in a plain Lightning loop that decodes the sources.

It seeks, scales in FFmpeg, and decodes in worker processes.
"""

import csv
import json
import math
import os
import sys
import time
from pathlib import Path
from typing import Any

import av
import timm
import torch
from av.video.reformatter import VideoReformatter
from pytorch_lightning import LightningModule, Trainer, seed_everything
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

CLIPS, BATCH = 4, 8
_CHANGE = v2.Compose(
    [v2.RandomResizedCrop(224, (0.5625, 1.0), (0.75, 1.33)), v2.ColorJitter(0.2, 0.2, 0.2)]
)


class Videos(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, tags: dict[str, Tensor], mode: str) -> None:
        self.items, self.mode = list(tags.items()), mode

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        path, target = self.items[index]
        side = 256 if self.mode == "train" else 224
        with av.open(path) as container:
            stream, reformatter = container.streams.video[0], VideoReformatter()
            duration, tick = stream.duration or 1, float(stream.time_base or 1)
            count = max(CLIPS, math.ceil(2 * duration * tick)) if self.mode == "test" else CLIPS
            jitter = torch.rand(count) if self.mode == "train" else 0.5
            stamps = ((torch.arange(count) + jitter) / count * duration).long().tolist()
            frames, decoded, frame = [], container.decode(stream), None
            for stamp in stamps:
                key = stream.index_entries.search_timestamp(stamp)
                if key > 0 and stream.index_entries[key].timestamp > ((frame and frame.pts) or 0):
                    container.seek(stamp, stream=stream)
                    decoded = container.decode(stream)
                for frame in decoded:
                    if (frame.pts or 0) >= stamp:
                        break
                assert frame is not None
                small = reformatter.reformat(frame, side, side, "rgb24", interpolation="BICUBIC")
                frames.append(torch.from_numpy(small.to_ndarray()).permute(2, 0, 1))
        clip = torch.stack(frames)
        return _CHANGE(clip) if self.mode == "train" else clip, target


class Model(LightningModule):
    def __init__(self, prior: Tensor, pretrained: bool, steps: int) -> None:
        super().__init__()
        self.network = timm.create_model("resnet18.a1_in1k", pretrained, num_classes=0).eval()
        self.normalise = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        self.head, self.steps = nn.Linear(512, len(prior)), steps
        self.head.weight.data.zero_()
        self.head.bias.data = prior.logit(1e-4)
        self.centre, self.length = nn.Buffer(torch.zeros(512)), nn.Buffer(torch.ones(()))

    def vectors(self, clips: Tensor) -> Tensor:
        return self.network(self.normalise(clips.flatten(0, 1) / 255))

    def forward(self, clips: Tensor) -> Tensor:
        logits = self.head((self.vectors(clips) - self.centre) / self.length).float()
        logits = logits.unflatten(0, clips.shape[:2])
        return (logits.softmax(1) * logits).sum(1)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        loss = nn.functional.binary_cross_entropy_with_logits(self(batch[0]), batch[1])
        return loss * batch[1].shape[1]

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self.log("val_loss", self.training_step(batch))

    def configure_optimizers(self) -> Any:
        groups: Any = [{"params": self.head.parameters(), "lr": 0.1, "weight_decay": 0}]
        optimizer = torch.optim.AdamW([*groups, {"params": self.network.parameters()}], 1e-4)

        def factor(step: int) -> float:
            rising = min(1, (step + 1) / (0.1 * self.steps))
            return rising * (1 + math.cos(math.pi * step / self.steps)) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def main(table: str, device: str, precision: str, weights: str, epochs: str, result: str) -> None:
    seed_everything(0, workers=True, verbose=False)
    with Path(table).open() as file:
        rows = list(csv.DictReader(file))
    concepts = sorted({row["label"] for row in rows} - {""})
    tags: dict[str, dict[str, Tensor]] = {"train": {}, "val": {}, "test": {}}
    for row in rows:
        target = tags[row["split"]].setdefault(row["path"], torch.zeros(len(concepts)))
        if row["label"]:
            target[concepts.index(row["label"])] = 1

    def loader(mode: str, batch: int) -> DataLoader[tuple[Tensor, Tensor]]:
        workers = min(8, os.cpu_count() or 1)
        options: dict[str, Any] = {"persistent_workers": True, "pin_memory": device == "cuda"}
        return DataLoader(
            Videos(tags[mode], mode), batch, mode == "train", num_workers=workers, **options
        )

    train = loader("train", BATCH)
    prior = torch.stack(list(tags["train"].values())).mean(0)
    model = Model(prior, weights == "default", int(epochs) * len(train)).to(device)
    start = time.perf_counter()
    with torch.no_grad():
        first = zip(range(2), train, strict=False)
        vectors = torch.cat([model.vectors(clips.to(device)) for _, (clips, _) in first])
        model.centre.copy_(vectors.mean(0))
        model.length.copy_(vectors.var(0).sum().sqrt())
    quiet: dict[str, Any] = {"enable_progress_bar": False, "enable_model_summary": False}
    trainer = Trainer(
        accelerator=device,
        devices=1,
        precision="bf16-mixed" if precision == "bfloat16" else "32-true",
        max_epochs=int(epochs),
        num_sanity_val_steps=0,
        default_root_dir=Path(result).parent,
        logger=False,
        **quiet,
    )
    trainer.fit(model, train, loader("val", BATCH))
    seconds = time.perf_counter() - start
    with torch.no_grad():
        scores = torch.cat([model.to(device)(clips.to(device)) for clips, _ in loader("test", 1)])
    targets = torch.stack(list(tags["test"].values()))
    outcome = {"seconds": seconds, "scores": scores.tolist(), "targets": targets.tolist()}
    Path(result).write_text(json.dumps(outcome))


if __name__ == "__main__":
    main(*sys.argv[1:])
