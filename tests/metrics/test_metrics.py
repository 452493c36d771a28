import math
from collections import defaultdict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from vidrec import metrics
from vidrec.data.judgements import read_judgements


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-1, 1)), max_size=30))
def test_ap_equals_scikit_learn_with_ties_large_scores_and_ignored_tags(rows):
    scores, targets = torch.tensor([*rows, (0, 1)]).T
    expected = average_precision_score(targets[targets >= 0], scores[targets >= 0])
    actual = metrics.average_precision(100.0 * scores[:, None], targets[:, None])
    assert actual.item() == pytest.approx(expected, abs=1e-6)


def test_ap_of_a_concept_without_positives_is_nan():
    assert metrics.average_precision(torch.rand(3, 1), torch.zeros(3, 1)).isnan().all()


def test_accuracy_counts_nothing_as_an_answer_only_where_some_videos_are_empty():
    scores = torch.tensor([[0.4, 0.1], [0.9, 0.8], [0.2, 0.1]])
    targets, detected = torch.tensor([[1, 0], [0, 1], [0, 0]]), scores > 0.5
    assert metrics.accuracy(scores[:2], targets[:2], detected[:2]) == 1 / 2
    assert metrics.accuracy(scores, targets, detected) == 1 / 3


SPANS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 6), st.integers(1, 4)), max_size=8)


@given(SPANS, SPANS.filter(len))
def test_temporal_ap_matches_a_naive_loop(found, truth):
    def overlap(a, b):
        cells = [{(video, t) for t in range(start, start + n)} for video, start, n in (a, b)]
        return len(cells[0] & cells[1]) / len(cells[0] | cells[1])

    taken, total = set(), 0
    for rank, segment in enumerate(found, 1):
        best = max(range(len(truth)), key=lambda n: overlap(segment, truth[n]))
        if overlap(segment, truth[best]) >= 0.5 and best not in taken:
            taken.add(best)
            total += len(taken) / rank

    def rows(spans):
        return torch.tensor([(v, start, start + n) for v, start, n in spans]).double().view(-1, 3)

    scores = torch.arange(len(found)).double()
    actual = metrics.temporal_average_precision(rows(found[::-1]), scores, rows(truth))
    assert actual.item() == pytest.approx(total / len(truth))


def test_temporal_ap_without_truth_is_nan():
    assert math.isnan(
        metrics.temporal_average_precision(torch.ones(1, 3), torch.ones(1), torch.ones(0, 3))
    )


def test_inferred_ap_with_everything_judged_is_ap():
    scores = {"a": 4, "b": 3, "unpooled": 2.5, "c": 2}
    judged = {"a": ("1", 1), "b": ("1", 0), "c": ("1", 1), "missed": ("1", 1)}
    assert metrics.inferred_average_precision(scores, judged) == pytest.approx(1.5 / 3, abs=1e-4)


def test_inferred_ap_equals_nists_program(real):
    folder = real / "answers/trecvid"
    judgements, run = read_judgements(folder / "avs.qrels.main.tv21"), defaultdict(dict)
    for topic, _, shot, _, score, _ in map(
        str.split, (folder / "test_run").read_text().splitlines()
    ):
        run[topic][shot] = float(score)
    ours = {t: metrics.inferred_average_precision(run[t], judgements[t], 1000) for t in run}
    ours["all"] = sum(ours.values()) / len(ours)
    lines = map(str.split, (folder / "test_run.sample_eval.txt").read_text().splitlines())
    expected = {line[1]: line[2] for line in lines if line[:1] == ["infAP"]}
    assert {topic: f"{value:.4f}" for topic, value in ours.items()} == expected
    assert expected["all"] == "0.3430"
