"""Running a job once in each of several processes, which Lightning's DDP then joins."""

import os
import pickle
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import torch
from lightning_fabric.plugins.environments.lightning import find_free_network_port
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy
from torch import distributed

from vidrec.errors import InputError
from vidrec.io.files import atomic, usable_cores
from vidrec.jobs.settings import TrainerSettings

Item = TypeVar("Item")
Job = Callable[[], InputError | None]  # returns an error if its results stand in spite of it
_PATIENCE = timedelta(days=2)  # one process may work alone for long while the others wait
_GRACE = 5  # seconds


class Ranks:
    """This process's place among those that run the job."""

    def __init__(self, settings: TrainerSettings) -> None:
        self._accelerator = _accelerator(settings)
        self._devices, self._nodes = _started_outside() or (1, 1)
        self.count = self._devices * self._nodes
        trainer = self.trainer(logger=False, enable_checkpointing=False)
        trainer.strategy.setup_environment()
        self.rank, self.device = trainer.global_rank, trainer.strategy.root_device
        if self.count > 1:  # NCCL would stage everything that is gathered on the GPUs
            self._on_host: Any = distributed.new_group(backend="gloo", timeout=_PATIENCE)

    def trainer(self, **options: Any) -> Trainer:
        strategy: Any = "auto"
        if self.count > 1:
            strategy = DDPStrategy(timeout=_PATIENCE, find_unused_parameters=True)
        is_ours = (
            self.count == 1 or "VIDREC_SPAWNED" in os.environ
        )  # whatever Slurm's variables say
        return Trainer(
            accelerator=self._accelerator,
            devices=self._devices,
            num_nodes=self._nodes,
            strategy=strategy,
            plugins=[LightningEnvironment()] if is_ours else None,
            use_distributed_sampler=False,
            **options,
        )

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """This process's items. Shares may be uneven or empty; nothing is repeated."""
        return items[self.rank :: self.count]

    def gather(self, items: list[Item]) -> list[Item]:
        """The items of all processes, in every process."""
        if self.count == 1:
            return items
        everyone: list[Any] = [None] * self.count
        distributed.all_gather_object(everyone, items, self._on_host)
        return [item for share in everyone for item in share]

    def first(self, work: Callable[[], Item]) -> Item:
        """Do the work in the first process. All get its result, or its error."""
        outcome: list[Any] = []
        if self.rank == 0:
            try:
                outcome.append(work())
            except InputError as error:
                outcome.append(error)
        (result,) = self.gather(outcome)
        if isinstance(result, InputError):
            raise result
        return result


def launch(job: Job, settings: TrainerSettings) -> InputError | None:
    """Run ``job`` in as many processes as there are devices, unless torchrun or srun made them."""
    on_gpu = _accelerator(settings) == "cuda"
    available = torch.cuda.device_count() if on_gpu else 1
    count = available if settings.devices == "auto" else settings.devices
    if count == 1 or _started_outside():
        return job()
    if on_gpu and count > available:
        raise InputError(f"trainer.devices={count}, but this machine has {available} GPUs.")
    with TemporaryDirectory() as folder:
        failure = Path(folder) / "error"
        try:
            torch.multiprocessing.spawn(
                _rank, (job, count, find_free_network_port(), failure), count
            )
        except torch.multiprocessing.ProcessExitedException:
            if not failure.exists():
                raise
        return pickle.loads(failure.read_bytes()) if failure.exists() else None


def _rank(rank: int, job: Job, count: int, port: int, failure: Path) -> None:
    os.environ.update(
        VIDREC_SPAWNED="1",
        LOCAL_RANK=str(rank),
        LOCAL_WORLD_SIZE=str(count),
        WORLD_SIZE=str(count),
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
    )
    torch.set_num_threads(max(1, usable_cores() // count))

    def pass_on(error: InputError) -> None:
        with atomic(failure) as partial:
            partial.write_bytes(pickle.dumps(error))

    try:
        if returned := job():
            pass_on(returned)
    except InputError as error:
        pass_on(error)
        if distributed.is_initialized() and rank:
            time.sleep(_GRACE)  # the first process tidies up the run's folder
        raise SystemExit(1) from None
    distributed.destroy_process_group()


def _accelerator(settings: TrainerSettings) -> str:
    if settings.accelerator == "cpu":
        return "cpu"
    if settings.accelerator != "auto" and not torch.cuda.is_available():
        raise InputError(f"trainer.accelerator={settings.accelerator}, but torch sees no CUDA GPU.")
    return "cuda" if torch.cuda.is_available() else "cpu"


def _started_outside() -> tuple[int, int] | None:
    """Processes on each node, and nodes, if something has already started several."""
    if "LOCAL_WORLD_SIZE" in os.environ:
        each, total = int(os.environ["LOCAL_WORLD_SIZE"]), int(os.environ["WORLD_SIZE"])
    elif SLURMEnvironment.detect() and "SLURM_STEP_ID" in os.environ:  # srun, not sbatch alone
        total = int(os.environ["SLURM_NTASKS"])
        each = total // int(os.environ["SLURM_NNODES"])
    else:
        return None
    return (each, total // each) if total > 1 else None
