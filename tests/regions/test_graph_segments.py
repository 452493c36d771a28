import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import segmentation

from tests.helpers import textured_frames
from vidrec.regions import PixelGraph


def numbered(labels):
    """The same regions, counted in the order of their first pixels."""
    numbers = {}
    flat = [numbers.setdefault(label, len(numbers)) for label in labels.flatten().tolist()]
    return torch.tensor(flat).view(labels.shape)


def naive_segments(values, scale, smallest, reach):
    places = list(itertools.product(*map(range, values.shape[1:])))
    edges = []
    for p, q in itertools.combinations(places, 2):
        step = [b - a for a, b in zip(p, q, strict=True)]
        if max(map(abs, step)) == 1 and sum(map(abs, step)) <= reach:
            edges.append((float((values[:, *p] - values[:, *q]).norm()), step, p, q))
    edges.sort()
    region, inner = {p: frozenset([p]) for p in places}, dict.fromkeys(places, 0.0)
    for is_first_pass in (True, False):
        for weight, _, p, q in edges:
            if is_first_pass:
                joins = all(weight <= inner[x] + scale / len(region[x]) for x in (p, q))
            else:
                joins = min(len(region[p]), len(region[q])) < smallest
            if joins and region[p] != region[q]:
                both = region[p] | region[q]
                for x in both:
                    region[x], inner[x] = both, weight
    labels = torch.tensor([places.index(min(region[p])) for p in places])
    return numbered(labels.view(values.shape[1:]))


@pytest.mark.parametrize(
    ("shape", "reach"),
    [((3, 9, 13), 2), ((1, 13, 9), 1), ((2, 3, 5, 7), 1), ((3, 4, 6, 5), 2), ((3, 5, 4, 6), 3)],
)
@pytest.mark.parametrize("has_ties", [False, True])
def test_segments_match_a_naive_loop(shape, reach, has_ties, device):
    values = 10 * torch.rand(shape, generator=torch.Generator().manual_seed(0))
    values = values.round() if has_ties else values
    graph = PixelGraph(values.to(device), reach)
    for scale, smallest in [(0, 1), (3.1, 1), (6.1, 1), (2.1, 4)]:
        expected = naive_segments(values, scale, smallest, reach)
        assert expected.max() > 0
        torch.testing.assert_close(graph.segments(scale, smallest), expected.to(device))


@pytest.mark.parametrize(("scale", "smallest"), [(50, 1), (50, 20), (300, 50)])
def test_segments_are_those_of_scikit_image(scale, smallest):
    noise = torch.rand(3, 40, 57, generator=torch.Generator().manual_seed(0))  # breaks ties
    picture = textured_frames([(0, 0)], (40, 57))[0] + noise
    expected = segmentation.felzenszwalb(
        picture.permute(1, 2, 0).double().numpy() / 255, scale, sigma=0, min_size=smallest
    )
    assert expected.max() > 3
    actual = PixelGraph(picture).segments(scale, smallest)
    assert torch.equal(actual, numbered(torch.from_numpy(expected)))


@given(st.lists(st.integers(1, 7), min_size=1, max_size=3), st.floats(0, 3), st.integers(0, 30))
def test_regions_are_connected_and_large_enough(grid, scale, smallest):
    values = torch.rand(2, *grid, generator=torch.Generator().manual_seed(smallest))
    labels = PixelGraph(values, reach=1).segments(scale, smallest)
    sizes = labels.flatten().bincount()
    assert sizes.min() >= min(max(smallest, 1), labels.numel())
    assert all(ndimage.label((labels == n).numpy())[1] == 1 for n in range(len(sizes)))


def test_a_moving_square_is_one_supervoxel():
    video = torch.zeros(1, 5, 9, 14)
    for t in range(5):
        video[0, t, 2:6, 2 * t : 2 * t + 4] = 200
    assert torch.equal(PixelGraph(video).segments(50), video[0].long() // 200)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (torch.zeros(3, 4, 5, dtype=torch.uint8), "must be float"),
        (torch.zeros(3, 0, 5), "not empty"),
        (torch.tensor([[[0, torch.nan]]]), "finite"),
        (torch.tensor([[[0, torch.inf]]]), "finite"),
    ],
)
def test_values_that_cannot_be_segmented_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        PixelGraph(values)
