"""Images in memory, for the protocols' own supervised loops."""

import torch
from torch import Tensor, nn

from dn2a.data.dataset import Dataset, codes
from dn2a.data.sheets import decode_stack
from dn2a.data.survey import Survey
from dn2a.hardware import autocast, pick_device, pick_dtype
from dn2a.networks.encoder import Encoder


class Pool:
    """The readable images of `data` at one size, and their classes (-1 outside `classes`)."""

    def __init__(self, data: Dataset, classes: list[str], side: int) -> None:
        files, self.device = Survey.of(data.paths), pick_device()
        files.problems[:] = files.decoding_problems(None)
        files.report_unreadable()
        self.data = data[files.readable]
        self.images = decode_stack(self.data.paths, side, None).to(self.device)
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
    with autocast(images.device, pick_dtype(images.device)):
        return network(images).float()
