from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from torch.nn.functional import normalize

from dn2a import dual_neighbors
from dn2a._util.arrays import unit
from dn2a.classify import graph, linear, probes, propagate, validation
from dn2a.classify.diffusion import Diffusion
from dn2a.classify.examples import Examples
from dn2a.classify.fitting import fitter_for
from dn2a.classify.graph import Graph
from dn2a.classify.linear import regression
from dn2a.classify.what_to_label import most_useful
from dn2a.neighbors import centre_domains
from dn2a.settings import FitSettings

CLASSES, WIDTH = 5, 48


def world(count=1500, domains=3, noise=0.3, seed=0):
    """Unit class centres, a larger shift for each domain, and noise."""
    torch.manual_seed(seed)
    labels, domain = torch.arange(count) % CLASSES, torch.arange(count) // CLASSES % domains
    centres, shifts = normalize(torch.randn(CLASSES, WIDTH)), normalize(torch.randn(domains, WIDTH))
    features = centres[labels] + 1.2 * shifts[domain] + noise * torch.randn(count, WIDTH)
    return features.numpy(), labels.numpy(), domain.numpy()


def examples_of(features, labels, domains, classes=CLASSES, **more):
    return Examples.of(features, domains, **more).with_labels(labels, classes)


def fitted(examples, classifier="propagate", **settings):
    return fitter_for(FitSettings(classifier=classifier, **settings))(examples)


def accuracy(classifier, features, labels):
    return (classifier.predict(features) == labels).mean()


def test_knn_matches_scikit_learn():
    x, y, d = world(400)
    theirs = KNeighborsClassifier(1, metric="cosine").fit(x[:100], y[:100]).predict(x[100:])
    classifier = fitted(examples_of(x[:100], y[:100], d[:100]), classifier="knn")
    assert accuracy(classifier, x[100:], theirs) == 1


@pytest.mark.parametrize("classes", [2, CLASSES])
@pytest.mark.parametrize("solver", ["lbfgs", "sgd"])
def test_linear_probes_separate_classes(solver, classes):
    x, y, d = world(noise=0.15)
    x, y, d = x[y < classes], y[y < classes], d[y < classes]
    classifier = fitted(
        examples_of(x[:150], y[:150], d[:150], classes), classifier="linear", solver=solver
    )
    assert accuracy(classifier, x[150:], y[150:]) > 0.97


@pytest.mark.parametrize("classifier", ["propagate", "linear", "knn"])
def test_validation_images_never_train(classifier):
    x, y, d = world(300)
    held = np.arange(300) >= 200
    ours = fitted(examples_of(x, y, d, validation=held), classifier=classifier)
    without = fitted(examples_of(x[:200], y[:200], d[:200]), classifier=classifier)
    torch.testing.assert_close(ours.arrays, without.arrays)


def test_the_discriminant_matches_scikit_learn_without_shrinkage(monkeypatch):
    monkeypatch.setattr(linear, "_SHRINKAGE", 0)
    x, y, _ = world(500)
    weight = torch.from_numpy(linear.discriminant(x, y, np.ones(500), CLASSES).weight)
    theirs = torch.from_numpy(LinearDiscriminantAnalysis(solver="lsqr").fit(x, y).coef_).float()
    assert torch.cosine_similarity(weight, theirs).min() > 0.9999


def test_diffusion_reaches_the_closed_form_in_any_order():
    x, _, d = world(120)
    random, joined = np.random.default_rng(0), Graph(x, d, np.arange(120)).edges
    usable, seeds = random.random(120) < 0.8, torch.rand(120, 3)
    dense = joined.toarray() * np.outer(usable, usable)
    degrees = dense.sum(axis=1).clip(min=1e-15)
    normalised = dense / np.sqrt(np.outer(degrees, degrees))
    np.testing.assert_array_equal(joined.toarray(), joined.toarray().T)
    expected = np.linalg.solve(np.eye(120) - 0.8 * normalised, 0.2 * seeds.numpy())
    for order in (np.arange(120), random.permutation(120)):
        for own in (seeds, seeds.numpy()):
            diffused = Diffusion(joined, order, usable)(own, 0.8, 80)
            np.testing.assert_allclose(diffused, expected, atol=1e-5)


def edges(built):
    return set(zip(*built.edges.nonzero(), strict=True))


