import numpy as np
import pytest
import torch
from skimage.feature import fisher_vector

from benchmarks.peers import vlfeat
from benchmarks.peers.fisher_vectors import as_scikit
from tests.encoding.test_fitting import blobs
from vidrec.encoding import Average, BagOfWords, Encoding, Fisher, Pyramid, Vlad
from vidrec.errors import InputError

needs_vlfeat = pytest.mark.skipif(not vlfeat.is_installed(), reason="VLFeat is not installed")
ROWS = blobs(500, apart=1, seed=3)
TRAINING = blobs(apart=1.2)


def arrays(module):
    return [value.cpu().numpy() for value in module.state_dict().values()]


def test_fisher_is_scikit_images(device):
    fisher = Fisher(6, 7, power=1, norm=None, threshold=0).fit(TRAINING).double().to(device)
    expected = fisher_vector(ROWS.double().numpy(), as_scikit(*arrays(fisher)))[7:]
    expected[42:] *= -1  # its variances' block has the other sign
    np.testing.assert_allclose(fisher(ROWS.double().to(device)).cpu(), expected, atol=1e-10)


@needs_vlfeat
@pytest.mark.parametrize(("power", "norm", "flags"), [(1, None, 0), (0.5, None, 1), (0.5, "l2", 3)])
def test_fisher_is_vlfeats(power, norm, flags):
    fisher = Fisher(6, 7, power, norm, threshold=1e-6).fit(TRAINING)
    expected = vlfeat.fisher(ROWS.numpy(), *arrays(fisher), flags)
    np.testing.assert_allclose(fisher(ROWS), expected, atol=3e-5)


@needs_vlfeat
@pytest.mark.parametrize(
    ("power", "intra", "flags"), [(1, False, 0), (0.5, False, 2), (0.5, True, 3)]
)
def test_vlad_is_vlfeats(power, intra, flags, device):
    vlad = Vlad(6, 7, power, intra=intra).fit(TRAINING)
    assignments = torch.eye(7)[torch.cdist(ROWS, vlad.codebook.centres).argmin(1)]
    expected = vlfeat.vlad(ROWS.numpy(), *arrays(vlad), assignments.numpy(), flags)
    np.testing.assert_allclose(vlad.to(device)(ROWS.to(device)).cpu(), expected, atol=1e-5)


def test_a_bag_of_words_is_a_histogram(device):
    bag = BagOfWords(6, 30).fit(TRAINING)
    counts = torch.cdist(ROWS, bag.codebook.centres).argmin(1).bincount(minlength=30)
    torch.testing.assert_close(bag.to(device)(ROWS.to(device)).cpu(), counts / len(ROWS))


def test_fisher_passes_gradcheck():
    fisher = Fisher(6, 3).fit(TRAINING)
    assert torch.autograd.gradcheck(fisher, ROWS[:9].double().requires_grad_())


@pytest.mark.parametrize("kind", [Average, BagOfWords, Vlad, Fisher])
def test_no_descriptors_give_zeros_and_finite_gradients(kind):
    encoder = (kind(6) if kind is Average else kind(6, 40)).fit(TRAINING)
    assert torch.equal(encoder(ROWS[:0]), torch.zeros(encoder.dim))
    assert not encoder(ROWS, torch.zeros(500, dtype=torch.bool)).any()
    if kind is not BagOfWords:
        rows = ROWS[:2].clone().requires_grad_()  # most words get exactly 0
        encoder(rows).sum().backward()
        assert rows.grad.isfinite().all()


@pytest.mark.parametrize(
    ("levels", "grids"),
    [("1x1+1x3", [(1, 1), (1, 3)]), (["3X2", "2×1"], [(3, 2), (2, 1)]), ("1x3x2", [(1, 3, 2)])],
)
def test_a_pyramid_encodes_each_cell_alone(levels, grids, device):
    fisher, axes = Fisher(6, 4).fit(TRAINING).to(device), len(grids[0])
    sides = torch.tensor([30, 18, 10][:axes], device=device)
    points = (
        torch.rand(250, axes, generator=torch.Generator().manual_seed(0)).to(device) * sides
    ).floor()
    batch, expected = ROWS.view(2, 250, 6).to(device), []
    for grid in grids:
        index = points.long() * sides.new_tensor(grid) // sides
        for cell in np.ndindex(*grid[::-1]):
            expected.append(fisher(batch[:, (index == sides.new_tensor(cell[::-1])).all(1)]))
    actual = Pyramid(levels).encode(fisher, batch, points, [0] * axes + sides.tolist())
    torch.testing.assert_close(
        actual, torch.cat(expected, 1) / len(expected) ** 0.5, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("levels", ["3", "1x0", "axb", ["1x1", "1x1x2"], [], "100x100"])
def test_a_bad_pyramid_is_refused(levels):
    with pytest.raises(InputError, match="pyramid"):
        Pyramid(levels)


def test_coordinates_tell_places_apart_and_flat_descriptors_count_nowhere():
    points = torch.rand(500, 2, generator=torch.Generator().manual_seed(0)) * torch.tensor([40, 20])
    vectors = {}
    for scale in (0, 5):
        encoding = Encoding(6, {"part": "vlad", "words": 4}, 3, "1x1", scale)
        encoding.fit(encoding.draw(ROWS, points, (20, 40), 400, 0))
        vectors[scale] = [encoding(ROWS[None], p, (20, 40)) for p in (points, points.flip(0))]
    torch.testing.assert_close(*vectors[0])
    assert torch.dist(*vectors[5]) > 0.3
    coded = encoding.project(ROWS[:1], torch.tensor([[40.0, 5]]), (20, 40))
    assert coded[0, 3:].tolist() == [2.5, -1.25]
    padded = torch.cat([ROWS, ROWS * 0]), points.repeat(2, 1)
    torch.testing.assert_close(encoding(padded[0][None], padded[1], (20, 40)), vectors[5][0])
    assert len(encoding.draw(*padded, (20, 40), 900, 0)) == 500


@pytest.mark.parametrize("part", ["bow", "vlad", "fisher"])
def test_sixteen_bits_and_autocast_round_only_the_result(part):
    rows = blobs(3000, apart=1).bfloat16()
    points = torch.rand(len(rows), 2, generator=torch.Generator().manual_seed(0))
    encoding = Encoding(6, {"part": part, "words": 3}, pca=6)
    encoding.fit(encoding.draw(rows.float(), points, (1, 1), 1000, 0))
    for encode in (encoding.encoder, lambda x: encoding(x[None], points, (1, 1))):
        assert torch.equal(encode(rows), encode(rows.float()).bfloat16())
    codebook = next(encoding.encoder.children())
    with torch.autocast("cpu", torch.bfloat16):
        mixed = codebook(rows.float())
    assert torch.equal(mixed, codebook(rows.float()))


def test_a_batch_may_be_empty_but_not_missing():
    assert Vlad(6, 2)(ROWS[None][:0]).shape == (0, 12)
    with pytest.raises(ValueError, match=r"need \(B, N, D\)"):
        Pyramid().encode(Vlad(6, 2), ROWS, ROWS[:, :2], (0, 0, 1, 1))
