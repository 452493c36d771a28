import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vidrec import learn
from vidrec.learn.heads import HeadGrid

POOLS = [
    (learn.MeanPooling(), lambda bag: bag.mean(0)),
    (learn.MaxPooling(), lambda bag: bag.amax(0)),
    (learn.AttentionPooling(0.7), lambda bag: ((0.7 * bag).softmax(0) * bag).sum(0)),
]


@pytest.mark.parametrize(("pool", "naive"), POOLS)
@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.sampled_from([1, 1000]))
def test_pooling_matches_a_loop_over_videos(pool, naive, lengths, scale):
    scores = scale * torch.randn(sum(lengths), 2, 3, generator=torch.manual_seed(0)).double()
    expected = torch.stack([naive(bag) for bag in scores.split(lengths)])
    torch.testing.assert_close(pool(scores, torch.tensor(lengths)), expected)


@pytest.mark.parametrize("pool", [pool for pool, _ in POOLS])
def test_pooling_gradients(pool):
    scores = torch.randn(7, 3, generator=torch.manual_seed(0), dtype=torch.float64)
    assert torch.autograd.gradcheck(pool, (scores.requires_grad_(), torch.tensor([2, 1, 4])))


def test_frame_fusion_needs_agreement_in_time_and_video_fusion_does_not():
    arguments = torch.eye(2)[:, None] * 4, torch.tensor([2]), torch.tensor([0.25, 0.75])
    assert learn.FrameFusion()(*arguments, learn.MaxPooling()).item() == 3
    assert learn.VideoFusion()(*arguments, learn.MaxPooling()).item() == 4
    for fusion in (learn.FrameFusion(), learn.VideoFusion()):
        assert fusion(*arguments, learn.MeanPooling()).item() == 2


def test_fusion_weights_are_the_optimal_ones_for_gaussian_noise():
    torch.manual_seed(0)
    targets = (torch.rand(4000, 2) < 0.3).to(torch.int8)
    gain, noise = torch.tensor([1.0, 10.0, 0.0]), torch.tensor([1.0, 5.0, 1.0])
    scores = targets[..., None] * gain + torch.randn(4000, 2, 3) * noise
    lengths = torch.ones(4000, dtype=torch.int64)
    weights = learn.fit_fusion_weights(
        scores, lengths, targets, learn.FrameFusion(), learn.MaxPooling()
    )
    best = gain / noise**2
    torch.testing.assert_close(weights, best / best.sum(), atol=0.06, rtol=0)


def test_calibration_recovers_true_probabilities_and_ignores_unknown_tags():
    torch.manual_seed(0)
    logits = 2 * torch.randn(6000, 2) - 1
    targets = torch.bernoulli(logits.sigmoid()).to(torch.int8)
    targets[::3] = -1
    scores = 5 * logits + torch.tensor([3.0, 7.0])
    calibration = learn.Calibration(2)
    calibration.fit(scores, targets)
    assert (calibration(scores).sigmoid() - logits.sigmoid()).abs().max() < 0.04


def test_calibration_stays_modest_on_a_few_separable_videos():
    scores, calibration = torch.tensor([[-9.0], [-9.0], [9.0], [9.0]]), learn.Calibration(1)
    calibration.fit(scores, (scores > 0).to(torch.int8))
    assert calibration(scores).sigmoid().flatten().tolist() == pytest.approx(
        [0.25, 0.25, 0.75, 0.75], abs=0.02
    )


def test_exported_heads_apply_to_raw_vectors():
    torch.manual_seed(0)
    vectors, heads = 3 * torch.randn(9, 6) + 5, HeadGrid(2, 3, 6, torch.rand(4))
    vectors[:, 0] = 1
    heads.standardise(vectors.mean(0), vectors.std(0))
    torch.nn.init.normal_(heads.weight)
    weight, bias = heads.export(2)
    expected = heads(vectors)[:, 1, 2]
    torch.testing.assert_close(vectors @ weight[1].T + bias[1], expected, atol=1e-4, rtol=1e-4)
