import shutil
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data
from torch.utils._python_dispatch import TorchDispatchMode

from tests.encoding.test_fitting import blobs
from vidrec.encoding import Average, BagOfWords, Encoding, Fisher, Flair, Pyramid, Vlad, integrals
from vidrec.encoding import flair as flair_module
from vidrec.features import DenseSift
from vidrec.io.pictures import read_picture

ENCODERS = {
    "average": lambda: Average(12),
    "bow": lambda: BagOfWords(12, 40),
    "bow, root": lambda: BagOfWords(12, 40, 0.5, "l2"),
    "vlad": lambda: Vlad(12, 9),
    "vlad, intra": lambda: Vlad(12, 9, 0.3, intra=True),
    "fisher": lambda: Fisher(12, 9),
}
# Whole, larger, empty, inverted, outside, one pixel, thin.
AWKWARD = [
    [0, 0, 40, 30],
    [-9, -9, 99, 99],
    [7, 7, 7, 7],
    [20, 20, 10, 10],
    [50, 0, 60, 30],
    [3, 4, 4, 5],
    [0, 11, 40, 12],
]


@cache
def encoder_named(name):
    return ENCODERS[name]().fit(blobs(dim=12, apart=0.7))


def scene(count=700, seed=0):
    random = torch.Generator().manual_seed(seed)
    points = torch.rand(count, 2, generator=random) * torch.tensor([40, 30])
    points[::2] = points[::2].floor()  # on the edges of boxes, and on each other
    corners = torch.randint(40, (25, 2, 2), generator=random).sort(1).values.flatten(1)
    boxes = torch.cat([torch.tensor(AWKWARD), corners, corners[:5] * 0.77])
    return blobs(count, 12, seed=seed, apart=0.7), points, boxes


def each_alone(encoder, vectors, points, boxes, grids=((1, 1),)):
    """In float64, with cells cut by a rule of its own."""
    rows, (x, y) = [], points.double().T
    for x1, y1, x2, y2 in boxes.tolist():
        inside, cells = (x >= x1) & (x < x2) & (y >= y1) & (y < y2), []
        for across, down in grids:
            column, row = across * (x - x1) // (x2 - x1), down * (y - y1) // (y2 - y1)
            for place in range(across * down):
                cells.append(encoder(vectors[inside & (row * across + column == place)].double()))
        rows.append(torch.cat(cells) / len(cells) ** 0.5)
    return torch.stack(rows)


def assert_equal_to_each_alone(flair, boxes, expected):
    lengths = expected.norm(dim=1)
    assert ((flair.vectors(boxes).cpu() - expected).norm(dim=1) <= 1e-4 * lengths).all()
    random = torch.Generator().manual_seed(0)
    weight, bias = torch.randn(3, flair.dim, generator=random), torch.tensor([1.0, -2, 0])
    for count in (1, 3):
        scores = flair.scores(boxes, weight[:count], bias[:count]).cpu()
        errors = scores - (expected @ weight.double().T + bias)[:, :count]
        assert (errors.abs() <= 1e-4 * lengths[:, None]).all()  # so an empty box scores its bias


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("budget", [None, 900])
def test_flair_equals_encoding_each_box_alone(name, budget, device, monkeypatch):
    if budget:
        monkeypatch.setattr(integrals, "_TABLE", 20 * budget)
        monkeypatch.setattr(flair_module, "_BLOCK", budget)
    (vectors, points, boxes), encoder = scene(), ENCODERS[name]()
    encoder.load_state_dict(encoder_named(name).state_dict())
    expected = each_alone(encoder, vectors, points, boxes, [(1, 1), (3, 2)])
    flair = Flair(encoder.to(device), vectors.to(device), points.to(device), Pyramid("1x1+3x2"))
    assert_equal_to_each_alone(flair, boxes.to(device), expected)


@given(st.integers(0, 40), st.integers(0, 99), st.lists(st.integers(0, 36), min_size=1, max_size=5))
def test_any_few_descriptors_and_boxes(count, seed, chosen):
    (vectors, points, boxes), fisher = scene(count, seed), encoder_named("fisher")
    expected = each_alone(fisher, vectors, points, boxes[chosen])
    assert_equal_to_each_alone(Flair(fisher, vectors, points), boxes[chosen], expected)


def test_the_surround_is_four_strips_outside_the_box():
    (vectors, points, _), vlad = scene(), encoder_named("vlad")
    strips = [[8, 8, 24, 16], [4, 8, 8, 16], [24, 8, 28, 16], [8, 6, 24, 8], [8, 16, 24, 18]]
    expected = each_alone(vlad, vectors, points, torch.tensor(strips)).view(1, -1) / 5**0.5
    flair = Flair(vlad, vectors, points, Pyramid("1x1", 0.25))
    assert_equal_to_each_alone(flair, torch.tensor(strips[:1]), expected)


