import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import dn2a
from dn2a.cli import app

ROOT = Path(__file__).parents[1]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "dn2a", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--label-fraction" in done.stdout
    assert not re.search(r"\| +(torch|numpy)$", done.stderr, re.MULTILINE)


def test_every_verb_is_a_function():
    for command in app.registered_commands:
        assert callable(getattr(dn2a, command.callback.__name__))


def test_help_opens_with_the_way_to_a_classifier(cli):
    shown = re.findall(r"(?m)^(?:  )?(\w[\w ]*?)(?::$|  )", cli("--help")[1])
    assert shown[1:7] == [
        "From images to a classifier",
        "label",
        "fit",
        "check",
        "adapt",
        "predict",
    ]
    assert shown[shown.index("Research") + 1 :][:3] == ["pretrain", "diagnose", "benchmark"]
    assert {command.callback.__name__ for command in app.registered_commands} <= set(shown)


def test_several_data_arguments_equal_the_folder_that_holds_them(cli, tree, run, tmp_path):
    options = ["--encoder", run.folder, "--classifier", "propagate", "--out"]
    assert cli("fit", tree, *options, tmp_path / "one")[0] == 0
    status, _, notices = cli(
        "fit", *sorted(tree.iterdir()), "--layout=class", *options, tmp_path / "all"
    )
    assert (status, "each of ink, night, sand as one domain" in notices) == (0, True)
    one, several = (tmp_path / name / "classifier.safetensors" for name in ("one", "all"))
    assert one.read_bytes() == several.read_bytes()
    assert json.loads(cli("diagnose", tmp_path / "all", "--json")[1])["source_images"] == 72
    assert json.loads(cli("inspect", tree, tree / "ink/..", "--json")[1])["images"] == 72


