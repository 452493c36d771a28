import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.nn import functional as F
from torchvision.models.video import r3d_18

from vidrec import InputError, VideoReader
from vidrec.features.augment import DRAWS, augment
from vidrec.features.backbone import Network
from vidrec.ops.precision import lowered, mixed
from vidrec.tasks.tag_learning import default_lr


def network(name="test_resnet.r160_in1k", **settings):
    return Network({"part": "timm", "name": name, "weights": None, **settings})


@pytest.mark.parametrize(
    ("name", "size", "grid"),
    [
        ("test_resnet.r160_in1k", None, (5, 5)),
        ("test_efficientnet.r160_in1k", [64, 96], (2, 3)),
        ("test_convnext.r160_in1k", 64, (2, 2)),
        ("test_vit.r160_in1k", [48, 80], (3, 5)),
        ("mobilenetv3_small_050.lamb_in1k", 64, (2, 2)),
        ("swin_tiny_patch4_window7_224.ms_in1k", None, (7, 7)),
    ],
)
def test_timm_families_give_maps_and_vectors(name, size, grid):
    backbone = network(name, size=size).backbone
    maps, vectors = backbone(torch.rand(2, 3, *backbone.preprocessing.size))
    assert (maps.shape[2:], vectors.shape) == (grid, (2, backbone.dim))


def test_preprocessing_and_weights_from_a_folder_equal_timms_own(tmp_path):
    model = timm.create_model("test_vit.r160_in1k", num_classes=0).eval()
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    noise = torch.rand(1, 3, 6, 8, generator=torch.manual_seed(0))
    picture = Image.fromarray(
        (F.interpolate(noise, (300, 400), mode="bilinear")[0] * 255).byte().permute(1, 2, 0).numpy()
    )
    picture.save(tmp_path / "p.png")
    config = timm.data.resolve_model_data_config(model) | {"crop_pct": 1.0, "crop_mode": "squash"}
    assert config["mean"] == (0.5, 0.5, 0.5)  # not ImageNet's, so a fall back to those would show
    expected = model(timm.data.create_transform(**config)(picture)[None])
    ours = network("test_vit.r160_in1k", weights=str(tmp_path), summary="head")
    frame = VideoReader(tmp_path / "p.png", ours.preprocessing.size)[:]
    torch.testing.assert_close(ours(frame[None]), expected, atol=0.02, rtol=0)


def test_the_clip_backbone_equals_torchvisions_model(tmp_path):
    model = r3d_18().eval()
    torch.save(model.state_dict(), tmp_path / "r3d.pth")
    model.fc = torch.nn.Identity()
    ours = Network({"part": "torchvision_video", "weights": str(tmp_path / "r3d.pth")})
    clips = torch.rand(1, 4, 3, 32, 48)
    mean, std = torch.tensor([[0.43216, 0.394666, 0.37645], [0.22803, 0.22145, 0.216989]])[
        ..., None, None
    ]
    torch.testing.assert_close(
        ours(clips), model(((clips - mean) / std).transpose(1, 2)), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("name", ["resnet5", "resnet18.no_such_tag", "local-dir:resnet18"])
def test_an_unknown_model_gets_near_names(name):
    with pytest.raises(InputError, match=r"nearest names: .*resnet"):
        network(name)


def test_transformers_are_fine_tuned_gently():
    assert (default_lr(network()), default_lr(network("test_vit.r160_in1k"))) == (1e-4, 1e-5)


def test_the_digest_follows_weights_and_settings():
    digests = set()
    for seed, size in [(0, 32), (0, 32), (1, 32), (0, 64)]:
        torch.manual_seed(seed)
        digests.add(network(size=size).digest())
    assert len(digests) == 3


def test_lowered_weights_give_near_results_and_come_back_exactly(device):
    model, clips = (
        network("test_vit.r160_in1k", size=32).to(device),
        torch.rand(2, 1, 3, 32, 32).to(device),
    )
    digest, expected = model.digest(), model(clips)
    with torch.no_grad(), lowered(model, torch.bfloat16), mixed(torch.bfloat16, device):
        torch.testing.assert_close(model(clips), expected, atol=0.1, rtol=0.05)
    assert model.digest() == digest


def test_augmentation_is_the_same_for_all_frames_of_a_clip_and_differs_between_clips():
    torch.manual_seed(0)
    clips = torch.rand(3, 20, 30).expand(2, 3, -1, -1, -1).clone()
    clips[:, 2] *= 0.5  # a darker frame must not change how its neighbours differ from each other
    draws = torch.rand(2, DRAWS)
    changed = augment(clips, draws, (14, 21), mirror=True)
    assert torch.equal(changed[:, 0], changed[:, 1])
    assert (changed[0] - changed[1]).abs().mean() > 0.05
    torch.testing.assert_close(augment(clips[1:], draws[1:], (14, 21), mirror=True), changed[1:])


def test_a_known_crop_and_flip():
    clips = torch.rand(1, 2, 3, 8, 12, generator=torch.manual_seed(0))
    draws = torch.tensor([[1, 1, 0, 1, 0, 0.5, 0.5, 0.5]])
    cropped = augment(clips, draws, (4, 6), smallest_crop=0.5, mirror=True)
    torch.testing.assert_close(cropped, clips[..., :4, 6:].flip(-1))


def test_weights_of_another_model_are_refused(tmp_path):
    save_file(timm.create_model("resnet18").state_dict(), tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="are not those of resnet34"):
        network("resnet34.a1_in1k", weights=str(tmp_path))
