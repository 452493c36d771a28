"""Lightning's fit loop, with logs, a progress bar, and resuming after a kill."""

import logging
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningDataModule, LightningModule, Trainer
from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.utilities.exceptions import SIGTERMException

from vidrec.errors import InputError
from vidrec.io.files import atomic
from vidrec.io.progress import progress
from vidrec.jobs.folder import RESUME
from vidrec.jobs.run import Run
from vidrec.jobs.settings import TrainSettings

log = logging.getLogger(__name__)
_LOGGERS = {"csv": CSVLogger, "tensorboard": TensorBoardLogger}


def fit(
    module: LightningModule,
    data: LightningDataModule,
    epochs: int,
    data_digest: str,
    settings: TrainSettings,
    run: Run,
) -> None:
    # Named by the data, so that a run never resumes from weights that other files produced.
    last = run.out / RESUME / f"{data_digest}.ckpt"
    resuming = run.ranks.first(last.exists)
    if resuming:
        log.info("Resuming from the last finished epoch.")
    logger: Logger | bool = False
    if settings.logger != "none":
        logger = _LOGGERS[settings.logger](run.out, "logs")
    trainer = run.ranks.trainer(
        max_epochs=epochs,
        logger=logger,
        callbacks=[_EachEpoch(last), _Bar()],
        gradient_clip_val=settings.trainer.gradient_clip_val,
        reload_dataloaders_every_n_epochs=1,
        num_sanity_val_steps=0,
        log_every_n_steps=1,
        deterministic="warn" if run.ranks.device.type == "cuda" else None,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )
    trainer.strategy.checkpoint_io = _AtomicIO()
    try:
        trainer.fit(
            module, datamodule=data, ckpt_path=last if resuming else None, weights_only=True
        )
    except SIGTERMException:
        raise SystemExit(143) from None  # Lightning's own would exit as a success
    except SystemExit:
        if trainer.interrupted:  # Lightning turns Ctrl-C into a silent exit
            raise KeyboardInterrupt from None
        raise
    module.to(run.ranks.device)


class _AtomicIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as partial:
            torch.save(checkpoint, partial)


class _EachEpoch(Callback):
    def __init__(self, path: Path) -> None:
        self._path = path

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.callback_metrics["train_loss"].isfinite():
            raise InputError("Training diverged: the loss is not finite. Lower the learning rate.")
        trainer.save_checkpoint(self._path, weights_only=False)


class _Bar(Callback):
    """One bar for the whole fit, as a frozen network's epoch lasts a blink."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar = progress(
            None, "Training", trainer.num_training_batches * (trainer.max_epochs or 1), "step"
        )
        self._bar.update(trainer.global_step)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self._bar.update()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        losses = {name: f"{value:.3f}" for name, value in trainer.callback_metrics.items()}
        self._bar.set_postfix({"epoch": trainer.current_epoch + 1, **losses}, refresh=False)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar.close()
