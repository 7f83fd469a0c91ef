"""What an encoder is apart from its network. This needs no torch."""

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dn2a._util.arrays import Array
from dn2a._util.files import read_json, reading
from dn2a._util.pixel_rules import Intensity, PixelRules, Version
from dn2a.settings import Checked, ImageSize

if TYPE_CHECKING:
    from dn2a.networks.encoder import Encoder

WEIGHTS, SPEC, TUNED = "encoder.safetensors", "encoder.json", "tuned.safetensors"
DEFAULT_ENCODER = "vit_small_patch14_dinov2.lvd142m"


class EncoderSpec(Checked):
    """All but the weights. An image is resized to a square of `resize`, then centre-cropped.

    `resize` is `image_size`, so that the whole image is seen, except in encoders of format 1.
    `customary_resize` is what the literature would take for it.
    """

    timm: dict[str, Any]
    image_size: ImageSize
    resize: int
    customary_resize: int | None = None
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    intensity: Intensity | None = None
    white: float | None = None
    pixel_rules_version: Version = 2
    outlines: bool = False  # in place of `mean` and `std`
    tuned_size: ImageSize | None = None  # of the tuned copy, if there is one

    @property
    def pixel_rules(self) -> PixelRules:
        return PixelRules(self.intensity, self.white, self.pixel_rules_version)

    @classmethod
    def load(cls, folder: Path) -> Self:
        values = read_json(folder / SPEC)
        with reading(folder / SPEC):
            return cls.model_validate({"pixel_rules_version": 1} | values)  # format 1 names none


class AnyEncoder:
    """An encoder of `width` features, as a torch network or packed as its files."""

    spec: EncoderSpec
    width: int

    def network(self) -> "Encoder":
        raise NotImplementedError

    def files(self) -> dict[str, bytes]:
        """What a run or a model saves of it, by name."""
        raise NotImplementedError

    def untuned(self) -> "AnyEncoder":
        raise NotImplementedError

    def with_tuned(self, tuned: "Encoder") -> "AnyEncoder":
        """With a tuned copy of its network, whose features follow its own."""
        raise NotImplementedError

    def centre_crop(self, images: Array) -> Array:
        """The middle of images that were resized to `spec.resize`."""
        start = (self.spec.resize - self.spec.image_size) // 2
        kept = slice(start, start + self.spec.image_size)
        return images[:, :, kept, kept]

    def _with(self, **changes: Any) -> Self:
        """The same weights, with another preprocessing."""
        other = copy.copy(self)
        other.spec = self.spec.model_copy(update=changes)
        return other

    def with_pixel_rules(self, rules: PixelRules) -> Self:
        """With a data set's range for deep images, unless one is fixed already."""
        intensity, white, _ = self.spec.pixel_rules if self.spec.intensity else rules
        if intensity and self.spec.pixel_rules_version == 1:  # one range for all channels
            intensity = float(np.min(intensity)), float(np.max(intensity))
        return self._with(intensity=intensity, white=white)

    def centre_cropping(self) -> Self:
        """Shown the middle of each image, as in the paper's protocols."""
        return self._with(resize=self.spec.customary_resize or self.spec.resize)

    def uncropped(self) -> Self:
        return self._with(resize=self.spec.image_size)
