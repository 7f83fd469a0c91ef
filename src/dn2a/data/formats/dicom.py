"""DICOM, through pydicom: the first frame, in the modality's units."""

import io
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dn2a.data.memory import Claim
from dn2a.data.samples import Opened, Origin, Samples
from dn2a.data.unreadable import INSTALL, UnreadableError, check_size

if TYPE_CHECKING:
    from pydicom import Dataset


def is_dicom(content: bytes) -> bool:
    return content[128:132] == b"DICM"


def _first_frame(file: "Dataset") -> NDArray[Any]:
    import imagecodecs
    from pydicom import encaps, pixels, uid

    # For these, which scanners often write, pydicom alone would need further packages.
    decoders: dict[str, Any] = {
        uid.JPEGExtended12Bit: imagecodecs.jpeg_decode,
        uid.JPEGLossless: imagecodecs.jpeg_decode,
        uid.JPEGLosslessSV1: imagecodecs.jpeg_decode,
        uid.JPEGLSLossless: imagecodecs.jpegls_decode,
        uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
    }
    syntax = file.file_meta.TransferSyntaxUID
    if syntax in decoders and file.SamplesPerPixel == 1:
        frames = int(file.get("NumberOfFrames") or 1)
        values = decoders[syntax](encaps.get_frame(file.PixelData, 0, number_of_frames=frames))
        values = values.astype(f"{'ui'[file.PixelRepresentation]}{values.itemsize}")
        unused = max(0, 8 * values.itemsize - file.BitsStored)
        return values << unused >> unused  # extends the sign
    if not pixels.get_decoder(syntax).is_available:
        raise UnreadableError(f"DICOM as {syntax.name}{INSTALL}'pylibjpeg[all]'")
    return pixels.pixel_array(file, index=0)


def open_dicom(content: bytes, claim: Claim) -> Opened:
    try:
        from pydicom import dcmread, pixels
    except ModuleNotFoundError as error:
        raise UnreadableError(f"DICOM{INSTALL}pydicom") from error

    file = dcmread(io.BytesIO(content))
    if "Rows" not in file:
        raise UnreadableError("a DICOM file without a picture")
    check_size(file.Columns, file.Rows)
    claim(len(content) + 24 * file.Rows * file.Columns)
    values = _first_frame(file)
    remark = "only the first frame is used" if int(file.get("NumberOfFrames") or 1) > 1 else ""
    profile, kind = file.get("ICCProfile"), file.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        colours = pixels.apply_color_lut(values, file)[..., :3]
        colours = colours >> 8 if colours.max() > 255 else colours
        return Opened(Samples(colours.astype(np.uint8)), None, remark, profile)

    white = 2**file.BitsStored - 1 if values.dtype.kind == "u" else None
    padding = file.get("PixelPaddingValue")
    missing = values == padding if isinstance(padding, int) else None
    inverted = kind == "MONOCHROME1"
    if inverted and white:  # on the stored scale, so that both kinds of grey share a range
        values, inverted = white - values, False
    rescaled = (file.get("RescaleSlope") or 1, file.get("RescaleIntercept") or 0) != (1, 0)
    if file.BitsAllocated > 8 and (rescaled or "ModalityLUTSequence" in file):
        values, white = pixels.apply_modality_lut(values, file), None
    nodata = None
    if missing is not None and file.BitsAllocated > 8:
        values, nodata = np.where(missing, np.nan, values), np.nan
    samples = Samples(np.atleast_3d(values), None, white, Origin.INSTRUMENT, nodata, inverted)
    return Opened(samples, None, remark, profile)
