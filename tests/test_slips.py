"""Labels that would become classes by mistake, and groups that only look shared."""

import itertools
import shutil

import pytest

import dn2a
from dn2a import DN2AError
from dn2a.data.groups import with_own_groups
from dn2a.data.slips import checked_labels
from dn2a.data.table import Row, Table


def labelled(counts):
    labels = [name for name, count in counts.items() for _ in range(count)]
    rows = [Row(f"{n}.png", label=name, where=f"row {n}") for n, name in enumerate(labels)]
    return Table.from_rows(rows)


@pytest.mark.parametrize(
    "slip",
    [
        *("dogs", "dgo", "dogg", "dog.", "dog?", "elefant?", "elephent", "girafe", "giraffes"),
        *("?", "??", "n/a", "N/A", "NA", "#N/A", "#NAME?", "nan", "-", "-1", "unsure"),
        *("sea_lion", "sealion", "**dog**", "cafe", "7", "unknown", "Unreadable"),
    ],
)
def test_a_slip_stops_with_its_row_unless_it_is_meant(slip):
    usual = ["dog", "elephant", "giraffe", "sea lion", "café", "007"]
    table = labelled({slip: 1} | dict.fromkeys(usual, 4))
    with pytest.raises(DN2AError, match=r"\(row 0\).*--keep-class"):
        checked_labels(table)
    assert len(checked_labels(table, [slip]).classes) == 7


@pytest.mark.parametrize(
    "names",
    [
        "class1 class2 class10 class11",
        "cat car cart bat",
        "horse house mouse",
        "type_a type_b type_ab",
        "grade-II grade-III grade-IV",
        "typical atypical",
        "male female",
        "HER2+ HER2- HER2",
        "1 11 1.1 1.10",
        "1 -1",
        "0 -1 -2",
        "猫 犬 か が",
    ],
)
def test_names_that_are_merely_alike_pass_however_rare(names):
    first, *rest = names.split()
    assert len(checked_labels(labelled({first: 20} | dict.fromkeys(rest, 1))).classes) > 1


def test_many_small_classes_pass():
    names = ["spar" + "".join(letters) for letters in itertools.product("abcdef", repeat=3)][:200]
    assert len(checked_labels(labelled(dict.fromkeys([*names, "none", "NA"], 3))).classes) == 202
    assert checked_labels(labelled({"glass": 40, "glasses": 25, "+": 30, "-": 30}))


@pytest.mark.parametrize("counts", [{"dog": 3, "dogs": 2}, {"giraffe": 2, "girafe": 1}])
def test_a_slip_is_found_among_very_few_labels(counts):
    with pytest.raises(DN2AError, match="resembles"):
        checked_labels(labelled(counts))


def test_one_domains_plural_is_a_slip():
    rows = [Row("1.png", "a", "dog"), Row("2.png", "b", "dogs")]
    with pytest.raises(DN2AError, match="resembles"):
        checked_labels(Table.from_rows(rows))


def test_a_class_that_is_only_in_val_is_named(caplog):
    checked_labels(Table.from_rows([Row("1", label="a"), Row("2", label="b", split="val")]))
    assert "'b' is only in the val split (2)" in caplog.text


def test_fit_prints_the_classes_and_keeps_them_apart_from_our_answers(cli, own_tree, run, tmp_path):
    for folder in own_tree.glob("*/dots"):
        folder.rename(folder.with_name("unknown"))
    command = "fit", own_tree, "--encoder", run.folder, "--out", tmp_path / "model"
    assert "--keep-class" in cli(*command)[2]
    out = cli(*command, "--keep-class", "unknown")[1]
    assert "across (24), down (24), unknown (class) (24)" in out
    assert dn2a.evaluate(tmp_path / "model", own_tree)["classes"]["unknown (class)"] > 80


def test_an_older_models_class_gives_way_only_where_the_answers_would_clash(tree, model):
    loaded, image = dn2a.load(model), tree / "ink/dots/0.png"
    loaded.info["classes"] = ["across", "unreadable", "down"]
    assert loaded.predict(image)[0].label == "unreadable"
    assert [row.label for row in loaded.predict([image, b"junk"])] == [
        "unreadable (class)",
        "unreadable",
    ]


def test_evaluate_matches_a_number_however_it_is_spelled(tree, model, tmp_path):
    loaded = dn2a.load(model)
    loaded.info["classes"] = ["0.0", "1.0", "2.0"]
    shutil.copytree(tree / "ink/dots", tmp_path / "ink/1")
    assert dn2a.evaluate(loaded, tmp_path)["accuracy"] > 80


@pytest.mark.parametrize(
    ("prefix", "shift", "groups"), [("", 0, 8), ("slide-", 0, 4), ("patient-", 1, 8)]
)
def test_groups_that_start_again_are_not_merged(prefix, shift, groups):
    rows = [
        Row(
            f"{domain}{group}{n}",
            str(domain),
            "ab"[(group + domain * shift) % 2],
            prefix + str(group),
        )
        for domain, group, n in itertools.product(range(2), range(1, 5), range(2))
    ]
    assert len(set(with_own_groups(Table.from_rows(rows)).groups)) == groups
