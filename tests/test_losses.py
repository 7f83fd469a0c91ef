import pytest
import reference
import torch
from lightly.loss import NTXentLoss

from dn2a import DN2ALoss, dual_neighbors
from dn2a.losses import simclr_loss


def embeddings(count=18, seed=0):
    torch.manual_seed(seed)
    return [torch.randn(count, 6, requires_grad=True) for _ in range(2)]


def assert_same_value_and_gradient(ours, theirs, inputs):
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-5)
    gradients = (torch.autograd.grad(loss, inputs) for loss in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("temperature", [0.07, 0.5])
def test_simclr_term_matches_lightly(temperature):
    z = embeddings()
    assert_same_value_and_gradient(simclr_loss(*z, temperature), NTXentLoss(temperature)(*z), z)


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize(
    "additions",
    [
        [],
        ["centre"],
        ["same_domain_negatives"],
        ["mask_neighbor"],
        ["centre", "same_domain_negatives", "mask_neighbor"],
    ],
)
def test_equation_8_matches_the_slow_version(k, additions):
    z, domains = embeddings(seed=k), torch.tensor([0, 1, 2] * 5 + [0, 0, 9])
    flags = dict.fromkeys(additions, True)
    ours = DN2ALoss(0.07, k, **flags)(*z, domains)
    assert_same_value_and_gradient(ours, reference.loss(*z, domains, 0.07, k, **flags), z)


@pytest.mark.parametrize("domains", [torch.zeros(18, dtype=torch.long), torch.arange(18)])
def test_without_neighbours_the_loss_is_simclrs(domains):
    z = embeddings()
    assert not dual_neighbors(z[0], domains).found.any()
    assert_same_value_and_gradient(DN2ALoss()(*z, domains), NTXentLoss(0.07)(*z), z)


def test_weight_zero_switches_the_neighbour_terms_off():
    z, domains = embeddings(), torch.arange(18) % 2
    assert DN2ALoss()(*z, domains) > simclr_loss(*z, 0.07)
    assert DN2ALoss()(*z, domains, torch.tensor(0.0)) == simclr_loss(*z, 0.07)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_low_precision_input_and_autocast_give_the_float32_loss(dtype):
    z, domains = [part.detach().to(dtype) for part in embeddings()], torch.arange(18) % 3
    with torch.autocast("cpu", dtype):
        low = DN2ALoss()(*z, domains)
    assert low == DN2ALoss()(z[0].float(), z[1].float(), domains)
