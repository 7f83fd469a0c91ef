"""Validated settings, and the recipes that fill them in."""

import json
import tomllib
from collections.abc import Collection, Mapping
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from dn2a._util.files import PathLike
from dn2a.errors import DN2AError, unknown

Operation = Literal[
    "shear_x", "shear_y", "translate_x", "translate_y", "rotate",
    "autocontrast", "equalize", "solarize", "posterize", "contrast", "brightness",
    "color", "sharpness", "identity",
]  # fmt: skip
OPERATIONS: tuple[Operation, ...] = get_args(Operation)


def as_list(value: Any) -> Any:
    """Let `--set` give a list as `a,b` or as `["a", "b"]`."""
    if not isinstance(value, str):
        return [value] if isinstance(value, int) else value
    return [name for item in value.strip("[]").split(",") if (name := item.strip(" \"'"))]


ViewKind = Literal["strong", "standard", "crop"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
ByColour = Annotated[tuple[float, float, float] | None, BeforeValidator(as_list)]
ImageSize = Annotated[int, Field(ge=16, le=1024)]


class Checked(BaseModel):
    """Settings that refuse unknown names and explain a bad value in one line."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        for name in values.keys() - cls.model_fields.keys():
            raise unknown("setting", name, cls.model_fields)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            where = f"{first['loc'][0]}={first['input']!r}: " if first["loc"] else ""
            reason = first["msg"].removeprefix("Value error, ")
            raise DN2AError(f"bad setting {where}{reason}") from None

    def unused(self) -> dict[str, str]:
        """The settings that have no effect beside the others, each with the reason."""
        return {}

    def refusing_unused(self, given: Collection[str]) -> Self:
        # All of them together are a saved run's or model's, and no request for any one.
        if not set(given) >= type(self).model_fields.keys():
            for name, reason in self.unused().items():
                if name in given:
                    raise DN2AError(f"the setting {name} is not used {reason}")
        return self


class PretrainSettings(Checked):
    """What every method shares; a method subclasses it to add its own. Defaults are the paper's."""

    method: str = "dn2a"
    holdout: tuple[str, ...] = ()
    seed: Seed = 0

    backbone: str = "resnet18"
    pretrained: bool = False
    weights: str | None = None
    mean: ByColour = None
    std: ByColour = None
    init_values: float | None = Field(default=None, gt=0)
    start_from: str | None = None
    frozen_share: float = Field(default=0.0, ge=0, lt=1)
    freeze_batch_norm: bool = False
    outlines: bool = False
    projection_size: int = Field(default=128, ge=2, le=65536)
    head_norm: bool = False

    image_size: ImageSize = 224
    view_scale: float = Field(default=1.0, ge=0.25, le=1)
    views: ViewKind = "standard"
    min_crop_area: float = Field(default=0.2, gt=0, le=1)
    flip: bool = True
    jitter: float = Field(default=1.0, ge=0, le=2.5)
    operations_per_view: int = Field(default=5, ge=0, le=len(OPERATIONS))
    skip_operations: Annotated[tuple[Operation, ...], BeforeValidator(as_list)] = ()
    edge_share: float = Field(default=0.0, ge=0, le=1)
    clutter: float = Field(default=0.0, ge=0, le=1)

    epochs: int = Field(default=1000, ge=1)
    batch_size: int = Field(default=128, ge=2)
    learning_rate: float = Field(default=3e-4, gt=0)
    learning_rate_warmup: float = Field(default=0.0, ge=0, lt=1)
    weight_decay: float = Field(default=0.0, ge=0)
    temperature: float = Field(default=0.07, gt=0)

    def unused(self) -> dict[str, str]:
        idle = {}
        if self.views != "standard":
            idle["jitter"] = f"with {self.views} views"
        if self.views != "strong":
            idle |= dict.fromkeys(["operations_per_view", "edge_share"], f"with {self.views} views")
        if self.views == "crop" and not self.keeps_colour:
            idle["skip_operations"] = "with crop views"
        if not (self.pretrained or self.weights or self.start_from):
            idle |= dict.fromkeys(["frozen_share", "freeze_batch_norm"], "on random weights")
        return idle

    @property
    def keeps_colour(self) -> bool:
        """Skipping `color` says that colour matters, so all that is blind to it is left out."""
        return "color" in self.skip_operations

    @property
    def encoder(self) -> "EncoderSettings":
        """How `backbone` becomes the encoder that training starts from."""
        shared = self.model_dump(include=set(EncoderSettings.model_fields))
        shared["outlines"] &= not self.keeps_colour
        return EncoderSettings(**shared)


class EncoderSettings(Checked):
    """How a timm name becomes an encoder."""

    image_size: ImageSize | None = None
    weights: str | None = None
    mean: ByColour = None
    std: ByColour = None
    init_values: float | None = Field(default=None, gt=0)
    pretrained: bool = True
    outlines: bool = False
    seed: Seed = 0

    def of_encoder(self) -> dict[str, Any]:
        return self.model_dump(include=set(EncoderSettings.model_fields))


class FitSettings(EncoderSettings):
    """How a classifier is fitted on an encoder."""

    classifier: Literal["auto", "propagate", "linear", "knn", "finetune"] = "auto"
    holdout: tuple[str, ...] = ()
    label_fraction: float = Field(default=1.0, gt=0, le=1)

    tuning_steps: int = Field(default=200, ge=0)
    solver: Literal["lbfgs", "sgd"] = "lbfgs"
    epochs: int = Field(default=30, ge=1)
    batch_size: int | None = Field(default=None, ge=2)
    learning_rate: float | None = Field(default=None, gt=0)
    flip: bool = True

    def unused(self) -> dict[str, str]:
        used = {"auto": ["tuning_steps"], "linear": ["solver"], "finetune": ["flip"]}.get(
            self.classifier, []
        )
        if self.classifier == "finetune" or (self.classifier, self.solver) == ("linear", "sgd"):
            used += ["epochs", "batch_size", "learning_rate"]
        names = ("tuning_steps", "solver", "flip", "epochs", "batch_size", "learning_rate")
        return {name: f"by the {self.classifier} classifier" for name in names if name not in used}


def differences(saved: Mapping[str, Any], asked: Mapping[str, Any]) -> list[str]:
    """How two sets of JSON settings differ, in words."""
    return [
        f"{name} is {json.dumps(saved.get(name))} there and {json.dumps(asked.get(name))} here"
        for name in {**saved, **asked}
        if saved.get(name) != asked.get(name)
    ]


def read_recipe(recipe: PathLike) -> dict[str, Any]:
    """A built-in recipe or a TOML file. A file may name a built-in one to start from, as `base`."""
    folder = resources.files("dn2a") / "recipes"
    built_in = {file.name.removesuffix(".toml"): file for file in folder.iterdir()}
    name = str(recipe)
    if name not in built_in and not name.lower().endswith(".toml"):
        raise unknown("recipe", name, built_in)
    try:
        values = tomllib.loads(built_in.get(name, Path(name)).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise DN2AError(f"cannot read the recipe {name}: {error}") from error
    if (base := values.pop("base", None)) is None:
        return values
    if str(base) not in built_in:
        raise unknown("base recipe", str(base), built_in)
    merged = read_recipe(base)
    for table in (value for value in merged.values() if isinstance(value, dict)):
        for key in values.keys() & table.keys():
            del table[key]  # the file's own value wins over the base's method table
    for key, value in values.items():
        merged[key] = {**merged.get(key, {}), **value} if isinstance(value, dict) else value
    return merged
