"""MAE (He et al., 2022): a transformer sees a quarter of the patches; a decoder paints the rest."""

import math
from typing import Any, ClassVar

import torch
from pydantic import Field
from timm.layers import build_sincos2d_pos_embed
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from dn2a.distributed import gather, own_part
from dn2a.errors import DN2AError
from dn2a.methods.base import Batch, Method, Output
from dn2a.settings import PretrainSettings, ViewKind


class MAESettings(PretrainSettings):
    views: ViewKind = "crop"
    weight_decay: float = Field(default=0.05, ge=0)
    mask_ratio: float = Field(default=0.75, gt=0, lt=1)
    decoder_width: int = Field(default=512, ge=32, multiple_of=32)
    decoder_depth: int = Field(default=8, ge=1)

    def unused(self) -> dict[str, str]:
        names = ["temperature", "projection_size", "head_norm", "view_scale"]
        return super().unused() | dict.fromkeys(names, f"by {self.method}")


class Decoder(nn.Module):
    """From the tokens of the patches `kept` to the pixels of all patches."""

    def __init__(self, vit: Any, settings: MAESettings) -> None:
        super().__init__()
        width = settings.decoder_width
        self.narrow = nn.Linear(vit.embed_dim, width)
        self.blank = nn.Parameter(torch.zeros(width))
        self.positions = nn.Parameter(build_sincos2d_pos_embed(vit.patch_embed.grid_size, width))
        self.blocks = nn.Sequential(
            *(Block(width, width // 32, qkv_bias=True) for _ in range(settings.decoder_depth)),
            nn.LayerNorm(width),
            nn.Linear(width, 3 * vit.patch_embed.patch_size[0] ** 2),
        )

    def forward(self, tokens: Tensor, kept: Tensor) -> Tensor:
        prefix, seen = self.narrow(tokens).float().tensor_split([-kept.shape[1]], dim=1)
        blanks = self.blank.expand(len(tokens), len(self.positions), -1)
        patches = blanks.scatter(1, kept[..., None].expand_as(seen), seen) + self.positions
        return self.blocks(torch.cat([prefix, patches], dim=1))[:, prefix.shape[1] :].float()


class MAE(Method):
    Settings = MAESettings
    settings: MAESettings
    view_count: ClassVar[int] = 1
    shrinks_views: ClassVar[bool] = False  # the decoder's grid is fixed

    def make_head(self) -> nn.Module:
        vit, size = self.encoder.backbone, self.settings.image_size
        if type(vit) is not VisionTransformer or size % vit.patch_embed.patch_size[0]:
            raise DN2AError(
                f"{self.settings.method} needs a plain vision transformer whose patches tile the "
                "image, such as --set backbone=vit_small_patch16_224"
            )
        if not (self.settings.pretrained or self.settings.weights):
            grid = build_sincos2d_pos_embed(list(vit.patch_embed.grid_size), vit.embed_dim)
            vit.pos_embed.data[0, -len(grid) :] = grid  # type: ignore[union-attr]
        return Decoder(vit, self.settings)

    def forward(self, batch: Batch) -> Output:
        views = self.views(batch)
        tokens, kept = self.encode(views, len(batch.rows))
        return self.output(self.head(tokens, kept), views, tokens, kept)

    def encode(self, views: Tensor, batch_size: int) -> tuple[Tensor, Tensor]:
        """The tokens of a random part of each view's patches, and those patches' numbers."""
        vit: Any = self.encoder.backbone
        count = vit.patch_embed.num_patches
        order = own_part(torch.rand(batch_size, count, device=views.device)).argsort(dim=1)
        kept = order[:, : max(1, int(count * (1 - self.settings.mask_ratio)))]
        tokens = vit._pos_embed(vit.patch_embed(self.encoder.normalise(views)))
        prefix, patches = tokens.tensor_split([-count], dim=1)
        tokens = torch.cat([prefix, patches.take_along_dim(kept[..., None], dim=1)], dim=1)
        return vit.fc_norm(vit.norm(vit.blocks(vit.norm_pre(tokens)))), kept

    def output(self, painted: Tensor, originals: Tensor, tokens: Tensor, kept: Tensor) -> Output:
        """The squared error on the hidden patches, each standardised."""
        side = math.isqrt(painted.shape[2] // 3)
        patches = self.encoder.normalise(originals).unfold(2, side, side).unfold(3, side, side)
        patches = patches.permute(0, 2, 3, 1, 4, 5).reshape(painted.shape)
        errors = (painted - layer_norm(patches, patches.shape[-1:], eps=1e-6)).square().mean(dim=2)
        losses = errors.scatter(1, kept, 0).sum(dim=1) / (errors.shape[1] - kept.shape[1])
        return Output(gather(losses).mean(), {}, gather(tokens.detach().float().mean(dim=1)))
