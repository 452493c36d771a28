import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vidrec.regions import Timeline, choose_thresholds, find_segments


def naive_segments(scores, cuts, enter, extend):
    """Sample n is at time n + 0.5."""
    shot = [sum(cut <= n + 0.5 for cut in cuts) for n in range(len(scores))]

    def near(n, step):
        return 0 <= n + step < len(scores) and shot[n + step] == shot[n]

    curve = [
        (scores[n - near(n, -1)] + 2 * scores[n] + scores[n + near(n, 1)]) / 4
        for n in range(len(scores))
    ]
    edges, found = [0, *cuts, len(scores)], []
    for (inside, k), run in itertools.groupby(
        range(len(scores)), lambda n: (curve[n] >= extend, shot[n])
    ):
        first, *_, last = [*run] * 2
        if inside and (peak := max(curve[first : last + 1])) >= enter:
            start = first if near(first, -1) else edges[k]
            found.append((start, last + 1 if near(last, 1) else edges[k + 1], peak))
    return found


@given(
    st.lists(st.tuples(st.integers(-4, 4), st.integers(-4, 4)), min_size=1, max_size=20),
    st.sets(st.integers(1, 79), max_size=4),
)
def test_segments_match_a_naive_loop(rows, quarters):
    scores = torch.tensor(rows).float()
    cuts = sorted(q / 4 for q in quarters if q / 4 < len(rows))
    timeline = Timeline(
        torch.arange(len(rows)).double() + 0.5, torch.tensor(cuts).double(), len(rows)
    )
    found = find_segments(scores, timeline, torch.tensor([2.0, 0.0]), torch.tensor([0.5, -1.0]))
    for concept, thresholds in enumerate([(2, 0.5), (0, -1)]):
        actual = torch.stack([found.start, found.end, found.score], 1)[found.concept == concept]
        expected = naive_segments(scores[:, concept].tolist(), cuts, *thresholds)
        assert list(map(tuple, actual.tolist())) == expected
    peak_times = timeline.times[found.peak]
    assert ((found.start <= peak_times) & (peak_times < found.end)).all()


def test_thresholds_lie_in_the_gap_and_half_way_up():
    curves = torch.tensor([-6, 4, -6, 8, 6, -6, -6, -2, -6, -6.0])[:, None]
    targets = torch.tensor([1, 1, 1, 0, 0])[:, None]
    enter, extend = choose_thresholds(curves, torch.full((5,), 2), targets)
    assert (enter.item(), extend.item()) == (1, (-6 + (1 + 6) / 2) / 2)


@pytest.mark.parametrize("share", [0, 0.02, 0.1])
def test_few_empty_videos_pass_any_threshold(share):
    targets = (torch.arange(400)[:, None] % 8 == torch.arange(4)).to(torch.int8)
    peaks = torch.rand(400, 4, generator=torch.manual_seed(0)) + 0.6 * targets
    peaks[4::8, 0] = torch.linspace(1.01, 1.09, 50)  # a quarter of the empty ones look like tagged
    peaks[::8, 0] += 0.3
    enter, extend = choose_thresholds(peaks, torch.ones(400, dtype=torch.int64), targets, share)
    alarms = (peaks >= enter).any(1)[targets.sum(1) == 0].sum()
    assert alarms <= round(200 * share)
    assert (peaks >= enter)[targets == 1].float().mean() > 0.5
    assert (extend <= enter).all()


def test_a_concept_without_examples_is_detected_at_a_half():
    enter, extend = choose_thresholds(-torch.ones(2, 1), torch.tensor([1, 1]), torch.zeros(2, 1))
    assert enter.item() == extend.item() == 0


def test_a_forgotten_tag_does_not_raise_the_thresholds():
    targets = (torch.arange(40)[:, None] % 4 == torch.arange(2)).to(torch.int8)
    peaks, lengths = 8.0 * targets - 4, torch.ones(40, dtype=torch.int64)
    targets[0] = 0
    assert choose_thresholds(peaks, lengths, targets)[0].tolist() == [0, 0]
