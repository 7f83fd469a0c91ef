"""Less usual forms of files, each against the picture that it was made from."""

import io
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from pictures import COLOUR, GREY, assert_shows, distance, image_set, read, saved, tiff
from PIL import Image
from pydicom import uid

import dn2a
from dn2a.data.decoding import decode
from dn2a.data.unreadable import UnreadableError

PLANES = COLOUR.transpose(2, 0, 1)
SMOOTH = Image.fromarray(COLOUR[:3, :4]).resize((64, 48), Image.Resampling.BILINEAR)
AS_GREY = {"photometric": "minisblack"}


def page_by_page(planes):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for plane in planes:
            writer.write(plane)
    return file.getvalue()


@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(3)])
def test_channels_stored_as_pages_are_one_picture(gain, caplog):
    for content in (
        tiff(PLANES * gain, **AS_GREY),
        tiff(PLANES * gain, metadata=None, **AS_GREY),
        tiff(PLANES * gain, ome=True, metadata={"axes": "CYX"}, **AS_GREY),
        tiff(COLOUR * gain, **AS_GREY),
        tiff(COLOUR * gain, metadata=None, **AS_GREY),
        page_by_page(PLANES * gain),
    ):
        assert_shows(*read(content), COLOUR)
    assert "first page" not in caplog.text


def test_slices_and_frames_are_no_channels(caplog):
    for content in (
        tiff(PLANES, imagej=True, metadata={"axes": "ZYX"}),
        tiff(np.concatenate([PLANES, PLANES]), **AS_GREY),
    ):
        assert_shows(*read(content), GREY)
    assert caplog.text.count("first page") == 2


