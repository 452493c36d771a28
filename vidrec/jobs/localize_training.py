"""Train a localiser, fit its probabilities on held-out files, and test it."""

import logging
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field, PositiveInt

from vidrec.data.annotations import Annotation, boxed_labels
from vidrec.data.samples import DataSettings, Sample, concepts_of
from vidrec.data.split import (
    ALWAYS_TRAIN,
    has_given_test,
    split_by_use,
    validation_folds,
    warn_of_leaks,
    with_test_split,
)
from vidrec.errors import InputError, some
from vidrec.io.progress import progress
from vidrec.jobs.annotated import no_boxes, open_annotated
from vidrec.jobs.checkpoint import load_as, save
from vidrec.jobs.evaluate import keep_to_fold, select_subset
from vidrec.jobs.examples import Chosen, Examples, choose_frames, find_proposals
from vidrec.jobs.inputs import Inputs
from vidrec.jobs.localize import concept_scores, evaluate_on, files_to_evaluate, uses_eleven_points
from vidrec.jobs.results import write_validation
from vidrec.jobs.run import Run, run_job
from vidrec.jobs.settings import OnData
from vidrec.localize import Localizer, LocalizerSettings, fit_localizer
from vidrec.metrics import Boxes
from vidrec.ops.compiling import expect
from vidrec.ops.precision import choose_dtype
from vidrec.tasks.box_scoring import score_boxes
from vidrec.tasks.concepts import Concepts
from vidrec.tasks.localize import Describer, HeldOut, Localize, SearchSettings, as_rows
from vidrec.tasks.proposals import Proposer

log = logging.getLogger(__name__)
_VIDEO_FRAMES = 1000  # that all videos together give, by default


class _Model(LocalizerSettings, SearchSettings):
    concepts_ckpt: Path | None = None
    localizer_ckpt: Path | None = None
    frames_per_video: PositiveInt | None = None
    validation_share: float = Field(default=0.15, ge=0.01, le=0.5)
    gate_recall: float = Field(default=0.98, gt=0, le=1)

    def part(self, kind: Any) -> Any:
        return kind(**{name: getattr(self, name) for name in kind.model_fields})


class _Train(OnData):
    task: Literal["localize"]
    seed: int = Field(default=0, ge=0, lt=2**63)
    model: _Model = _Model()
    descriptor: dict[str, Any]
    encoder: dict[str, Any]
    proposals: dict[str, Any]
    backbone: dict[str, Any] | None = None  # reaches the descriptor through its config
    logger: str = "csv"  # of every training run, but no step here has a loss to log


def _train(settings: _Train, run: Run) -> None:
    model, data, device = settings.model, settings.data, run.ranks.device
    torch.manual_seed(settings.seed)
    concepts = load_as(Concepts, model.concepts_ckpt) if model.concepts_ckpt else None
    earlier = load_as(Localize, model.localizer_ckpt) if model.localizer_ckpt else None
    used: set[str] = set()
    for source in (earlier, concepts):
        if source is not None:
            keep_to_fold(data, source.provenance)
            used.update(source.provenance["files"])

    dtype = choose_dtype(settings.trainer.precision, device)
    inputs = Inputs(data, settings.cache.open(), run.ranks, dtype)
    samples = _with_split(inputs.samples(earlier.labels if earlier else ()), used, settings)
    subset, learning = data.subset or "test", [s for s in samples if s.split != "test"]
    task = _untrained(settings, learning, earlier, concepts, dtype).to(device)
    evaluated = files_to_evaluate(select_subset(samples, subset), subset, task.labels, inputs, run)
    checkpoint = run.out / "model.ckpt"
    if run.ranks.first(checkpoint.exists):
        log.info("Resuming: the localiser is trained.")
        task = load_as(Localize, checkpoint, device)
    else:
        if earlier is None:
            task.held_out = _fit(task, learning, settings, inputs, run)
            used.update(sample.fingerprint for sample in learning)
        task.provenance["files"] = sorted(used)
        validation = _fit_decision(task, learning, model.gate_recall, inputs, run)
        run.ranks.first(lambda: _write(task, validation, inputs.usable(samples), run.out))
    task.use(settings.trainer.precision)
    evaluate_on(task, evaluated, subset, inputs, run)


def _with_split(samples: list[Sample], used: set[str], settings: _Train) -> list[Sample]:
    if not boxed_labels(samples):
        raise no_boxes(settings.data, "usable")
    data = settings.data
    if has_given_test(samples) or not any(sample.fingerprint in used for sample in samples):
        samples = _dealt(samples, data.test_share, data)
    else:
        samples = split_by_use(samples, used)
        unmet = [replace(sample, split=None) for sample in samples if sample.split == "test"]
        wanted = data.test_share * len(samples)
        # A detector that met only some of the files must not take the others out of training.
        if settings.model.localizer_ckpt is None and len(unmet) > 2 * wanted:
            dealt = {sample.path: sample for sample in _dealt(unmet, wanted / len(unmet), data)}
            samples = [dealt.get(sample.path, sample) for sample in samples]
    warn_of_leaks(samples)
    return samples


