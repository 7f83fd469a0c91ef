"""Opening an image by its content: one file for each family of formats."""

from dn2a.data.formats import dicom, heic, tiff
from dn2a.data.formats.arrays import open_array
from dn2a.data.formats.common import open_common
from dn2a.data.memory import Claim
from dn2a.data.samples import Content, Opened


def open_image(content: Content, claim: Claim, pixels: bool = True) -> Opened:
    """Parse the header; decode too only if the samples are not plain 8-bit ones.

    Without `pixels`, those of an 8-bit image may be a stand-in.
    """
    if not isinstance(content, bytes):
        return open_array(content, claim)
    if dicom.is_dicom(content):  # first, since its preamble may pose as a TIFF
        return dicom.open_dicom(content, claim)
    if tiff.is_tiff(content):
        return tiff.open_tiff(content, claim)
    if heic.is_heic(content):
        return heic.open_heic(content, claim, pixels)
    return open_common(content, claim)
