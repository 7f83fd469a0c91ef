"""The `scratch` recipe: its network's cells, clutter, and a run put to every use."""

import json

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from conftest import TINY
from PIL import Image
from test_outlines import as_batch, shape
from test_step import make_step

import dn2a
from dn2a import DN2AError
from dn2a.augment.clutter import cluttered
from dn2a.networks.encoder import Encoder
from dn2a.networks.outlines import cells


def noise(size):
    return torch.randint(256, (3, 3, size, size), generator=torch.manual_seed(size)).byte()


@pytest.fixture(scope="module")
def scratch(tree, tmp_path_factory):
    out = tmp_path_factory.mktemp("scratch") / "run"
    settings = TINY | {"image_size": 24}
    return dn2a.pretrain(tree, out, recipe="scratch", epochs=6, holdout="sand", settings=settings)


@pytest.mark.parametrize("direction", range(8))
def test_stripes_vote_for_their_direction(direction):
    angle, (y, x) = direction * np.pi / 8, np.mgrid[:64, :64]
    stripes = 128 + 100 * np.sin((x * np.cos(angle) + y * np.sin(angle)) / 2)
    found = cells(torch.tensor(stripes).expand(1, 3, -1, -1))
    assert (found[0, :8].argmax(dim=0) == direction).all()


@pytest.mark.parametrize("size", [16, 21, 64, 100])
def test_cells_mirror_with_the_image_and_their_edges_ignore_inversion(size):
    images, mirrored = noise(size), [0, 7, 6, 5, 4, 3, 2, 1, 8, 9, 10]
    found, close = cells(images), {"atol": 1e-3, "rtol": 0}
    assert found.shape == (3, 11, 16, 16)
    torch.testing.assert_close(cells(images.flip(3)), found.flip(3)[:, mirrored], **close)
    torch.testing.assert_close(cells(255 - images)[:, :8], found[:, :8], **close)
    torch.testing.assert_close(cells(images[:1]), found[:1], **close)


def test_a_cells_brightness_is_pillows_bilinear_shrinking():
    images = noise(64)[:, :1].expand(-1, 3, -1, -1)
    expected = Image.fromarray(images[0, 0].float().numpy()).resize((16, 16), Image.BILINEAR)
    found = cells(images)[0]
    np.testing.assert_allclose(64 * (found[8] + 3), expected, atol=1e-3)
    assert not found[9:].any()


def test_a_blank_image_has_no_edges():
    assert cells(as_batch([shape(4, "red", "red")]))[0, :8].abs().max() < 1e-4


@pytest.mark.parametrize(("skipped", "share"), [("", 0.5), ("color", 0)])
def test_half_the_training_views_lose_their_colour_unless_it_matters(skipped, share):
    encoder, seen = make_step("dn2a", recipe="scratch", skip_operations=skipped).method.encoder, []
    encoder.backbone.layers.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    for training in (True, False):
        encoder.train(training)(noise(16).repeat(100, 1, 1, 1))
    in_training, in_use = (1 - planes[:, 8:].flatten(1).any(1).float().mean() for planes in seen)
    assert (in_training, in_use) == (pytest.approx(share, abs=0.1), 0)
    torch.testing.assert_close(*(planes[:, :8] for planes in seen))


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_clutter_reaches_its_share_of_the_views_and_stays_the_weaker_image(share):
    torch.manual_seed(0)
    views = (200 * (torch.arange(1000) % 2)).byte()[:, None, None, None].expand(-1, 3, 4, 4)
    change = (cluttered(views, share).int() - views).abs().flatten(1).amax(1)
    assert (change > 0).float().mean() == pytest.approx(share, abs=0.04)
    assert change.max() < 100


def test_the_preview_shows_the_clutter(tree, tmp_path):
    sheets = [
        dn2a.preview(tree, tmp_path / f"{share}.png", recipe="scratch", settings={"clutter": share})
        for share in (0, 1)
    ]
    plain, blended = (np.asarray(Image.open(sheet))[:, -300:].astype(int) for sheet in sheets)
    assert np.abs(plain - blended).mean() > 5


def test_the_network_refuses_outlines_of_outlines(tree, tmp_path):
    with pytest.raises(DN2AError, match="outlines=false"):
        dn2a.pretrain(tree, tmp_path / "a", recipe="small", settings={"backbone": "outline_net"})


@pytest.mark.parametrize("classifier", ["auto", "knn", "finetune"])
def test_a_run_classifies_an_unseen_domain_also_when_exported(
    tree, scratch, classifier, tmp_path, monkeypatch
):
    monkeypatch.setenv("DN2A_PRECISION", "float32")
    model = dn2a.fit(tree, encoder=scratch, holdout="sand", classifier=classifier)
    assert dn2a.evaluate(model, tree, domain="sand")["accuracy"] > 90
    session = onnxruntime.InferenceSession(dn2a.export(model, tmp_path / "model.onnx"))
    files = sorted(tree.glob("sand/*/0.png"))
    pixels = np.stack([Image.open(file) for file in files])
    (exported,) = session.run(None, {session.get_inputs()[0].name: pixels})
    np.testing.assert_allclose(exported, model.predict_proba(files), atol=0.02)


def test_a_run_reports_and_opens_in_timm(tree, scratch, tmp_path):
    assert "Epoch 6, by class" in dn2a.report(scratch, tmp_path / "r.html").read_text("utf-8")
    network = timm.create_model(
        **json.loads((scratch.folder / "encoder.json").read_text())["timm"],
        checkpoint_path=scratch.folder / "encoder.safetensors",
    )
    images = noise(24)
    torch.testing.assert_close(network.eval()(cells(images)), Encoder.load(scratch.folder)(images))