def _dealt(samples: list[Sample], share: float, data: DataSettings) -> list[Sample]:
    try:
        dealt = with_test_split(_by_boxes(samples), share, data.seed)
    except InputError as error:
        if data.subset not in ("train", "all"):
            raise InputError(
                f"{error} Box more files, or add data.subset=train to learn from all of these "
                "without a test."
            ) from None
        return [replace(sample, split="train") for sample in samples]
    return [replace(s, split=d.split) for s, d in zip(samples, dealt, strict=True)]


def _by_boxes(samples: Sequence[Sample]) -> list[Sample]:
    """To split by: a part with tags of a class, but no box, could not learn or measure it."""
    return [replace(sample, labels=frozenset(boxed_labels([sample]))) for sample in samples]


def _untrained(
    settings: _Train,
    learning: list[Sample],
    earlier: Localize | None,
    concepts: Concepts | None,
    dtype: torch.dtype,
) -> Localize:
    """With every part built, so that a wrong setting shows before any long work."""
    model, data = settings.model, settings.data
    search, provenance = model.part(SearchSettings), {"layout": data.layout, "fold": data.fold}
    if earlier is not None:
        kept = earlier.labels, earlier.localizer, earlier.proposer
        concepts = earlier.concepts if concepts is None else concepts
        return Localize(*kept, search, concepts, earlier.held_out, earlier.provenance | provenance)
    labels = boxed_labels(sample for sample in learning if sample.split != "val")
    if not labels:
        raise no_boxes(data, "training")
    if unboxed := [label for label in concepts_of(learning) if label not in labels]:
        log.warning(f"No training file has a box of these, so they are left out: {some(unboxed)}.")
    if settings.descriptor.get("backbone", {}) is None:
        raise InputError("This descriptor needs a backbone, which experiment=localize_cnn has.")
    own = model.part(LocalizerSettings)
    localizer = Localizer(len(labels), settings.descriptor, settings.encoder, own, dtype=dtype)
    proposer, nothing = Proposer(settings.proposals, model.pixels), HeldOut([], Boxes.joined([]))
    provenance["method"] = _method(settings)
    return Localize(labels, localizer, proposer, search, concepts, nothing, provenance)


def _method(settings: _Train) -> str:
    descriptor = settings.descriptor
    detail = descriptor.get("colour") or (descriptor.get("backbone") or {}).get("name")
    names = (getattr(settings, group)["part"] for group in ("proposals", "encoder", "descriptor"))
    return "proposals {}; encoder {}; descriptor {}".format(*names) + f" ({detail})" * bool(detail)


