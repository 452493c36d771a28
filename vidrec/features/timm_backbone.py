"""Any timm model as a backbone of frames."""

from difflib import get_close_matches
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, Literal

import timm
import torch
from pydantic import PositiveInt
from safetensors import SafetensorError
from torch import Tensor, nn

from vidrec.errors import InputError, some
from vidrec.features.backbone import Features, Preprocessing

# DINOv2 was trained mostly on small crops; its recorded 518 x 518 has seven times these patches.
_DINOV2_SIZE = 168, 224


class TimmBackbone(nn.Module):
    """A timm model, with the size, mean, deviation and filter recorded for its weights.

    Args:
        name: As ``timm.list_pretrained()`` shows it, such as ``resnet50.a1_in1k``.
        weights: ``default`` downloads them from Hugging Face; None leaves them random. Otherwise
            their file, or a folder that holds ``model.safetensors``.
        size: A side or ``(height, width)``, in place of the recorded size.
        summary: ``head`` is the vector that the model's classifier reads. ``head+max`` appends the
            maximum of the feature map, which notices small objects. ``auto`` takes the second for
            models with a class token.
    """

    def __init__(
        self,
        name: str,
        weights: str | None = "default",
        size: PositiveInt | tuple[PositiveInt, PositiveInt] | None = None,
        summary: Literal["auto", "head", "head+max"] = "auto",
    ) -> None:
        super().__init__()
        record = _record(name)
        size = size or (_DINOV2_SIZE if "dinov2" in name else None)
        height, width = (size, size) if isinstance(size, int) else size or record.input_size[1:]
        self.preprocessing = Preprocessing(
            (height, width), record.mean, record.std, record.interpolation
        )
        options: dict[str, Any] = {}
        if record.fixed_input_size and size:
            options["img_size"] = height, width
        if weights not in (None, "default"):
            options["pretrained_cfg_overlay"] = {"file": str(_weights_file(Path(weights)))}
        try:
            model: Any = timm.create_model(name, weights is not None, num_classes=0, **options)
        except (OSError, RuntimeError, UnpicklingError, SafetensorError) as error:
            raise InputError(
                f"The weights of {name} did not load: {str(error)[:300]}\n"
                "Without internet access, give backbone.weights=FILE_OR_FOLDER."
            ) from None
        if weights not in (None, "default") and (missing := _not_loaded(model, name, options)):
            raise InputError(
                f"backbone.weights={weights} are not those of {name}: no {some(missing, 3)}."
            )
        self.model = model
        self._prefix = getattr(self.model, "num_prefix_tokens", 0)
        self._with_max = summary == "head+max" or (summary == "auto" and self._prefix > 0)
        self._fused = [m for m in model.modules() if getattr(m, "fused_attn", False)]
        self.dim = model.head_hidden_size + self._with_max * model.num_features

    def forward(self, inputs: Tensor) -> Features:
        # On a CPU, fused attention in bfloat16 is three times slower than two matrix products.
        fused = not (inputs.is_cpu and torch.is_autocast_enabled("cpu"))
        for attention in self._fused:
            attention.fused_attn = fused
        hidden = self.model.forward_features(inputs)
        vectors, maps = self.model.forward_head(hidden, pre_logits=True), self._maps(hidden)
        if self._with_max and maps is not None:
            vectors = torch.cat([vectors, maps.flatten(2).amax(2)], 1)
        return Features(maps, vectors)

    def _maps(self, hidden: Any) -> Tensor | None:
        if not isinstance(hidden, Tensor):  # a model of several branches
            return None
        if hidden.ndim == 4:
            channels_first = hidden.shape[1] == self.model.num_features
            return hidden if channels_first else hidden.permute(0, 3, 1, 2)
        patches = hidden[:, self._prefix :].mT
        height, width = self.preprocessing.size
        rows = round((patches.shape[2] * height / width) ** 0.5)
        return patches.unflatten(2, (rows if patches.shape[2] % rows == 0 else 1, -1))


def _not_loaded(model: nn.Module, name: str, options: dict[str, Any]) -> list[str]:
    """timm leaves what a file lacks at random values, which then differ between two loads."""
    again = timm.create_model(name, True, num_classes=0, **options).state_dict()
    return [key for key, value in model.state_dict().items() if not torch.equal(value, again[key])]


def _record(name: str) -> Any:
    """Only models in timm's own registry pass, so a name never leads to a URL or a folder."""
    try:
        record = timm.get_pretrained_cfg(name) if timm.is_model(name) and ":" not in name else None
    except RuntimeError:  # a known model with an unknown tag
        record = None
    if record is None:
        nearest = get_close_matches(name, timm.list_pretrained(), 6, cutoff=0.3)
        raise InputError(
            f"timm has no model {name!r}. The nearest names: {', '.join(nearest)}. "
            "timm.list_pretrained() gives them all."
        )
    return record


def _weights_file(path: Path) -> Path:
    file = path / "model.safetensors" if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"backbone.weights: {file} does not exist.")
    return file
