"""SimCLR (Chen et al., 2020): each view picks its partner among all views of the batch."""

from dn2a.losses import simclr_loss
from dn2a.methods.base import Batch, Method, Output


class SimCLR(Method):
    def forward(self, batch: Batch) -> Output:
        z1, z2 = self.project(self.views(batch))
        return Output(simclr_loss(z1, z2, self.settings.temperature), {}, z1)