def _fit(
    task: Localize, samples: list[Sample], settings: _Train, inputs: Inputs, run: Run
) -> HeldOut:
    model, proposer = settings.model, task.proposer
    files = open_annotated(samples, task.labels, inputs, run)
    videos = sum(file.item.length > 1 and bool(file.annotation.known.any()) for file in files)
    most = model.frames_per_video or max(_VIDEO_FRAMES // max(videos, 1), 1)
    frames = [(file, choose_frames(file, model.sampling, most)) for file in files]
    if unused := [file.item.name for file, numbers in frames if not numbers]:
        log.warning(f"Without a box to learn from, so not used: {some(unused)}.")
    frames = [(file, numbers) for file, numbers in frames if numbers]
    sizes = (len(n) * min(f.item.height * f.item.width, model.pixels) for f, n in frames)
    expect(sum(sizes) // run.ranks.count)
    _warn_of_uncovered(task.labels, find_proposals(frames, proposer, inputs))
    frames = [(file, numbers) for file, numbers in frames if inputs.usable([file.sample])]
    usable = [file.sample for file, _ in frames]
    if lost := set(task.labels) - set(boxed_labels(usable)):
        raise InputError(f"No training file with a box of {some(sorted(lost))} can be read.")

    folds = validation_folds(
        _by_boxes(usable), round(1 / model.validation_share), inputs.settings.seed
    )
    training: list[Chosen] = []
    held: list[Chosen] = []
    for (file, numbers), fold in zip(frames, folds, strict=True):
        (training if fold else held).extend(Chosen(file, number) for number in numbers)
    log.info(f"Frames: {len(training)} to train on and {len(held)} to validate on.")
    _warn_of_no_negatives(task.labels, [*training, *held])
    describe = Describer(task.localizer, inputs.cache)
    with ThreadPoolExecutor(1) as pool:
        learn, test = (
            Examples(part, proposer, describe, inputs, pool) for part in (training, held)
        )
        bar = partial(progress, total=None, unit="frame")
        found = fit_localizer(task.localizer, learn, test, run.ranks, settings.seed, bar)
    rows = [
        as_rows(raw, place, proposer.scale(file.item.height, file.item.width))
        for place, ((file, _), raw) in enumerate(zip(held, found, strict=True))
    ]
    names = [(file.sample.fingerprint, number) for file, number in held]
    return HeldOut(names, Boxes.joined([part.to("cpu") for part in rows]))


def _warn_of_uncovered(labels: list[str], overlaps: list[tuple[int, float]]) -> None:
    boxes = Counter(label for label, _ in overlaps)
    covered = Counter(label for label, overlap in overlaps if overlap >= 0.5)
    poor = [label for label in sorted(boxes) if 2 * covered[label] < boxes[label]]
    if counts := [f"{covered[n]} of {boxes[n]} boxes of {labels[n]}" for n in poor]:
        log.warning(
            f"Proposals cover only {some(counts)}, and the others cannot be found. For small "
            "objects, raise model.pixels and proposals.pixels."
        )


def _warn_of_no_negatives(labels: list[str], frames: list[Chosen]) -> None:
    never_absent = set(range(len(labels)))
    for file, number in frames:
        truth, known = file.annotation
        absent = known[number].index_fill(0, truth.labels[truth.frames == number], False)
        never_absent -= set(absent.nonzero()[:, 0].tolist())
    if names := [labels[label] for label in sorted(never_absent)]:
        log.warning(
            f"No training frame is known to be without {some(names)}, so expect false alarms in "
            "such frames. Add files or frames with an empty label."
        )


def _fit_decision(
    task: Localize, samples: list[Sample], recall: float, inputs: Inputs, run: Run
) -> dict[str, float]:
    """Fit on the held-out frames, each as a picture. Returns the metrics on those."""
    held, wanted = task.held_out, {name for name, _ in task.held_out.frames}
    mine = [sample for sample in samples if sample.fingerprint in wanted]
    if wanted and not mine:
        raise InputError("model.localizer_ckpt needs the data that it was trained on, to validate.")
    files = open_annotated(_unseen_by(task.concepts, mine), task.labels, inputs, run)
    concepts = concept_scores(task, files, inputs, held_out=True)
    by_name = {file.sample.fingerprint: file for file in files if inputs.usable([file.sample])}
    pictures, logits = [], []
    for place, (name, number) in enumerate(held.frames):
        if (file := by_name.get(name)) is None:
            continue
        (truth, known), found = file.annotation, held.found[held.found.frames == place]
        rows = truth[truth.frames == number], found[known[number, found.labels]]
        truth, found = (replace(part, frames=torch.zeros_like(part.frames)) for part in rows)
        pictures.append((found, Annotation(truth, known[number, None])))
        if concepts:
            logits.append(concepts[file.sample.path].at([number]))

    raw, table = score_boxes(task.labels, pictures, 0), torch.cat(logits) if logits else None
    decision = task.decision.cpu()
    if not pictures or not decision.fit(raw.found, raw.truth, table, recall):
        log.warning("No validation box was found, so scores are not calibrated. Box more files.")
    for place, (found, annotation) in enumerate(pictures):
        own = None if table is None else table[place, found.labels]
        found = replace(found, scores=decision(found, own))
        pictures[place] = found if own is None else found[own >= decision.gate], annotation
    task.decision = decision.to(task.device)
    eleven_points = uses_eleven_points(inputs.settings, files)
    return score_boxes(task.labels, pictures, task.threshold, eleven_points).metrics()


def _unseen_by(concepts: Concepts | None, samples: list[Sample]) -> list[Sample]:
    """Those for which each network has a head that did not learn from them, if any has a box."""
    folds = [member.folds for member in concepts.members] if concepts else []
    unseen = [s for s in samples if all(f.get(s.fingerprint) != ALWAYS_TRAIN for f in folds)]
    if boxed_labels(unseen) or len(unseen) == len(samples):
        return unseen
    log.warning("The concept detector learned from every validation file, so it counts too much.")
    return samples


def _write(task: Localize, validation: dict[str, float], samples: list[Sample], out: Path) -> None:
    held = {name for name, _ in task.held_out.frames}
    marked = (replace(s, split="val") if s.fingerprint in held else s for s in samples)
    write_validation(out, validation, marked)
    save(task, out / "model.ckpt")  # last, as a run that resumes takes it for all three


train = partial(run_job, _train, _Train)
