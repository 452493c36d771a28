"""Getting a job its samples and their vectors, with every bad file accounted for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

from vidrec.data.dataset import check_files, merge_copies, read_samples
from vidrec.data.judgements import read_judgements
from vidrec.data.samples import DataSettings, Sample
from vidrec.data.scan import Sampling
from vidrec.errors import BadFileError, InputError
from vidrec.features.backbone import Network
from vidrec.io.cache import Cache
from vidrec.io.files import is_picture
from vidrec.jobs.ranks import Ranks
from vidrec.jobs.results import reject
from vidrec.tasks.concepts import Member
from vidrec.tasks.encoded import EncodedBackbone
from vidrec.tasks.extraction import EACH_FRAME, MEAN, CachedVectors, Extraction, Reduction


@dataclass
class Inputs:
    """All processes must call the same methods in the same order, and all get the same results."""

    settings: DataSettings
    cache: Cache
    ranks: Ranks
    dtype: torch.dtype
    skipped: list[BadFileError] = field(default_factory=list)

    def __post_init__(self) -> None:
        path = self.settings.judgements
        self.judgements = read_judgements(path) if path else {}

    def samples(self, concepts: Sequence[str] = ()) -> list[Sample]:
        """Everything that the data set lists, once each file is known to open."""

        def read() -> tuple[list[Sample], list[BadFileError]]:
            good, bad = check_files(read_samples(self.settings, self.cache, concepts), self.cache)
            return merge_copies(good) if self.settings.layout == "folder" else good, bad

        good, bad = self.ranks.first(read)
        self.reject(bad)
        if not good:
            raise InputError(f"No file of data.root={self.settings.root} can be read.")
        return good

    def reject(self, errors: list[BadFileError]) -> None:
        reject(errors, self.settings.skip_bad)
        self.skipped += errors

    def usable(self, samples: Sequence[Sample]) -> list[Sample]:
        skipped = {error.path for error in self.skipped}
        return [sample for sample in samples if sample.path not in skipped]

    def vectors(
        self,
        samples: Sequence[Sample],
        network: Network,
        sampling: Sampling,
        reduce: Callable[[Extraction], Tensor] = lambda video: video.rows,
        keep: Reduction = EACH_FRAME,
    ) -> dict[Path, Extraction]:
        """``keep`` is what the cache gets of each file, and ``reduce`` what is returned of that."""
        paths = self.ranks.share([sample.path for sample in self.usable(samples)])
        mine = [
            result if isinstance(result, BadFileError) else replace(result, rows=reduce(result))
            for result in CachedVectors(network, sampling, self.dtype, self.cache, keep)(paths)
        ]
        results = self.ranks.gather(mine)
        self.reject([result for result in results if isinstance(result, BadFileError)])
        return {result.path: result for result in results if isinstance(result, Extraction)}

    def logits(
        self,
        samples: Sequence[Sample],
        members: Sequence[Member],
        sampling: Sampling,
        held_out: bool = False,
    ) -> list[Extraction]:
        """Frame logits ``(T, C, M)`` of each usable sample.

        With ``held_out``, a file that a member learned from is scored by the head that did not.
        """
        fingerprints = {sample.path: sample.fingerprint for sample in samples}

        def score(member: Member) -> dict[Path, Extraction]:
            def fold(video: Extraction) -> int | None:
                return member.folds.get(fingerprints[video.path]) if held_out else None

            def from_vectors(video: Extraction) -> Tensor:
                return member(video.rows, fold(video)).cpu()

            def from_heads(video: Extraction) -> Tensor:
                head = fold(video)
                return video.rows.mean(1) if head is None else video.rows[:, head].clone()

            network = member.network
            if not isinstance(network.backbone, EncodedBackbone):
                return self.vectors(samples, network, sampling, from_vectors)
            # Its vectors are too long to keep for each frame, but a picture is its own mean.
            pictures = [sample for sample in samples if is_picture(sample.path)]
            videos = [sample for sample in samples if not is_picture(sample.path)]
            heads = Reduction(member.heads_digest(), member.each_head)
            found = self.vectors(pictures, network, sampling, from_vectors, MEAN)
            return found | self.vectors(videos, network, sampling, from_heads, heads)

        each = [score(member) for member in members]
        return [
            replace(each[0][s.path], rows=torch.stack([found[s.path].rows for found in each], 2))
            for s in self.usable(samples)
        ]
