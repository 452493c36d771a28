"""Training an encoded member's SVMs on each file's mean vector."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vidrec.data.scan import Sampling
from vidrec.errors import BadFileError, InputError
from vidrec.features.backbone import Network
from vidrec.jobs.inputs import Inputs
from vidrec.jobs.settings import SvmSettings
from vidrec.learn.kernels import KernelMap
from vidrec.learn.rows import Rows
from vidrec.learn.svm_folds import kernel_svms, linear_svms
from vidrec.learn.svm_problem import ConvergenceWarning
from vidrec.tasks.extraction import MEAN, CachedVectors

log = logging.getLogger(__name__)


class MeanVectors(Sequence[Tensor]):
    """Each is read from the cache when it is needed, or computed again if it has gone."""

    def __init__(
        self, paths: Sequence[Path], network: Network, sampling: Sampling, inputs: Inputs
    ) -> None:
        self._paths = paths
        self._read = CachedVectors(network, sampling, inputs.dtype, inputs.cache, MEAN)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, place: Any) -> Any:
        (result,) = self._read([self._paths[place]])
        if isinstance(result, BadFileError):
            raise result
        return result.rows[0]


def fit_svm_heads(
    means: Sequence[Tensor], targets: Tensor, folds: Tensor, settings: SvmSettings, network: Network
) -> tuple[Tensor, Tensor, KernelMap | None]:
    """A `Member`'s weights, biases and kernel, on the CPU."""
    backbone: Any = network.backbone
    device, memory = network.mean.device, int(settings.memory_gb * 1e9)
    problem, kernel = (targets, folds, settings.costs, settings.loss), None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        if settings.kernel == "linear":
            found = linear_svms(Rows(means, len(means), memory // 2, device), *problem)
        else:
            if (needed := 4 * len(means) * (len(means) + 2 * network.dim)) > memory:
                raise InputError(
                    f"model.svm.kernel={settings.kernel} needs {needed / 1e9:.2g} GB for these "
                    f"{len(means)} files. Raise model.svm.memory_gb, or use the linear kernel."
                )
            kernel = KernelMap(settings.kernel, len(means), network.dim).to(device)
            gram = kernel.fit(torch.stack(list(means)).to(device), len(backbone.encodings))
            found, kernel = kernel_svms(gram, *problem), kernel.cpu()
    for warning in caught:
        log.warning(str(warning.message))
    log.info(f"The SVM's cost is {found.cost:g}.")
    return found.weight.cpu().contiguous(), found.intercept.cpu(), kernel
