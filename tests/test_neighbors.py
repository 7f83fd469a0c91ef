import numpy as np
import pytest
import reference
import torch
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from dn2a import dual_neighbors
from dn2a.neighbors import Search, nearest


def on_circle(*degrees):
    angles = torch.tensor(degrees).deg2rad()
    return torch.stack([angles.cos(), angles.sin()], dim=1)


def as_pairs(result):
    rows = zip(*(part.tolist() for part in result), strict=True)
    return [(cross, cycle) if found else None for cross, cycle, found in rows]


@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize("k", [1, 2, 4, 50])
def test_matches_the_set_based_version(k, centre):
    for seed in range(25):
        torch.manual_seed(seed)
        count = int(torch.randint(2, 24, ()))
        z, domains = torch.randn(count, 5), 7 * torch.randint(-1, 1 + seed % 4, (count,))
        expected = reference.dual_neighbors(z, domains, k, centre)
        assert as_pairs(dual_neighbors(z, domains, k, centre=centre)) == expected


def test_figure_3_left_the_in_domain_neighbour_overrules_the_nearest():
    # Query, its mate {1}; across: the wrong nearest {2}, the right {3}, and the mate's other one.
    z, domains = on_circle(0.0, 20, -25, 30, 50), torch.tensor([0, 0, 1, 1, 1])
    assert Search(z, domains).outside(1).indices[0, 0] == 2
    assert as_pairs(dual_neighbors(z, domains, k=2))[0] == (3, 1)


def test_figure_3_right_the_second_lock_recalls_a_neighbour():
    # The mate's two nearest across share nothing with the query's, so equation 6 decides.
    z, domains = on_circle(0.0, -60, 20, 30, -70, -80), torch.tensor([0, 0, 1, 1, 1, 1])
    assert as_pairs(dual_neighbors(z, domains, k=2))[0] == (3, 1)


def test_the_cycle_neighbour_need_not_be_the_nearest_in_the_domain():
    z, domains = on_circle(0.0, -10, 45, 30), torch.tensor([0, 0, 0, 1])
    assert as_pairs(dual_neighbors(z, domains))[0] == (3, 2)


@pytest.mark.parametrize("domains", [[0, 0, 0, 0], [0, 1, 2, 3], [5]])
def test_nothing_is_found_without_both_pools(domains):
    result = dual_neighbors(torch.randn(len(domains), 3), torch.tensor(domains))
    assert not result.found.any()
    assert result.cross.tolist() == result.cycle.tolist() == list(range(len(domains)))


def test_a_domain_of_one_image_finds_nothing_but_is_found():
    result = dual_neighbors(on_circle(0.0, 10, 20), torch.tensor([0, 0, 1]))
    assert as_pairs(result) == [(2, 1), (2, 0), None]


def test_top_draws_among_the_best_ranked():
    z, domains = on_circle(0.0, 1, 90, 10, 20, 30), torch.tensor([0, 0, 0, 1, 1, 1])
    torch.manual_seed(0)
    drawn = {as_pairs(dual_neighbors(z, domains, k=3, top=2))[0] for _ in range(60)}
    assert drawn == {(3, 1), (3, 2), (4, 1), (4, 2)}


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
def test_the_search_matches_scikit_learn_on_arrays_and_tensors(kind):
    z = normalize(np.random.default_rng(0).normal(size=(1500, 8)))
    distances, expected = NearestNeighbors(n_neighbors=5, metric="cosine").fit(z).kneighbors()
    rows = kind(np.arange(1500))
    found = nearest(kind(z), kind(z), 5, groups=(rows, rows))
    np.testing.assert_array_equal(found.indices, expected)
    np.testing.assert_allclose(found.similarity, 1 - distances)


def test_blocks_of_queries_agree_with_the_whole():
    torch.manual_seed(0)
    z, domains = torch.nn.functional.normalize(torch.randn(60, 8)), torch.arange(60) % 3
    parts = [Search(z, domains, rows).double_lock(3) for rows in torch.arange(60).split(16)]
    for whole, blocks in zip(
        Search(z, domains).double_lock(3), zip(*parts, strict=True), strict=True
    ):
        assert torch.equal(whole, torch.cat(blocks))
