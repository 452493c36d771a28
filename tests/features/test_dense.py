import pytest
import torch

from tests.helpers import textured_frames
from vidrec.errors import InputError
from vidrec.features.dense import DenseFeatures


def test_a_backbone_of_one_size_keeps_it():
    features = DenseFeatures({"part": "timm", "name": "levit_128s.fb_dist_in1k", "weights": None})
    frames = textured_frames([(0, 0)])
    maps = features(frames)
    assert maps.shape == (1, 384, 4, 4)
    assert torch.equal(features(frames), maps)


def test_a_size_below_a_patch_is_refused():
    with pytest.raises(InputError, match=r"backbone\.size"):
        DenseFeatures({"part": "timm", "name": "vit_tiny_patch16_224", "weights": None, "size": 8})
