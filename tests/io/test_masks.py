import numpy as np
import pytest
import torch
from PIL import Image

from vidrec import InputError
from vidrec.io.masks import read_mask, write_mask

MASK = np.random.default_rng(0).random((5, 7)) > 0.5
ONES, WHITE = MASK.astype(np.uint8), MASK.astype(np.uint8) * 255


def paletted(indices, palette):
    picture = Image.fromarray(indices)
    picture.putpalette(palette)
    return picture


FORMS = {
    "bits.png": Image.fromarray(MASK),
    "ones.png": Image.fromarray(ONES),
    "grey.png": Image.fromarray(WHITE),
    "deep.png": Image.fromarray(MASK.astype(np.uint16) * 256),
    "alpha.png": Image.fromarray(WHITE).convert("LA"),
    "rgb.bmp": Image.fromarray(WHITE).convert("RGB"),
    "rgba.png": Image.fromarray(ONES).convert("RGBA"),
    "blue.png": Image.fromarray(ONES[..., None] * np.uint8([0, 0, 128])),
    "objects.png": paletted(ONES * np.uint8([1, 2] * 3 + [1]), [0, 0, 0, 128, 0, 0, 0, 128, 0]),
    "white first.png": paletted(1 - ONES, [255, 255, 255, 0, 0, 0]),
    "no colours.png": paletted(ONES, [0] * 6),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("soft", [False, True])
def test_every_form_gives_the_same_mask(name, soft, tmp_path):
    FORMS[name].save(tmp_path / name)
    assert torch.equal(read_mask(tmp_path / name, soft), torch.from_numpy(MASK))


def test_soft_edges_count_from_half(tmp_path):
    Image.fromarray(np.uint8([[0, 1, 127, 128, 255]])).save(tmp_path / "m.png")
    assert read_mask(tmp_path / "m.png").tolist() == [[False, True, True, True, True]]
    assert read_mask(tmp_path / "m.png", soft=True).tolist() == [[False, False, False, True, True]]


def test_written_masks_are_black_and_white(tmp_path):
    write_mask(tmp_path / "m.png", torch.from_numpy(MASK))
    np.testing.assert_array_equal(Image.open(tmp_path / "m.png"), WHITE)
    (tmp_path / "m.png").write_bytes((tmp_path / "m.png").read_bytes()[:45])
    with pytest.raises(InputError, match=r"m\.png: .*truncated"):
        read_mask(tmp_path / "m.png")
