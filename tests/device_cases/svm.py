"""SVMs, their kernels, and the encoded backbone."""

import torch
from torch.nn import functional as F

from vidrec import learn
from vidrec.features.backbone import Network
from vidrec.learn.kernels import KernelMap
from vidrec.learn.rows import Rows
from vidrec.learn.svm_folds import linear_svms

ENCODED = {
    "part": "encoded",
    "descriptors": [{"part": "sift"}, {"part": "sift", "colour": "t"}],
    "encoder": {"part": "average"},
    "pca": None,
    "mirror": True,
}


def examples(n, dim):
    """Enough for several working sets at any size, since each round waits."""
    targets = (torch.arange(n + 300)[:, None] % 3 == torch.arange(2)).to(torch.int8)
    return 0.1 * torch.randn(n + 300, dim) + F.pad(targets, (0, dim - 2)), targets


def histograms(n):
    return torch.randn(n, 7).relu()


def call(module, *arguments):
    return module(*arguments)


def dual(features, targets):
    signed = learn.solve_dual(features @ features.T, targets, 10.0, tolerance=1e-4)
    return signed.T @ features, signed.sum(0)


def streamed(loss):
    def fit(features, targets):
        batches = features.tensor_split(3)
        return learn.fit_svm(batches, targets, loss=loss, tolerance=1e-4)

    return fit


def by_folds(features, targets):
    folds = torch.arange(len(targets), device=targets.device) % 2
    return linear_svms(Rows(features, len(targets)), targets, folds, [10.0], "hinge")


def fitted_map(kernel, values):
    return kernel.fit(values), kernel(values + 1)


CASES = {
    "intersection kernel": lambda n: (learn.intersection_kernel, histograms(n), histograms(9)),
    "chi2 kernel": lambda n: (learn.chi2_kernel, histograms(n), histograms(9)),
    "exp chi2 kernel": lambda n: (learn.exp_chi2_kernel, histograms(n), histograms(9)),
    "kernel map": lambda n: (fitted_map, KernelMap("exp_chi2", n, 7), histograms(n)),
    "encoded backbone": lambda n: (call, Network(ENCODED), torch.rand(1, 1, 3, n + 20, 50)),
}
FITS = {
    "dual svm": lambda n: (dual, *examples(n, 5)),
    "svm by hessians": lambda n: (streamed("hinge"), *examples(n, 5)),
    "svm by conjugate gradients": lambda n: (streamed("squared_hinge"), *examples(n + 2200, 260)),
    "svm folds": lambda n: (by_folds, *examples(n, 5)),
}