@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(3)])
def test_a_band_that_is_nowhere_opaque_is_no_alpha(gain, caplog):
    bands = np.dstack([COLOUR, 40 + GREY // 2]) * gain
    for image in (tiff(bands), tiff(bands, extrasamples=["assocalpha"]), bands):
        assert_shows(*read(image), COLOUR)
    assert caplog.text.count("first three bands") == 3


def test_true_alpha_lies_on_white_in_any_form():
    veil = Image.fromarray(np.dstack([COLOUR, np.full_like(GREY, 51)]))
    for pixels in read(saved(veil, "PNG"), veil):
        assert_shows(pixels, 204 + COLOUR / 5, within=0.6)
    premultiplied = np.array([[[100, 0, 0, 100], [0, 9, 0, 255]]], np.uint8)
    (pixels,) = read(tiff(premultiplied, extrasamples=["assocalpha"]))
    assert pixels.tolist() == [[[255, 155, 155], [0, 9, 0]]]


@pytest.mark.parametrize("compression", ["jpeg2000", "webp", "jpegxl", "lerc", "zstd"])
def test_tiff_compressions_that_pillow_lacks(compression):
    (pixels,) = read(tiff(np.asarray(SMOOTH), compression=compression))
    assert distance(pixels, np.asarray(SMOOTH)) < 3


def test_deep_cmyk_palette_and_min_is_white():
    inks = np.dstack([255 - COLOUR, 0 * GREY]).astype("u2") * 257
    assert_shows(*read(tiff(inks, photometric="separated")), COLOUR)
    palette, places = np.zeros((3, 2**16), "u2"), np.arange(GREY.size, dtype="u2")
    palette[:, places] = PLANES.reshape(3, -1).astype("u2") * 257
    assert_shows(*read(tiff(places.reshape(GREY.shape), colormap=palette)), COLOUR)
    for values in (GREY / 255, GREY * np.float32(7), GREY * np.uint16(7)):
        assert_shows(*read(tiff(values, photometric="miniswhite")), 255 - GREY)


def srgb_of(linear):
    return 255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


@pytest.mark.parametrize("form", ["PNG", "TIFF", "WEBP", "JPEG", "alpha", "Pillow", "16-bit"])
def test_a_profile_is_converted_to_srgb(form):
    """The matrix is from linear Adobe RGB (1998) to linear sRGB."""
    matrix = np.array([[1.39836, -0.39836, 0], [0, 1, 0], [0, -0.04293, 1.04293]])
    stored = 60 + np.asarray(SMOOTH) // 2
    expected = srgb_of(((stored / 255) ** 2.19922 @ matrix.T).clip(0, 1))
    image, profile = Image.fromarray(stored), imagecodecs.cms_profile("adobergb")
    if form == "16-bit":
        content = tiff(stored.astype("u2") * 257, iccprofile=profile)
    elif form == "alpha":
        content = saved(image.convert("RGBA"), "PNG", icc_profile=profile)
    elif form == "Pillow":
        content = Image.open(io.BytesIO(saved(image, "PNG", icc_profile=profile)))
    else:
        best = {"JPEG": {"quality": 100, "subsampling": 0}, "WEBP": {"lossless": True}}
        content = saved(image, form, icc_profile=profile, **best.get(form, {}))
    assert distance(*read(content), expected) < 1 < distance(stored, expected) / 3


def test_grey_srgb_and_broken_profiles():
    linear = imagecodecs.cms_profile("gray", gamma=1.0)
    content = saved(Image.fromarray(GREY), "PNG", icc_profile=linear)
    assert distance(decode(content)[..., 0], srgb_of(GREY / 255)) < 1
    for profile in (imagecodecs.cms_profile("srgb"), b"rubbish" * 40, linear):
        assert_shows(decode(saved(Image.fromarray(COLOUR), "PNG", icc_profile=profile)), COLOUR)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("block", [b"no header at all", b"II*\0"])
def test_a_broken_exif_block_costs_nothing(kind, block):
    content = saved(SMOOTH, kind, exif=b"Exif\0\0" + block)
    for pixels in read(content, Image.open(io.BytesIO(content))):
        assert_shows(pixels, decode(saved(SMOOTH, kind)))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_with_an_end_marker_too_soon_is_damaged(mode, options):
    values = np.tile(COLOUR, (4, 4, 1))
    content = saved(Image.fromarray(values).convert(mode), "JPEG", **options)
    for side in (None, 8):
        with pytest.raises(UnreadableError, match="damaged"):
            decode(content[: len(content) // 2] + b"\xff\xd9", side)
    values[48:] = 128
    sound = saved(Image.fromarray(values).convert(mode), "JPEG", **options)
    assert_shows(decode(sound[:-2] + bytes(40) + sound[-2:]), decode(sound))


@pytest.mark.parametrize(
    ("kind", "mode"), [("JPEG", "RGB"), ("JPEG", "L"), ("PNG", "L"), ("PNG", "P"), ("WEBP", "RGB")]
)
def test_ordinary_files_give_pillows_own_pixels(kind, mode):
    content = saved(Image.fromarray(np.tile(COLOUR, (9, 9, 1))).convert(mode), kind)
    image = Image.open(io.BytesIO(content))
    image.draft(None, (20, 20))
    assert_shows(
        decode(content, 16), np.asarray(image.convert("RGB").resize((16, 16), None, None, 3))
    )


def heic(image, **options):
    file = io.BytesIO()
    pillow_heif.from_pillow(image).save(file, quality=95, **options)
    return file.getvalue()


def test_heic_is_upright_and_pillow_gains_no_plugin():
    exif = Image.Exif()
    exif[274] = 6
    turned = heic(SMOOTH.transpose(Image.Transpose.ROTATE_90), exif=exif.tobytes())
    for pixels in read(heic(SMOOTH), turned):
        assert distance(pixels, np.asarray(SMOOTH)) < 4
    assert "HEIF" not in Image.OPEN


def dicom(values, kind="MONOCHROME2", bits=12, packed=None, **elements):
    data, file = pydicom.Dataset(), io.BytesIO()
    data.SOPClassUID = uid.SecondaryCaptureImageStorage
    data.set_pixel_data(values, kind, bits)
    data.update(elements)
    if packed:
        data.file_meta.TransferSyntaxUID = packed[0]
        data.PixelData = pydicom.encaps.encapsulate([packed[1]])
    data.save_as(file, enforce_file_format=True)
    return file.getvalue()


def test_dicom_is_read_by_the_data_sets_range_in_the_modalitys_units():
    stored = 1000 + GREY.astype("u2") * 8
    signed = stored.astype("i2") - 1500
    lossless = imagecodecs.jpeg8_encode(stored, lossless=True, bitspersample=12)
    twos_complement = imagecodecs.jpegls_encode(signed.view("u2") & 4095)
    for pixels in read(
        dicom(stored),
        dicom(4095 - stored, "MONOCHROME1"),
        dicom(np.stack([stored, stored // 2])),
        dicom(signed, RescaleSlope=1, RescaleIntercept=1500),
        dicom(stored // 2, RescaleSlope=2, RescaleIntercept=0),
        dicom(stored, packed=(uid.JPEGLosslessSV1, lossless)),
        dicom(
            signed,
            packed=(uid.JPEGLSLossless, twos_complement),
            RescaleIntercept=1500,
            RescaleSlope=1,
        ),
    ):
        assert_shows(pixels, GREY)
    assert_shows(*read(dicom(COLOUR, "RGB", 8)), COLOUR)
    stored[8:16] = 4000
    (padded,) = read(dicom(stored, PixelPaddingValue=4000))
    assert_shows(padded, np.where(stored == 4000, 0, GREY))


def test_without_an_extra_predict_says_what_to_install(model, monkeypatch, caplog):
    contents = [heic(SMOOTH), dicom(GREY, bits=8)]
    assert image_set(*contents).readable.all()
    for module in ("pillow_heif", "pydicom"):
        monkeypatch.setitem(sys.modules, module, None)
    rows = dn2a.predict(model, [b"rubbish"] * 10 + contents)
    assert {row.label for row in rows} == {"unreadable"}
    assert "pip install pillow-heif" in caplog.text
    assert "pip install pydicom" in caplog.text
