from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import color
from torchvision.ops import box_iou

from tests.helpers import CHECKOUT, textured_frames
from vidrec import VideoReader, parts
from vidrec.data.layouts.voc import read_voc
from vidrec.data.samples import DataSettings
from vidrec.errors import InputError
from vidrec.ops.colour import SPACES, in_space
from vidrec.regions import SelectiveSearch
from vidrec.regions.ranking import ranked

OBJECTS = torch.tensor([[10, 15, 50, 45], [70, 30, 95, 80]])


def planted():
    """Two objects of two colours each, on a texture."""
    picture = textured_frames([(0, 0)], (90, 120))[0] // 4
    for channel, (x1, y1, x2, y2) in enumerate(OBJECTS.tolist()):
        picture[:, y1:y2, x1:x2] = 130
        picture[channel, y1:y2, x1:x2] = 250
        picture[2, y1:y2, (x1 + x2) // 2 : x2] = 170
    return picture


def assert_valid(boxes, height, width):
    assert boxes.dtype == torch.float32
    assert torch.equal(boxes, boxes.round())
    assert len(boxes.unique(dim=0)) == len(boxes)
    assert (boxes[:, :2] < boxes[:, 2:]).all()
    assert boxes.amin(0)[:2].tolist() == [0, 0]
    assert boxes.amax(0)[2:].tolist() == [width, height]


@pytest.mark.parametrize("preset", ["fast", "quality"])
def test_objects_of_several_parts_are_found_early(preset, device):
    boxes = SelectiveSearch(preset)(planted().to(device))
    assert boxes.device.type == device.type
    assert_valid(boxes, 90, 120)
    assert box_iou(OBJECTS, boxes[:60].cpu()).amax(1).min() > 0.85


def test_a_large_picture_gets_boxes_in_its_own_pixels():
    large = planted().repeat_interleave(24, 1).repeat_interleave(32, 2)
    boxes = SelectiveSearch(pixels=12_000)(large)
    assert_valid(boxes, 2160, 3840)
    assert box_iou(OBJECTS * torch.tensor([32, 24, 32, 24]), boxes).amax(1).min() > 0.85


@settings(max_examples=15)
@given(st.integers(1, 40), st.integers(1, 300), st.sampled_from([1, 50, None]))
def test_any_size_gives_valid_boxes(height, width, pixels):
    picture = torch.rand(3, height, width, generator=torch.Generator().manual_seed(0))
    assert_valid(SelectiveSearch(pixels=pixels)(picture), height, width)


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (3, 40, 30)])
@pytest.mark.parametrize("shade", [0.0, 0.4, 1.0])
def test_a_blank_picture_is_one_box(shape, shade):
    boxes = SelectiveSearch("quality")(torch.full(shape, shade))
    assert boxes.tolist() == [[0, 0, shape[-1], shape[-2]]]


@pytest.mark.parametrize("pixels", [None, 5000])
def test_grey_gives_the_boxes_of_its_three_channel_copy(pixels):
    search, grey = SelectiveSearch(pixels=pixels), planted()[0]
    expected = search(grey.repeat(3, 1, 1))
    assert len(expected) > 20
    assert torch.equal(search(grey), expected)
    assert torch.equal(search(grey[None]), expected)


def test_floats_give_the_boxes_of_bytes_and_are_left_unchanged():
    search, picture = SelectiveSearch(), planted() / 255
    assert torch.equal(search(picture), search(planted()))
    assert torch.equal(picture, planted() / 255)


def test_autocast_changes_no_box():
    picture = textured_frames([(0, 0)])[0]
    with torch.autocast("cpu", torch.bfloat16):
        mixed = SelectiveSearch()(picture)
    assert torch.equal(mixed, SelectiveSearch()(picture))


def test_the_limit_and_the_seed_only_cut_and_order():
    everything = SelectiveSearch(limit=None)(planted())
    assert torch.equal(SelectiveSearch(limit=30)(planted()), everything[:30])
    other = SelectiveSearch(limit=None, seed=1)(planted())
    assert not torch.equal(other, everything)
    assert torch.equal(other.unique(dim=0), everything.unique(dim=0))


def test_threads_get_the_boxes_of_one_thread():
    search, pictures = SelectiveSearch(), textured_frames([(5 * n, 0) for n in range(6)])
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(search, pictures))
    assert all(torch.equal(f, search(p)) for f, p in zip(found, pictures, strict=True))


def test_near_copies_wait_for_a_box_that_is_new():
    copies = [[100, 100, 300 + n, 300] for n in range(8)]
    new, thin = [10, 10, 40, 40], [0, 0, 200, 3]
    trees = [torch.tensor([new, thin, copy]) for copy in copies]
    boxes = ranked(trees, (5, 5), seed=0).tolist()
    assert sorted(boxes) == [new, *copies]
    assert boxes.index(new) == 1


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (torch.zeros(9, 8, 3), r"got torch.float32 \(9, 8, 3\)"),
        (torch.zeros(3, 0, 8), "picture must be"),
        (torch.zeros(9, 8, dtype=torch.int64), "uint8 or float"),
        (torch.full((9, 8), 255.0), r"in \[0, 1\]"),
        (torch.full((9, 8), torch.nan), r"in \[0, 1\]"),
    ],
)
def test_what_is_no_picture_is_refused(picture, message):
    with pytest.raises(ValueError, match=message):
        SelectiveSearch()(picture)


def test_wrong_settings_are_named():
    with pytest.raises(InputError, match="Did you mean 'quality'"):
        SelectiveSearch("qualty")
    with pytest.raises(InputError, match="limit must be at least 1"):
        SelectiveSearch(limit=0)


def test_colour_spaces_are_scikit_images_in_the_unit_range():
    picture = torch.rand(3, 6, 7, generator=torch.Generator().manual_seed(0))
    picture[:, 0, :3], picture[:, 1, 0], picture[:, 1, 1] = torch.eye(3), 0, 1
    rgb = picture.permute(1, 2, 0).numpy()
    lab = np.add(color.rgb2lab(rgb), [0, 128, 128]) / [100, 255, 255]
    for space, expected in (("hsv", color.rgb2hsv(rgb)), ("lab", lab)):
        assert in_space(picture, space).permute(1, 2, 0).numpy() == pytest.approx(
            expected, abs=1e-3
        )
    assert in_space(picture, "rgi")[:, 1, 0].tolist() == pytest.approx([1 / 3, 1 / 3, 0])
    assert all((in_space(picture, space) - 0.5).abs().max() < 0.5001 for space in SPACES)


def test_the_default_config_covers_real_objects(real):
    config = yaml.safe_load((CHECKOUT / "configs/proposals/selective_search.yaml").read_text())
    search, overlaps = parts.build("proposals", config), []
    for sample in read_voc(real / "voc", DataSettings(layout="voc"))[:20]:
        truth = torch.tensor([[b.x1, b.y1, b.x2, b.y2] for b in sample.boxes if not b.difficult])
        boxes = search(VideoReader(sample.path)[0])
        assert len(boxes) <= 2000
        overlaps.append(box_iou(truth, boxes).amax(1))
    assert torch.cat(overlaps).mean() > 0.78
