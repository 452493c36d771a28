import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import pairwise
from torch.utils._python_dispatch import TorchDispatchMode

from vidrec.learn import chi2_distance, chi2_kernel, exp_chi2_kernel, intersection_kernel, kernels
from vidrec.learn.kernels import KernelMap


def histograms(count, bins, seed):
    """Many empty bins, and the first histogram all empty."""
    values = torch.randn(count, bins, generator=torch.Generator().manual_seed(seed)).relu()
    return values * (torch.arange(count) > 0)[:, None] / bins


@given(
    st.integers(1, 40), st.integers(1, 9), st.integers(1, 20), st.integers(1, 300), st.booleans()
)
def test_kernels_match_scikit_learn_in_tiles_of_any_size(count, other, bins, terms, is_square):
    x = histograms(count, bins, 0)
    y = x if is_square else histograms(other, bins, 1)
    a, b = x.double().numpy(), y.double().numpy()
    expected = [
        np.minimum(a[:, None], b).sum(2),
        (2 * a[:, None] * b / (a[:, None] + b).clip(1e-300)).sum(2),
        -pairwise.additive_chi2_kernel(a, b),
        pairwise.chi2_kernel(a, b, gamma=1 / 0.4),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "_TERMS", terms)
        actual = [kernel(x, y) for kernel in (intersection_kernel, chi2_kernel, chi2_distance)]
        actual.append(exp_chi2_kernel(x, y, 0.4))
    np.testing.assert_allclose(torch.stack(actual), np.stack(expected), atol=1e-5)


def test_no_tensor_holds_all_the_terms():
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            result = operator(*args, **(kwargs or {}))
            self.size = max(self.size, result.numel() if torch.is_tensor(result) else 0)
            return result

    x, y = histograms(200, 1000, 0), histograms(150, 1000, 1)
    with Largest() as largest:
        exp_chi2_kernel(x, y)
    assert 200 * 150 <= largest.size < 200 * 150 * 1000 / 100


def test_each_channel_is_divided_by_its_mean_training_distance(device):
    x, new = (torch.cat([histograms(n, 6, n), 9 * histograms(n, 6, 1)], 1) for n in (11, 4))
    kernel = KernelMap("exp_chi2", 11, 12).to(device)
    gram = kernel.fit(x.to(device), channels=2)
    exponent = 0
    for ours, theirs in zip(x.chunk(2, 1), torch.cat([x, new]).chunk(2, 1), strict=True):
        distances = -pairwise.additive_chi2_kernel(theirs.numpy(), ours.numpy())
        exponent += distances / distances[:11][~np.eye(11, dtype=bool)].mean() / 2
    actual = torch.cat([gram, kernel(new.to(device))]).cpu()
    np.testing.assert_allclose(actual, np.exp(-exponent), atol=1e-5)


def test_identical_histograms_give_a_finite_kernel():
    gram = KernelMap("exp_chi2", 3, 5).fit(torch.full((3, 5), 0.2))
    torch.testing.assert_close(gram, torch.ones(3, 3), atol=1e-3, rtol=0)


@pytest.mark.parametrize("kernel", [intersection_kernel, chi2_kernel, exp_chi2_kernel])
def test_what_is_no_histogram_is_refused(kernel):
    with pytest.raises(ValueError, match="must not be negative"):
        kernel(torch.ones(2, 3), -torch.ones(2, 3))
    with pytest.raises(ValueError, match=r"need \(N, D\) and \(M, D\)"):
        kernel(torch.ones(2, 3), torch.ones(2, 4))
