"""`check` and `adapt`: in generated worlds of embeddings, and through the command."""

import json
import shutil

import numpy as np
import pytest
from conftest import CLASSES as NAMES
from PIL import Image
from test_classifiers import CLASSES, accuracy, world
from test_expectations import checked, few

import dn2a
from dn2a import DN2AError
from dn2a.benchmark.baselines.confidence import thresholded_confidence
from dn2a.classify import advice, checking
from dn2a.classify.adaptation import NewDomain
from dn2a.classify.adapted import adapted


def site(seed=0, pull=0.0, noise=0.17):
    """A classifier, and a new domain's images, which are all drawn towards class 0 by `pull`."""
    x, y, d = world(1600, domains=4, noise=noise, seed=seed)
    classifier = checked(x[d < 3], few(y[d < 3]), d[d < 3]).classifier
    towards = x[y == 0].mean(axis=0) - x.mean(axis=0)
    return classifier, x[d == 3] + pull * towards, y[d == 3]


def adapted_to(classifier, x, labels=None):
    labels = np.full(len(x), -1) if labels is None else labels
    return adapted(classifier, x, labels, np.arange(len(x))).classifier


@pytest.mark.parametrize("seed", range(4))
def test_a_collapse_is_seen_without_labels_and_mended(seed):
    classifier, x, y = site(seed, pull=1.6)
    truth, signs = accuracy(classifier, x, y), checking.Signs.of(NewDomain(classifier, x))
    assert truth < 0.6
    assert signs.estimate().low - 0.05 < truth < signs.estimate().high
    assert advice.action_for(signs.estimate(), signs, 0.95, False, 0, len(x)) == "label"
    assert "dn2a check" in advice.warning_for(classifier, x, 0.95, list("abcde"))
    assert accuracy(adapted_to(classifier, x), x, y) > 0.9


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kept", [(80, 80, 80, 80, 80), (80, 80, 0, 0, 0), (80, 8, 8, 8, 8)])
def test_other_class_shares_are_no_fault_and_are_left_alone(seed, kept):
    classifier, everything, truth = site(seed, noise=0.14)
    rows = np.concatenate([np.flatnonzero(truth == c)[:count] for c, count in enumerate(kept)])
    x, y = everything[rows], truth[rows]
    new = adapted_to(classifier, x)
    assert accuracy(new, x, y) >= accuracy(classifier, x, y) - 0.02
    assert accuracy(new, everything, truth) > 0.9  # absent classes are still known


def test_a_few_labels_mend_classes_that_have_changed_places():
    classifier, x, y = site()
    y = np.array([1, 0, 2, 3, 4])[y]
    assert accuracy(adapted_to(classifier, x, few(y, 3 * CLASSES)), x, y) > 0.9


def test_labels_narrow_the_interval_and_biased_picks_do_not_fool_it():
    covered, widths = np.zeros((2, 3, 50))  # with fewer sites, chance decides the coverage
    for seed in range(50):
        classifier, x, y = site(seed, noise=0.4)
        domain, sureness = NewDomain(classifier, x), classifier.probabilities(x).max(axis=1)
        before, right = checking.Signs.of(domain).estimate(), domain.guesses == y
        for picks, order in enumerate((np.arange(400), -sureness, sureness)):
            known = np.isin(np.arange(400), order.argsort()[:40])
            after = checking.with_labels(before, domain, right, known, known, 360)
            covered[picks, seed] = after.low <= right.mean() <= after.high
            widths[picks, seed] = (after.high - after.low) / (before.high - before.low)
    assert (covered.mean(axis=1) >= 0.7).all()
    assert (widths.mean(axis=1) < [0.8, 1.05, 1.05]).all()


def test_atc_gives_the_sources_their_own_accuracy():
    shares = np.random.default_rng(0).dirichlet(np.ones(4), 1000)
    assert thresholded_confidence(shares, shares, 0.7) == pytest.approx(0.7, abs=0.002)


@pytest.fixture
def labels(tree, tmp_path):
    rows = [f"{tree / 'sand' / name / f'{n}.png'},{name}" for name in NAMES for n in range(3)]
    (tmp_path / "new.csv").write_text("\n".join(["path,label", *rows]))
    return tmp_path / "new.csv"


def test_check_reads_no_folder_name_and_with_all_labels_gives_the_truth(tree, model, cli, tmp_path):
    (tmp_path / "flat").mkdir()
    for file in tree.glob("sand/*/*"):
        shutil.copy(file, tmp_path / "flat" / f"{file.parent.name}{file.name}")
    flat, sorted_out = (
        json.loads(cli("check", model, folder, "--json")[1])
        for folder in (tmp_path / "flat", tree / "sand")
    )
    assert flat | {"to_label": []} == sorted_out | {"to_label": []}
    assert flat["low"] < flat["accuracy"] <= flat["high"]
    answers = [row.label for row in dn2a.predict(model, tree / "sand")]
    assert flat["classes"] == {name: answers.count(name) for name in NAMES}
    assert flat["advice"] in cli("check", model, tmp_path / "flat")[1]

    truth = {str(file): file.parent.name for file in tree.glob("sand/*/*")}
    exact = dn2a.check(model, tree / "sand", labels=truth)
    expected = dn2a.evaluate(model, tree, domain="sand")["accuracy"]
    assert [exact[key] for key in ("low", "accuracy", "high")] == pytest.approx([expected] * 3)


