import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from pictures import distance, image_set, saved, tiff
from PIL import Image

import dn2a
from dn2a import DN2AError
from dn2a._util.pixel_rules import PixelRules
from dn2a.data.decoding import decode, examine
from dn2a.data.unreadable import UnreadableError

BLOCKS = np.array([[[250, 0, 0], [0, 250, 0], [0, 0, 250]], [[0, 0, 0], [250] * 3, [250, 250, 0]]])
UPRIGHT = BLOCKS.repeat(16, axis=0).repeat(16, axis=1).astype(np.uint8)
# How a camera stores the upright picture under each tag, from the EXIF standard's table.
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT, 1),
    7: UPRIGHT[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(UPRIGHT, -1),
}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "16-bit TIFF"])
@pytest.mark.parametrize("tag", STORED)
def test_every_orientation_comes_out_upright(kind, tag):
    exif = Image.Exif()
    exif[274] = tag
    if kind == "16-bit TIFF":
        content = tiff(STORED[tag].astype(np.uint16) * 257, extratags=[(274, "H", 1, tag)])
    else:
        content = saved(Image.fromarray(STORED[tag].copy()), kind, exif=exif)
    assert distance(decode(content), UPRIGHT) < 8
    assert distance(decode(content, 24), decode(saved(Image.fromarray(UPRIGHT), "PNG"), 24)) < 8


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("P", "GIF"), ("P", "TIFF"), ("RGB", "BMP")],
)
def test_colour_modes(mode, kind):
    image = Image.fromarray(UPRIGHT).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert distance(decode(saved(image, kind)), UPRIGHT) < 3


@pytest.mark.parametrize(
    ("mode", "kind"), [("L", "JPEG"), ("1", "PNG"), ("1", "TIFF"), ("LA", "TIFF")]
)
def test_grey_gives_three_equal_channels(mode, kind):
    grey = 255 * (UPRIGHT[..., :1] > 0).astype(np.uint8)
    assert (
        distance(
            decode(saved(Image.fromarray(grey[..., 0]).convert(mode), kind)), grey.repeat(3, 2)
        )
        < 1
    )


def test_transparency_lies_on_white():
    rgba = np.array([[[0, 0, 0, 0], [0, 0, 0, 255], [255, 0, 0, 128]]], np.uint8)
    expected = np.array([[[255, 255, 255], [0, 0, 0], [255, 127, 127]]])
    image, deep = Image.fromarray(rgba), rgba.astype(np.uint16) * 257
    contents = [saved(image, "PNG"), saved(image, "TIFF"), saved(image, "WEBP", lossless=True)]
    for content in [
        *contents,
        imagecodecs.png_encode(deep),
        tiff(deep, extrasamples=["unassalpha"]),
    ]:
        assert distance(decode(content, rules=PixelRules((0, 65535))), expected) < 0.5
    for mode, kind in (("L", "PNG"), ("P", "PNG"), ("P", "GIF")):
        keyed = Image.fromarray(np.array([[0, 9]], np.uint8)).convert(mode)
        assert decode(saved(keyed, kind, transparency=0))[0, :, 0].tolist() == [255, 9]


RAMP = np.linspace(300, 810, 256).reshape(16, 16)
RGB_RAMP = RAMP[..., None].repeat(3, axis=2)
DEEP = {
    "grey png": imagecodecs.png_encode(RAMP.astype(np.uint16)),
    "rgb png": imagecodecs.png_encode(RGB_RAMP.astype(np.uint16)),
    "big-endian tiff": tiff(RAMP.astype(np.uint16), byteorder=">"),
    "lzw rgb tiff": tiff(RGB_RAMP.astype(np.uint16), compression="lzw"),
    "planar tiff": tiff(
        RGB_RAMP.transpose(2, 0, 1).astype("i2"), photometric="rgb", planarconfig=2
    ),
    "channel pages": tiff(
        RGB_RAMP.transpose(2, 0, 1).astype("u2"), imagej=True, metadata={"axes": "CYX"}
    ),
    "float tiff": tiff(RAMP.astype(np.float32)),
    "float rgb tiff": tiff(RGB_RAMP, photometric="rgb"),
    "pgm": saved(Image.fromarray(RAMP.astype(np.uint16)), "PPM"),
}


