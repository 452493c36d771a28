"""The plain dict that a job receives, checked. configs/ explains each setting."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from vidrec.data.samples import DataSettings
from vidrec.errors import InputError
from vidrec.io.cache import Cache
from vidrec.learn.kernels import KernelName
from vidrec.learn.svm_problem import Loss
from vidrec.ops.precision import Precision
from vidrec.tasks.tag_learning import TuningSettings


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class CacheSettings(_Strict):
    dir: Path | None = None
    limit_gb: PositiveFloat = 20.0

    def open(self) -> Cache:
        return Cache(self.dir, self.limit_gb)


class TrainerSettings(_Strict):
    accelerator: Literal["auto", "cpu", "gpu", "cuda"] = "auto"
    devices: PositiveInt | Literal["auto"] = 1
    strategy: Literal["auto", "ddp"] = "auto"
    precision: Annotated[Precision, BeforeValidator(str)] = "auto"
    max_epochs: PositiveInt | None = None
    workers: NonNegativeInt | None = None
    gradient_clip_val: PositiveFloat | None = None


class HeadSettings(_Strict):
    folds: int = Field(default=5, ge=2)
    l2: list[NonNegativeFloat] = Field(default=[1.0, 0.1, 0.01], min_length=1)
    lr: PositiveFloat = 0.05
    batch_size: PositiveInt = 128


class EncodingSettings(_Strict):
    size: PositiveInt | tuple[PositiveInt, PositiveInt] = (240, 320)
    pca: PositiveInt | None = 80
    pyramid: str | list[str] = ["1x1", "1x3"]
    coordinates: NonNegativeFloat = 0.0
    mirror: bool = False
    samples: PositiveInt = 250_000


class SvmSettings(_Strict):
    kernel: Literal["linear"] | KernelName = "linear"
    loss: Loss = "squared_hinge"
    costs: list[PositiveFloat] = Field(default=[1.0, 10.0, 100.0], min_length=1)
    memory_gb: PositiveFloat = 4.0


class ModelSettings(_Strict):
    branches: list[Literal["networks", "encoded"]] = Field(default=["networks"], min_length=1)
    frozen: bool = True
    members: list[Path] = []
    sample_rate: float = Field(default=2.0, gt=0, le=1000)
    min_samples: PositiveInt = 4
    false_alarms: float = Field(default=0.02, ge=0, le=1)
    head: HeadSettings = HeadSettings()
    finetune: TuningSettings = TuningSettings()
    encoding: EncodingSettings = EncodingSettings()
    svm: SvmSettings = SvmSettings()


class JobSettings(_Strict):
    out: Path
    plugins: list[str] = []
    trainer: TrainerSettings = TrainerSettings()
    progress: bool = True


class OnData(JobSettings):
    cache: CacheSettings = CacheSettings()
    data: DataSettings


class TrainSettings(OnData):
    task: Literal["concepts"]
    seed: int = Field(default=0, ge=0, lt=2**63)
    model: ModelSettings = ModelSettings()
    backbone: dict[str, Any]
    backbones: dict[str, dict[str, Any] | None] = {}
    descriptor: dict[str, Any] | None = None
    descriptors: dict[str, dict[str, Any] | None] = {}
    encoder: dict[str, Any] | None = None
    pooling: dict[str, Any]
    fusion: dict[str, Any]
    reader: dict[str, Any]
    logger: Literal["csv", "tensorboard", "none"] = "csv"


class OnInput(JobSettings):
    input: Path
    frames: bool | None = None


class StabilizeModel(_Strict):
    smoothing: PositiveFloat | None = 0.5
    zoom: float = Field(default=1.05, ge=1)


class EvalSettings(OnData):
    ckpt: Path


class PredictSettings(OnInput):
    ckpt: Path


class Untrained(JobSettings):
    """An experiment that takes the place of a checkpoint."""

    task: str
    ckpt: None = None

    def describe(self, *groups: str) -> str:
        """The experiment and the parts that it has of these groups, for a report."""
        texts = [f"experiment {self.task}"]
        for group in groups:
            if spec := dict(getattr(self, group) or {}):
                name = spec.pop("part", "")
                settings = ", ".join(f"{key} {value}" for key, value in spec.items())
                texts.append(f"{group} {name}" + f" ({settings})" * bool(spec))
        return "; ".join(texts)


Settings = TypeVar("Settings", bound=JobSettings)


def parse(kind: type[Settings], config: Mapping[str, Any]) -> Settings:
    try:
        return kind.model_validate(config)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for problem in error.errors():
            key = ".".join(p for p in problem["loc"] if isinstance(p, str) and p.isidentifier())
            if problem["type"] == "extra_forbidden":
                problems[key] = f"There is no setting {key}."
            elif key == "ckpt" and problem["input"] is None:
                problems[key] = "This job needs ckpt=…, or an experiment= that needs no training."
            elif problem["type"] == "missing" or problem["input"] is None:
                problems[key] = f"This job needs {key}=…"
            else:
                problems.setdefault(key, f"{key}={problem['input']}: {problem['msg']}.")
        raise InputError("\n".join(problems.values())) from None
