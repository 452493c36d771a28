"""Making an encoded backbone, and fitting its PCA and words to training frames."""

import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vidrec import parts
from vidrec.data.samples import Sample
from vidrec.data.scan import Sampling, Scan
from vidrec.errors import BadFileError, InputError
from vidrec.features.backbone import Network
from vidrec.io.progress import progress
from vidrec.io.scale import Scaler
from vidrec.jobs.inputs import Inputs
from vidrec.jobs.settings import TrainSettings
from vidrec.ops.precision import lowered

log = logging.getLogger(__name__)
_FRAMES = 400  # to draw descriptors from
_SIGNED = ("fisher", "vlad", "average")


def encoded_network(settings: TrainSettings) -> Network:
    encoding, kernel = settings.model.encoding, settings.model.svm.kernel
    if not settings.descriptor or not settings.encoder:
        raise InputError("model.branches has `encoded`: use experiment=concepts_fisher or _fusion.")
    if kernel != "linear" and settings.encoder.get("part") in _SIGNED:
        raise InputError(f"model.svm.kernel={kernel} compares histograms: add encoder=bow.")
    descriptors = [settings.descriptor, *filter(None, settings.descriptors.values())]
    spec = {"part": "encoded", "descriptors": descriptors, "encoder": settings.encoder}
    return Network(spec | encoding.model_dump(exclude={"samples"}))


@torch.no_grad()
def fit_codebooks(
    network: Network, samples: Sequence[Sample], count: int, seed: int, inputs: Inputs
) -> None:
    """Fit to about ``count`` descriptors of each kind, or take the result from the cache."""
    backbone: Any = network.backbone
    ranks, usable = inputs.ranks, inputs.usable(samples)
    chosen = sorted(usable, key=lambda sample: _luck(sample, seed))[:_FRAMES]
    code = [parts.source_digest(c) for c in (_Draws, Scan, Scaler)]
    files = [sample.fingerprint for sample in chosen]
    key = [network.digest(), files, count, seed, str(inputs.dtype), ranks.device.type, code]
    if (state := ranks.first(lambda: inputs.cache.get("codebooks", key))) is None:
        draws, mine = _Draws(network, count, len(chosen), seed), ranks.share(chosen)
        with lowered(network, inputs.dtype):
            found = ranks.gather(
                [draws(sample) for sample in progress(mine, "Descriptors", len(mine))]
            )
        bad = [result for result in found if isinstance(result, BadFileError)]
        inputs.reject(bad)
        by_path = dict(result for result in found if not isinstance(result, BadFileError))
        frames = [frame for sample in chosen for frame in by_path.get(sample.path, [])]
        if not frames:
            raise InputError("No training file can be read.")
        for encoding, rows in zip(backbone.encodings, zip(*frames, strict=True), strict=True):
            _fit(encoding, torch.cat(rows), seed, ranks.count > 1)
        # The first process's, so that all agree to the last bit on what they cache.
        state = ranks.first(
            lambda: {name: v.cpu() for name, v in backbone.encodings.state_dict().items()}
        )
        if not bad:  # or a later run would not meet them here
            ranks.first(lambda: inputs.cache.put("codebooks", key, state))
    backbone.encodings.load_state_dict(state)


def _fit(encoding: Any, rows: Tensor, seed: int, distributed: bool) -> None:
    words = encoding.encoder.words
    if len(rows) < max(words, 2):
        raise InputError(
            f"The training frames gave {len(rows)} descriptors, too few for {words} words; flat "
            "places give none. Lower encoder.words, or raise model.encoding.size or .samples."
        )
    log.info(f"Fitting {words} words to {len(rows):,} descriptors.")
    encoding.fit(rows, seed, distributed)


class _Draws:
    """An equal share of the descriptors from each file, whichever process reads it."""

    def __init__(self, network: Network, count: int, files: int, seed: int) -> None:
        self._network, self._seed, self._quota = network, seed, count / max(files, 1)
        self._sampling = Sampling(rate=0, least=math.ceil(_FRAMES / max(files, 1)))

    def __call__(self, sample: Sample) -> tuple[Path, list[list[Tensor]]] | BadFileError:
        try:
            return sample.path, list(self._frames(sample))
        except BadFileError as error:
            return BadFileError(sample.path, error.reason)

    def _frames(self, sample: Sample) -> Iterator[list[Tensor]]:
        backbone: Any = self._network.backbone
        scan = Scan(sample.path, [self._network.preprocessing], self._sampling)
        count = math.ceil(self._quota / len(scan.numbers))
        for seed, (clip,) in enumerate(scan, _luck(sample, self._seed)):
            picture = clip[0].to(self._network.mean.device) / 255
            yield [rows.cpu() for rows in backbone.draw(picture, count, seed)]


def _luck(sample: Sample, seed: int) -> int:
    return int(hashlib.sha256(f"{seed} {sample.fingerprint}".encode()).hexdigest()[:12], 16)
