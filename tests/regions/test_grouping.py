import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vidrec.regions import PixelGraph, RegionGraph

BINS = 4


def scene(grid, seed=0):
    """Labels, two cues' bins and an edge map."""
    random = torch.Generator().manual_seed(seed)
    labels = PixelGraph(torch.rand(2, *grid, generator=random), reach=1).segments(0.1, 3)
    colour, motion = (torch.randint(BINS, (k, *grid), generator=random) for k in (3, 1))
    return labels, colour, motion, torch.rand(grid, generator=random)


def bounds_of(mask):
    places = mask.nonzero()
    return torch.stack([places.amin(0), places.amax(0) + 1])


def naive_terms(a, b, colour, motion, edges):
    """The five terms of similarity, from two masks; None if they do not touch."""
    sides = []
    for axis in range(a.ndim):
        one, other, strength = (x.movedim(axis, 0) for x in (a, b, edges))
        facing = one[1:] & other[:-1] | one[:-1] & other[1:]
        sides += [strength[1:][facing], strength[:-1][facing]]
    if not len(border := torch.cat(sides)):
        return None

    def intersection(bins):
        shares = [(bins[:, m, None] == torch.arange(BINS)).double().mean(1) for m in (a, b)]
        return torch.minimum(*shares).sum() / len(bins)

    both, box = (a | b).sum(), bounds_of(a | b).diff(dim=0).prod()
    size, fill = 1 - both / a.numel(), 1 - (box - both) / a.numel()
    return torch.tensor([intersection(colour), intersection(motion), size, fill, 1 - border.mean()])


@pytest.mark.parametrize("grid", [(8, 11), (4, 5, 7)])
@pytest.mark.parametrize(
    "weights",
    [(1, 1, 1, 1, 0), (0.5, 2, 3, 6, 2), (1, 0, 0, 0, 0), (0, 0, 0, 1, 0), (0, 0, 0, 0, 1)],
)
def test_each_merge_is_the_best_of_a_naive_search(grid, weights, device):
    labels, *maps = scene(grid)
    colour, motion, edges = (x.to(device) for x in maps)
    regions = RegionGraph(labels.to(device))
    cues = [
        w * regions.histograms(c, BINS) for w, c in zip(weights[:2], (colour, motion), strict=True)
    ]
    tree = regions.group(cues, *weights[2:4], weights[4] * regions.borders(edges))

    masks = [labels == n for n in range(labels.max() + 1)]
    assert len(tree.children) == len(masks) - 1 > 8
    left = set(range(len(masks)))
    for a, b in tree.children.tolist():
        scores = {
            (p, q): float(terms.double() @ torch.tensor(weights).double())
            for p, q in itertools.combinations(sorted(left), 2)
            if (terms := naive_terms(masks[p], masks[q], *maps)) is not None
        }
        assert scores[a, b] == pytest.approx(max(scores.values()), abs=1e-5)
        left = left - {a, b} | {len(masks)}
        masks.append(masks[a] | masks[b])
    torch.testing.assert_close(tree.bounds, torch.stack([*map(bounds_of, masks)]).to(device))


def test_contacts_and_boxes_of_a_known_picture():
    regions = RegionGraph(torch.tensor([[0, 0, 1, 1, 1], [2, 2, 2, 3, 1]]))
    assert regions.pairs.tolist() == [[0, 1], [0, 2], [1, 2], [1, 3], [2, 3]]
    assert regions.lengths.tolist() == [1, 2, 1, 2, 1]
    tree = regions.group(size=0, fill=0)  # all pairs are equal, so the lowest go first
    assert tree.children.tolist() == [[0, 1], [2, 3], [4, 5]]
    assert tree.boxes()[[1, 5, 6]].tolist() == [[2, 0, 5, 2], [0, 1, 4, 2], [0, 0, 5, 2]]


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.integers(0, 99))
def test_any_grid_gives_one_tree_and_keeps_its_cues(grid, seed):
    labels, colour, *_ = scene(grid, seed)
    regions = RegionGraph(labels)
    cue = regions.histograms(colour, BINS)
    tree = regions.group([cue])
    assert sorted(tree.children.flatten().tolist()) == list(range(len(tree.bounds) - 1))
    assert tree.bounds[-1].tolist() == [[0] * len(grid), grid]
    assert torch.equal(cue, regions.histograms(colour, BINS))


def test_wrong_input_is_refused():
    labels = torch.tensor([[0, 1, 2]])
    with pytest.raises(ValueError, match="every number"):
        RegionGraph(2 * labels)
    with pytest.raises(ValueError, match="from 0 to 1"):
        RegionGraph(labels).histograms(labels[None], 2)
    with pytest.raises(ValueError, match=r"cues must be \(3, bins\)"):
        RegionGraph(labels).group([torch.ones(2, 5)])
    with pytest.raises(ValueError, match=r"borders must be \(2,\)"):
        RegionGraph(labels).group(borders=torch.ones(3))
