"""One picture gives the same pixels at any depth, and measurements keep their contrast."""

import imagecodecs
import numpy as np
import pytest
from pictures import COLOUR, GREY, assert_shows, image_set, read, saved, tiff
from PIL import Image

import dn2a
from dn2a._util.pixel_rules import PixelRules
from dn2a.reporting.sample import Sample

WIDENED = {
    "png": lambda v: imagecodecs.png_encode(v.astype("u2") * 257),
    "tiff": lambda v: tiff(v.astype("u2") * 257),
    "signed tiff": lambda v: tiff((v.astype(int) * 257 - 32768).astype("i2"), photometric="rgb"),
    "signed 8-bit tiff": lambda v: tiff((v.astype(int) - 128).astype("i1"), photometric="rgb"),
    "float tiff": lambda v: tiff(v / np.float32(255), photometric="rgb"),
    "ppm": lambda v: b"P6 32 24 65535\n" + (v.astype("u2") * 257).astype(">u2").tobytes(),
    "jpeg 2000": lambda v: imagecodecs.jpeg2k_encode(v.astype("u2") * 257, reversible=True),
    "array": lambda v: v.astype("u2") * 257,
    "wide array": lambda v: v.astype("i4") * 257,
    "float array": lambda v: v / 255,
}


@pytest.mark.parametrize("form", WIDENED)
@pytest.mark.parametrize("picture", [96 + COLOUR // 4, COLOUR // 32], ids=["flat", "dark"])
def test_a_widened_picture_is_that_picture_under_any_rules(form, picture):
    for rules in (None, PixelRules(), PixelRules((300, 810), 65535)):
        assert_shows(*read(WIDENED[form](picture), rules=rules), picture)


def test_pictures_of_truly_more_bits_agree_with_their_8_bit_copies():
    shares = np.random.default_rng(0).uniform(0.375, 0.625, COLOUR.shape)
    twelve = (shares * 4095).round().astype("u2")
    forms = [
        imagecodecs.png_encode((shares * 65535).astype("u2")),
        tiff(shares.astype("f4"), photometric="rgb"),
        tiff(twelve, bitspersample=12),
        b"P6 32 24 4095\n" + twelve.astype(">u2").tobytes(),
        b"P3 32 24 4095\n" + " ".join(map(str, twelve.ravel())).encode(),
        imagecodecs.jpeg2k_encode(twelve, reversible=True, bitspersample=12),
        (shares * 65535).astype("u2"),
        shares,
    ]
    plain = (shares * 255).round().astype("u1")
    for fitted_on in ([plain], [plain, *forms], *([form] for form in forms)):
        for pixels in read(plain, *forms, shares * 255, rules=image_set(*fitted_on).pixel_rules):
            assert_shows(pixels, plain, within=1)


@pytest.mark.parametrize(("start", "step"), [(291, 2), (0, 16), (0, 60), (29000, 6)])
def test_a_cameras_values_are_stretched_alike_in_files_and_arrays(start, step):
    values = start + GREY.astype("u2") * step
    rules = image_set(tiff(values)).pixel_rules
    forms = [tiff(values), values, values.astype("f4"), values / 65535, Image.fromarray(values)]
    for pixels in read(*forms, rules=rules):
        assert_shows(pixels, GREY)


def test_stretching_beside_8_bit_images_is_mentioned(caplog):
    assert_shows(read(300 + GREY.astype("u2"), GREY)[0], GREY)
    assert "span 300 to 555" in caplog.text


def test_floats_that_happen_to_stay_below_1_share_their_data_sets_range():
    dim, bright = read(tiff(GREY / 300), tiff(GREY / 3))
    assert_shows(bright, GREY)
    assert_shows(dim, GREY / 100, within=0.51)


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("f4", "-9999"), ("f4", "-3.40282e+38"), ("f8", "nan"), ("i2", "-9999.0"), ("u2", "65535")],
)
def test_nodata_is_black_and_outside_the_range(dtype, nodata):
    values, expected = (200 + GREY.astype(int)).astype(dtype), GREY.copy()
    values[8:16], expected[8:16] = np.finfo("f4").min if "e" in nodata else float(nodata), 0
    tag = {"extratags": [(42113, "s", 0, nodata)]}
    tile, empty = read(tiff(values, **tag), tiff(values[8:16], **tag))
    assert_shows(tile, expected)
    assert not empty.any()


@pytest.mark.parametrize("gains", [(250, 4, 1), (2, 40, 0), (1, 100)])
def test_very_unequal_channels_get_a_range_each(gains):
    values = COLOUR[..., : len(gains)] * np.array(gains, "u2")
    content = tiff(values.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"})
    assert_shows(*read(content), COLOUR * (np.array([*gains, 0][:3]) > 0))


def test_a_mere_colour_cast_is_kept():
    assert_shows(*read(tiff(COLOUR * np.array([4, 2, 1], "u2"))), COLOUR / [1, 2, 4], within=0.5)


def test_a_model_keeps_its_ranges_for_predict_and_report(tmp_path):
    for label, shift in (("dim", 2), ("bright", 0)):
        (tmp_path / "data/a" / label).mkdir(parents=True)
        for number in range(3):
            values = np.roll(COLOUR >> shift, number, 0) * np.array([250, 4, 1], "u2")
            (tmp_path / "data/a" / label / f"{number}.tif").write_bytes(tiff(values))
    options = {"encoder": "resnet_small", "classifier": "linear"}
    settings = {"pretrained": False, "image_size": 16}
    dn2a.fit(tmp_path / "data", tmp_path / "model", settings=settings, **options)
    model = dn2a.load(tmp_path / "model")
    assert model.encoder.spec.intensity == ((0, 63750), (0, 1020), (0, 255))
    dim = tmp_path / "data/a/dim"
    expected = model.embed(saved(Image.fromarray(COLOUR >> 2), "PNG"))[0]
    np.testing.assert_array_equal(model.embed(dim / "0.tif")[0], expected)
    np.testing.assert_array_equal(Sample(model, dim).features[0], expected)
