"""Large images are decoded within a budget, and a lack of memory is not blamed on the file."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pictures import COLOUR, GREY, assert_shows, image_set, read, saved, tiff
from PIL import Image, PngImagePlugin

import dn2a
from dn2a import DN2AError
from dn2a.data import memory
from dn2a.data.decoding import decode
from dn2a.data.formats.common import open_with_pillow

PNG = saved(Image.fromarray(COLOUR), "PNG")


def failing(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize("error", [MemoryError(), OSError("out of memory when reading image file")])
def test_running_out_of_memory_stops_predict(model, monkeypatch, error):
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load_prepare", failing(error))
    with pytest.raises(DN2AError, match="out of memory while reading <image 0>"):
        dn2a.predict(model, PNG)


def test_a_codec_that_fails_without_room_has_run_out_of_memory():
    with pytest.raises(MemoryError), memory.decoding_one_image() as claim:
        claim(2**60)
        raise OSError("could not create decoder object")


def test_an_image_is_tried_again_alone():
    failures = [MemoryError()]

    def work(content):
        if failures:
            raise failures.pop()
        return decode(content)

    assert_shows(dict(image_set(PNG).each(work, ""))[0], COLOUR)


@pytest.mark.parametrize(("budget", "most"), [(100, 1), (20 * GREY.size, 2)])
def test_threads_share_the_budget(monkeypatch, budget, most):
    prepare, inside, counts = PngImagePlugin.PngImageFile.load_prepare, set(), []

    def counted(image):
        inside.add(threading.get_ident())
        time.sleep(0.01)
        counts.append(len(inside))
        inside.remove(threading.get_ident())
        prepare(image)

    monkeypatch.setattr(memory.FOR_PIXELS, "total", budget)
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load_prepare", counted)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(decode, [PNG] * 6))
    assert 1 <= max(counts) <= most


@pytest.mark.parametrize("options", [{}, {"lossless": True}, {"exif": b"Exif\0\0II*\0"}])
def test_a_webp_claims_its_size_before_it_is_opened(options):
    claims = []
    open_with_pillow(saved(Image.fromarray(COLOUR), "WEBP", **options), claims.append)
    assert claims == [pytest.approx(20 * GREY.size, rel=0.1)]


def test_strips_give_the_same_pixels(monkeypatch):
    rgba = Image.fromarray(np.dstack([COLOUR, GREY]))
    keyed = saved(Image.fromarray(COLOUR).convert("P"), "PNG", transparency=0)
    contents = saved(rgba, "PNG"), keyed, tiff(np.asarray(rgba) * np.uint16(257))
    whole, small = read(*contents), [decode(content, 4) for content in contents]
    monkeypatch.setattr(memory, "STRIP_PIXELS", 5 * rgba.width)
    np.testing.assert_array_equal(read(*contents), whole)
    np.testing.assert_array_equal([decode(content, 4) for content in contents], small)
