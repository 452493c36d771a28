"""The ways to get a detector's members: frozen, fine-tuned, encoded, or from earlier runs."""

import hashlib
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vidrec import parts
from vidrec.data.bags import BagData, ClipBags, VectorBags
from vidrec.data.samples import Sample, targets_of
from vidrec.data.scan import Sampling
from vidrec.data.split import ALWAYS_TRAIN, validation_folds
from vidrec.errors import BadFileError, InputError, some
from vidrec.features.backbone import Network
from vidrec.io.files import is_picture, usable_cores
from vidrec.io.progress import progress
from vidrec.io.reader import open_source
from vidrec.jobs.checkpoint import load_as
from vidrec.jobs.codebooks import encoded_network, fit_codebooks
from vidrec.jobs.evaluate import keep_to_fold
from vidrec.jobs.fit import fit
from vidrec.jobs.inputs import Inputs
from vidrec.jobs.run import Run
from vidrec.jobs.settings import TrainSettings
from vidrec.jobs.svm_heads import MeanVectors, fit_svm_heads
from vidrec.learn import Pooling
from vidrec.learn.calibration import best_calibrated
from vidrec.learn.heads import HeadGrid
from vidrec.tasks.concepts import Concepts, Member
from vidrec.tasks.encoded import EncodedBackbone
from vidrec.tasks.extraction import MEAN
from vidrec.tasks.tag_learning import FineTuning, HeadLearning

_FROZEN_EPOCHS, _TUNING_EPOCHS = 30, 10
_LEAST_STEPS = 12  # of a frozen epoch, so that small data sets converge too
_BATCH_FRAMES = 1 << 15  # long videos get smaller batches
_VIDEOS_FOR_STATISTICS = 16


