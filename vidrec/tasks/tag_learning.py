"""Learning frame scores from the tags of whole videos, with a frozen or a fine-tuned network."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from vidrec.data.bags import Batch
from vidrec.features.augment import augment
from vidrec.features.backbone import Network
from vidrec.learn import Pooling
from vidrec.learn.heads import HeadGrid
from vidrec.learn.loss import tag_loss
from vidrec.ops.bags import owners
from vidrec.ops.precision import mixed, oversized_kernels

_WARM_UP = 0.1  # of all steps


class TuningSettings(BaseModel):
    """``model.finetune`` in a config."""

    model_config = ConfigDict(extra="forbid")

    lr: PositiveFloat | None = None
    head_lr: PositiveFloat = 0.1
    weight_decay: NonNegativeFloat = 0.01
    batch_size: PositiveInt = 8
    clips: PositiveInt = 4
    smallest_crop: float = Field(default=0.75, gt=0, le=1)
    colour: float = Field(default=0.2, ge=0, le=1)
    mirror: bool = False


def default_lr(network: nn.Module) -> float:
    """The rate that suits a classic CNN wipes out what a transformer has learned."""
    classic = any(isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d) for layer in network.modules())
    return 1e-4 if classic else 1e-5


class HeadLearning(LightningModule):
    """Vectors of frames → heads → pooling over time → loss on the video's tags.

    Each head learns from the videos outside its fold.

    Args:
        l2: For each strength in ``heads``, the penalty ``l2 |w|^2 / 2`` on the summed loss.
        videos: How many the loss is summed over.
        steps: Of the whole run, over which the rate warms up and then falls to zero.
    """

    l2: Tensor

    def __init__(
        self,
        heads: HeadGrid,
        pooling: Pooling,
        l2: Sequence[float],
        videos: int,
        lr: float,
        steps: int,
    ) -> None:
        super().__init__()
        self.heads, self.pooling, self._lr, self._steps = heads, pooling, lr, steps
        self.register_buffer("l2", torch.tensor(l2) / videos, persistent=False)

    def vectors(self, batch: Batch) -> Tensor:
        return batch.inputs

    def training_step(self, batch: Batch) -> Tensor:
        losses = self._losses(batch)
        held_out = batch.folds[:, None] == torch.arange(losses.shape[1], device=self.device)
        loss = (losses * ~held_out[..., None]).sum(0)
        penalty = self.l2 / 2 * self.heads.weight.square().sum((2, 3))
        self._log("train_loss", loss.mean())
        return (loss + penalty).sum()

    def validation_step(self, batch: Batch) -> None:
        self._log("val_loss", self._losses(batch).sum(0).mean())

    def _losses(self, batch: Batch) -> Tensor:
        """``(B, folds, strengths)``, weighted."""
        logits = self.pooling(self.heads(self.vectors(batch)), batch.lengths)
        return tag_loss(logits, batch.targets[:, None, None]).sum(3) * batch.weights[:, None, None]

    def _log(self, name: str, value: Tensor) -> None:
        self.log(name, value, True, on_step=False, on_epoch=True, batch_size=1, sync_dist=True)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.heads.parameters()), "lr": self._lr, "weight_decay": 0}]

    def configure_optimizers(self) -> Any:
        def factor(step: int) -> float:
            rising = min(1, (step + 1) / (_WARM_UP * self._steps))
            return rising * (1 + math.cos(math.pi * min(step / self._steps, 1))) / 2

        optimizer = torch.optim.AdamW(self.parameter_groups(), fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


class FineTuning(HeadLearning):
    """The same, from clips: augmentation → network → head.

    The network stays in evaluation mode. A batch holds a few videos' near-identical frames, which
    would make poor normalisation statistics, and different ones for each number of processes.
    """

    def __init__(
        self,
        network: Network,
        heads: HeadGrid,
        pooling: Pooling,
        settings: TuningSettings,
        dtype: torch.dtype,
        steps: int,
    ) -> None:
        super().__init__(heads, pooling, [0.0], 1, settings.head_lr, steps)
        self.network, self._settings, self._precision = network, settings, dtype
        for parameter in network.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)

    @torch.no_grad()
    def rehearse(self, examples: Iterable[Batch]) -> None:
        """Before training: measure the network's vectors, and check that its precision is safe."""
        moved = (Batch(*(part.to(self.device) for part in batch)) for batch in examples)
        with oversized_kernels(self.network) as oversized:
            vectors = torch.cat([self.vectors(batch) for batch in moved])
        if oversized and vectors.is_cpu:
            self._precision = torch.float32
        # One spread for all dimensions, since those that are quiet now may not stay so.
        self.heads.standardise(vectors.mean(0), vectors.var(0, correction=0).mean().sqrt())

    def vectors(self, batch: Batch) -> Tensor:
        settings = self._settings
        clips = augment(
            batch.inputs / 255,
            batch.draws[owners(batch.lengths, len(batch.inputs))],
            self.network.preprocessing.size,
            settings.smallest_crop,
            settings.colour,
            settings.mirror,
        )
        with mixed(self._precision, clips.device):
            return self.network(clips)

    def parameter_groups(self) -> list[dict[str, Any]]:
        learned = [p for p in self.network.parameters() if p.requires_grad]
        lr, decay = self._settings.lr or default_lr(self.network), self._settings.weight_decay
        return [
            *super().parameter_groups(),
            {"params": [p for p in learned if p.ndim > 1], "lr": lr, "weight_decay": decay},
            {"params": [p for p in learned if p.ndim <= 1], "lr": lr, "weight_decay": 0},
        ]
