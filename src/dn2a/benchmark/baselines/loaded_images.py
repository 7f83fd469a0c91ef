"""Images in memory, for the protocols' own supervised loops."""

import torch
from torch import Tensor, nn

from dn2a._util.hardware import autocast, pick_device
from dn2a.data.image_set import ImageSet
from dn2a.data.table import Table, codes
from dn2a.networks.encoder import Encoder


class LoadedImages:
    """The readable images of `data` at one size, and their classes (-1 outside `classes`)."""

    def __init__(self, data: Table, classes: list[str], side: int) -> None:
        images, self.device = ImageSet.examine(data.images), pick_device()
        pixels = images.pixels(side)
        images.report_unreadable()
        self.data = data[images.readable]
        self.images = torch.from_numpy(pixels[images.readable]).to(self.device)
        self.labels = torch.from_numpy(codes(self.data.labels, classes)).to(self.device)

    def __len__(self) -> int:
        return len(self.labels)

    def draw(self, count: int) -> Tensor:
        """Rows at random, all different."""
        return torch.randperm(len(self), device=self.device)[:count]

    @torch.no_grad()
    def outputs(self, network: nn.Module, encoder: Encoder | None = None) -> Tensor:
        """In evaluation mode; centre-cropped if `encoder` is given."""
        network.eval()
        parts = (encoder.centre_crop(part) if encoder else part for part in self.images.split(256))
        outputs = torch.cat([forward(network, part) for part in parts])
        network.train()
        return outputs


def forward(network: nn.Module, images: Tensor) -> Tensor:
    with autocast(images.device):
        return network(images).float()
