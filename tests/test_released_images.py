"""Runs and models of format 1 read images as version 0.1.0 did, faults included."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from conftest import pretrain
from pictures import COLOUR, GREY, saved, tiff
from PIL import Image

import dn2a
from dn2a.data.decoding import decode
from dn2a.networks.encoder import EncoderSpec


@pytest.fixture(autouse=True)
def _released(tmp_path, monkeypatch):
    zipfile.ZipFile(Path(__file__).with_name("released") / "format-1.zip").extractall(tmp_path)
    monkeypatch.chdir(tmp_path)


def as_then():
    """Files, each with the pixels that 0.1.0 gave for it under a range of 0 to 510."""
    jpeg = saved(Image.fromarray(np.tile(COLOUR, (2, 1, 1))), "JPEG")
    half = jpeg[: len(jpeg) * 2 // 3] + b"\xff\xd9"
    profile = imagecodecs.cms_profile("adobergb")
    tagged = saved(Image.fromarray(COLOUR), "PNG", icc_profile=profile)
    doubled = GREY * np.uint16(2)
    return [
        (tagged, COLOUR),
        (Image.open(io.BytesIO(tagged)), COLOUR),
        (half, np.asarray(Image.open(io.BytesIO(half)))),
        (tiff(COLOUR.transpose(2, 0, 1), photometric="minisblack"), GREY),
        (tiff(np.dstack([COLOUR, 0 * GREY])), np.full_like(GREY, 255)),
        (tiff(doubled, extratags=[(42113, "s", 0, "510")]), GREY),
        (tiff(doubled.astype("f4"), photometric="miniswhite"), GREY),
        (tiff((GREY > 99) * np.uint16(2570)), (GREY > 99) * np.uint8(255)),
    ]


def test_a_model_reads_as_it_did_also_after_saving_it_again():
    spec = json.loads(Path("run/encoder.json").read_text())
    Path("run/encoder.json").write_text(json.dumps(spec | {"intensity": [0, 510]}))
    dn2a.fit("images", "refitted", encoder="run", classifier="linear")
    dn2a.load("linear").save("again")
    images, pixels = map(list, zip(*as_then(), strict=True))
    for name, count in (("refitted", len(images)), ("linear", 5), ("again", 5)):
        model = dn2a.load(name)
        np.testing.assert_array_equal(model.embed(images[:count]), model.embed(pixels[:count]))


def test_what_was_unreadable_is_read_by_a_model_but_stays_out_of_a_resumed_run():
    broken = saved(Image.fromarray(COLOUR), "PNG", exif=b"Exif\0\0no header at all")
    model = dn2a.load("linear")
    np.testing.assert_array_equal(model.embed(broken), model.embed(COLOUR))
    Path("images/ink/dots/exif.png").write_bytes(broken)
    store = Path(shutil.move("unfinished/store.uint8", "old.uint8")).read_bytes()
    options = {"holdout": "sand", "settings": {"projection_size": 8}}
    run = pretrain("images", "unfinished", epochs=6, **options)
    rules, paths = EncoderSpec.load(run.folder).pixel_rules, run.read_images().data.paths
    assert rules.version == 1
    pixels = np.stack([decode(Path(path).read_bytes(), 24, rules) for path in paths])
    assert pixels.transpose(0, 3, 1, 2).tobytes() == store


def test_a_new_model_has_the_new_rules(model):
    assert dn2a.load(model).encoder.spec.pixel_rules.version == 2
