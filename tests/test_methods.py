"""What defines each comparison method."""

import copy
import math

import pytest
import torch
from conftest import pretrain
from lightly.loss import NegativeCosineSimilarity, NTXentLoss
from lightly.models.modules import NNMemoryBankModule
from lightly.models.utils import patchify
from test_losses import assert_same_value_and_gradient
from test_step import make_batch, make_step
from torch.nn.functional import cross_entropy, normalize

from dn2a import DN2AError
from dn2a.augment.style import edges
from dn2a.losses import info_nce, simclr_loss
from dn2a.methods import Method, Output, resolve_settings
from dn2a.neighbors import dual_neighbors
from dn2a.networks.memory import Adversaries, Queue


@pytest.fixture(autouse=True)
def _float32(monkeypatch):
    monkeypatch.setenv("DN2A_PRECISION", "float32")


def method_and_batch(name, **changes):
    step = make_step(name, **changes)
    return step.method, make_batch(step, 0.5)


def assert_trains_as(method, batch, expected):
    weights = [weight for weight in method.parameters() if weight.requires_grad]
    assert_same_value_and_gradient(method(batch).loss, expected, weights)


def test_simclr_v2_matches_lightlys_loss():
    method, batch = method_and_batch("simclr-v2")
    theirs = NTXentLoss(method.settings.temperature)
    assert_trains_as(method, batch, theirs(*method.project(method.views(batch))))


def test_mae_matches_the_squared_error_on_lightlys_patches():
    method, batch = method_and_batch("mae", image_size=32)
    views = method.views(batch)
    torch.manual_seed(1)
    tokens, kept = method.encode(views, 12)
    patches, hidden = patchify(method.encoder.normalise(views), 8), torch.ones(12, 16, dtype=bool)
    patches = patches.unflatten(2, (64, 3)).mT.flatten(2)  # we paint a channel at a time
    spread = (patches.var(dim=2, keepdim=True, correction=0) + 1e-6).sqrt()
    errors = method.head(tokens, kept) - (patches - patches.mean(dim=2, keepdim=True)) / spread
    torch.manual_seed(1)
    assert_trains_as(method, batch, errors[hidden.scatter(1, kept, False)].square().mean())


def test_simclr_v2_has_a_deeper_head_and_harsher_views():
    method, _ = method_and_batch("simclr-v2")
    assert sum(isinstance(layer, torch.nn.Linear) for layer in method.head) == 3
    paper = resolve_settings("paper", {"method": "simclr-v2"})
    assert (paper.temperature, paper.min_crop_area, method.augment.jitter) == (0.1, 0.08, 2)


def test_moco_matches_lightlys_loss_with_a_bank():
    method, batch = method_and_batch("moco")
    first, second = method.views(batch).chunk(2)
    theirs = NTXentLoss(method.settings.temperature, memory_bank_size=method.queue.keys.shape)
    theirs.memory_bank.bank = method.queue.keys.clone()
    keys = method.keys(second)
    assert_trains_as(method, batch, theirs(method.queries(first), keys))
    method.queue.commit()
    torch.testing.assert_close(method.queue.keys[:12], normalize(keys))
    assert len(method.queue.keys) < method.sources.images


def test_the_queue_is_first_in_first_out():
    queue = Queue(5, 2)
    for rows in torch.arange(9).split(3):
        queue.push(torch.randn(3, 2), rows, rows)
    queue.commit()
    assert sorted(queue.rows.tolist()) == [4, 5, 6, 7, 8]


@pytest.mark.parametrize(("name", "keep"), [("moco", 0.9), ("byol", 0.95)])
def test_the_follower_is_a_moving_average(name, keep):
    step = make_step(name, momentum=0.9)  # BYOL's rate is halfway to 1 halfway through
    before = copy.deepcopy(step.method.follower)
    step(make_batch(step, 0.5))
    networks = (before, step.method.online, step.method.follower)
    for old, online, new in zip(*(network.parameters() for network in networks), strict=True):
        torch.testing.assert_close(new, keep * old + (1 - keep) * online)


