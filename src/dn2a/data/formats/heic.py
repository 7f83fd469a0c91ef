"""HEIC, through pillow-heif. Nothing is registered with the host's Pillow."""

import io

import numpy as np

from dn2a.data.memory import Claim
from dn2a.data.samples import Opened, Samples, split_alpha
from dn2a.data.unreadable import INSTALL, UnreadableError, check_size

_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")


def is_heic(content: bytes) -> bool:
    if content[4:8] != b"ftyp" or content[8:12] not in _BRANDS:
        return False
    return b"avif" not in content[: int.from_bytes(content[:4])]  # it shares the last two brands


def open_heic(content: bytes, claim: Claim, pixels: bool) -> Opened:
    try:
        import pillow_heif
    except ModuleNotFoundError as error:
        raise UnreadableError(f"HEIC{INSTALL}pillow-heif") from error

    file = pillow_heif.open_heif(io.BytesIO(content))
    check_size(*file.size)
    remark = "only the main picture is used" if len(file) > 1 else ""
    profile, is_deep = file.info.get("icc_profile"), file.mode.startswith("I")
    if not (pixels or is_deep):
        return Opened(Samples(np.zeros((1, 1, 1), np.uint8)), remark=remark)
    claim(16 * file.size[0] * file.size[1])
    # libheif turns the picture upright, and the EXIF block only repeats how.
    values = np.atleast_3d(np.array(file))  # a copy, since the buffer may go with the file
    samples = split_alpha(values, file.has_alpha)
    return Opened(samples._replace(premultiplied=file.premultiplied_alpha), None, remark, profile)
