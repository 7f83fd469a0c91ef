"""Every protocol, end to end, on miniature trees in the real layouts."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import CLASSES, DOMAINS, TINY, picture, weights
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from test_classifiers import world

import dn2a
from dn2a import DN2AError, Run
from dn2a.benchmark import tables
from dn2a.benchmark.baselines.daml import dir_mixup
from dn2a.benchmark.baselines.on_embeddings import poisson_learning
from dn2a.benchmark.datasets.catalogue import PACS_CLASSES
from dn2a.benchmark.datasets.layouts import PACS_SIZES, read_pacs
from dn2a.benchmark.jobs import Score
from dn2a.benchmark.protocols import domainnet
from dn2a.benchmark.protocols.open_set import h_score, tuned_threshold
from dn2a.data.sampling import draw_each_class


def write(root, pattern, domains, classes, parts):
    """Images at `pattern`, and for each domain and part a list of them."""
    random = np.random.default_rng(0)
    for d, domain in enumerate(domains):
        for part, numbers in parts.items():
            lines = []
            for c, name in enumerate(classes):
                for number in numbers:
                    path = pattern.format(domain, name, number)
                    (root / path).parent.mkdir(parents=True, exist_ok=True)
                    picture(DOMAINS[d % 3], CLASSES[c % 3], random).save(root / path)
                    lines.append(f"{path} {c + 1}\n")
            (root / f"{domain}_{part}.txt").write_text("".join(lines))
    return root


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    parts = {"train_kfold": range(4), "crossval_kfold": [4]}
    return write(
        tmp_path_factory.mktemp("pacs"), "{}/{}/pic_{}.jpg", PACS_SIZES, PACS_CLASSES, parts
    )


def bench(name, data, out, settings=(), **options):
    options = {"recipe": "small", "epochs": 1, **options}
    return dn2a.benchmark(name, data, out, settings=TINY | dict(settings), **options)


def test_pacs_resumes_and_marks_published_figures(pacs, tmp_path, cli):
    assert [
        job["views"]
        for job in bench("pacs", pacs, tmp_path, target="photo", list_jobs=True)["jobs"]
    ] == [0, 160]
    assert not list(tmp_path.iterdir())
    first = bench("pacs", pacs, tmp_path, target="photo")
    images = Run(tmp_path / "runs/dn2a-photo-0").read_images()
    assert ("photo" not in images.data.domains, images.training_count) == (True, 84)
    shutil.rmtree(tmp_path / "runs")
    more = bench("pacs", pacs, tmp_path, target="photo", method=["dn2a", "simclr"])
    assert [folder.name for folder in (tmp_path / "runs").iterdir()] == ["simclr-photo-0"]

    table = more["summary"]["linear, 5% labels"]
    assert table["dn2a"] == first["summary"]["linear, 5% labels"]["dn2a"]
    assert (len(more["summary"]), table["simclr"]["photo"]["repeats"]) == (6, 3)
    assert "DN²A [published, not comparable]" in (tmp_path / "results.md").read_text("utf-8")
    assert r"kNN, 5\% labels" in (tmp_path / "results.tex").read_text("utf-8")
    assert json.loads((tmp_path / "results.json").read_text())["scores"][0]["images"] == 35
    with pytest.raises(DN2AError, match="another benchmark"):
        bench("pacs", pacs, tmp_path, epochs=2)


def test_a_benchmark_resumes_after_a_change_to_a_method_that_it_does_not_run(pacs, tmp_path):
    recipe, out = tmp_path / "my.toml", tmp_path / "out"
    options = {"recipe": recipe, "target": "photo", "method": "simclr"}
    recipe.write_text('base = "small"')
    first = bench("pacs", pacs, out, **options)
    recipe.write_text('base = "small"\n[mae]\nmask_ratio = 0.6')
    assert bench("pacs", pacs, out, **options)["scores"] == first["scores"]
    with pytest.raises(DN2AError, match="another benchmark: mae is"):
        bench("pacs", pacs, out, **options | {"method": "dimae"})


def test_pacs_scores_propagate_on_request(pacs, tmp_path):
    summary = bench("pacs", pacs, tmp_path, target="photo", settings={"protocol.propagate": True})[
        "summary"
    ]
    assert {"kNN, 5% labels", "propagate, 5% labels"} <= summary.keys()


def test_jobs_spread_over_processes(pacs, tmp_path, monkeypatch):
    # The calling process would otherwise do whatever the others left undone.
    monkeypatch.setattr("dn2a.benchmark.runner.work_through", lambda request, jobs: None)
    results = bench("pacs", pacs, tmp_path, target=["photo", "sketch"], devices=2)
    assert list(results["summary"]["kNN, 1% labels"]["dn2a"]) == ["photo", "sketch", "Avg."]
    assert len(list(tmp_path.glob("jobs/*.json"))) == 4


def test_pacs_copies_nested_unlisted_or_incomplete(pacs, tmp_path):
    copy = shutil.copytree(pacs, tmp_path / "PACS/kfold")
    assert (read_pacs(tmp_path).data.splits == "val").sum() == 28
    (copy / "sketch/dog/pic_0.jpg").unlink()
    with pytest.raises(DN2AError, match="sketch/dog/pic_0"):
        read_pacs(tmp_path)
    for file in copy.glob("*.txt"):
        file.unlink()
    assert "seeded 9:1" in read_pacs(tmp_path).notes[0]
    assert "sketch has 34 of 3,929" in read_pacs(tmp_path).notes[1]


def test_means_spreads_and_the_overall_column():
    cells = [("a", "0", 10, 1), ("b", "0", 50, 3), ("a", "1", 30, 1), ("b", "1", 50, 3)]
    row = tables.summarise([Score("m", "r", *cell) for cell in cells], overall=True)["m"]["r"]
    assert {column: cell["mean"] for column, cell in row.items()} == {
        "a": 20,
        "b": 50,
        "Avg.": 35,
        "Overall": 42.5,
    }
    assert row["Avg."]["std"] == 7.07


def test_domainnet_and_its_category_shift(tmp_path):
    classes, parts = [*domainnet.CLASSES, "van", "yoga", "zebra"], {"train": range(2), "test": [2]}
    data = write(tmp_path / "data", "{0}/{1}/{0}_{2}.jpg", domainnet.DOMAINS, classes, parts)
    row = bench("domainnet", data, tmp_path / "all")["summary"]["kNN, 1% labels"]["dn2a"]
    assert list(row) == [*domainnet.DOMAINS, "Avg.", "Overall"]
    seen = Run(tmp_path / "all/runs/dn2a-painting+real+sketch-0").read_images().data
    assert (set(seen.domains), set(seen.labels)) == (
        set(domainnet.DOMAINS[:3]),
        set(domainnet.CLASSES),
    )

    settings = {"protocol.classes": 2, "protocol.epochs": 1}
    options = {"method": ["random", "dn2a", "epoch-sweep"], "target": "real"}
    shifted = bench("domainnet-category-shift", data, tmp_path / "shift", settings, **options)
    assert list(shifted["summary"]["fine-tuned"]) == ["random weights", "dn2a", "dn2a, 1 epochs"]
    (folder,) = (tmp_path / "shift/runs").iterdir()
    assert set(Run(folder).read_images().data.labels) < {"van", "yoga", "zebra"}
    with pytest.raises(DN2AError, match="100 classes"):
        bench("domainnet-category-shift", data, tmp_path / "sweep", method="class-sweep")


def test_open_set(pacs, tmp_path):
    results = bench(
        "open-set", pacs, tmp_path, {"protocol.steps": 2}, target="photo", method=["random", "dn2a"]
    )
    assert list(results["summary"]) == [
        "accuracy",
        "H-score",
        "known images rejected",
        "unknown images rejected",
        "H-score, threshold tuned on the sources",
        "H-score, threshold chosen on the target (oracle)",
    ]
    seen = Run(tmp_path / "runs/dn2a-photo-0").read_images().data
    assert seen[seen.domains == "sketch"].classes == ["elephant", "giraffe", "house"]
    assert "person" not in seen.classes


def test_the_h_score_counts_a_rejection_as_an_error():
    probabilities = torch.tensor([[0.9, 0.1], [0.4, 0.6], [0.55, 0.45], [0.5, 0.5]])
    assert h_score(probabilities, torch.tensor([0, 1, -1, -1]), torch.tensor(0.7)) == pytest.approx(
        2 / 3
    )


def test_the_tuned_threshold_parts_the_mistakes_from_the_rest():
    sureness = torch.tensor([0.55, 0.6, 0.65, 0.8, 0.9])
    probabilities = torch.stack([sureness, 1 - sureness], dim=1)
    assert 0.65 < tuned_threshold(probabilities, torch.tensor([1, 1, 1, 0, 0])) <= 0.8
    assert tuned_threshold(probabilities, torch.zeros(5)) == sureness[0]


def test_dir_mixup_with_all_weight_on_one_source_is_its_cross_entropy():
    logits, labels = torch.randn(3, 5, 4), torch.randint(4, (3, 5))
    loss = dir_mixup(torch.nn.Identity(), logits, labels, torch.tensor([1e-6, 1e6, 1e-6]))
    torch.testing.assert_close(loss, torch.nn.functional.cross_entropy(logits[1], labels[1]))


def test_few_shot_on_office_31s_layout(tmp_path):
    parts = {"all": range(12), "labeled_1": [0], "labeled_3": range(3)}
    data = write(
        tmp_path / "data", "{}/images/{}/frame_{}.jpg", ["amazon", "dslr", "webcam"], CLASSES, parts
    )
    assert len(bench("few-shot", data, tmp_path / "out", list_jobs=True)["jobs"]) == 6 * 5
    settings = {"protocol.epochs": 4, "protocol.finetune_epochs": 2}
    results = bench("few-shot", data, tmp_path / "out", settings, target="amazon:dslr")
    table = results["summary"]["3-shot"]
    assert list(table) == ["source-only", "cds", "pcs-basic", "pcs", "dn2a"]
    assert table["pcs"]["amazon:dslr"]["mean"] > 60
    assert results["notes"][0].startswith("Adaptation")


def test_ablations_share_runs_and_warm_ups_without_changing_the_weights(pacs, tmp_path):
    options = {"target": "photo", "method": ["table-4", "table-5", "figure-2b"], "epochs": 2}
    results = bench("ablation", pacs, tmp_path / "out", **options)
    used = json.loads(next(tmp_path.glob("out/runs/*/settings.json")).read_text())
    assert (used["graph_weight"], used["outlines"]) == (0, False)
    assert "true labels (oracle)" in results["summary"]["table-5: kNN, 5% labels"]
    assert "figure-2b: c_s x 100" in results["summary"]
    runs = [Run(file.parent) for file in (tmp_path / "out/runs").glob("*/settings.json")]
    assert (len(runs), len(list((tmp_path / "out/runs").glob("warm-up*")))) == (7, 2)
    (shared,) = (r for r in runs if r.settings["cross"] == "plain")
    sources = read_pacs(pacs).data.sources(["photo"])
    assert weights(
        dn2a.pretrain(sources, tmp_path / "alone", recipe="paper", settings=shared.settings)
    ) == weights(shared)


def test_ablations_run_on_any_domains_and_report_the_searches(tree, tmp_path):
    results = bench("ablation", tree, tmp_path, target="sand", method=["figure-5a"], epochs=2)
    (run,) = (Run(file.parent) for file in tmp_path.glob("runs/*/settings.json"))
    shown = results["summary"]["figure-5a: neighbours of the right class"]
    for row, monitor in (("double lock", "neighbor"), ("plain cross-domain", "plain")):
        expected = 100 * run.metrics[-1][f"{monitor}_precision"]
        assert shown[row]["sand"]["mean"] == round(expected, 2)


def test_few_labels_gives_what_fit_and_scikit_learn_give(pacs, run, tmp_path):
    settings = {"encoder": str(run.folder)}
    results = dn2a.benchmark("few-labels", pacs, tmp_path, target="photo", settings=settings)
    scores = results.to_pandas().set_index(["measure", "row", "repeat"])["value"]
    data = read_pacs(pacs).data
    sources, tests = data.sources(["photo"]), data[data.domains == "photo"]
    sources = sources[sources.splits == "train"]
    for draw in range(3):
        model = dn2a.fit(
            sources, encoder=run, classifier="propagate", label_fraction=0.01, seed=draw
        )
        expected = dn2a.evaluate(model, tests)["accuracy"]
        assert scores["1% labels, every source", "propagate", f"0/{draw}"] == round(expected, 2)
    x, unseen = (normalize(dn2a.embed(run, own).embeddings) for own in (sources, tests))
    peer = LogisticRegression(class_weight="balanced").fit(x, sources.labels)
    expected = 100 * peer.score(unseen, tests.labels)
    assert scores["all labels", "logistic regression, unit length", "0/0"] == round(expected, 2)


def test_real_domains_gives_what_fit_gives_and_resumes(own_tree, tmp_path, monkeypatch):
    monkeypatch.setattr("dn2a.classify.tuning._is_worse", lambda *_: False)
    monkeypatch.setattr("dn2a.classify.auto._FAIR", 2)
    shutil.rmtree(own_tree / "sand/dots")
    (tmp_path / "notes").mkdir()
    shared = {"pretrained": False, "image_size": 32, "tuning_steps": 4}

    def run(labels, **options):
        settings = {"encoder": "test_vit", "protocol.labels": labels, "protocol.draws": 1, **shared}
        return dn2a.benchmark(
            "real-domains", tmp_path, tmp_path / ".out", settings=settings, **options
        )

    table = run(3, target="data/sand")["summary"]["data, 3 labels a class"]
    assert list(table) == [
        *("auto", "auto-labels-only", "propagate", "regression"),
        *("label-spreading", "poisson", "fine-tuning"),
    ]
    data = dn2a.read_data(own_tree)
    sources, tests = data.sources(["sand"]), data[data.domains == "sand"]
    shown = draw_each_class(sources.labels, 3, np.random.default_rng(0))
    sources = replace(sources, labels=sources.showing(shown))
    for row, own in (("auto", sources), ("auto-labels-only", sources[shown])):
        model = dn2a.fit(own, encoder="test_vit", settings=shared)
        expected = dn2a.evaluate(model, tests)["balanced_accuracy"]
        assert table[row]["sand"]["mean"] == pytest.approx(expected, abs=0.01)

    jobs = run("3,5", method="regression", list_jobs=True)["jobs"]
    assert [job["name"] for job in jobs if job["done"]] == ["data-sand-3-0-regression"]
    summary = run("3,5", method="regression")["summary"]
    by_domain = [summary["data, 5 labels a class"]["regression"][name]["mean"] for name in DOMAINS]
    mean = summary["5 labels a class"]["regression"]["data"]["mean"]
    assert mean == pytest.approx(np.mean(by_domain), abs=0.02)


def test_poisson_learning_labels_clear_clusters():
    x, y, _ = world(600, domains=1, noise=0.15)
    guesses = poisson_learning(x[:400], np.where(np.arange(400) < 10, y[:400], -1), x[400:])
    assert (guesses == y[400:]).mean() > 0.95


def test_a_setting_that_no_chosen_method_uses_is_refused(pacs, tmp_path):
    options = {"settings": {"temperature": 0.1}, "list_jobs": True, "target": "photo"}
    assert len(bench("pacs", pacs, tmp_path, method=["byol", "simclr"], **options)["jobs"]) == 3
    with pytest.raises(DN2AError, match="temperature is not used by byol"):
        bench("pacs", pacs, tmp_path, method="byol", **options)
