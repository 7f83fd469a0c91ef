"""The encoder: a timm backbone together with the preprocessing that it expects."""

import copy
import hashlib
from pathlib import Path
from typing import Any, Self

import timm
import torch
from pydantic import field_validator
from timm.models import VisionTransformer
from torch import Tensor, nn

from dn2a._util.files import json_bytes, read_json, reading
from dn2a._util.hardware import seeded
from dn2a._util.tensor_files import raw_bytes, read_tensors, tensor_bytes
from dn2a.errors import DN2AError, unknown
from dn2a.networks.outlines import outlines
from dn2a.settings import Checked, ImageSize

WEIGHTS, SPEC = "encoder.safetensors", "encoder.json"
DEFAULT_ENCODER = "vit_small_patch14_dinov2.lvd142m"
_LARGEST_DEFAULT_SIZE = 224

# Networks for CPU budgets, as arguments to timm's own, so that plain timm loads them too.
PRESETS: dict[str, dict[str, Any]] = {
    "resnet_small": {
        "model_name": "resnetv2_18",
        "layers": [1, 1, 1],
        "channels": [32, 64, 128],
        "stem_chs": 32,
    },
    "vit_small_cpu": {
        "model_name": "vit_tiny_patch16_224",
        "patch_size": 8,
        "embed_dim": 96,
        "depth": 4,
        "num_heads": 3,
        "global_pool": "avg",
    },
}
_TIMM_ARGUMENTS = {"num_classes", "img_size"}.union(*PRESETS.values())


