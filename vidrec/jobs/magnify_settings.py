"""What to magnify: the user's settings, then a preset's, then what was found in the video."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import torch
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from vidrec import parts
from vidrec.errors import InputError
from vidrec.eulerian.bands import check_order, usual_rate
from vidrec.eulerian.magnifier import Magnifier
from vidrec.io.masks import read_mask
from vidrec.io.reader import VideoReader
from vidrec.jobs.settings import OnInput, Untrained
from vidrec.tasks.frames import check_region

Band = tuple[float, float]


class _Preset(NamedTuple):
    band: Band  # hertz
    method: str
    alpha: float


_PRESETS = {
    "pulse": _Preset((0.75, 2.5), "colour", 50),
    "breathing": _Preset((0.15, 1.0), "motion", 15),
    "vibration": _Preset((4.0, math.inf), "phase", 20),
}
_LEAST_ALPHA, _MOST_ALPHA = 10, 50  # by default
_CAUSAL, _IDEAL = {"part": "bandpass"}, {"part": "ideal"}
_VISIBLE = 2  # pixels to which a motion of known size is brought
_BELOW_NYQUIST = 0.45  # of the frame rate
_SHORT = 8  # over the band's width: the seconds in which a causal filter's slow start matters
_AFFORDABLE = 1e9  # bytes, for a window that the user did not ask for


def _numbers(count: int, form: str, words: tuple[str, ...] = ()) -> BeforeValidator:
    def check(value: object) -> object:
        is_list = isinstance(value, list | tuple) and len(value) == count
        if not (value is None or is_list or value in words):
            raise ValueError(f"give {form}")
        return value

    return BeforeValidator(check)


def _magnifier(
    method: dict[str, Any], in_band: dict[str, Any], band: Band, alpha: float
) -> Magnifier:
    built = parts.build("filter", {**in_band, "low": band[0], "high": band[1]})
    return Magnifier(parts.build("magnifier", method), built, alpha)


class MagnifyModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    preset: Literal["pulse", "breathing", "vibration"] | None = None
    band: Annotated[
        Band | Literal["auto"] | None, _numbers(2, "[low,high] in hertz, or auto", ("auto",))
    ] = None
    alpha: float | None = Field(default=None, ge=-1)
    fps: PositiveFloat | None = None
    region: Annotated[tuple[int, int, int, int] | None, _numbers(4, "[x1,y1,x2,y2]")] = None
    mask: Path | None = None
    least_shake: NonNegativeFloat = 0.5
    slowdown: float = Field(default=1, ge=0.01, le=1000)
    side_by_side: bool = False
    crf: int = Field(default=18, ge=1, le=51)


class MagnifySettings(Untrained, OnInput):
    camera: dict[str, Any]
    magnifier: dict[str, Any] | None = None
    filter: dict[str, Any] | None = None
    model: MagnifyModel = MagnifyModel()

    def check(self) -> None:
        """Refuse what is wrong whatever the video."""
        model = self.model
        if model.region and model.mask:
            raise InputError("Give model.region or model.mask, not both.")
        if model.mask and not read_mask(model.mask, soft=True).any():
            raise InputError(f"model.mask={model.mask} is all black. White marks what to magnify.")
        band = model.band if isinstance(model.band, tuple) else (1.0, 2.0)
        check_order(*band)
        _magnifier(self.magnifier or {"part": "motion"}, self.filter or _CAUSAL, band, 0)

    @property
    def searches(self) -> bool:
        return self.model.band == "auto" or not (self.model.band or self.model.preset)

    def band(self, times: Tensor) -> Band | None:
        """The band to magnify or, if it `searches`, to search within."""
        if isinstance(self.model.band, tuple):
            return self.model.band
        if self.model.preset is None:
            return None
        low, high = _PRESETS[self.model.preset].band
        highest = _BELOW_NYQUIST * usual_rate(times)
        # Where the rate leaves no room for it, the band's own check says so.
        return low, min(high, highest) if highest > low else min(high, 2 * low)

    def build(
        self,
        band: Band,
        size: tuple[int, int],
        times: Tensor,
        kind: str = "motion",
        pixels: float = math.inf,
    ) -> tuple[Magnifier, str]:
        """A magnifier and its description, for a signal of this kind that moves by ``pixels``."""
        preset = _PRESETS.get(self.model.preset or "")
        spec = self.magnifier or {"part": preset.method if preset else kind}
        alpha = self.model.alpha
        if alpha is None:
            visible = min(max(round(_VISIBLE / max(pixels, 1e-6)), _LEAST_ALPHA), _MOST_ALPHA)
            usual = _MOST_ALPHA if spec.get("part") == "colour" else visible
            alpha = preset.alpha if preset and preset.method == spec.get("part") else usual
        in_band = self.filter or _CAUSAL
        is_short = float(times[-1] - times[0]) * (band[1] - band[0]) < _SHORT
        if not self.filter and (is_short or spec["part"] == "colour"):
            frame = torch.zeros(3, *size, dtype=torch.uint8)
            if _magnifier(spec, _IDEAL, band, alpha).held_bytes(frame, times) <= _AFFORDABLE:
                in_band = _IDEAL
        return _magnifier(spec, in_band, band, alpha), (
            f"Magnified {band[0]:.3g} to {band[1]:.3g} Hz by the {spec['part']} method, with "
            f"alpha {alpha:g} and the {in_band['part']} filter. "
        )

    def subject(self, reader: VideoReader) -> Tensor | None:
        """The region or the mask, as bool ``(H, W)``."""
        size = reader.height, reader.width
        frames = f"its {size[1]}×{size[0]} frames"
        if self.model.mask:
            mask = read_mask(self.model.mask, soft=True)
            if mask.shape != size:
                got = f"{mask.shape[1]}×{mask.shape[0]}"
                raise InputError(f"model.mask={self.model.mask} is {got}, unlike {frames}.")
            return mask
        if not self.model.region:
            return None
        x1, y1, x2, y2 = self.model.region
        check_region(self.model.region, reader)
        mask = torch.zeros(size, dtype=torch.bool)
        mask[y1:y2, x1:x2] = True
        return mask
