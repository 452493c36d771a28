"""Training batches. Each video is a bag of frames or clips, and only the bag has tags."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from vidrec.data.scan import clip_offsets
from vidrec.features import Preprocessing
from vidrec.features.augment import DRAWS
from vidrec.io.cache import Cache
from vidrec.io.files import is_picture, stamp
from vidrec.io.proxy import ProxyReader, make_proxy

_FRAME_PROXY_RATE = 8.0  # frames a second: closer frames teach a backbone of frames nothing new
_CROP_MARGIN = 8 / 7  # a proxy is this much larger than the input, to leave room for crops
Random = np.random.Generator


class Batch(NamedTuple):
    inputs: Tensor  # vectors (F, D) or uint8 clips (F, T, 3, H, W), packed video after video
    lengths: Tensor  # (B,)
    targets: Tensor  # (B, C)
    folds: Tensor  # (B,) the fold in which each video is held out
    weights: (
        Tensor  # (B,) such that the mean over processes of the weighted sum is the batch's mean
    )
    draws: Tensor  # (B, DRAWS) for augmentation


class Bags(Protocol):
    def __call__(self, video: Path, random: Random | None) -> Tensor:
        """The instances of one video: random ones, or fixed ones for validation."""


class VectorBags:
    """All the frozen vectors of each video."""

    def __init__(self, vectors: Mapping[Path, Tensor]) -> None:
        self._vectors = vectors

    def __call__(self, video: Path, random: Random | None) -> Tensor:
        return self._vectors[video]


class ClipBags:
    """One random clip from each of ``clips`` equal stretches of a video, read from its proxy."""

    def __init__(
        self, preprocessing: Preprocessing, clips: int, reader: ProxyReader, cache: Cache
    ) -> None:
        self._clips, self._reader, self._cache = clips, reader, cache
        self._offsets = clip_offsets(preprocessing)
        height, width = (2 * math.ceil(side * _CROP_MARGIN / 2) for side in preprocessing.size)
        rate = preprocessing.clip_rate if preprocessing.clip_length else _FRAME_PROXY_RATE
        self._format = (height, width), preprocessing.interpolation, rate

    def proxy(self, source: Path) -> Path:
        """Made on demand, so one that the cache has dropped comes back."""
        make = partial(make_proxy, source, *self._format)
        return self._cache.file("proxies", [stamp(source), self._format], ".mp4", make)

    def __call__(self, video: Path, random: Random | None) -> Tensor:
        clips = 1 if is_picture(video) else self._clips
        places = (np.arange(clips) + (random.random(clips) if random else 0.5)) / clips

        def choose(length: int) -> list[int]:
            numbers = (places * length).astype(int)[:, None] + self._offsets
            return numbers.clip(0, length - 1).flatten().tolist()  # short videos repeat their ends

        return self._reader(self.proxy(video), choose).unflatten(0, (clips, -1))


class BagData(LightningDataModule):
    """Batches that depend only on the seed and the step.

    So a resumed run sees what an unbroken one would, and several processes share out the very
    batch that one process would take.
    """

    def __init__(
        self,
        bags: Bags,
        paths: Sequence[Path],
        targets: Tensor,
        folds: np.ndarray,
        train: np.ndarray,
        validate: np.ndarray,
        batch_size: int,
        seed: int,
        passes: int = 1,
        workers: int = 0,
    ) -> None:
        super().__init__()
        self._batches = _Batches(bags, paths, targets, torch.from_numpy(folds), seed)
        self._train, self._validate = train, validate
        self._batch_size, self._seed, self._passes, self._workers = (
            batch_size,
            seed,
            passes,
            workers,
        )

    @property
    def steps(self) -> int:
        """In one epoch."""
        return self._passes * math.ceil(len(self._train) / self._batch_size)

    def train_dataloader(self) -> DataLoader[Batch]:
        assert self.trainer is not None
        step = self.trainer.global_step
        random = np.random.default_rng([self._seed, step])
        orders = [random.permutation(self._train) for _ in range(self._passes)]
        return self._loader([batch for order in orders for batch in self._split(order)], step)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._loader(self._split(self._validate), None)

    def examples(self, count: int) -> Iterator[Batch]:
        """Up to ``count`` training videos, with no randomness, the same in every process."""
        videos = self._train[:: math.ceil(len(self._train) / count)]
        return (self._batches[batch, 1.0, None] for batch in self._split(videos))

    def _split(self, videos: np.ndarray) -> list[np.ndarray]:
        count = math.ceil(len(videos) / self._batch_size)
        return np.array_split(videos, count) if count else []

    def _loader(self, batches: list[np.ndarray], step: int | None) -> DataLoader[Batch]:
        assert self.trainer is not None
        rank, world = self.trainer.global_rank, self.trainer.world_size
        # A process without a share must still take the step, on a video that counts for nothing.
        shares = [
            (batch[rank::world], world / len(batch), step)
            if rank < len(batch)
            else (batch[:1], 0.0, step)
            for batch in batches
        ]
        pin = self.trainer.strategy.root_device.type == "cuda"
        return DataLoader(
            self._batches, None, sampler=shares, num_workers=self._workers, pin_memory=pin
        )


class _Batches(Dataset[Batch]):
    def __init__(
        self, bags: Bags, paths: Sequence[Path], targets: Tensor, folds: Tensor, seed: int
    ) -> None:
        self._bags, self._paths, self._seed = bags, paths, seed
        self._targets, self._folds = targets, folds

    def __getitem__(self, share: tuple[np.ndarray, float, int | None]) -> Batch:
        videos, weight, step = share
        inputs, draws = [], np.full((len(videos), DRAWS), 0.5, np.float32)
        for place, video in enumerate(videos.tolist()):
            random = None if step is None else np.random.default_rng([self._seed, step, video])
            inputs.append(self._bags(self._paths[video], random))
            if random:
                draws[place] = random.random(DRAWS)
        return Batch(
            torch.cat(inputs),
            torch.tensor([len(bag) for bag in inputs]),
            self._targets[videos],
            self._folds[videos],
            torch.full((len(videos),), weight),
            torch.from_numpy(draws),
        )
