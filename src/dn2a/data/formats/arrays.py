"""H x W x C arrays in memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dn2a.data.memory import Claim
from dn2a.data.samples import Opened, Origin, split_alpha, without_false_alpha
from dn2a.data.unreadable import UnreadableError, check_size


def open_array(values: NDArray[Any], claim: Claim) -> Opened:
    height, width, bands = values.shape
    check_size(width, height)
    if not values.size or bands > 4 or values.dtype.kind not in "buif":
        raise UnreadableError(f"{values.dtype} values of shape {values.shape} are no picture")
    claim(12 * width * height)
    if values.dtype == np.bool_:
        values = values * np.uint8(255)
    if values.dtype == np.uint8 and bands in (1, 3):
        return Opened(Image.fromarray(values[..., 0] if bands == 1 else values))
    samples, remark = without_false_alpha(split_alpha(values, bands in (2, 4)))
    return Opened(samples._replace(origin=Origin.PROGRAM), remark=remark)
