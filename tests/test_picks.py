"""What `suggest` picks, and the benchmark that measures it."""

import numpy as np
from labelling_page import without_class_folders
from test_classifiers import examples_of, world

import dn2a
from dn2a.classify.what_to_label import most_useful


def test_picks_are_spread_over_domains_and_are_no_copies():
    x, y, d = world(600)
    # 200 copies of one image, some of them in each domain.
    x, d = np.vstack([x, x[[0] * 200] + 1e-3]), np.append(d, np.arange(200) % 3)
    is_copy = (np.arange(800) == 0) | (np.arange(800) >= 600)
    examples = examples_of(x, np.full(800, -1), d)
    picks = most_useful(examples, 30)
    assert is_copy[picks].sum() <= 1 < 7 <= np.bincount(d[picks]).min()
    assert np.bincount(y[picks[picks < 600]]).max() <= 9
    rest = most_useful(examples, 800, seen=np.arange(800) == 700)
    assert sorted(rest) == list(range(1, 600))


def test_with_more_labels_picks_turn_to_the_classes_that_are_confused():
    x, y, d = world(900, noise=0.12)
    x[y == 1] += 0.8 * (x[y == 0].mean(axis=0) - x[y == 1].mean(axis=0))
    picks = most_useful(examples_of(x, np.where(np.arange(900) < 30, y, -1), d), 10)
    assert (y[picks] < 2).sum() >= 8


def test_images_that_were_left_blank_or_skipped_are_not_suggested_again(own_tree, run, tmp_path):
    data, picks, listed = without_class_folders(own_tree), tmp_path / "p.csv", tmp_path / "all.csv"
    first = dn2a.suggest(data, 6, picks, encoder=run)
    assert not set(first) & set(dn2a.suggest(dn2a.read_data(data, labels=picks), 20, encoder=run))
    rows = (f"{path},,{'skipped' * (path == first[0])}\n" for path in dn2a.read_data(data).paths)
    listed.write_text("path,label,dn2a_decision\n" + "".join(rows))
    again = dn2a.suggest(data, 6, encoder=run, labels=listed)
    assert len(again) == 6
    assert first[0] not in again


def test_the_benchmark_scores_each_strategy_on_the_domain_left_out(tree, run, tmp_path):
    rows = ["dn2a", "random", "max-herding", "margin"]
    settings = {"encoder": run.folder, "protocol.draws": 1, "protocol.labels": 8}
    settings = {name: str(value) for name, value in settings.items()}
    target = f"{tree.name}/ink"
    results = dn2a.benchmark("picks", tree, tmp_path, method=rows, target=target, settings=settings)
    scores = {score["row"]: score["value"] for score in results["scores"]}
    assert list(scores) == rows
    assert {score["images"] for score in results["scores"]} == {24}
    assert min(scores["dn2a"], scores["max-herding"]) > 80
