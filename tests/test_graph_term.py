"""Training on the whole data set's graph, and the settings that keep pretrained weights whole."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import TINY, pretrain, weights
from PIL import Image, ImageDraw
from safetensors.torch import load_file
from test_classifiers import world
from test_step import make_batch, make_step

import dn2a
from dn2a import DN2AError, StrongAugment
from dn2a.losses import graph_loss
from dn2a.methods import Embedded, graph_places
from dn2a.methods.graph_places import condensed, places
from dn2a.neighbors import Search, centre_domains
from dn2a.networks.encoder import Encoder


def slow_graph_loss(features, where, domains, temperature):
    count, centred, total = len(where), features - features.mean(dim=0), 0
    for view in range(2 * count):
        image = view % count
        others = [other for other in range(2 * count) if other % count != image]
        logits = torch.cosine_similarity(centred[view], centred[others]) / temperature
        log_chances = dict(zip(others, logits.log_softmax(dim=0), strict=True))
        parts = []
        for same in (True, False):
            if pool := [o for o in others if bool(domains[o % count] == domains[image]) == same]:
                closeness = torch.cosine_similarity(where[image], where[[o % count for o in pool]])
                shares = (closeness / 0.1).softmax(dim=0)
                parts.append(-sum(s * log_chances[o] for s, o in zip(shares, pool, strict=True)))
        total = total + sum(parts) / len(parts)
    return total / (2 * count)


@pytest.mark.parametrize("domains", [[0, 1, 2, 0, 1, 1, 7], [3] * 7, list(range(7))])
def test_the_term_matches_a_slow_version(domains):
    torch.manual_seed(0)
    features = torch.randn(14, 5, requires_grad=True)
    arguments = features, torch.randn(7, 4), torch.tensor(domains), 0.15
    ours, slow = graph_loss(*arguments), slow_graph_loss(*arguments)
    torch.testing.assert_close(ours, slow)
    torch.testing.assert_close(*(torch.autograd.grad(loss, features) for loss in (ours, slow)))


def test_places_find_the_class_in_another_domain_more_often_than_features():
    features, labels, domains = map(torch.from_numpy, world())

    def precision(z):
        return (labels[Search(z, domains).outside(10).indices] == labels[:, None]).float().mean()

    found = places(condensed(features, domains, 64), domains, torch.arange(len(labels)))
    assert precision(found) > precision(centre_domains(features, domains)) + 0.05


@pytest.mark.parametrize("features", [torch.ones(9, 4), torch.eye(2, 300), torch.zeros(5, 3)])
def test_degenerate_features_have_finite_places(features):
    rows = torch.arange(len(features))
    assert places(condensed(features, rows % 2, 64), rows % 2, rows).isfinite().all()


def test_the_term_starts_with_the_other_neighbour_terms():
    method, off = (make_step("dn2a", graph_weight=w, neighbor_start=0.5) for w in (2, 0))
    for progress, weight in ((0.4, 0), (0.5, 2)):
        with_graph, without = (step.method(make_batch(step, progress)) for step in (method, off))
        added = weight * with_graph.metrics["graph_loss"]
        torch.testing.assert_close(with_graph.loss, without.loss + added)


def test_the_graph_is_built_only_for_epochs_that_use_it():
    method = make_step("dn2a", epochs=10, neighbor_start=0.35, graph_interval=3).method
    features, _, domains = map(torch.from_numpy, world(64))
    embedded, built = Embedded(features.repeat(1, 3)[:, :128], domains, torch.arange(64), []), []
    for epoch in range(10):
        method.before_epoch(epoch, lambda epoch=epoch: built.append(epoch) or embedded)
    assert built == [3, 6, 9]


def test_groups_shape_the_graph_so_a_change_is_not_resumed_over(tree, tmp_path):
    data = dn2a.read_data(tree)
    grouped = replace(data, groups=np.array([str(n // 4) for n in range(len(data))], object))
    assert weights(pretrain(data, tmp_path / "a")) != weights(pretrain(grouped, tmp_path / "b"))
    with pytest.raises(DN2AError, match="the data changed"):
        pretrain(grouped, tmp_path / "a")


def test_edge_views_keep_the_outline_and_drop_the_colour():
    image = Image.new("RGB", (32, 32), "navy")
    ImageDraw.Draw(image).rectangle((8, 8, 23, 23), "orange")
    images = torch.tensor(np.asarray(image)).permute(2, 0, 1).expand(400, -1, -1, -1)
    torch.manual_seed(0)
    views = StrongAugment(32, min_area=1, count=0, edge_share=0.5)(images).int()
    lines = views[(views[:, 0] == views[:, 2]).all(dim=(1, 2)), 0]
    assert len(lines) == pytest.approx(200, abs=30)
    assert (lines[:, 0, 0] == 255).float().mean() == pytest.approx(0.5, abs=0.12)
    assert (lines[:, 0, 0] == lines[:, 16, 16]).all()
    assert ((lines[:, 16, :12] - lines[:, 16, 16:17]).abs().amax(dim=1) > 200).all()


@pytest.mark.parametrize("is_trained", [True, False])
def test_only_trained_weights_and_statistics_are_frozen(tree, run, tmp_path, is_trained):
    start = run.folder / "encoder.safetensors"
    recipe = tmp_path / "frozen.toml"
    recipe.write_text('base = "small"\nfrozen_share = 0.5\nfreeze_batch_norm = true')
    options = {"recipe": recipe, "settings": TINY | ({"weights": str(start)} if is_trained else {})}
    one, two = (
        load_file(dn2a.pretrain(tree, tmp_path / str(n), epochs=n, **options).folder / start.name)
        for n in (1, 2)
    )
    for name in ("stem.conv.weight", "norm.running_mean"):
        assert torch.equal(one[name], two[name]) == is_trained
    assert not torch.equal(one["norm.weight"], two["norm.weight"])


@pytest.mark.parametrize(
    ("method", "backbone", "side"),
    [
        ("dn2a", "resnet_small", 28),
        ("dn2a", "vit_small_cpu", 28),
        ("dn2a", "mixer_s16_224", 48),
        ("mae", "vit_small_cpu", 48),
    ],
)
def test_views_are_smaller_unless_the_size_is_fixed(method, backbone, side):
    step = make_step(method, backbone=backbone, image_size=48, view_scale=0.58)
    assert step.method.views(make_batch(step, 0)).shape[2:] == (side, side)
    assert step(make_batch(step, 0)).loss.isfinite()


def test_a_transformer_that_accepts_any_size_is_the_same_at_its_own():
    encoder = Encoder.create("vit_small_cpu", 32, pretrained=False)
    images = torch.randint(256, (2, 3, 32, 32)).byte()
    features, files = encoder(images), encoder.files()
    assert encoder.accept_any_size()
    torch.testing.assert_close(encoder(images), features)
    assert encoder.files() == files


def test_a_large_set_is_condensed_in_parts_to_much_the_same(monkeypatch):
    torch.manual_seed(0)
    domains = torch.arange(6000) // 2000
    features = torch.randn(6000, 4) @ torch.randn(4, 32) + 0.5 * torch.randn(3, 32)[domains]
    whole = graph_places.condensed(features, domains, 4)
    monkeypatch.setattr(graph_places, "_ROWS_AT_ONCE", 2500)
    parts = graph_places.condensed(features, domains, 4)
    assert (whole[:300] @ whole.T - parts[:300] @ parts.T).abs().mean() < 0.05
