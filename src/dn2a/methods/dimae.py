"""DiMAE (Yang et al., 2022), reconstructed: MAE on restyled input, with a decoder a domain."""

import torch
from torch import Tensor, nn

from dn2a.augment.style import with_amplitude
from dn2a.distributed import own_part, summed
from dn2a.errors import DN2AError
from dn2a.methods.base import Batch, Output
from dn2a.methods.mae import MAE

_OTHER_STYLE = 0.3
_MAX_DOMAINS = 16


class DiMAE(MAE):
    def make_head(self) -> nn.Module:
        if self.sources.domains > _MAX_DOMAINS:
            raise DN2AError(
                f"dimae has a decoder for each domain, and takes at most {_MAX_DOMAINS}"
            )
        decoder = super().make_head
        return nn.ModuleList(decoder() for _ in range(self.sources.domains))

    def restyled(self, views: Tensor, domains: Tensor) -> Tensor:
        """Mix each view's Fourier amplitude with that of one image of every other domain.

        The batch is in random order, so each domain's first image is a random one.
        """
        members = domains == torch.arange(self.sources.domains, device=domains.device)[:, None]
        first = members & (members.cumsum(dim=1) == 1)
        spectra = torch.fft.rfft2(views.float())
        amplitudes = spectra.abs()
        others = own_part((~members & members.any(dim=1, keepdim=True)).T).float()
        shares = _OTHER_STYLE * others / others.sum(dim=1, keepdim=True).clamp(min=1)
        with torch.autocast(views.device.type, enabled=False):
            styles = summed(own_part(first.T).float().T @ amplitudes.flatten(1))
            mixed = shares @ styles + (1 - shares.sum(dim=1, keepdim=True)) * amplitudes.flatten(1)
        return with_amplitude(spectra, mixed.view(amplitudes.shape), views.shape[-1])

    def forward(self, batch: Batch) -> Output:
        views = self.views(batch)
        tokens, kept = self.encode(self.restyled(views, batch.domains), len(batch.rows))
        # Every decoder runs on every image, which keeps the shapes fixed.
        painted = torch.stack([decoder(tokens, kept) for decoder in self.head.children()])
        own = painted[own_part(batch.domains), torch.arange(len(views), device=views.device)]
        return self.output(own, views, tokens, kept)
