"""What `fit` says of its classifier, against the truth in generated worlds."""

import numpy as np
import pytest
import torch
from test_classifiers import CLASSES, accuracy, examples_of, world

import dn2a
from dn2a.classify import validation
from dn2a.classify.fitting import fit_and_check
from dn2a.classify.suspects import suspects
from dn2a.settings import FitSettings


def checked(x, labels, domains, classes=CLASSES, classifier="propagate"):
    examples = examples_of(x, labels, domains, classes)
    return fit_and_check(examples, FitSettings(classifier=classifier), list("abcd"))


def few(y, count=45):
    return np.where(np.arange(len(y)) < count, y, -1)


def test_the_two_figures_hold_for_more_images_and_for_a_new_domain():
    misses, covered = [], []
    for seed in range(12):
        x, y, d = world(1600, domains=4, noise=0.33, seed=seed)
        own, more = (d < 3) & (np.arange(1600) < 800), (d < 3) & (np.arange(1600) >= 800)
        fitted = checked(x[own], few(y[own]), d[own])
        known, new = (100 * accuracy(fitted.classifier, x[r], y[r]) for r in (more, d == 3))
        misses.append(abs(fitted.estimate["known"] - known))
        covered.append(fitted.estimate["low"] <= new <= fitted.estimate["high"])
    assert np.mean(misses) < 7
    assert np.mean(covered) >= 0.65


@pytest.mark.parametrize("seed", range(6))
def test_a_wrong_label_is_named_and_raises_neither_figure(seed):
    x, y, d = world(600, noise=0.2, seed=seed)
    labels = few(y)
    before = checked(x, labels, d).estimate
    labels[seed] = (labels[seed] + 1) % CLASSES
    after = checked(x, labels, d).estimate
    assert after["known"] <= before["known"]
    assert after["accuracy"] <= before["accuracy"]
    rows, likelier = suspects(examples_of(x, labels, d))
    assert (rows[0], likelier[0]) == (seed, y[seed])


def test_fit_prints_the_doubtful_label(own_tree, run, cli, tmp_path):
    (own_tree / "ink/dots/0.png").rename(own_tree / "ink/down/misplaced.png")
    said = cli("fit", own_tree, "--encoder", run.folder, "--out", tmp_path / "model")[1]
    assert "misplaced.png is labelled down, and looks like dots" in said


@pytest.mark.parametrize(
    ("labels", "domains", "reason"), [(8, 3, "10 labels"), (45, 1, "two source domains")]
)
def test_what_cannot_be_estimated_gets_a_reason(labels, domains, reason):
    x, y, d = world(300, domains)
    estimate = checked(x, few(y, labels), d).estimate
    assert reason in estimate["reason"]
    assert "accuracy" not in estimate


def test_calibration_recovers_a_known_temperature():
    x, _, d = world(4000)
    logits = 6 * torch.randn(4000, CLASSES)
    examples = examples_of(x, torch.multinomial((logits / 3).softmax(dim=1), 1)[:, 0].numpy(), d)
    found = validation.best_temperature(examples, np.arange(4000), logits.numpy())
    assert found == pytest.approx(3, rel=0.07)


@pytest.mark.parametrize("classifier", ["propagate", "linear", "knn"])
def test_confidences_match_the_accuracy_with_200_classes_of_3_labels(classifier):
    random, y = np.random.default_rng(0), np.arange(3000) % 200
    x = random.normal(size=(200, 64))[y] + 1.35 * random.normal(size=(3000, 64))
    fitted = dn2a.DN2AClassifier(classifier).fit(x[:2000], few(y[:2000], 600))
    confidence = fitted.predict_proba(x[2000:]).max(axis=1).mean()
    assert confidence == pytest.approx(fitted.score(x[2000:], y[2000:]), abs=0.1)


def test_unknown_takes_a_twentieth_of_each_source_and_most_of_an_unseen_class():
    x, y, d = world(6000, noise=0.12)
    x[d == 0] += np.random.default_rng(0).normal(0, 0.08, x[d == 0].shape).astype(np.float32)
    own, later = (y < 4) & (np.arange(6000) < 3000), np.arange(6000) >= 3000
    strange = checked(x[own], few(y[own], 24), d[own], 4).classifier.is_strange(x)
    for domain in range(3):
        assert 0.02 < strange[later & (y < 4) & (d == domain)].mean() < 0.1
    assert strange[y == 4].mean() > 0.8
