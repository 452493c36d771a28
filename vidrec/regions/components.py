"""Connected parts of masks. Labelling them is sequential, so it runs on the host."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor


def components(mask: Tensor) -> Tensor:
    """Bool ``(H, W)`` to int32 numbers from 1, the largest part first; corners connect."""
    if mask.dtype != torch.bool or mask.ndim != 2:
        raise ValueError(f"mask must be bool (H, W), got {mask.dtype} {tuple(mask.shape)}")
    pixels = mask.cpu().numpy()
    labels, count = ndimage.label(pixels, np.ones((3, 3)))
    if count > 1:
        found = labels[pixels] - 1
        labels[pixels] = 1 + np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found]
    return torch.from_numpy(labels).to(mask.device)


def largest_box(mask: Tensor) -> tuple[int, int, int, int] | None:
    """``x1, y1, x2, y2`` around the largest part, ends excluded; None for an empty mask."""
    (found,) = ndimage.find_objects(components(mask.cpu()).numpy(), 1)
    if found is None:
        return None
    rows, columns = found
    return columns.start, rows.start, columns.stop, rows.stop
