"""The SVM against liblinear and libsvm, and against its own duality gap."""

from collections.abc import Sequence

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC, LinearSVC
from torch.nn import functional as F

from vidrec.learn.box_qp import minimise_in_box
from vidrec.learn.kernels import exp_chi2_kernel
from vidrec.learn.rows import Rows
from vidrec.learn.svm import ConvergenceWarning, fit_svm, solve_dual
from vidrec.learn.svm_folds import linear_svms

pytestmark = pytest.mark.filterwarnings("error::vidrec.learn.svm.ConvergenceWarning")
LOSSES = ["hinge", "squared_hinge"]
NO_GRAM = 1 << 17  # bytes


def examples(count, dim, classes=3, seed=0, signal=2.0):
    """Unit vectors with much in common, overlapping classes, and some examples left out."""
    random = torch.Generator().manual_seed(seed)
    tags = torch.rand(count, classes, generator=random) < 0.2
    directions = F.normalize(torch.randn(classes, dim, generator=random))
    features = torch.randn(count, dim, generator=random) + signal * tags.float() @ directions
    left_out = torch.rand(count, classes, generator=random) < 0.1
    return F.normalize(features + 1), torch.where(left_out, -1, tags.to(torch.int8))


def objective(weight, intercept, features, targets, cost, loss, bias):
    weight, intercept = torch.as_tensor(weight).double(), torch.as_tensor(intercept).double()
    errors = (1 - (2 * targets - 1) * (features.double() @ weight.T + intercept)).relu()
    losses = (targets >= 0) * cost * errors ** (1 if loss == "hinge" else 2)
    return (weight.square().sum(1) + (intercept / (bias or 1)) ** 2) / 2 + losses.sum(0)


def liblinear(features, targets, costs, loss, bias):
    weights, intercepts = [], []
    for tags, cost in zip(targets.T, costs.T, strict=True):
        peer = LinearSVC(loss=loss, fit_intercept=bias > 0, intercept_scaling=bias or 1)
        peer.set_params(tol=1e-6, max_iter=10**6, random_state=0)
        peer.fit(features[tags >= 0].double(), tags[tags >= 0], cost[tags >= 0].numpy())
        weights.append(peer.coef_[0])
        intercepts.append(np.ravel(peer.intercept_)[0])
    return np.array(weights), np.array(intercepts)


class Lazy(Sequence):
    def __init__(self, items):
        self.items, self.reads = items, 0

    def __len__(self):
        return len(self.items)

    def __getitem__(self, place):
        self.reads += 1
        return self.items[place].clone()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("count", "dim", "cost", "bias", "options"),
    [
        (450, 70, 10.0, 1.0, {}),  # the dual, with a Gram matrix of low rank
        (250, 400, 100.0, 2.0, {}),  # the dual, separable
        (300, 60, 0.01, 0.0, {}),
        (2000, 12, 5.0, 0.5, {}),  # Newton's method, with Hessians
        (200, 270, 3.0, 1.0, {"memory": NO_GRAM}),  # and with conjugate gradients
    ],
)
def test_it_reaches_liblinears_objective(count, dim, cost, bias, options, loss, device):
    features, targets = examples(count, dim)
    costs = cost * torch.where(targets == 1, 2.0, 1.0) * torch.tensor([1, 0.5, 0.25])
    problem = features, targets, costs, loss, bias
    found = fit_svm(
        features, targets, costs, loss=loss, bias=bias, tolerance=1e-4, device=device, **options
    )
    ours = objective(found.weight.cpu(), found.intercept.cpu(), *problem)
    torch.testing.assert_close(ours, objective(*liblinear(*problem), *problem), rtol=3e-4, atol=0)


@given(
    count=st.integers(1, 40),
    dim=st.integers(1, 30),
    cost=st.sampled_from([0.001, 1.0, 100.0]),
    loss=st.sampled_from(LOSSES),
    bias=st.sampled_from([0.0, 1.0, 3.0]),
    oddity=st.sampled_from(["none", "copies", "zeros", "one sign", "all left out", "long"]),
    seed=st.integers(0, 99),
)
def test_both_solvers_close_the_duality_gap(count, dim, cost, loss, bias, oddity, seed):
    features, targets = examples(count, dim, 2, seed)
    features = features.double() * {"zeros": 0, "long": 30}.get(oddity, 1)
    if oddity == "copies":
        features = features[torch.arange(count) % 3]
    if oddity in ("one sign", "all left out"):
        targets[:, 0] = -(oddity != "one sign")
    signed = solve_dual(features @ features.T, targets, cost, loss=loss, bias=bias, tolerance=1e-5)
    alpha = signed * (2 * targets - 1)
    assert (signed[targets < 0] == 0).all()
    assert (alpha >= 0).all()
    assert loss != "hinge" or (alpha <= cost).all()
    weight, last = signed.T @ features, bias * signed.sum(0)
    bound = alpha.sum(0) - (weight.square().sum(1) + last**2) / 2
    bound -= (loss != "hinge") * alpha.square().sum(0) / (4 * cost)
    problem = features, targets, cost, loss, bias
    streamed = fit_svm(features, targets, cost, loss=loss, bias=bias, tolerance=1e-4, memory=2)
    for found in ((weight, bias * last), streamed):
        torch.testing.assert_close(objective(*found, *problem), bound, rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize("loss", LOSSES)
def test_only_support_vectors_have_coefficients_and_a_start_is_used(loss):
    features, targets = examples(500, 80, signal=4)
    gram = features @ features.T
    before, signed = gram.clone(), solve_dual(gram, targets, 10.0, loss=loss)
    assert torch.equal(gram, before)
    is_clear = (2 * targets - 1) * (gram @ signed + signed.sum(0)) > 1.01
    assert is_clear.sum() > 300
    assert (signed[is_clear] == 0).all()
    again = solve_dual(gram, targets, 10.0, loss=loss, start=signed, tolerance=3e-3, rounds=0)
    assert torch.equal(again, signed)
    # A start of the wrong signs and sizes does no harm.
    other = solve_dual(gram, targets, 10.0, loss=loss, start=50 * signed.roll(1, 1))
    torch.testing.assert_close(gram @ other, gram @ signed, atol=0.03, rtol=0)


def test_a_kernel_with_a_large_bias_gives_libsvms_scores():
    features, targets = examples(120, 9, 1)
    gram, tags = exp_chi2_kernel(features.abs().double(), features.abs().double()), targets.relu()
    signed = solve_dual(gram, tags, 2.0, bias=100.0, tolerance=1e-5)  # all but unregularised
    peer = SVC(C=2, kernel="precomputed", tol=1e-6).fit(gram, tags[:, 0])
    ours = gram @ signed + 100**2 * signed.sum(0)
    np.testing.assert_allclose(ours[:, 0], peer.decision_function(gram), atol=2e-3)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=8).filter(sum), st.integers(1, 900))
