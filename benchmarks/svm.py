"""SVMs for all classes against scikit-learn's LinearSVC, which is liblinear on one core."""

from collections.abc import Iterator
from functools import partial

import torch
from sklearn.svm import LinearSVC
from torch import Tensor
from torch.nn import functional as F

from benchmarks.timing import Options, Row, row, take_turns
from vidrec.learn.svm import LinearSvm, fit_svm
from vidrec.learn.svm_problem import Loss

_CLASSES, _COST = 10, 10.0
_TOLERANCE = 1e-3  # for both; the objectives in each row show what it gave


def run(options: Options) -> Iterator[Row]:
    cases: list[tuple[str, int, int, Loss]] = [
        ("Fisher-sized", 800, 40_960, "hinge"),
        ("Fisher-sized", 800, 40_960, "squared_hinge"),
        ("tall", 100_000, 100, "squared_hinge"),
    ]
    for name, count, dim, loss in cases:
        count, dim = (count // 10, dim // 10) if options.quick else (count, dim)
        features, labels = _examples(count, dim)
        targets = F.one_hot(labels, _CLASSES).to(torch.int8)
        sides = [
            partial(_ours, features, targets, loss, torch.device(options.device)),
            partial(_peer, features.double(), labels, loss),
        ]
        ours, peer = take_turns(sides, 1)
        yield row(
            f"{name}, {count} x {dim}, {_CLASSES} classes, {loss}",
            "scikit-learn LinearSVC",
            ours.warm,
            peer.warm,
            True,
            ours_first_s=ours.first,
            peer_first_s=peer.first,
            ours_objective=_objective(ours.result, features, targets, loss),
            peer_objective=_objective(peer.result, features, targets, loss),
        )


def _examples(count: int, dim: int) -> tuple[Tensor, Tensor]:
    """Unit vectors with a falling spectrum and a shared part, as Fisher vectors have."""
    random = torch.Generator().manual_seed(0)
    labels, spread = torch.arange(count) % _CLASSES, torch.arange(1.0, dim + 1) ** -0.4
    shared, classes, noise = (
        torch.randn(n, dim, generator=random) * spread for n in (1, _CLASSES, count)
    )
    return F.normalize(0.5 * shared + 0.2 * classes[labels] + noise), labels


def _ours(features: Tensor, targets: Tensor, loss: Loss, device: torch.device) -> LinearSvm:
    found = fit_svm(features, targets, _COST, loss=loss, tolerance=_TOLERANCE, device=device)
    return LinearSvm(found.weight.cpu(), found.intercept.cpu())


def _peer(features: Tensor, labels: Tensor, loss: Loss) -> LinearSvm:
    peer = LinearSVC(C=_COST, loss=loss, tol=_TOLERANCE, random_state=0)
    peer.fit(features.numpy(), labels.numpy())
    return LinearSvm(torch.tensor(peer.coef_).float(), torch.tensor(peer.intercept_).float())


def _objective(svm: LinearSvm, features: Tensor, targets: Tensor, loss: Loss) -> float:
    errors = (1 - (2 * targets - 1) * svm(features)).relu() ** (1 if loss == "hinge" else 2)
    size = svm.weight.square().sum() + svm.intercept.square().sum()
    return float(size / 2 + _COST * errors.sum())
