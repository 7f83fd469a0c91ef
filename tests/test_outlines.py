"""The encoder's outline input, and the graph's prior."""

import numpy as np
import pytest
import torch
from conftest import pretrain, weights
from PIL import Image, ImageDraw
from test_step import make_step

import dn2a
from dn2a import DN2AError
from dn2a.methods import Embedded
from dn2a.networks.encoder import Encoder
from dn2a.networks.outlines import direction_histograms, outlines


def as_batch(pictures):
    return torch.tensor(np.stack(pictures)).permute(0, 3, 1, 2)


def shape(sides, fill, paper, line=None, radius=16):
    picture = Image.new("RGB", (48, 48), paper)
    ImageDraw.Draw(picture).regular_polygon((24, 24, radius), sides, fill=fill, outline=line)
    return picture


@pytest.mark.parametrize("degrees", [0, 20, 45, 90, 155])
def test_a_ramp_gives_its_doubled_angle(degrees):
    angle, (y, x) = np.radians(degrees), np.mgrid[:32, :32] - 16
    ramp = torch.tensor(128 + 3 * (x * np.cos(angle) + y * np.sin(angle))).expand(1, 3, -1, -1)
    expected = 6 / (6 + 60) * np.array([1, np.cos(2 * angle), np.sin(2 * angle)])
    np.testing.assert_allclose(outlines(ramp)[0, :, 16, 16], expected, atol=1e-5)


@pytest.mark.parametrize("size", [16, 21, 50])
def test_outlines_ignore_inversion_and_the_order_of_colours(size):
    images = torch.randint(256, (3, 3, size, size), generator=torch.manual_seed(size)).byte()
    assert outlines(images).shape == images.shape
    torch.testing.assert_close(outlines(255 - images.flip(1)), outlines(images))


def test_an_edge_between_equally_bright_colours_counts_and_a_blank_has_none():
    planes = outlines(as_batch([shape(4, "red", "blue"), shape(4, "red", "red")]))
    assert planes[0, 0].max() > 1
    assert not planes[1].any()


def test_histograms_match_a_drawing_with_the_filled_shape():
    filled, drawn = (
        torch.nn.functional.normalize(direction_histograms(as_batch(pictures)))
        for pictures in (
            [shape(sides, "orange", "navy") for sides in (3, 4, 6)],
            [shape(sides, None, "white", "black") for sides in (3, 4, 6)],
        )
    )
    assert (drawn @ filled.T).argmax(dim=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("skipped", "finds_shapes"), [("", True), ("color", False)])
def test_the_prior_joins_shapes_that_the_features_know_nothing_of(skipped, finds_shapes):
    method = make_step("dn2a", skip_operations=skipped).method
    method._prior = None
    rows = torch.arange(64)
    labels, domains, styles = rows % 2, rows // 32, [("orange", "navy"), (None, "white", "black")]
    pictures = [shape(3 + n % 2, *styles[n // 32], radius=12 + n % 32 / 4) for n in range(64)]
    features = torch.randn(64, 128, generator=torch.manual_seed(0))
    method.before_epoch(0, lambda: Embedded(features, domains, rows, iter([as_batch(pictures)])))
    first, second = method.places.float().chunk(2)
    precision = (labels[(first @ second.T).argmax(dim=1)] == labels[:32]).float().mean()
    assert (precision > 0.9) == finds_shapes


@pytest.mark.parametrize(("skipped", "sees_colour"), [("", False), ("color", True)])
def test_skipping_color_keeps_it_in_the_encoder_and_the_preview(
    tree, tmp_path, skipped, sees_colour
):
    settings = {"skip_operations": skipped}
    encoder = Encoder.load(pretrain(tree, tmp_path / "run", epochs=1, settings=settings).folder)
    red, green = encoder(as_batch([shape(4, fill, "black") for fill in ("red", "lime")]))
    assert torch.allclose(red, green, atol=1e-5) != sees_colour

    sheet = dn2a.preview(tree / "sand", tmp_path / "a.png", recipe="small", settings=settings)
    views = np.asarray(Image.open(sheet))[:, -300:].astype(int)
    assert (np.ptp(views, axis=2).max() > 30) == sees_colour


def test_a_run_cannot_go_on_with_another_input(tree, run, tmp_path):
    settings = {"start_from": str(run.folder)}
    with pytest.raises(DN2AError, match="outlines is true there and false here"):
        pretrain(tree, tmp_path / "a", settings=settings | {"skip_operations": "color"})
    assert weights(pretrain(tree, tmp_path / "b", epochs=1, settings=settings)) != weights(run)