def test_the_graphs_cross_edges_are_the_training_searchs():
    x, _, d = world(700)
    cross, _, found = dual_neighbors(
        torch.tensor(x), torch.tensor(d), graph.LOCK_WIDTH, centre=True
    )
    expected = {(row, int(cross[row])) for row in range(700) if found[row]}
    ours = {(a, b) for a, b in edges(Graph(x, d, np.arange(700))) if d[a] != d[b]}
    assert ours == expected | {(b, a) for a, b in expected}


def test_the_search_in_cells_finds_most_exact_edges(monkeypatch):
    x, _, d = world(4000, noise=0.15)
    exact = edges(Graph(x, d, np.arange(4000)))
    monkeypatch.setattr("dn2a.classify.neighbourhoods._EXACT_UP_TO", 100)
    monkeypatch.setattr("dn2a.classify.neighbourhoods._POOL", 1000)
    assert len(exact & edges(Graph(x, d, np.arange(4000)))) > 0.95 * len(exact)


@pytest.mark.parametrize("present", [[1, 3], [0, 1, 2, 4]])
@pytest.mark.parametrize("strength", [1, 10])
def test_the_regression_is_scikit_learns(present, strength):
    random = np.random.default_rng(0)
    labels = random.choice([-1, *present, present[0], present[0]], 120)
    x = (random.normal(size=(120, 12)) + random.normal(size=(6, 12))[labels] / 2).astype("f4")
    theirs = LogisticRegression(C=strength, class_weight="balanced", tol=1e-8, max_iter=999)
    expected = theirs.fit(x[labels >= 0], labels[labels >= 0]).predict_proba(x)
    ours = regression(x, labels, 5, strength).probabilities(x)
    np.testing.assert_allclose(ours[:, present], expected, atol=0.01)
    assert not np.delete(ours, present, axis=1).any()


def test_threads_do_not_change_the_graph(monkeypatch):
    x, _, d = world(5000)
    built = []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        built.append(Graph(x, d, np.arange(5000)))
        assert built[-1].places.shape == x.shape
    assert edges(built[0]) == edges(built[1])
    np.testing.assert_allclose(built[0].places, built[1].places, atol=1e-4)


def test_a_large_set_is_centred_as_a_small_one(monkeypatch):
    x, _, d = world(300)
    d[0] = 9  # alone in its domain
    expected = centre_domains(x, d)
    monkeypatch.setattr("dn2a.neighbors._ROWS_AT_ONCE", 70)
    for kind in (np.asarray, torch.from_numpy):
        np.testing.assert_allclose(centre_domains(kind(x), kind(d)), expected, atol=1e-6)


def test_many_copies_of_one_image_crowd_out_no_neighbours(monkeypatch):
    x, _, d = world(1000)
    x, d = np.vstack([x, x[[0] * 3000]]), np.append(d, [d[0]] * 3000)
    exact = edges(Graph(x, d, np.arange(4000)))
    monkeypatch.setattr("dn2a.classify.neighbourhoods._EXACT_UP_TO", 1500)
    assert edges(Graph(x, d, np.arange(4000))) == exact


def test_group_mates_and_near_duplicates_do_not_use_up_neighbours():
    x, _, d = map(torch.from_numpy, world(300))
    bursts = x[:2].repeat_interleave(30, dim=0) + 0.01 * torch.randn(60, WIDTH)
    mates = x[2] + 0.15 * torch.randn(30, WIDTH)
    groups = torch.cat([torch.arange(360), torch.full((30,), 2)])
    built = Graph(torch.cat([x, bursts, mates]), torch.cat([d, d[:1].repeat(90)]), groups)
    assert built.node[300:360].tolist() == [0] * 30 + [1] * 30
    assert not any(groups[a] == groups[b] or 300 <= a < 360 for a, b in edges(built))
    assert all(built.edges[[row]].nnz >= graph.IN_DOMAIN_NEIGHBORS for row in (0, 1, 2))


@pytest.mark.parametrize(
    "case", ["every source", "one source", "no domains", "imbalance", "unnamed"]
)
def test_propagation_is_no_worse_than_the_probe_in_an_unseen_domain(case):
    gains = []
    for seed in range(3):
        x, y, d = world(2000, domains=4, noise=0.25, seed=seed)
        rows = np.arange(2000)
        kept = (d < 3) & ~((case == "imbalance") & (y == 0) & (rows > 100))
        shown = (rows < 60) & (d == 0) if case == "one source" else rows < 20
        classes = 3 if case == "unnamed" else CLASSES
        labels = np.where(shown & (y < classes), y, -1)
        examples = examples_of(x[kept], labels[kept], d[kept] * (case != "no domains"), classes)
        tests = x[(d == 3) & (y < classes)], y[(d == 3) & (y < classes)]
        gains.append(
            accuracy(fitted(examples), *tests)
            - accuracy(fitted(examples, classifier="linear"), *tests)
        )
    assert np.mean(gains) > (0.05 if "source" in case else 0)


