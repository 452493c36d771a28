"""Train concept detectors, choose their decisions on validation data, and test them."""

import logging
from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch

from vidrec import parts
from vidrec.data.samples import Sample, concepts_of, targets_of
from vidrec.data.scan import Sampling
from vidrec.data.split import (
    ALWAYS_TRAIN,
    has_given_test,
    split_by_use,
    warn_of_leaks,
    with_test_split,
)
from vidrec.errors import InputError, some
from vidrec.jobs.checkpoint import save
from vidrec.jobs.evaluate import evaluate_on, select_subset
from vidrec.jobs.inputs import Inputs
from vidrec.jobs.members import Training, earlier_members, untrained_networks
from vidrec.jobs.results import write_validation
from vidrec.jobs.run import Run, run_job
from vidrec.jobs.settings import TrainSettings
from vidrec.ops.precision import choose_dtype
from vidrec.tasks.concepts import Concepts
from vidrec.tasks.scoring import score

log = logging.getLogger(__name__)


def train(config: Mapping[str, Any]) -> None:
    run_job(_train, TrainSettings, config)


def _train(settings: TrainSettings, run: Run) -> None:
    model, data, device = settings.model, settings.data, run.ranks.device
    torch.manual_seed(settings.seed)
    pooling = parts.build("pooling", settings.pooling)
    for part in (pooling, parts.build("fusion", settings.fusion)):
        if isinstance(part, torch.nn.Module) and list(part.parameters()):
            raise InputError(f"{type(part).__name__} has weights, which nothing would train.")
    if model.members:
        members, concepts, used = earlier_members(settings)
    else:
        networks, concepts, used = untrained_networks(settings), [], set()

    dtype = choose_dtype(settings.trainer.precision, device)
    inputs = Inputs(data, settings.cache.open(), run.ranks, dtype)
    samples = inputs.samples(concepts)
    if not has_given_test(samples) and any(sample.fingerprint in used for sample in samples):
        samples = split_by_use(samples, used)
    else:
        samples = with_test_split(samples, data.test_share, data.seed)
    sizes = Counter(sample.split for sample in samples)
    log.info(f"Files: {', '.join(f'{count} {split}' for split, count in sizes.most_common())}.")
    warn_of_leaks(samples)
    evaluated = select_subset(samples, data.subset or "test")
    concepts = concepts or _learnable_concepts(samples)
    sampling = Sampling(model.sample_rate, model.min_samples)
    if not model.members:
        training = Training(settings, run, inputs, samples, concepts, sampling, pooling)
        members = [training.member(network.to(device)) for network in networks]

    used |= {sample.fingerprint for sample in samples if sample.split != "test"}
    provenance = {"layout": data.layout, "fold": data.fold, "files": sorted(used)}
    task = Concepts(concepts, members, settings.pooling, settings.fusion, sampling, provenance)
    validation = _fit_decisions(task.to(device), samples, inputs, model.false_alarms)

    def write() -> None:
        save(task, run.out / "model.ckpt")
        write_validation(run.out, validation, inputs.usable(samples))

    run.ranks.first(write)
    evaluate_on(task, evaluated, data.subset or "test", inputs, run)


def _learnable_concepts(samples: list[Sample]) -> list[str]:
    learning = [sample for sample in samples if sample.split not in ("val", "test")]
    concepts = concepts_of(learning)
    if not concepts:
        raise InputError("The data has no tagged video to train on.")
    negatives = (targets_of(learning, concepts) == 0).sum(0).tolist()
    if everywhere := [c for c, count in zip(concepts, negatives, strict=True) if not count]:
        raise InputError(
            f"Every training video is tagged {some(everywhere)}, so there is nothing to tell it "
            "from. Add videos without it: a folder named background, or rows with an empty label."
        )
    return concepts


def _fit_decisions(
    task: Concepts, samples: list[Sample], inputs: Inputs, false_alarms: float
) -> dict[str, float]:
    """Fit on the videos that every member can score unseen. Returns the metrics on those."""
    side = "val" if any(sample.split == "val" for sample in samples) else "train"
    held = [
        sample
        for sample in samples
        if (sample.split or "train") == side
        and all(member.folds.get(sample.fingerprint) != ALWAYS_TRAIN for member in task.members)
    ]
    videos = inputs.logits(held, task.members, task.sampling, held_out=True)
    held = inputs.usable(held)
    targets = targets_of(held, task.concepts)
    seen = ((targets == 1).any(0) & (targets == 0).any(0)).tolist()
    if unseen := [concept for concept, ok in zip(task.concepts, seen, strict=True) if not ok]:
        log.warning(f"Too rare to validate, so they use the shared threshold: {', '.join(unseen)}.")
    if not any(seen):
        return {}
    task.fit_decisions(videos, targets, false_alarms)
    detections = [task.decide(video) for video in videos]
    scores = score(task.concepts, held, detections, members=task.member_names)
    empty = (targets == 0).all(1)
    alarms = (empty & scores.detected.any(1)).nonzero()[:, 0].tolist()
    if len(alarms) > false_alarms * empty.sum():
        suspects = some(held[video].path for video in alarms)
        log.warning(f"These have no tag, yet seem to show a concept. Is one missing? {suspects}.")
    return scores.metrics