def test_float64_is_exact_and_no_boxes_give_no_rows():
    (vectors, points, boxes), fisher = scene(), encoder_named("fisher")
    flair = Flair(fisher, vectors.double(), points)
    torch.testing.assert_close(flair.vectors(boxes), each_alone(fisher, vectors, points, boxes))
    assert flair.vectors(boxes[:0]).shape == (0, fisher.dim)
    assert flair.scores(boxes[:0], torch.ones(2, fisher.dim)).shape == (0, 2)


def test_a_faint_member_stays_exact_beside_a_word_of_many_descriptors():
    (vectors, points, _), fisher = scene(300), encoder_named("fisher")
    boxes = torch.cat([points - 0.01, points + 0.01], 1)[:100]
    crowd = torch.cat([vectors, fisher.mixture.means[:1].repeat(50_000, 1)])
    flair = Flair(fisher, crowd, torch.cat([points, torch.full((50_000, 2), 10.5)]))
    assert_equal_to_each_alone(flair, boxes, each_alone(fisher, vectors, points, boxes))


def assert_right_on(picture, others):
    sift, size = DenseSift("opponent", step=7), picture.shape[1:]
    encoding = Encoding(384, {"part": "fisher"}, pyramid="1x1")
    described = [sift(each[None]) for each in others]
    encoding.fit(torch.cat([encoding.draw(v[0], p, size, 3000, 0) for v, p in described]))
    (vectors,), points = sift(picture[None])
    corners = torch.randint(300, (12, 2, 2), generator=torch.Generator().manual_seed(0))
    tiny = torch.cat([points[:3000:100] - 1, points[:3000:100] + 1], 1)
    whole = torch.tensor([[0, 0, size[1], size[0]]])
    boxes = torch.cat([corners.sort(1).values.flatten(1), tiny, whole])
    present = vectors.any(1)
    projected = encoding.project(vectors, points, size)[present]
    flair = encoding.flair(vectors, points, size)
    assert_equal_to_each_alone(
        flair, boxes, each_alone(encoding.encoder, projected, points[present], boxes)
    )
    assert torch.dist(flair.vectors(whole), encoding(vectors[None], points, size)) < 1e-3


def test_a_photograph_with_much_sky():
    rocket, *others = (
        torch.tensor(p()).permute(2, 0, 1) for p in (data.rocket, data.astronaut, data.coffee)
    )
    assert_right_on(rocket, others)


def test_real_pictures(real):
    paths = sorted((real / "voc/VOCdevkit/VOC2007/JPEGImages").iterdir())[:5]
    picture, *others = (torch.tensor(read_picture(path)).permute(2, 0, 1) for path in paths)
    assert_right_on(picture, others)


@pytest.mark.skipif(not shutil.which("g++"), reason="no compiler")
def test_compiled_kernels_are_as_exact(device, monkeypatch):
    fisher = Fisher(12, 9).to(device).fit(blobs(dim=12, apart=0.7))
    monkeypatch.setenv("VIDREC_COMPILE", "always")
    for count in (700, 450):
        vectors, points, boxes = (each.to(device) for each in scene(count))
        expected = each_alone(fisher, vectors, points, boxes).cpu()
        assert_equal_to_each_alone(Flair(fisher, vectors, points), boxes, expected)


class Work(TorchDispatchMode):
    total = largest = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.total, self.largest = (
                self.total + result.numel(),
                max(self.largest, result.numel()),
            )
        return result


def test_work_does_not_follow_the_boxes_area_and_their_vectors_are_never_all_held(monkeypatch):
    monkeypatch.setattr(flair_module, "_BLOCK", 50_000)
    (vectors, points, _), fisher = scene(), encoder_named("fisher")
    flair, places = Flair(fisher, vectors, points.floor()), torch.rand(4000, 2) * 40
    works = []
    for side in (1, 20):
        with Work() as work:
            flair.scores(torch.cat([places - side, places + side], 1), torch.ones(1, fisher.dim))
        works.append(work)
    assert works[1].total < 1.1 * works[0].total
    assert works[1].largest < 4000 * fisher.dim / 2


def test_bad_input_is_refused():
    (vectors, points, boxes), fisher = scene(), encoder_named("fisher")
    with pytest.raises(ValueError, match="finite"):
        Flair(fisher, vectors, points).vectors(boxes / 0)
    with pytest.raises(ValueError, match="finite"):
        Flair(fisher, vectors / 0, points)
    with pytest.raises(ValueError, match=r"weight must be \(C, 216\)"):
        Flair(fisher, vectors, points).scores(boxes, torch.ones(2, 5))
    with pytest.raises(ValueError, match="with a norm"):
        Flair(Fisher(12, 9, norm=None), vectors, points)