def balanced_gain(examples, x, y):
    """Of propagation over scikit-learn's class-balanced regression on unit-length features."""
    peer = LogisticRegression(class_weight="balanced").fit(
        unit(examples.labelled[0]), examples.labelled[1]
    )
    ours, theirs = fitted(examples).predict(x), peer.predict(unit(x))
    return balanced_accuracy_score(y, ours) - balanced_accuracy_score(y, theirs)


def test_equal_labels_do_not_make_a_rare_class_common():
    for seed in range(4):
        x, y, d = world(4000, domains=4, noise=0.2, seed=seed)
        rows = np.arange(4000)
        kept = (d < 3) & ((y == 0) | ((y == 1) & (rows < 200)))
        examples = examples_of(x[kept], np.where(rows < 80, y, -1)[kept], d[kept], 2)
        assert balanced_gain(examples, x[(d == 3) & (y < 2)], y[(d == 3) & (y < 2)]) > -0.02


def test_clusters_that_are_not_the_classes_do_not_outvote_the_labels():
    gains = []
    for seed in range(6):
        x, _, d = world(1200, domains=4, noise=0.2, seed=seed)
        random = np.random.default_rng(seed)
        y = random.integers(0, 3, len(x))
        x, source = x + 0.4 * unit(random.normal(size=(3, WIDTH)).astype("f"))[y], d < 3
        examples = examples_of(
            x[source], np.where(np.arange(900) < 36, y[source], -1), d[source], 3
        )
        gains.append(balanced_gain(examples, x[~source], y[~source]))
    assert np.mean(gains) > -0.02


def test_the_regression_across_domains_ignores_a_shift_that_the_labels_happen_to_follow():
    x, y, d = world(900, noise=0.2)
    x, labels = linear.centred(x), np.where((y == d) & (np.arange(900) < 150), y, -1)
    plain, across = (linear.regression_across(own, x, labels, 3, 10) for own in (0 * d, d))
    assert np.allclose(plain.weight, regression(x, labels, 3, 10).weight, atol=1e-2)
    others = (y < 3) & (y != d)
    assert accuracy(plain, x[others], y[others]) < 0.5 < accuracy(across, x[others], y[others])


@pytest.mark.parametrize("classes_a_site", [1, 2])
def test_sites_that_hold_few_classes_keep_their_means(classes_a_site):
    x, y, d = world(2000, domains=4, noise=0.2)
    rows, source = np.arange(2000), d < 3
    sites = d * CLASSES + y // classes_a_site
    examples = examples_of(x[source], np.where(rows < 60, y, -1)[source], sites[source])
    assert balanced_gain(examples, x[~source], y[~source]) > -0.02
    assert propagate.holds_few_classes(examples)
    assert not propagate.holds_few_classes(replace(examples, domains=d[source]))


def test_one_label_a_class_and_nothing_else_is_enough():
    x, y, d = world(CLASSES)
    assert accuracy(fitted(examples_of(x, y, d)), x, y) == 1


def test_validation_never_splits_a_group():
    x, y, d = world(300)
    rows = np.arange(300)
    examples = examples_of(x, y, d, groups=np.where(rows < 100, rows // 10, rows))
    trained = []

    def fit(rest):
        trained.append(rest.training & (rest.labels >= 0))
        return probes.knn(rest)

    judged = validation.leave_labels_out(examples, fit, seed=0)
    assert sorted(judged.rows.tolist()) == list(range(300))
    assert judged.logits.max() < 0.999  # no image met itself
    for used in trained:
        assert not set(examples.groups[used].tolist()) & set(examples.groups[~used].tolist())


def test_choice_covers_the_classes_and_avoids_labelled_ones():
    x, y, d = world(noise=0.15)
    rows = np.arange(len(y))
    for known in (0, 3):
        examples = examples_of(x, np.where(rows < known, y, -1), d)
        assert sorted(y[most_useful(examples, CLASSES - known)]) == list(range(known, CLASSES))