def test_the_three_steps(cli, own_tree, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, _ = cli("inspect", "data", "--json")
    assert (status, json.loads(out)["images"]) == (0, 72)
    assert re.search(r"dots +8 +8 +8", cli("inspect", "data")[1])
    options = ["--recipe", "small", "--epochs", 2, "--set", "image_size=16", "--set", "flip=false"]
    status, _, progress = cli("pretrain", "data", "--out", "run", "--holdout", "sand", *options)
    assert status == 0
    assert re.search(r"epoch 2/2 .*with neighbour.*views/s .* left", progress)
    assert (
        "in a new domain"
        in cli("fit", "data", "--out", "model", "--encoder", "run", "--holdout", "sand")[1]
    )
    assert list(
        json.loads(cli("evaluate", "model", "data", "--domain", "sand", "--json")[1])["domains"]
    ) == ["sand"]
    assert "worst domain" in cli("evaluate", "model", "data")[1]
    assert "night" in cli("search", "model", "data/ink/dots/0.png", "data")[1]
    assert (
        cli("predict", "model", "data/sand/dots", "data/ink/down/1.png", "--out", "p.csv")[0] == 0
    )
    rows = list(csv.DictReader(Path("p.csv").read_text().splitlines()))
    assert (len(rows), list(rows[0])) == (9, ["path", "label", "confidence"])
    assert Path(rows[-1]["path"]) == Path("data/ink/down/1.png")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect nowhere", "no such file or folder"),
        ("pretrain DATA --out new --holdout snad", "did you mean 'sand'"),
        ("pretrain DATA --out new --set epoch=3", "did you mean 'epochs'"),
        ("pretrain DATA --out new --set batch_size=many", "batch_size='many'"),
        ("pretrain DATA --out new --set batch_size", "KEY=VALUE"),
        ("pretrain DATA --out new --set backbone=resnet81", "unknown backbone"),
        ("pretrain DATA --out new --recipe huge", "unknown recipe"),
        ("pretrain DATA --out new --recipe gone.toml", "cannot read the recipe"),
        ("pretrain DATA --out new --method magic", "unknown method"),
        ("pretrain DATA --out new --epochs 0", "epochs=0"),
        ("pretrain DATA --out new --epochs x", "--epochs"),
        (
            "pretrain DATA --out new --holdout ink --holdout night --holdout sand",
            "no training images",
        ),
        ("pretrain DATA --out RUN --recipe small", "other settings"),
        ("pretrain DATA --out MODEL --recipe small", "is not a run"),
        ("fit DATA", "--out"),
        ("fit DATA --out MODEL --encoder RUN", "--overwrite"),
        ("fit DATA --out RUN --encoder RUN --overwrite", "is not a model"),
        ("fit DATA --out new --encoder RUN --label-fraction 5", "label_fraction"),
        ("fit DATA --out new --encoder RUN --classifier forest", "classifier"),
        ("fit DATA --out new --encoder runs/gone", "no run, model or timm name"),
        ("fit DATA --out new --classifier knn --set epochs=3", "epochs is not used by the knn"),
        ("fit DATA --out new --classifier propagate --set solver=sgd", "solver is not used"),
        ("fit DATA --out new --classifier linear --set learning_rate=1", "learning_rate is not"),
        ("pretrain DATA --out new --method byol --set temperature=0.1", "not used by byol"),
        ("pretrain DATA --out new --method mae --set projection_size=8", "not used by mae"),
        ("pretrain DATA --out new --method simclr --set edge_share=0.5", "with standard views"),
        ("pretrain DATA --out new --recipe small --set frozen_share=0.5", "on random weights"),
        ("pretrain DATA --out new --recipe paper --set graph_prior=0.5", "with graph_weight=0"),
        ("preview DATA --out new.png --set jitter=2", "jitter is not used with strong views"),
        ("evaluate RUN DATA", "it is a run"),
        ("evaluate MODEL DATA --domain moon", "unknown domain"),
        ("predict MODEL gone.png --out new.csv", "no such file"),
        ("predict MODEL DATA --out kept.csv --overwrite", "never replaced"),
        ("embed MODEL DATA --out new.txt", ".npz or .parquet"),
        ("benchmark pacs --data DATA --out new", "lacks the folders"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(
    cli, tree, run, model, tmp_path, monkeypatch, line, message
):
    monkeypatch.chdir(tmp_path)
    Path("kept.csv").write_text("mine")
    names = {"DATA": tree, "RUN": run.folder, "MODEL": model}
    status, out, errors = cli(*(names.get(word, word) for word in line.split()))
    assert (status != 0, out, len(errors.splitlines())) == (True, "", 1)
    assert message in errors
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"kept.csv": "mine"}


def test_the_demo_trains_both_methods(cli, tmp_path):
    status, out, _ = cli("demo", "--out", tmp_path, "--epochs", 1)
    assert status == 0
    assert re.search(r"SimCLR +\d+\.\d +\d+\.\d\nDN2A +\d+\.\d +\d+\.\d", out)
    model = dn2a.load(tmp_path / "model")
    assert model.classes == list("0123456789")
    assert set(model.info["sources"]) == {"neon", "on_photos", "printed"}
    with pytest.raises(dn2a.DN2AError, match=r'holdout is "handwritten" there and "neon" here'):
        dn2a.demo(tmp_path, epochs=1, holdout="neon")


def test_a_demo_folder_of_format_1_left_out_the_digits_on_photos(tmp_path):
    (tmp_path / "demo.json").write_text('{"format": 1, "seed": 0, "epochs": 1}')
    with pytest.raises(dn2a.DN2AError, match=r'holdout is "on_photos" there and "handwritten"'):
        dn2a.demo(tmp_path, epochs=1)
    dn2a.demo(tmp_path, epochs=1, holdout="on_photos")
    assert "on_photos" not in dn2a.load(tmp_path / "model").info["sources"]


def test_the_example_for_your_own_loop_runs():
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    code = re.search(r"## Your own training loop.*?```python\n(.*?)```", page, re.DOTALL)[1]
    assert len([line for line in code.splitlines() if line]) <= 10
    exec(code, names := {})
    assert names["loss"].isfinite()
    assert all(parameter.grad is not None for parameter in names["network"].parameters())
