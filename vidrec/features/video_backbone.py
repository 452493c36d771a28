"""torchvision's video ResNets, as the example of a backbone of clips."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torchvision.models import get_model_weights

from vidrec.features.backbone import Features, Preprocessing
from vidrec.ops.pretrained import torchvision_model


class VideoResNet(nn.Module):
    """A 3-D ResNet trained on Kinetics-400.

    Args:
        weights: ``default`` downloads them, None leaves them random, or their ``.pth`` file.
        size: ``(height, width)`` in place of the size recorded for the weights.
    """

    dim = 512

    def __init__(
        self,
        name: Literal["r3d_18", "mc3_18", "r2plus1d_18"] = "r3d_18",
        weights: str | None = "default",
        size: tuple[PositiveInt, PositiveInt] | None = None,
        clip_length: PositiveInt = 16,
        clip_rate: PositiveFloat = 15.0,
    ) -> None:
        super().__init__()
        record = get_model_weights(name).DEFAULT.transforms()
        self.preprocessing = Preprocessing(
            size or record.resize_size, record.mean, record.std, "bilinear", clip_length, clip_rate
        )
        model = torchvision_model(name, weights, "backbone.weights")
        self.body = nn.Sequential(
            model.stem, model.layer1, model.layer2, model.layer3, model.layer4
        )

    def forward(self, inputs: Tensor) -> Features:
        maps = self.body(inputs.transpose(1, 2))
        return Features(maps, maps.mean((2, 3, 4)))