def test_byol_matches_lightlys_loss():
    method, batch = method_and_batch("byol")
    views = method.views(batch)
    p1, p2 = method.predictor(method.online(views)).chunk(2)
    t1, t2 = method.follower(views).chunk(2)
    theirs = NegativeCosineSimilarity()
    assert_trains_as(method, batch, 4 + 2 * (theirs(p1, t2) + theirs(p2, t1)))


def test_nnclr_matches_lightly_and_searches_before_the_batch_joins():
    method, batch = method_and_batch("nnclr")
    bank = NNMemoryBankModule(size=method.queue.keys.shape)
    bank.bank = method.queue.keys.clone()
    z1, z2 = method.project(method.views(batch))
    theirs = NTXentLoss(method.settings.temperature)
    expected = (theirs(bank(z1), z2) + theirs(bank(z2), z1)) / 2
    assert_trains_as(method, batch, expected)


def test_adcos_negatives_climb_the_true_gradient():
    torch.manual_seed(0)
    adversaries, (queries, keys) = Adversaries(1, 20, 8), normalize(torch.randn(2, 6, 8), dim=2)
    adversaries.vectors *= 1.7

    def loss(vectors):
        return cross_entropy(
            queries @ torch.cat([keys, normalize(vectors[0])]).T / 0.2, torch.arange(6)
        )

    gradient = adversaries.gradient(queries, keys, torch.ones(1, 6), 0.2)
    torch.testing.assert_close(gradient, torch.func.grad(loss)(adversaries.vectors))
    before = loss(adversaries.vectors)
    adversaries.climb(gradient, 1.0)
    assert loss(adversaries.vectors) > before


def test_diul_mixes_the_banks_by_domain_and_keeps_its_branches_apart():
    method, batch = method_and_batch("diul")
    method.side[-1].weight.data.zero_()
    method.side[-1].bias.data = torch.tensor([0.0, 50, 0])
    first, second = method.views(batch).chunk(2)
    bank, temperature = method.adversaries.unit[1], method.settings.temperature
    batch = batch._replace(domains=2 * (torch.arange(12) % 2))  # no key joins the middle bank
    expected = info_nce(method.queries(first), method.keys(second), bank, temperature).mean()
    output = method(batch)
    contrastive = output.loss - output.metrics["domain_loss"]
    torch.testing.assert_close(contrastive, expected, rtol=1e-4, atol=1e-4)
    assert not torch.autograd.grad(contrastive, method.side[-1].bias)[0].any()


def test_brad_sees_edges_and_only_its_own_domains_keys():
    square = torch.zeros(1, 3, 32, 32, dtype=torch.uint8)
    square[..., 8:24, 8:24] = 200
    assert edges(square)[0, 0, 16, [1, 8, 16]].tolist() == [0, 255, 0]
    assert (edges(square).int() - edges(255 - square)).abs().max() <= 1

    method, batch = method_and_batch("brad")
    method.queue.domains.fill_(2)
    method.queue.rows.fill_(2)  # every key is foreign to a query, or of its own image
    output = method(batch._replace(domains=torch.tensor([0, 1, 2, *[0] * 9])))
    torch.testing.assert_close(output.loss, output.metrics["domain_loss"])


def test_mae_never_sees_the_patches_that_it_is_scored_on():
    method, batch = method_and_batch("mae", image_size=32, mask_ratio=0.75)
    views = method.views(batch)
    torch.manual_seed(1)
    tokens, kept = method.encode(views, 12)
    assert kept.shape == (12, 4)
    visible = torch.zeros(12, 16).scatter(1, kept, 1).view(12, 1, 4, 4).bool()
    visible = visible.repeat_interleave(8, dim=2).repeat_interleave(8, dim=3)
    torch.manual_seed(1)
    torch.testing.assert_close(method.encode(views * visible, 12)[0], tokens)
    painted = method.head(tokens, kept)
    losses = [method.output(painted, v, tokens, kept).loss for v in (views, views * ~visible)]
    torch.testing.assert_close(*losses)
    assert method.output(0 * painted, views, tokens, kept).loss.item() == pytest.approx(1, abs=1e-3)


def test_mae_refuses_a_convolutional_backbone():
    with pytest.raises(DN2AError, match="vision transformer"):
        make_step("mae", backbone="resnet18")