def test_rows_are_the_same_however_they_are_cut(lengths, memory):
    matrix = torch.randn(sum(lengths), 5, generator=torch.Generator().manual_seed(0))
    weights = matrix[:3] + 1
    for features in (matrix, Lazy(matrix), Lazy(matrix.split(lengths))):
        rows = Rows(features, len(matrix), memory)
        torch.testing.assert_close(rows.gram(), matrix @ matrix.T)
        torch.testing.assert_close(rows.times(weights), weights @ matrix.T)
        torch.testing.assert_close(rows.combine(matrix.T), matrix.T @ matrix)


def test_features_four_times_the_memory_are_read_a_few_times():
    features, targets = examples(100, 2000)
    lazy = Lazy(features.half())
    found = fit_svm(lazy, targets, memory=features.nbytes // 2)
    assert 2 * len(features) < lazy.reads < 8 * len(features)
    torch.testing.assert_close(found, fit_svm(features, targets), atol=1e-2, rtol=0)


@pytest.mark.parametrize("memory", [1 << 30, NO_GRAM // 4])
def test_folds_choose_the_cost_whatever_the_scale(memory):
    features, targets = examples(240, 20, signal=3)
    folds, costs = torch.arange(240) % 4 - 1, [1e-5, 3.0]
    found = linear_svms(Rows(7 * features, 240, memory), targets, folds, costs, "squared_hinge")
    assert found.cost == 3
    for fold, (weight, intercept) in enumerate(zip(found.weight, found.intercept, strict=True)):
        seen = torch.where(folds[:, None] == fold, -1, targets)
        problem = features, seen, torch.full(seen.shape, 3.0), "squared_hinge", 1.0
        expected = objective(*liblinear(*problem), *problem)
        actual = objective(7 * weight, intercept, *problem)
        torch.testing.assert_close(actual, expected, rtol=2e-3, atol=0)
    assert len(found.weight) == 3


def test_a_box_programme_meets_its_optimality_conditions():
    random = torch.Generator().manual_seed(0)
    factor = torch.randn(4, 30, 10, generator=random, dtype=torch.float64)
    hessian = factor @ factor.mT + 1e-6 * torch.eye(30)
    gradient, upper = torch.randn(4, 30, generator=random).double(), hessian[:, 0].abs() + 0.1
    hessian[3] *= -1
    point = minimise_in_box(hessian, gradient, upper / 3, upper)
    slope = gradient + (hessian @ (point - upper / 3)[..., None])[..., 0]
    projected = (point - slope).clamp(min=0).minimum(upper)
    torch.testing.assert_close(projected[:3], point[:3], atol=1e-4, rtol=0)
    assert torch.equal(point[3], upper[3] / 3)


@pytest.mark.parametrize("memory", [1 << 30, NO_GRAM])
def test_it_warns_when_it_stops_short(memory):
    with pytest.warns(ConvergenceWarning, match="3 classes"):
        fit_svm(*examples(500, 80), 100.0, rounds=1, memory=memory)


@pytest.mark.parametrize("memory", [1 << 30, 2])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"targets": torch.full((6, 1), 2)}, "targets must be 1"),
        ({"targets": torch.zeros(6)}, r"targets must be \(N, C\)"),
        ({"targets": torch.zeros(7, 1)}, "expected 7 rows"),
        ({"targets": torch.zeros(5, 1)}, "expected 5 rows"),
        ({"features": torch.full((6, 2), torch.nan)}, "must be finite"),
        ({"features": [torch.ones(3, 2), torch.ones(3, 4)]}, r"features\[1\]"),
        ({"cost": -1.0}, "cost must be"),
        ({"loss": "log"}, "loss must be"),
    ],
)
def test_bad_arguments_are_named(change, message, memory):
    arguments = {"features": torch.ones(6, 2), "targets": torch.zeros(6, 1), **change}
    with pytest.raises(ValueError, match=message):
        fit_svm(**arguments, memory=memory)
