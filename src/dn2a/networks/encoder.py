"""The encoder: a timm backbone together with the preprocessing that it expects."""

import copy
import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import timm
import torch
from timm.models import VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import interpolate

from dn2a._util.arrays import products
from dn2a._util.files import json_bytes, reading
from dn2a._util.hardware import seeded
from dn2a._util.tensor_files import as_array, read_tensors, tensor_bytes
from dn2a.errors import DN2AError
from dn2a.networks.backbones import Backbone, check_offline
from dn2a.networks.outline_net import OutlineNet
from dn2a.networks.outlines import cells, outlines
from dn2a.networks.spec import SPEC, TUNED, WEIGHTS, AnyEncoder, EncoderSpec
from dn2a.settings import EncoderSettings

USUAL_STRIDE = 32


class Encoder(nn.Module, AnyEncoder):
    """uint8 N x 3 x size x size images to the backbone's pooled features.

    If there is a `tuned` copy, which sees the images smaller, its features follow the backbone's.
    """

    mean: Tensor
    std: Tensor
    shrinking: Tensor

    def __init__(
        self, spec: EncoderSpec, backbone: nn.Module, tuned: "Encoder | None" = None
    ) -> None:
        super().__init__()
        self.spec = spec.model_copy(update={"tuned_size": tuned and tuned.spec.image_size})
        self.backbone, self.tuned = backbone, tuned
        if tuned:
            # Shrinking as a matrix product is the same in any batch, on any device and in ONNX.
            lines = torch.eye(spec.image_size)[None, None]
            size = tuned.spec.image_size, spec.image_size
            weights = interpolate(lines, size, mode="bicubic", antialias=True)[0, 0]
            self.register_buffer("shrinking", weights, persistent=False)
        self._fixed_statistics = False
        for name, values in (("mean", spec.mean), ("std", spec.std)):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None], persistent=False)
        with torch.no_grad():
            blank = torch.zeros(1, 3, spec.image_size, spec.image_size, dtype=torch.uint8)
            self.width = self.eval()(blank).shape[1]

    def accept_any_size(self) -> bool:
        """Let the backbone take images of other sizes than its own. False if it cannot."""
        if "img_size" not in self.spec.timm:
            return True
        if type(self.backbone) is not VisionTransformer:
            return False
        weights = self.backbone.state_dict()
        dynamic: dict[str, Any] = {"dynamic_img_size": True, "dynamic_img_pad": True}
        self.backbone = timm.create_model(**self.spec.timm | dynamic)
        self.backbone.load_state_dict(weights)
        return True

    def resized(self, size: int) -> "Encoder":
        """A copy for images of about that size, or of its own where the backbone has but one."""
        other, is_fixed = copy.deepcopy(self), "img_size" in self.spec.timm
        if size == self.spec.image_size or (is_fixed and not self.patch_size):
            return other
        step = self.patch_size or USUAL_STRIDE
        size = step * max(2, round(size / step))
        if is_fixed:
            other.backbone.set_input_size((size, size))  # type: ignore[operator]
            other = other._with(timm=self.spec.timm | {"img_size": size})
        return other._with(image_size=size, resize=size, customary_resize=None)

    @property
    def patch_size(self) -> int:
        """Of a plain vision transformer, and otherwise 0."""
        is_plain = type(self.backbone) is VisionTransformer
        return self.backbone.patch_embed.patch_size[0] if is_plain else 0  # type: ignore[index, union-attr, return-value]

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
        if isinstance(self.backbone, OutlineNet):
            return cells(images)
        if self.spec.outlines:
            return outlines(images).contiguous(memory_format=torch.channels_last)
        return (images.contiguous(memory_format=torch.channels_last) - self.mean) / self.std

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.backbone(self.normalise(images))
        if self.tuned is None:
            return features
        return torch.cat([features, self.tuned(self.shrunk(images))], dim=1)

    def shrunk(self, images: Tensor) -> Tensor:
        """The images as the tuned copy sees them."""
        narrow = products(images.float(), self.shrinking)
        return products(narrow.transpose(2, 3), self.shrinking).transpose(2, 3).clamp(0, 255)

    def network(self) -> Self:
        return self

    def untuned(self) -> "Encoder":
        return Encoder(self.spec, self.backbone) if self.tuned else self

    def with_tuned(self, tuned: "Encoder") -> "Encoder":
        return Encoder(self.spec, self.backbone, tuned)

    def fingerprint(self) -> bytes:
        """A hash of the weights and the preprocessing."""
        hashed = hashlib.sha256(
            self.spec.model_dump_json(exclude={"customary_resize", "tuned_size"}).encode()
        )
        for tensor in self.state_dict().values():
            hashed.update(as_array(tensor).reshape(-1))
        return hashed.digest()

    def files(self) -> dict[str, bytes]:
        own = self.backbone.state_dict()
        files = {WEIGHTS: tensor_bytes(own), SPEC: json_bytes(self.spec.model_dump())}
        if self.tuned:
            tuned = self.tuned.backbone.state_dict()
            files[TUNED] = tensor_bytes({k: v for k, v in tuned.items() if not v.equal(own[k])})
        return files

    @classmethod
    def load(cls, folder: Path) -> "Encoder":
        """The encoder of a run or a model."""
        return cls.from_files(EncoderSpec.load(folder), folder=folder)

    @classmethod
    def from_files(
        cls,
        spec: EncoderSpec,
        content: Callable[[str], bytes | None] = lambda name: None,
        folder: Path = Path(),
    ) -> "Encoder":
        """`content` gives the files that are in memory already."""
        weights, _ = read_tensors(folder / WEIGHTS, content(WEIGHTS))
        with reading(folder / SPEC), seeded(0):
            backbone = timm.create_model(**check_offline(spec.timm))
            backbone.load_state_dict(weights)
            encoder = cls(spec, backbone)
        if spec.tuned_size is None:
            return encoder
        with reading(folder / TUNED):
            tuned = encoder.resized(spec.tuned_size)
            changed, _ = read_tensors(folder / TUNED, content(TUNED))
            tuned.backbone.load_state_dict(weights | changed)
            return encoder.with_tuned(tuned)

    @classmethod
    def create(cls, name: str, image_size: int | None = None, **values: Any) -> "Encoder":
        """A timm backbone or a preset. `values` are the other `EncoderSettings`."""
        settings = EncoderSettings(image_size=image_size, **values)
        backbone = Backbone(name, settings)
        size, config = backbone.size, backbone.config
        crop = config.crop_pct if settings.pretrained or settings.weights else 224 / 256
        spec = EncoderSpec(
            timm=backbone.arguments,
            image_size=size,
            resize=size,
            customary_resize=max(size, round(size / crop)),
            mean=settings.mean or config.mean,
            std=settings.std or config.std,
            outlines=settings.outlines,
        )
        with seeded(settings.seed):
            network = backbone.build()
        try:
            return cls(spec, network)
        except (RuntimeError, AssertionError, ValueError) as error:
            raise DN2AError(f"{name} does not work at image_size={size}: {error}") from error


def as_planes(values: Tensor, encoder: Encoder) -> Tensor:
    """An encoder's tokens or feature maps as N x C x H x W."""
    if values.ndim == 3:  # tokens: the patches come last
        side = math.isqrt(values.shape[1] - getattr(encoder.backbone, "num_prefix_tokens", 0))
        return values[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    channels_last = getattr(encoder.backbone, "output_fmt", "") == "NHWC"
    return values.permute(0, 3, 1, 2) if channels_last else values
