"""Segmentation, grouping and selective search, for tests/test_devices.py."""

import torch
from torchvision.ops import box_iou

from tests.helpers import textured_frames
from vidrec import regions
from vidrec.ops.colour import SPACES, in_space
from vidrec.regions.ranking import ranked


def segments(values):
    return regions.PixelGraph(values).segments(5, 4)


def whole_numbers(*shape):
    """Their distances are the same on every device, so ties break the same way."""
    return torch.randint(20, shape).float()


def grouped(values):
    graph = regions.RegionGraph(segments(values))
    return graph.group([graph.histograms(values.byte(), 20)], borders=graph.borders(values[0] / 16))


def hierarchies(n):
    corners = torch.randint(n, (3, n, 2))
    return list(torch.cat([corners, corners + torch.randint(1, n, (3, n, 2))], 2))


def planted(n):
    picture = textured_frames([(0, 0)], (n, n + 8))[0] // 4
    picture[:, 5:20, 8:28] = 220
    return picture, torch.tensor([[8.0, 5, 28, 20]])


def is_found(picture, truth):
    # Rounding differs between devices, and with it some of the boxes.
    overlap = box_iou(truth, regions.SelectiveSearch()(picture)).amax()
    assert overlap > 0.8
    return overlap > 0.8


def spaces(picture):
    return [in_space(picture, space) for space in SPACES]


CASES = {
    "colour spaces": lambda n: (spaces, torch.rand(3, n, n + 3)),
    "graph segments": lambda n: (segments, whole_numbers(3, n, n + 3)),
    "supervoxels": lambda n: (segments, whole_numbers(3, 4, n, 9)),
    "grouping": lambda n: (grouped, whole_numbers(2, 3, n, 9)),
    "ranked boxes": lambda n: (ranked, hierarchies(n), (2, 3), 0),
    "selective search": lambda n: (is_found, *planted(n)),
}
