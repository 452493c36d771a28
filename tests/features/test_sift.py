import itertools
import math

import numpy as np
import pytest
import torch
from skimage import data

from benchmarks.peers import vlfeat
from vidrec.features import DenseSift, MapDescriptors
from vidrec.ops.orientations import orientation_votes

COLOURS = "grey", "opponent", "c", "t"


def photograph(height=61, width=76):
    """Mid tones, so that changes of the light clip nothing."""
    crop = torch.tensor(data.astronaut()[60 : 60 + 2 * height : 2, 150 : 150 + 2 * width : 2])
    return 0.2 + 0.4 * crop.permute(2, 0, 1)[None].double() / 255


def test_votes_match_a_naive_loop(device):
    x, y = torch.randn(2, 5, 7, generator=torch.Generator().manual_seed(0))
    x[0, :4], y[0, :4] = torch.tensor([[0.0, -1, -1, 1], [0, 0, -0.0, -1e-30]])
    expected = torch.zeros(5, 7, 9)
    for i, j, b in itertools.product(range(5), range(7), range(9)):
        apart = abs((math.atan2(y[i, j], x[i, j]) * 9 / math.tau - b + 4.5) % 9 - 4.5)
        expected[i, j, b] = math.hypot(x[i, j], y[i, j]) * max(0, 1 - apart)
    actual = orientation_votes(x.to(device), y.to(device), 9)
    torch.testing.assert_close(actual, expected.to(device))


@pytest.mark.skipif(not vlfeat.is_installed(), reason="VLFeat is not installed")
@pytest.mark.parametrize(("cells", "step"), [((4, 6, 8), 6), ((5,), 3), ((4, 10), 2)])
def test_descriptors_and_their_places_are_vlfeats(cells, step, device):
    grey = photograph()[:, :1].float()
    local = DenseSift("grey", cells, step, contrast=0, root=False)(grey.to(device))
    scales = [vlfeat.dense_sift(grey[0, 0].numpy(), cell, step, max(cells)) for cell in cells]
    descriptors, frames = (torch.tensor(np.concatenate(each)) for each in zip(*scales, strict=True))
    assert torch.equal(local.points.cpu(), frames[:, :2].float() + 0.5)
    # VLFeat approximates angles and roots.
    assert (local.vectors[0].cpu() - descriptors).norm(dim=1).max() < 0.02


CHANGES = {
    "gain": lambda p: 1.5 * p,
    "offset": lambda p: p + 0.3,
    "gain of each colour": lambda p: p * p.new_tensor([1.5, 1, 0.6]).view(3, 1, 1),
    "offset of each colour": lambda p: p + p.new_tensor([0.3, 0, -0.1]).view(3, 1, 1),
}
IGNORED = {
    "grey": {"gain", "offset", "offset of each colour"},
    "opponent": {"gain", "offset", "offset of each colour"},
    "c": {"gain"},
    "t": set(CHANGES),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("colour", COLOURS)
def test_each_colour_ignores_its_changes_of_light_and_no_others(colour, change):
    sift = DenseSift(colour)
    before, after = (sift(p).vectors[0] for p in (photograph(), CHANGES[change](photograph())))
    # A gain moves the faintest channels across the threshold of contrast.
    before, after = before.view(-1, 128), after.view(-1, 128)
    both = before.any(1) & after.any(1)
    assert both.float().mean() > 0.7
    difference = (before - after)[both].norm(dim=1).max()
    assert difference < 1e-5 if change in IGNORED[colour] else difference > 1e-2


@pytest.mark.parametrize("colour", COLOURS)
def test_flat_black_and_tiny_pictures_give_zeros_or_nothing(colour):
    sift = DenseSift(colour)
    for shade in (0, 200):
        flat = torch.full((1, 3, 40, 50), shade, dtype=torch.uint8)
        assert sift(flat).vectors.shape == (1, 3 * 3 * 5, sift.dim)
        assert not sift(flat).vectors.any()
    for size in ((1, 1), (24, 300)):
        assert sift(torch.rand(2, 3, *size)).vectors.shape == (2, 0, sift.dim)
    assert sift(torch.rand(1, 3, 25, 25)).vectors.shape == (1, 3, sift.dim)


@pytest.mark.parametrize("colour", ["opponent", "c"])
def test_grey_footage_has_no_colour_noise(colour):
    grey = (photograph()[:, :1] * 255).byte()
    vectors = DenseSift(colour)(grey).vectors
    assert torch.equal(vectors, DenseSift(colour)(grey.repeat(1, 3, 1, 1)).vectors)
    assert not vectors[..., :256].any()
    assert vectors[..., 256:].any()


def test_mirrored_descriptors_are_those_of_the_mirrored_picture():
    sift, picture = DenseSift("opponent"), photograph(61, 79)  # the grid is symmetric
    mirrored, expected = sift.mirrored(sift(picture), 79), sift(picture.flip(3))
    order = torch.arange(len(expected.points)).view(-1, 10).flip(1).flatten()
    torch.testing.assert_close(mirrored.points[order], expected.points)
    torch.testing.assert_close(mirrored.vectors[:, order], expected.vectors, atol=1e-6, rtol=0)


def test_a_batch_is_its_pictures_and_gradients_are_finite_on_flat_ones():
    pictures = torch.cat([photograph(), photograph() * 0]).requires_grad_()
    sift = DenseSift("c")
    vectors = sift(pictures).vectors
    torch.testing.assert_close(vectors[:1], sift(photograph()).vectors)
    vectors.sum().backward()
    assert pictures.grad.isfinite().all()
    assert pictures.grad[0].any()


def test_feature_maps_are_descriptors_that_tile_the_picture():
    maps = MapDescriptors({"part": "timm", "name": "test_resnet.r160_in1k", "weights": None}, 64)
    local = maps(photograph(60, 80).float())
    assert local.vectors.shape == (1, 4, maps.dim)
    assert local.points.tolist() == [[20, 15], [60, 15], [20, 45], [60, 45]]
    torch.testing.assert_close(maps.spread(local).amax(0), torch.tensor([40 / 3, 10]))
