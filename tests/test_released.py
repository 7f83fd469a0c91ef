"""What version 0.1.0 (commit 162dda9) wrote and answered, in format 1.

The archive holds generated images, a finished and an interrupted run of a very small network, a
model of each kind, and that version's results in float32.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import pretrain

import dn2a
from dn2a.methods import METHODS

CLASSIFIERS = ["propagate", "linear", "knn", "finetune"]


@pytest.fixture
def expected(tmp_path, monkeypatch):
    zipfile.ZipFile(Path(__file__).with_name("released") / "format-1.zip").extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DN2A_PRECISION", "float32")
    return json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_model_predicts_the_same_also_after_saving_it_again(expected, name):
    dn2a.load(name).save("again")
    calls = {
        "predict": ("images/sand", {}),
        "unknown": ("images", {"unknown": True}),
    }
    for model in (dn2a.load(name), dn2a.load("again")):
        assert model.info == expected[name]["info"]
        assert dn2a.evaluate(model, "images") == expected[name]["evaluate"]
        for call in calls.keys() & expected[name].keys():
            rows = [
                (str(Path(p)), c, pytest.approx(s, abs=1e-4)) for p, c, s in expected[name][call]
            ]
            assert model.predict(calls[call][0], **calls[call][1]) == rows
    assert dn2a.fit("images", encoder=name).info["encoder_saw_sources"]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_model_can_be_checked_and_adapted(expected, name):
    labels = {str(path): path.parent.name for path in Path("images/sand").glob("*/[01].png")}
    checked, truth = dn2a.check(name, "images"), expected[name]["evaluate"]["accuracy"]
    assert checked["low"] - 25 < truth < checked["high"] + 25
    dn2a.adapt(name, "images", "new", labels=labels)
    assert dn2a.evaluate("new", "images")["accuracy"] > truth - 10
    assert len(dn2a.predict(name, "images", adapt=True)) == checked["images"]


def test_a_run_embeds_reports_and_resumes(expected):
    np.testing.assert_allclose(
        dn2a.embed("run", "images/sand").embeddings, expected["run"], atol=1e-4
    )
    assert "Epoch 6, by class" in dn2a.report("run", "r.html", data="images").read_text("utf-8")
    resumed = pretrain(
        "images", "unfinished", epochs=6, holdout="sand", settings={"projection_size": 8}
    )
    assert [line["loss"] for line in resumed.metrics] == pytest.approx(
        expected["resumed"], rel=0.01
    )


@pytest.mark.parametrize("method", METHODS)
def test_seeded_pretraining_gives_the_same_losses(expected, method):
    upgrade = {"outlines": False, "learning_rate": 5e-3, "mask_ratio": 0.75}  # the changelog's
    settings = {"mae": upgrade, "dimae": upgrade, "byol": {"output_norm": False}}.get(method, {})
    run = pretrain("images", "new", method=method, settings=settings)
    losses = [line["loss"] for line in run.metrics]
    # Other processors round otherwise, and training makes that grow.
    assert losses == pytest.approx(expected["losses"][method], rel=0.01)
