import json
import math

import pytest
import torch
from PIL import Image

import dn2a
from dn2a import diagnostics
from dn2a.networks.encoder import Encoder

ROWS = torch.arange(24)
DOMAINS, LABELS = ROWS % 2, ROWS // 2 % 3


def views_near(centres, count=10):
    torch.manual_seed(0)
    return centres + 1e-3 * torch.randn(count, *centres.shape)


def in_pairs(partner):
    """Embeddings in which each image's only close image is its partner."""
    return views_near(torch.eye(24)[ROWS.minimum(partner)] + 0.1 * torch.eye(24))


@pytest.mark.parametrize(
    ("partner", "expected"),
    [
        ((ROWS + 12) % 24, (1, 1, 1)),  # the same domain and class
        (ROWS ^ 2, (1, 0, 0)),  # the same domain, another class
        (ROWS ^ 1, (0, 1, None)),  # another domain, the same class
        (torch.where(ROWS < 12, ROWS ^ 1, 12 + (ROWS + 6) % 12), (0.5, 1, 2)),
    ],
)
def test_connectivity_of_constructed_embeddings(partner, expected):
    assert tuple(diagnostics.connectivity(in_pairs(partner), DOMAINS, LABELS).values()) == expected


def test_connectivity_with_siblings_and_without_labels():
    views = in_pairs(ROWS ^ 1)
    assert diagnostics.connectivity(views, DOMAINS, LABELS, siblings=True)["aor_alpha"] == 1
    assert diagnostics.connectivity(views, DOMAINS) == {
        "aor_alpha": 0,
        "aor_beta": None,
        "c_s": None,
    }


@pytest.mark.parametrize("kinds", [1, 4, 24])
def test_views_that_tell_k_kinds_apart_share_log_k(kinds):
    views = views_near(torch.eye(24)[ROWS % kinds])
    assert diagnostics.shared_information(views) == pytest.approx(math.log(kinds), abs=0.01)


def test_grouping_and_precision_of_features_made_of_class_and_domain():
    rows = torch.arange(600)
    domains, labels = rows % 2, rows // 2 % 2
    features = views_near(torch.stack([3 * (2 * domains - 1), 2 * labels - 1], dim=1).float(), 1)[0]
    assert diagnostics.grouping(features, domains) == pytest.approx(0.9, abs=0.01)
    assert diagnostics.grouping(features, labels) == pytest.approx(0.1, abs=0.01)
    expected = {"in_domain": 1, "plain": 1, "double_lock": 1, "chance": 0.5}
    assert diagnostics.neighbor_precision(features, domains, labels) == expected


def test_gradcam_finds_the_bright_corner():
    encoder = Encoder.create("resnet_small", 128, pretrained=False)
    images = (
        (255 * torch.tensor(encoder.spec.mean)).byte()[None, :, None, None].repeat(1, 1, 128, 128)
    )
    images[..., :32, 96:] = 255
    (heat,) = diagnostics.gradcam(encoder, images, lambda features: features.sum(dim=1))
    assert heat[:32, 96:].mean() > 5 * heat[64:, :64].mean()


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("test_vit", 64),
        ("test_convnext", 64),
        ("swin_tiny_patch4_window7_224", 64),
        ("crossvit_tiny_240", 240),
    ],
)
def test_gradcam_reaches_the_patches_of_any_encoder(name, size):
    torch.manual_seed(0)
    images = torch.randint(0, 256, (4, 3, size, size), dtype=torch.uint8)
    maps = diagnostics.gradcam(
        Encoder.create(name, size, pretrained=False), images, lambda f: f[:, 0]
    )
    assert (maps.shape, maps.min() >= 0, maps.max()) == ((4, size, size), True, 1)


def test_diagnose_prints_json_on_the_sources(cli, run):
    numbers = json.loads(cli("diagnose", run.folder, "--json")[1])
    assert numbers["source_images"] == 48
    assert numbers["neighbor_precision"]["plain"] > 0.9
    assert 0 < numbers["connectivity"]["aor_beta"] <= 1


def test_preview_shows_what_skipping_operations_keeps(tmp_path):
    (tmp_path / "data").mkdir()
    Image.new("RGB", (40, 40), (200, 40, 120)).save(tmp_path / "data/stain.png")
    kept = {"operations_per_view": 0, "skip_operations": "color"}
    sheets = [
        dn2a.preview(tmp_path / "data", tmp_path / f"{n}.png", settings=s)
        for n, s in enumerate(({}, kept))
    ]
    all_on, all_off = (len(Image.open(sheet).getcolors(10**6)) for sheet in sheets)
    assert all_on > all_off == 2
