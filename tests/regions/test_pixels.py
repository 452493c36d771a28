"""The pieces of motion segmentation that work on single frames."""

import itertools
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data, segmentation
from sklearn.mixture import GaussianMixture

from vidrec import regions
from vidrec.ops.sampling import coordinates
from vidrec.regions.graph import contacts, tracks
from vidrec.regions.mixtures import fit_mixtures, log_density


@given(st.integers(0, 10**6))
def test_votes_match_rays_walked_one_by_one(seed):
    torch.manual_seed(seed)
    # Blocks on every other pixel never touch at a corner, where rays are stopped on purpose.
    walls = torch.zeros(9, 12, dtype=torch.bool)
    walls[::2, ::2] = torch.rand(5, 6) < 0.5
    walls[4] = True
    expected = torch.zeros(9, 12, dtype=torch.uint8)
    for y, x, down, across in itertools.product(range(9), range(12), (-1, 0, 1), (-1, 0, 1)):
        places = [(y + k * down, x + k * across) for k in range(12)]
        ray = [bool(walls[p]) for p in places if 0 <= p[0] < 9 and 0 <= p[1] < 12]
        crossings = sum(now and not before for before, now in itertools.pairwise(ray))
        expected[y, x] += crossings % 2 * (not walls[y, x])
    assert torch.equal(regions.inside_votes(walls), expected)


def test_a_thin_diamond_stops_diagonal_rays_and_a_gap_does_no_harm(device):
    distance = (coordinates(torch.empty(41, 61, device=device)) - 20).abs().sum(0)
    outline = distance == 15
    assert (regions.inside_votes(outline)[distance < 13] == 8).all()
    outline[:12, 22:30] = False
    inside = regions.inside_map(outline)
    assert inside[distance < 13].all()
    assert inside[distance > 15].float().mean() < 0.005  # where several rays graze corners


def test_superpixels_follow_colour_as_well_as_scikit_images(device):
    picture = torch.from_numpy(data.chelsea()[:200, :301]).permute(2, 0, 1)[None] / 255
    ours = regions.slic(picture.to(device), 10, 0.12)
    assert ours.grid == (20, 31)
    options = {"compactness": 0.12, "convert2lab": False, "start_label": 0, "channel_axis": 0}
    theirs = torch.from_numpy(segmentation.slic(picture[0].numpy(), 620, **options))[None]
    x, y = coordinates(picture).long() // 10

    def error(labels):
        groups = regions.Superpixels(labels, (1, int(labels.max()) + 1))
        means, _ = groups.means(picture)
        return (
            (torch.stack([groups.paint(m) for m in means.unbind(1)], 1) - picture).square().mean()
        )

    assert error(ours.labels.cpu()) < min(1.1 * error(theirs), 0.7 * error((y * 31 + x)[None]))


def as_counter(links):
    *ends, pixels = (column.tolist() for column in links)
    return dict(zip(zip(*ends, strict=True), pixels, strict=True))


def test_links_match_a_loop():
    torch.manual_seed(0)
    labels, others = torch.randint(6, (2, 2, 7, 9))
    flow, seen = 2 * torch.randn(2, 2, 7, 9), torch.rand(2, 7, 9) < 0.8
    touching, followed = Counter(), Counter()
    for t, y, x in itertools.product(range(2), range(7), range(9)):
        own = int(labels[t, y, x])
        for other in [*labels[t, y, x + 1 : x + 2].tolist(), *labels[t, y + 1 : y + 2, x].tolist()]:
            touching[t, min(own, other), max(own, other)] += own != other
        to_x, to_y = round(x + float(flow[t, 0, y, x])), round(y + float(flow[t, 1, y, x]))
        if x % 2 == y % 2 == 0 and seen[t, y, x] and 0 <= to_x < 9 and 0 <= to_y < 7:
            followed[t, own, int(others[t, to_y, to_x])] += 4
    superpixels = regions.Superpixels(labels, (2, 3))
    assert as_counter(contacts(superpixels)) == +touching
    assert as_counter(tracks(superpixels, others, flow, seen)) == followed


def test_colour_mixtures_follow_their_weights_and_match_scikit_learn():
    torch.manual_seed(0)
    centres = torch.tensor([[0.2, 0.2, 0.3], [0.8, 0.6, 0.5], [0.9, 0.1, 0.1]])
    shear = torch.tensor([[0.06, 0.03, 0], [0, 0.04, 0.02], [0, 0, 0.05]])
    colours = (centres[:, None] + torch.randn(3, 1024, 3) @ shear).flatten(0, 1)
    (mixture,) = fit_mixtures(colours, (torch.arange(3072) < 2048).float()[None], 2)
    theirs = GaussianMixture(2, reg_covar=0.015**2, random_state=0).fit(colours[:2048])
    expected = (
        torch.from_numpy(theirs.score_samples(colours)) + 1.5 * torch.tensor(2 * torch.pi).log()
    )
    torch.testing.assert_close(
        log_density(mixture, colours), expected.float(), atol=0.02, rtol=0.01
    )


@pytest.mark.parametrize("weight", [0.0, 1.0])
def test_one_colour_or_no_weight_gives_a_finite_mixture(weight):
    mixtures = fit_mixtures(torch.ones(5, 3), torch.full((1, 5), weight), 8)
    assert log_density(mixtures[0], torch.eye(3)).isfinite().all()


def test_the_box_is_around_the_largest_part(device):
    mask = torch.zeros(20, 30, dtype=torch.bool, device=device)
    assert regions.largest_box(mask) is None
    mask[:3, :3] = mask[10:14, 20:27] = mask[14, 27] = True
    assert regions.largest_box(mask) == (20, 10, 28, 15)
    assert regions.components(mask)[[0, 10, 19], [0, 20, 0]].tolist() == [2, 1, 0]
