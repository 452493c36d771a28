"""Measure a trained detector on a data set."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from vidrec.data.samples import DataSettings, Sample, concepts_of
from vidrec.data.split import has_given_test, split_by_use, with_test_split
from vidrec.errors import InputError, some, unknown
from vidrec.io.tables import write_rows
from vidrec.jobs.checkpoint import load
from vidrec.jobs.inputs import Inputs
from vidrec.jobs.pages import write_evaluation_page
from vidrec.jobs.results import of_subset, write_detections, write_metrics
from vidrec.jobs.run import Run, run_job
from vidrec.jobs.settings import EvalSettings
from vidrec.ops.precision import choose_dtype
from vidrec.tasks.concepts import Concepts
from vidrec.tasks.scoring import score

log = logging.getLogger(__name__)


def evaluate(config: Mapping[str, Any]) -> None:
    run_job(_evaluate, EvalSettings, config)


def _evaluate(settings: EvalSettings, run: Run) -> None:
    task = load(settings.ckpt, run.ranks.device)
    samples, subset, inputs = open_subset(settings, task.concepts, task.provenance, run)
    evaluate_on(task, samples, subset, inputs, run)


def open_subset(
    settings: EvalSettings, labels: Sequence[str], provenance: Mapping[str, Any], run: Run
) -> tuple[list[Sample], str, Inputs]:
    """The samples to evaluate a checkpoint on, the name of that subset, and their source."""
    data = settings.data
    keep_to_fold(data, provenance)
    dtype = choose_dtype(settings.trainer.precision, run.ranks.device)
    inputs = Inputs(data, settings.cache.open(), run.ranks, dtype)
    samples, subset = inputs.samples(labels), data.subset or "test"
    if subset in ("test", "train") and not has_given_test(samples):
        samples = split_by_use(samples, set(provenance["files"]))
    elif subset == "test":
        samples = with_test_split(samples, data.test_share, data.seed)
    return select_subset(samples, subset), subset, inputs


def keep_to_fold(data: DataSettings, provenance: Mapping[str, Any]) -> None:
    """By default use the fold that was trained on: any other's test holds training videos."""
    if data.fold is None and data.layout == provenance["layout"]:
        data.fold = provenance["fold"]


def select_subset(samples: list[Sample], subset: str) -> list[Sample]:
    chosen = [sample for sample in samples if subset in ("all", sample.split)]
    if not chosen:
        parts = {sample.split for sample in samples if sample.split} | {"all"}
        hint = " The detector learned from every one of these files." * (subset == "test")
        raise unknown("data.subset", subset, parts, hint)
    return chosen


def evaluate_on(task: Concepts, samples: list[Sample], name: str, inputs: Inputs, run: Run) -> None:
    """Write ``metrics.json``, the detections and the report."""
    labels, video = concepts_of(samples), of_subset(name, "video")
    if labels and not set(labels) & set(task.concepts):
        raise InputError(
            f"The data's labels ({some(labels)}) are not the detector's ({some(task.concepts)})."
        )
    if foreign := [label for label in labels if label not in task.concepts]:
        log.warning(f"Not trained, so these count as none of the concepts: {', '.join(foreign)}.")
    if absent := [concept for concept in task.concepts if concept not in labels]:
        log.warning(f"No {video} shows these, so mAP leaves them out: {', '.join(absent)}.")
    used = set(task.provenance["files"])
    if known := sum(sample.fingerprint in used for sample in samples):
        log.warning(
            f"{known} of these {len(samples)} files were used in training or validation, so the "
            "figures are higher than new footage will give."
        )
    detections = [task.decide(v) for v in inputs.logits(samples, task.members, task.sampling)]
    samples = inputs.usable(samples)
    if not samples:
        raise InputError(f"No {of_subset(name, 'file')} can be read.")

    def write() -> None:
        scores = score(task.concepts, samples, detections, inputs.judgements, task.member_names)
        if inputs.skipped:
            scores.metrics["skipped_files"] = len(inputs.skipped)
        write_detections(run.out, detections, inputs.skipped)
        write_rows(run.out / "concepts.csv", *scores.table())
        write_metrics(run.out, scores.metrics, f"{len(samples)} {of_subset(name, 'files')}")
        write_evaluation_page(task, name, samples, detections, scores, run)

    run.ranks.first(write)
