"""Seeded, stratified splits that keep groups together."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vidrec.data.samples import Sample, concepts_of, targets_of
from vidrec.errors import InputError, some

log = logging.getLogger(__name__)

ALWAYS_TRAIN = -1  # the fold of a sample that is never held out
_GROUPS_TO_TEST = 3  # one to test, and two so that the others can be cross-validated


def groups_of(samples: Sequence[Sample]) -> np.ndarray:
    """A number for each sample, shared by those of one group and by copies of one file."""
    parent = list(range(len(samples)))

    def root(place: int) -> int:
        while parent[place] != place:
            parent[place] = parent[parent[place]]
            place = parent[place]
        return place

    first_with: dict[tuple[str, str], int] = {}
    for place, sample in enumerate(samples):
        for link in (("group", sample.group or ""), ("content", sample.fingerprint)):
            if link[1]:
                parent[root(place)] = root(first_with.setdefault(link, place))
    return np.unique([root(place) for place in range(len(samples))], return_inverse=True)[1]


def with_test_split(samples: Sequence[Sample], test_share: float, seed: int) -> list[Sample]:
    """Every sample with a split, and some in ``test``. Given splits are kept."""
    given = {sample.split for sample in samples}
    if "test" in given:
        return list(samples)
    if "val" in given:
        log.warning("The data has no test part, so its val part is the test, and tunes nothing.")
        return [replace(s, split="test") if s.split == "val" else s for s in samples]

    groups, counts = _group_counts(samples)
    rare = (counts > 0).sum(0) < _GROUPS_TO_TEST
    names = [name for name, is_rare in zip(concepts_of(samples), rare, strict=False) if is_rare]
    cause = (
        f"Too rare to split, with fewer than {_GROUPS_TO_TEST} videos of different sources or "
        f"groups: {', '.join(names)}."
    )
    part = np.zeros(len(counts), int)
    free = ~counts[:, rare].any(1)
    part[free] = _deal(counts[free], np.array([1 - test_share, test_share]), seed)
    if not counts[part == 1, :-1].any():
        raise InputError(f"No concept can be tested. {cause}")
    if names:
        log.warning(f"{cause} They are trained, but not tested.")
    splits = np.array(["train", "test"])[part[groups]].tolist()
    return [replace(sample, split=split) for sample, split in zip(samples, splits, strict=True)]


def split_by_use(samples: Sequence[Sample], used: set[str]) -> list[Sample]:
    """For data without a given split: the test is every group that a detector has never met.

    On its own data that is the split that training made, even if files have been added since.
    """
    groups = groups_of(samples).tolist()
    met = {group for group, s in zip(groups, samples, strict=True) if s.fingerprint in used}
    return [
        replace(sample, split="train" if group in met else "test")
        for group, sample in zip(groups, samples, strict=True)
    ]


def has_given_test(samples: Sequence[Sample]) -> bool:
    return any(sample.split in ("val", "test") for sample in samples)


def validation_folds(samples: Sequence[Sample], folds: int, seed: int) -> np.ndarray:
    """The fold in which each sample is held out: the given ``val`` part, or else ``folds`` made."""
    if any(sample.split == "val" for sample in samples):
        return np.array([0 if sample.split == "val" else ALWAYS_TRAIN for sample in samples])
    groups, counts = _group_counts(samples)
    # The only source of a concept cannot be held out: nothing would be left to learn it from.
    free = ~counts[:, (counts > 0).sum(0) == 1].any(1)
    fold = np.full(len(counts), ALWAYS_TRAIN)
    dealt = _deal(counts[free], np.full(folds, 1 / folds), seed)
    fold[free] = np.unique(dealt, return_inverse=True)[1]
    return fold[groups]


def warn_of_leaks(samples: Sequence[Sample]) -> None:
    """Given splits are the user's to decide, but not to be wrong about unknowingly."""
    groups = groups_of(samples).tolist()
    sides = Counter(group for group, _ in set(zip(groups, (s.split for s in samples), strict=True)))
    leaking = [
        sample.path.name
        for sample, group in zip(samples, groups, strict=True)
        if sides[group] > 1 and sample.split != "train"
    ]
    if leaking:
        log.warning(
            f"The given split puts copies or clips of one group on two sides, which flatters the "
            f"figures: {some(leaking)}."
        )


def _group_counts(samples: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's group, and each group's count of each concept and, last, of empty videos."""
    groups, tags = groups_of(samples), targets_of(samples, concepts_of(samples)).numpy() == 1
    counts = np.zeros((groups.max() + 1, tags.shape[1] + 1), np.int32)
    np.add.at(counts, groups, np.column_stack([tags, ~tags.any(1)]))
    return groups, counts


def _deal(counts: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """Give each group, rarest labels first, to the part that is least full of what it holds."""
    totals = counts.sum(0).clip(1)
    rarest = np.where(counts > 0, totals, np.inf).min(1, initial=np.inf)
    luck = np.random.default_rng(seed).random(len(counts))
    wanted, held = shares[:, None] * totals, np.zeros((len(shares), len(totals)))
    part, groups_left = np.zeros(len(counts), int), (counts > 0).sum(0)
    for group in np.lexsort((luck, -counts.sum(1), rarest)):
        labels = counts[group].nonzero()[0]
        # Sainte-Laguë's rule, which keeps the parts in proportion from the first group to the last.
        fullness = (held[:, labels] + counts[group, labels] / 2) / wanted[:, labels]
        cost = (fullness * counts[group, labels] / totals[labels]).sum(1)
        # A label's last groups, the smallest, go to the parts that still have none of it.
        without = held[:, labels] == 0
        firsts = (without & (groups_left[labels] <= without.sum(0))).sum(1)
        groups_left[labels] -= 1
        part[group] = np.lexsort((held.sum(1) / shares, cost.round(12), -firsts))[0]
        held[part[group]] += counts[group]
    return part