def test_images_of_something_else_are_not_passed_in_silence(model, cli, tmp_path):
    random = np.random.default_rng(0)
    for number in range(30):
        blots = random.integers(0, 256, (2, 2, 3), dtype=np.uint8)
        Image.fromarray(blots).resize((24, 24)).save(tmp_path / f"{number}.png")
    assert "unlike any" in cli("predict", model, tmp_path, "--out", tmp_path / "p.csv")[2]
    result = dn2a.check(model, tmp_path)
    assert (result["foreign"], result["action"]) == (True, "label")
    assert f"Label {len(result['to_label'])} " in result["advice"]


def test_adapt_needs_only_the_model_and_leaves_it_as_it_was(own_tree, run, tree, labels, cli):
    old, new = labels.with_name("old"), labels.with_name("new")
    dn2a.fit(own_tree, old, encoder=run, holdout="sand")
    shutil.rmtree(own_tree)
    before = {file: file.read_bytes() for file in old.iterdir()}
    status, said, _ = cli("adapt", old, tree / "sand", "--labels", labels, "--out", new)
    assert (status, said[:36]) == (0, "Adapted to 24 images with 9 labels, ")
    assert dn2a.evaluate(new, tree, domain="sand")["accuracy"] > 90
    assert cli("adapt", old, tree / "sand", "--out", old, "--overwrite")[0] != 0
    assert {file: file.read_bytes() for file in old.iterdir()} == before
    page = dn2a.report(new, labels.with_name("r.html"), data=tree).read_text("utf-8")
    assert "go back to the first model" in page


def test_a_handful_of_images_gives_no_model_and_no_all_clear(tree, model):
    dots = {str(tree / "sand/dots/0.png"): "dots"}
    with pytest.raises(DN2AError, match="at least 20 images, or a label for every class"):
        dn2a.adapt(model, tree / "sand/dots", labels=dots)
    assert "at least 20 images" in dn2a.check(model, list(dots))["advice"]
    each = {str(tree / "sand" / name / "0.png"): name for name in NAMES}
    new = dn2a.adapt(model, list(each), labels=each)
    assert dn2a.evaluate(new, tree, domain="sand")["accuracy"] > 90
    assert "known" not in new.info["estimate"]


def test_predict_adapts_as_adapt_does(tree, model):
    new = dn2a.adapt(model, tree / "sand")
    assert new.predict(tree / "sand") == dn2a.predict(model, tree / "sand", adapt=True)


@pytest.mark.parametrize("verb", [dn2a.check, dn2a.adapt])
def test_a_class_that_the_model_lacks_is_named(tree, model, verb):
    with pytest.raises(DN2AError, match="no class 'dost'"):
        verb(model, tree / "sand", labels={str(tree / "sand/dots/0.png"): "dost"})


def test_a_tuned_model_is_adapted_and_saved_whole(tree, labels, monkeypatch, tmp_path):
    monkeypatch.setattr("dn2a.classify.tuning._is_worse", lambda *_: False)
    monkeypatch.setattr("dn2a.classify.auto._FAIR", 2)
    settings = {"pretrained": False, "image_size": 32, "tuning_steps": 4}
    old = dn2a.fit(tree, encoder="test_vit", holdout="sand", settings=settings)
    new = dn2a.adapt(old, tree / "sand", tmp_path / "a", labels=labels)
    saved = dn2a.load(tmp_path / "a")
    assert saved.encoder.tuned is not None
    assert saved.predict(tree / "sand") == new.predict(tree / "sand") != old.predict(tree / "sand")


def test_the_benchmark_calibrates_on_other_data_sets(tree, run, tmp_path):
    for name in ("first", "second"):
        shutil.copytree(tree, tmp_path / "sets" / name)
    settings = {"encoder": str(run.folder), "protocol.draws": 1, "protocol.labels": 4}
    settings |= {"classifier": "propagate"}
    summary = dn2a.benchmark(
        "new-domain", tmp_path / "sets", tmp_path / "out", settings=settings, target="first"
    )["summary"]
    own, distances = summary["first"], summary["Distance from the true accuracy"]
    truth = own["true, new domain"]
    misses = [
        abs(own["ATC"][name]["mean"] - truth[name]["mean"]) for name in ("ink", "night", "sand")
    ]
    assert distances["ATC"]["first"]["mean"] == pytest.approx(np.mean(misses), abs=0.02)
    assert "check, calibrated on the other data sets" not in distances
    both = dn2a.benchmark("new-domain", tmp_path / "sets", tmp_path / "out", settings=settings)
    assert "check, calibrated on the other data sets" in both["summary"]["Width of the interval"]