def test_dimae_borrows_amplitude_and_uses_the_own_domains_decoder():
    method, batch = method_and_batch("dimae")
    flat = torch.tensor([100, 200, 0], dtype=torch.uint8).view(3, 1, 1, 1).expand(3, 3, 16, 16)
    assert method.restyled(flat, torch.arange(3))[:, 0, 0, 0].tolist() == [100, 155, 45]
    method(batch._replace(domains=torch.arange(12) % 2)).loss.backward()
    assert [bool(decoder.blank.grad.any()) for decoder in method.head] == [True, True, False]


def test_domclp_contrasts_and_clusters_within_each_domain():
    method, batch = method_and_batch("domclp", clusters=2)
    for level, count in enumerate((2, 4, 8)):
        assert method.owners[level][method.assigned[level]].tolist() == [n % 3 for n in range(64)]
        assert (method.owners[level] == 0).sum() == count
        assert method.temperatures[level][method.owners[level] >= 0].mean() == pytest.approx(0.2)
    z1, z2 = method.project(method.views(batch))
    output = method(batch)
    apart = sum(simclr_loss(z1[d::3], z2[d::3], method.settings.temperature) for d in range(3)) / 3
    torch.testing.assert_close(output.loss - sum(output.metrics.values()), apart)


@pytest.mark.parametrize(("k", "top"), [(1, 1), (4, 1), (4, 4)])
def test_the_unchanged_ablation_is_dn2a(k, top):
    outputs = []
    for name in ("ablation", "dn2a"):
        method, batch = method_and_batch(
            name, recipe="paper", backbone="resnet_small", k=k, top=top
        )
        torch.manual_seed(0)
        outputs.append(method(batch))
        assert not method.is_oracle
    assert outputs[0].metrics["cross_loss"] > 0
    assert outputs[0].metrics["neighbor_weight"] == 1
    torch.testing.assert_close(outputs[0].metrics, outputs[1].metrics)


def test_the_ablations_selectors():
    z, labels = (
        torch.randn(12, 8, generator=torch.Generator().manual_seed(0)),
        torch.arange(12) // 3,
    )
    for cross in ("true_label", "in_domain", "plain"):
        method, batch = method_and_batch("ablation", cross=cross)
        chosen = method.select(batch._replace(labels=labels), z)
        assert chosen.found.all()
        assert ((batch.domains[chosen.cross] == batch.domains) == (cross == "in_domain")).all()
        assert method.is_oracle == (cross == "true_label") == (labels[chosen.cross] == labels).all()


@pytest.mark.parametrize("precision", [0, 0.74, 1])
def test_the_oracle_has_the_precision_that_is_set(precision):
    torch.manual_seed(0)
    z, labels, domains = torch.randn(900, 3), torch.arange(900) % 7, torch.arange(900) % 3
    method, batch = method_and_batch("ablation", cross="set_precision", precision=precision)
    cross, _, found = method.select(batch._replace(labels=labels, domains=domains), z)
    assert method.is_oracle
    assert found.equal(dual_neighbors(z, domains, centre=method.settings.centre).found)
    assert (domains[cross] != domains)[found].all()
    right = (labels[cross] == labels)[found].float().mean()
    assert right == pytest.approx(precision, abs=0.06 * (0 < precision < 1))
    assert torch.cosine_similarity(z, z[cross])[found].mean() > 0.9


@pytest.mark.parametrize("negatives", ["true_label", "eliminate"])
def test_removing_false_negatives_lowers_the_loss(negatives):
    (fewer, batch), (plain, _) = (
        method_and_batch("ablation", negatives=n) for n in (negatives, "all")
    )
    assert 0 < fewer(batch._replace(labels=torch.arange(12) % 2)).loss < plain(batch).loss


class Mine(Method):
    def forward(self, batch):
        assert batch.labels is None
        z1, z2 = self.project(self.views(batch))
        return Output(simclr_loss(z1, z2, 0.5), {"mine": z1.new_ones(())}, z1)


def test_a_users_own_method_loads_by_import_path(tree, tmp_path):
    (line,) = pretrain(tree, tmp_path / "run", epochs=1, method="test_methods:Mine").metrics
    assert line["mine"] == 1
    assert line["loss"] < math.log(31)