@dataclass
class Training:
    """Trains one member on the samples outside the test split."""

    settings: TrainSettings
    run: Run
    inputs: Inputs
    samples: list[Sample]
    concepts: list[str]
    sampling: Sampling
    pooling: Pooling

    def member(self, network: Network) -> Member:
        if isinstance(network.backbone, EncodedBackbone):
            return self.encoded(network)
        return self.frozen(network) if self.settings.model.frozen else self.fine_tuned(network)

    def encoded(self, network: Network) -> Member:
        model, inputs = self.settings.model, self.inputs
        learns = [sample for sample in self.samples if sample.split not in ("val", "test")]
        fit_codebooks(network, learns, model.encoding.samples, self._seed, inputs)
        # Into the cache, and the test pictures too, so that damage is reported before training.
        wanted = [s for s in self.samples if s.split != "test" or is_picture(s.path)]
        inputs.vectors(wanted, network, self.sampling, lambda _: torch.empty(0), MEAN)
        samples, targets, folds = self._learnable()
        means = MeanVectors([sample.path for sample in samples], network, self.sampling, inputs)
        heads = self.run.ranks.first(
            lambda: fit_svm_heads(means, targets, torch.from_numpy(folds), model.svm, network)
        )
        return Member(network, *heads[:2], _by_fingerprint(samples, folds), heads[2])

    def frozen(self, network: Network) -> Member:
        # The test files too, so that any that is damaged is reported before training starts.
        found = self.inputs.vectors(self.samples, network, self.sampling)
        samples, targets, folds = self._learnable()
        vectors = [found[sample.path].rows for sample in samples]
        learns = np.flatnonzero([sample.split != "val" for sample in samples])
        head = self.settings.model.head
        frames = sum(map(len, vectors))
        batch_size = min(head.batch_size, max(1, _BATCH_FRAMES * len(vectors) // frames))
        passes = math.ceil(_LEAST_STEPS / math.ceil(len(learns) / batch_size))
        paths = [sample.path for sample in samples]
        bags = VectorBags(dict(zip(paths, vectors, strict=True)))
        data = BagData(
            bags, paths, targets, folds, learns, learns[:0], batch_size, self._seed, passes
        )
        centre, spread = _moments([vectors[video] for video in learns])
        heads = HeadGrid(max(folds.max() + 1, 1), len(head.l2), network.dim, _prior(targets))
        heads.standardise(centre, spread)
        epochs = self.settings.trainer.max_epochs or _FROZEN_EPOCHS
        module = HeadLearning(
            heads, self.pooling, head.l2, len(learns), head.lr, epochs * data.steps
        )
        fit(module, data, epochs, _digest(samples, network), self.settings, self.run)
        strength = self._best_strength(heads, vectors, targets, folds)
        return Member(network, *heads.export(strength), _by_fingerprint(samples, folds))

    def fine_tuned(self, network: Network) -> Member:
        tuning, device = self.settings.model.finetune, self.run.ranks.device
        reader = parts.build("reader", self.settings.reader)
        bags = ClipBags(network.preprocessing, tuning.clips, reader, self.inputs.cache)
        self._prepare(bags)
        samples, targets, folds = self._learnable()
        folds = np.where(folds == 0, 0, ALWAYS_TRAIN)  # one network, so one fold
        paths = [sample.path for sample in samples]
        learns, workers = np.flatnonzero(folds != 0), self.settings.trainer.workers
        if workers is None:
            workers = min(8, usable_cores() // self.run.ranks.count) * (device.type == "cuda")
        data = BagData(
            bags,
            paths,
            targets,
            folds,
            learns,
            np.flatnonzero(folds == 0),
            tuning.batch_size,
            self._seed,
            workers=workers,
        )
        epochs = self.settings.trainer.max_epochs or _TUNING_EPOCHS
        heads = HeadGrid(1, 1, network.dim, _prior(targets))
        module = FineTuning(
            network, heads, self.pooling, tuning, self.inputs.dtype, epochs * data.steps
        ).to(device)
        module.rehearse(data.examples(_VIDEOS_FOR_STATISTICS))
        fit(module, data, epochs, _digest(samples, network), self.settings, self.run)
        return Member(network, *heads.export(0), _by_fingerprint(samples, folds))

    @property
    def _seed(self) -> int:
        return self.settings.seed

    def _learnable(self) -> tuple[list[Sample], Tensor, np.ndarray]:
        samples = [sample for sample in self.inputs.usable(self.samples) if sample.split != "test"]
        folds = validation_folds(samples, self.settings.model.head.folds, self.settings.data.seed)
        return samples, targets_of(samples, self.concepts), folds

    def _prepare(self, bags: ClipBags) -> None:
        """Make the proxies, and read the test files through, so that all damage shows now."""

        def prepare(sample: Sample) -> BadFileError | None:
            try:
                if sample.split != "test":
                    bags.proxy(sample.path)
                    return None
                source = open_source(sample.path, threads=1)
                for _ in source.skim([len(source.times) - 1]):
                    pass
            except BadFileError as error:
                return BadFileError(sample.path, error.reason)
            return None

        mine = self.run.ranks.share(self.samples)
        with ThreadPoolExecutor(max(1, usable_cores() // self.run.ranks.count)) as pool:
            errors = list(filter(None, progress(pool.map(prepare, mine), "Proxies", len(mine))))
        self.inputs.reject(self.run.ranks.gather(errors))

    @torch.no_grad()
    def _best_strength(
        self, heads: HeadGrid, vectors: Sequence[Tensor], targets: Tensor, folds: np.ndarray
    ) -> int:
        """The regularisation whose held-out scores, once calibrated, have the least log loss."""
        held, device = np.flatnonzero(folds != ALWAYS_TRAIN).tolist(), heads.weight.device
        if not held:
            return 0
        logits = torch.cat([heads(vectors[v].to(device))[:, folds[v]].cpu().clone() for v in held])
        pooled = self.pooling(logits, torch.tensor([len(vectors[video]) for video in held]))
        return best_calibrated(pooled, targets[held])


def untrained_networks(settings: TrainSettings) -> list[Network]:
    """One for each member that ``model.branches`` asks for."""
    model = settings.model
    networks: list[Network] = []
    if "networks" in model.branches:
        networks += map(Network, [settings.backbone, *filter(None, settings.backbones.values())])
    elif not model.frozen:
        raise InputError("model.frozen=false fine-tunes networks, and this experiment has none.")
    if "encoded" in model.branches:
        networks.append(encoded_network(settings))
    return networks


def earlier_members(settings: TrainSettings) -> tuple[list[Member], list[str], set[str]]:
    """The members of ``model.members``, their concepts, and the files that those runs used."""
    paths = settings.model.members
    tasks = [load_as(Concepts, path) for path in paths]
    for path, task in zip(paths, tasks, strict=True):
        if differing := set(task.concepts) ^ set(tasks[0].concepts):
            raise InputError(
                f"model.members: {path} and {paths[0]} detect different concepts: "
                f"{some(sorted(differing))}."
            )
        keep_to_fold(settings.data, task.provenance)
    used = {fingerprint for task in tasks for fingerprint in task.provenance["files"]}
    return [member for task in tasks for member in task.members], tasks[0].concepts, used


def _moments(vectors: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    count = sum(map(len, vectors))
    mean = sum(rows.double().sum(0) for rows in vectors) / count
    variance = sum((rows - mean).square().sum(0) for rows in vectors) / count
    return torch.as_tensor(mean).float(), torch.as_tensor(variance).sqrt().float()


def _prior(targets: Tensor) -> Tensor:
    return (targets == 1).float().mean(0)


def _by_fingerprint(samples: Sequence[Sample], folds: np.ndarray) -> dict[str, int]:
    result: dict[str, int] = {}
    for sample, fold in zip(samples, folds.tolist(), strict=True):
        if result.setdefault(sample.fingerprint, fold) != fold:  # copies on both sides
            result[sample.fingerprint] = ALWAYS_TRAIN
    return result


def _digest(samples: Sequence[Sample], network: Network) -> str:
    listing = [(s.fingerprint, sorted(s.labels), s.split, s.group) for s in samples]
    return hashlib.sha256(repr([listing, network.digest()]).encode()).hexdigest()[:16]