class EncoderSpec(Checked):
    """All but the weights. An image is resized to a square of `resize`, then centre-cropped."""

    timm: dict[str, Any]
    image_size: ImageSize
    resize: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    intensity: tuple[float, float] | None = None
    outlines: bool = False  # in place of `mean` and `std`

    @field_validator("timm")
    @classmethod
    def _builds_offline(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        # A model from elsewhere must not make timm open files or addresses.
        name = arguments["model_name"]
        if arguments.keys() - _TIMM_ARGUMENTS or ":" in name or not timm.is_model(name):
            raise ValueError("not a backbone that this version of timm builds")
        return arguments


class Encoder(nn.Module):
    """uint8 N x 3 x size x size images to the backbone's pooled features."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: EncoderSpec, backbone: nn.Module) -> None:
        super().__init__()
        self.spec, self.backbone = spec, backbone
        self._fixed_statistics = False
        for name, values in (("mean", spec.mean), ("std", spec.std)):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None], persistent=False)
        with torch.no_grad():
            blank = torch.zeros(1, 3, spec.image_size, spec.image_size, dtype=torch.uint8)
            self.width: int = self.eval()(blank).shape[1]

    def accept_any_size(self) -> bool:
        """Let the backbone take images of other sizes than its own. False if it cannot."""
        if "img_size" not in self.spec.timm:
            return True
        if type(self.backbone) is not VisionTransformer:
            return False
        weights = self.backbone.state_dict()
        self.backbone = timm.create_model(
            **self.spec.timm, dynamic_img_size=True, dynamic_img_pad=True
        )
        self.backbone.load_state_dict(weights)
        return True

    def freeze(self, share: float, batch_norm: bool) -> None:
        """Keep the first `share` of the weight tensors as they are, and BatchNorm's statistics."""
        weights = list(self.backbone.parameters())
        for tensor in weights[: int(share * len(weights))]:
            tensor.requires_grad_(False)
        self._fixed_statistics = batch_norm

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if self._fixed_statistics and isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()
        return self

    def normalise(self, images: Tensor) -> Tensor:
        if self.spec.outlines:
            return outlines(images).contiguous(memory_format=torch.channels_last)
        return (images.contiguous(memory_format=torch.channels_last) - self.mean) / self.std

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.backbone(self.normalise(images))
        return features

    def centre_crop(self, images: Tensor) -> Tensor:
        """The middle of images that were resized to `spec.resize`."""
        start = (self.spec.resize - self.spec.image_size) // 2
        kept = slice(start, start + self.spec.image_size)
        return images[:, :, kept, kept]

    def with_intensity(self, intensity: tuple[float, float] | None) -> Self:
        """The same weights with a data set's range for deep images, unless one is fixed already."""
        other = copy.copy(self)
        other.spec = self.spec.model_copy(update={"intensity": self.spec.intensity or intensity})
        return other

    def fingerprint(self) -> bytes:
        """A hash of the weights and the preprocessing."""
        hashed = hashlib.sha256(self.spec.model_dump_json().encode())
        for tensor in self.backbone.state_dict().values():
            hashed.update(raw_bytes(tensor))
        return hashed.digest()

    def files(self) -> dict[str, bytes]:
        """The files that `Encoder.load` reads, by name."""
        weights = tensor_bytes(self.backbone.state_dict())
        return {WEIGHTS: weights, SPEC: json_bytes(self.spec.model_dump())}

    @classmethod
    def load(cls, folder: Path) -> "Encoder":
        """The encoder of a run or a model."""
        values, (weights, _) = read_json(folder / SPEC), read_tensors(folder / WEIGHTS)
        with reading(folder / SPEC), seeded(0):
            spec = EncoderSpec.model_validate(values)
            backbone = timm.create_model(**spec.timm)
            backbone.load_state_dict(weights)
            return cls(spec, backbone)

    @classmethod
    def create(
        cls,
        name: str,
        image_size: int | None = None,
        *,
        pretrained: bool = True,
        weights: str | None = None,
        outlines: bool = False,
        seed: int = 0,
    ) -> "Encoder":
        """A timm backbone or a preset, with published, local or random weights."""
        arguments = {"model_name": name, **PRESETS.get(name, {}), "num_classes": 0}
        config = _published_config(arguments["model_name"])
        size = image_size or min(config.input_size[-1], _LARGEST_DEFAULT_SIZE)
        if config.fixed_input_size:
            arguments["img_size"] = size
        if pretrained and not weights and (name in PRESETS or not config.has_weights):
            raise DN2AError(f"{name} has no pretrained weights; add --set pretrained=false")
        crop = config.crop_pct if pretrained or weights else 224 / 256
        spec = EncoderSpec(
            timm=arguments,
            image_size=size,
            resize=max(size, round(size / crop)),
            mean=config.mean,
            std=config.std,
            outlines=outlines,
        )
        with seeded(seed):
            backbone = _backbone(name, arguments, pretrained, weights)
        try:
            return cls(spec, backbone)
        except (RuntimeError, AssertionError, ValueError) as error:
            raise DN2AError(f"{name} does not work at image_size={size}: {error}") from error


def _published_config(name: str) -> Any:
    try:
        config = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        config = None
    if config is None or ":" in name:
        close = unknown("backbone", name, [*PRESETS, *timm.list_pretrained(), *timm.list_models()])
        raise DN2AError(f"{str(close).partition('Choose')[0]}It is no run, model or timm name")
    return config


def _backbone(
    name: str, arguments: dict[str, Any], pretrained: bool, weights: str | None
) -> nn.Module:
    if not (pretrained or weights):
        return timm.create_model(**arguments)
    if weights and not (weights.endswith(".safetensors") and Path(weights).is_file()):
        raise DN2AError(f"weights must name a .safetensors file, and {weights} is none")
    try:
        overlay = {"file": weights} if weights else None
        return timm.create_model(**arguments, pretrained=True, pretrained_cfg_overlay=overlay)
    except Exception as error:  # the hub's client raises its own kinds, and its transport's
        if weights:
            raise DN2AError(f"{weights} does not hold the weights of {name}") from error
        raise DN2AError(
            f"cannot download {name} ({type(error).__name__}); fetch model.safetensors from "
            f"huggingface.co/{_published_config(name).hf_hub_id} and pass --set weights=FILE"
        ) from error
