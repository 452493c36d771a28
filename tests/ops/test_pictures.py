import pytest
import torch

from tests.helpers import textured_frames
from vidrec.ops.resize import resized
from vidrec.ops.sampling import warp


@pytest.mark.parametrize("size", [(64, 96), (30, 41)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_floats_are_resized_as_bytes_are(size, dtype):
    frames = textured_frames([(0, 0)])
    floats = resized((frames / 255).to(dtype), size)
    torch.testing.assert_close(floats, resized(frames, size), atol=0.006, rtol=0)


def test_integer_pictures_are_not_warped():
    with pytest.raises(ValueError, match="floating point"):
        warp(textured_frames([(0, 0)]), torch.zeros(1, 2, 64, 96))