@pytest.mark.parametrize("name", DEEP)
def test_deep_images_keep_their_contrast(name):
    assert image_set(DEEP[name]).pixel_rules.intensity == (300, 810)
    assert distance(decode(DEEP[name], rules=PixelRules((300, 810))), (RGB_RAMP - 300) / 2) < 0.5
    with pytest.raises(UnreadableError, match="contrast"):
        decode(DEEP[name])


def test_one_range_serves_the_data_set_and_is_saved_with_the_model(tmp_path):
    random = np.random.default_rng(0)
    for domain, offset in (("a", 0), ("b", 0), ("held", 30000)):
        for label, level in (("dim", 300), ("bright", 600)):
            (tmp_path / "data" / domain / label).mkdir(parents=True)
            for number in range(4):
                values = random.integers(0, 4, (16, 16)).astype(np.uint16) * 10 + level + offset
                tifffile.imwrite(tmp_path / "data" / domain / label / f"{number}.tif", values)
    settings = {"pretrained": False, "image_size": 16}
    options = {"encoder": "resnet_small", "classifier": "linear", "holdout": "held"}
    dn2a.fit(tmp_path / "data", tmp_path / "model", settings=settings, **options)
    model = dn2a.load(tmp_path / "model")
    assert model.encoder.spec.intensity == (300, 630)
    for label in ("dim", "bright"):  # alone, each would fill 0 to 255 if scaled by itself
        assert model.predict(tmp_path / "data/a" / label / "0.tif")[0].label == label


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_more_than_four_bands_are_refused(dtype):
    values = np.zeros((6, 8, 8), dtype)
    for options in ({"planarconfig": "separate"}, {"imagej": True, "metadata": {"axes": "CYX"}}):
        with pytest.raises(UnreadableError, match="6 bands"):
            decode(tiff(values, **options))


def test_further_pages_get_a_remark():
    first, second = Image.fromarray(UPRIGHT), Image.new("RGB", (48, 32))
    for kind in ("TIFF", "GIF"):
        content = saved(first, kind, save_all=True, append_images=[second])
        assert "first" in examine(content)[1]
        assert distance(decode(content), UPRIGHT) < 1


@pytest.mark.parametrize("size", [(1, 1), (1, 20000), (20000, 2)])
@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_tiny_and_very_long_images(size, kind):
    pixels = decode(saved(Image.new("RGB", size, (10, 100, 200)), kind), 16)
    assert distance(pixels, np.tile([10, 100, 200], (16, 16, 1))) < 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_pillows_own_limit_neither_binds_nor_changes(kind, monkeypatch, recwarn):
    content = saved(Image.fromarray(UPRIGHT), kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert distance(decode(content), UPRIGHT) < 8
    assert (Image.MAX_IMAGE_PIXELS, len(recwarn)) == (100, 0)


@pytest.mark.parametrize("side", [17_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    content = bytearray(saved(Image.new("L", (1, 1)), "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(UnreadableError, match="256,000,000 pixels"):
        examine(bytes(content))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"])
def test_a_file_cut_anywhere_is_unreadable(kind):
    noise = np.random.default_rng(0).integers(0, 256, (40, 40, 3), dtype=np.uint8)
    content = saved(Image.fromarray(noise), kind)
    for share in (0.001, 0.02, 0.3, 0.6, 0.9):
        with pytest.raises(UnreadableError):
            decode(content[: int(share * len(content))], 16)


def test_unreadable_files_are_named_and_left_out(own_tree, model, tmp_path, caplog):
    from conftest import pretrain

    cut, empty = own_tree / "ink/dots/0.png", own_tree / "ink/dots/1.png"
    cut.write_bytes(cut.read_bytes()[:200])
    empty.write_bytes(b"")
    assert dn2a.inspect(own_tree)["unreadable"] == [str(cut), str(empty)]
    for _ in range(2):
        assert len(pretrain(own_tree, tmp_path / "run", epochs=1).read_images().data) == 70
    assert f"{cut} (" in caplog.text
    rows = dn2a.predict(model, own_tree / "ink/dots")
    assert [row.label for row in rows[:3]] == ["unreadable", "unreadable", "dots"]

    for file in own_tree.glob("night/dots/*"):
        file.write_bytes(b"<html>")
    with pytest.raises(DN2AError, match="more than 10%"):
        dn2a.evaluate(model, own_tree)
