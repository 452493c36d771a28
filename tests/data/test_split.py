from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidrec import InputError
from vidrec.data.samples import Sample
from vidrec.data.split import ALWAYS_TRAIN, validation_folds, warn_of_leaks, with_test_split


def make(labels, **columns):
    return [
        Sample(Path(f"{n}.mp4"), frozenset(tags), **{k: v[n] for k, v in columns.items()})
        for n, tags in enumerate(labels)
    ]


def test_the_split_is_stratified_and_seeded():
    samples = make(["a"] * 50 + ["b"] * 10 + ["ac"] * 5 + [""] * 20)
    split = with_test_split(samples, 0.2, 0)
    tested = Counter("".join(sorted(s.labels)) for s in split if s.split == "test")
    assert tested == {"a": 10, "b": 2, "ac": 1, "": 4}
    assert split == with_test_split(samples, 0.2, 0) != with_test_split(samples, 0.2, 1)


@given(
    st.lists(st.tuples(st.text("abc", max_size=2), st.integers(0, 15)), max_size=60),
    st.integers(0, 9),
)
def test_groups_stay_together_and_every_concept_is_learned(rows, seed):
    rows = [*rows, ("z", 20), ("z", 21), ("z", 22)]
    samples = make([tags for tags, _ in rows], group=[str(group) for _, group in rows])
    split = with_test_split(samples, 0.2, seed)
    assert len({(s.group, s.split) for s in split}) == len({s.group for s in split})
    train = [sample for sample in split if sample.split == "train"]
    concepts = {label for sample in samples for label in sample.labels}
    assert {label for sample in train for label in sample.labels} == concepts
    folds = validation_folds(train, 5, seed).tolist()
    assert len({(s.group, f) for s, f in zip(train, folds, strict=True)}) == len(
        {s.group for s in train}
    )


def test_copies_of_a_file_stay_together():
    samples = make(["a"] * 20, fingerprint=[str(n // 2) for n in range(20)])
    sides = [sample.split for sample in with_test_split(samples, 0.3, 0)]
    assert sides[::2] == sides[1::2]


def test_rare_concepts_are_named_and_trained(caplog):
    split = with_test_split(make(["a"] * 3 + ["y"] * 2 + ["z"]), 0.2, 0)
    assert [sample.split for sample in split].count("test") == 1
    assert {sample.split for sample in split[3:]} == {"train"}
    assert "groups: y, z." in caplog.text
    assert validation_folds(split, 5, 0)[-1] == ALWAYS_TRAIN
    with pytest.raises(InputError, match=r"No concept can be tested.*a, b"):
        with_test_split(make("aabb"), 0.2, 0)


def test_given_splits_are_kept(caplog):
    samples = make("aaa", split=["train", "val", "test"], group="xyx")
    assert with_test_split(samples, 0.2, 0) == samples
    assert validation_folds(samples[:2], 5, 0).tolist() == [ALWAYS_TRAIN, 0]
    assert [s.split for s in with_test_split(samples[:2], 0.2, 0)] == ["train", "test"]
    warn_of_leaks(samples)
    assert "two sides, which flatters the figures: 2.mp4" in caplog.text


def test_large_groups_do_not_swell_the_test():
    groups = [str(group) for group, n in enumerate([40, 40, 5, 5, 5, 5]) for _ in range(n)]
    split = with_test_split(make("a" * 100, group=groups), 0.2, 0)
    assert [sample.split for sample in split].count("test") == 20


def test_videos_with_several_tags_reach_the_test_in_proportion():
    split = with_test_split(make(["a", "b", "ab"] * 20), 0.2, 0)
    assert sum(len(sample.labels) == 2 for sample in split if sample.split == "test") == 4
