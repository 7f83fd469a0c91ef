"""The record of the images that shaped a model. It holds no pixel and no embedding."""

from typing import NamedTuple

import numpy as np

from dn2a._util.arrays import Integers, Mask


class Seen(NamedTuple):
    """One entry an image.

    Args:
        labels: its class, or -1.
        by_encoder: it shaped the encoder. A tuned copy does not count as that, since further
            training starts without it.
        left_out: its class as predicted without its label, or -1.
    """

    digests: Integers
    labels: Integers
    by_encoder: Mask
    left_out: Integers

    @classmethod
    def unlabelled(cls, digests: Integers, by_encoder: bool) -> "Seen":
        none = np.full(len(digests), -1)
        return cls(digests, none, np.full(len(digests), by_encoder), none)

    def after(self, earlier: "Seen") -> "Seen":
        """These images, and those that shaped what training started from."""
        earlier = earlier._replace(left_out=np.full(len(earlier.digests), -1))
        new = ~np.isin(earlier.digests, self.digests)
        both = Seen(*(np.append(a, b[new]) for a, b in zip(self, earlier, strict=True)))
        inherited = np.isin(both.digests, earlier.digests[earlier.by_encoder])
        return both._replace(by_encoder=both.by_encoder | inherited)
