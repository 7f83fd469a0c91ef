"""The default encoder's kind: packed, and run in 8 bits without torch."""

import hashlib
import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import dn2a
from dn2a._util.arrays import unit
from dn2a.features import packed
from dn2a.networks.backbones import PRESETS, Backbone

NAME = "tiny_transformer"
TINY = {
    "model_name": "vit_small_patch14_dinov2",
    "embed_dim": 48,
    "depth": 3,
    "num_heads": 2,
    "patch_size": 8,
    "init_values": 1.0,
}
SIZE = {"image_size": 24}


@pytest.fixture(scope="module", autouse=True)
def _published(tmp_path_factory):
    """A small transformer of seeded weights stands in for the download."""
    file = tmp_path_factory.mktemp("hub") / "model.safetensors"
    torch.manual_seed(0)
    save_file(timm.create_model(**TINY, img_size=24).state_dict(), file)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(PRESETS, NAME, TINY)
        patch.setattr(Backbone, "_weights_file", lambda self: file)
        patch.setattr(packed, "_PACKED", {NAME})
        yield


@pytest.fixture(scope="module")
def folder(tree, tmp_path_factory, _published):
    out = tmp_path_factory.mktemp("tuned")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dn2a.classify.auto._FAIR", 2)  # so that it tunes,
        patch.setattr("dn2a.classify.tuning._SLACK", 2)  # and keeps the result
        dn2a.fit(tree, out, encoder=NAME, settings=SIZE | {"tuning_steps": 8})
    return out


@pytest.fixture(autouse=True)
def _no_embeddings_kept(monkeypatch, folder):
    monkeypatch.setenv("DN2A_CACHE_GB", "0")


def test_both_parts_are_close_to_float32(folder, tree, monkeypatch):
    ours = dn2a.load(folder).embed(tree)
    monkeypatch.setenv("DN2A_PRECISION", "float32")
    exact = dn2a.load(folder).embed(tree)
    assert ours.shape == (72, 96)
    for own, true in zip(np.hsplit(ours, 2), np.hsplit(exact, 2), strict=True):
        cosines = (unit(own - true.mean(0)) * unit(true - true.mean(0))).sum(axis=1)
        assert cosines.min() > 0.99 and not np.allclose(own, true, atol=1e-4)


def test_features_depend_on_neither_company_nor_threads(folder, tree, monkeypatch):
    files, results = sorted(tree.glob("*/*/0.png")), []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        model = dn2a.load(folder)
        results += [model.embed(files), np.vstack([model.embed(file) for file in files])]
    assert all(np.array_equal(results[0], other) for other in results[1:])


def test_a_model_needs_no_torch_and_leaves_no_trace(folder, tree, tmp_path):
    """ONNX Runtime writes an identifier into the home folder when it starts to report."""
    program = (
        "import sys, dn2a; model, tree = sys.argv[1:];"
        "dn2a.predict(model, tree + '/ink/dots/0.png');"
        "assert 'scipy' not in sys.modules; dn2a.check(model, tree); dn2a.embed(model, tree);"
        "dn2a.adapt(model, tree, 'new'); dn2a.suggest(tree, 3, 'picks.csv', encoder=model);"
        "dn2a.fit(tree, 'again', encoder=model, classifier='propagate');"
        "assert not {'torch', 'sklearn'} & sys.modules.keys()"
    )
    (home := tmp_path / "home").mkdir()
    bare = {
        k: v for k, v in os.environ.items() if k.startswith(("DN2A", "OMP", "PYTHON", "SYSTEM"))
    }
    command = [sys.executable, "-c", program, folder, tree]
    subprocess.run(command, check=True, cwd=tmp_path, env=bare | {"HOME": str(home)})
    assert not list(home.iterdir())
    assert dn2a.load(tmp_path / "new").encoder.files() == dn2a.load(folder).encoder.files()


def test_a_cached_encoder_opens_without_being_built(folder, tree, monkeypatch):
    monkeypatch.delenv("DN2A_CACHE_GB")
    monkeypatch.setattr(timm, "create_model", None)
    found = dn2a.embed(NAME, tree, settings=SIZE | {"seed": 3}).embeddings
    assert np.array_equal(found, dn2a.load(folder).embed(tree)[:, :48])


def test_a_model_survives_pickling(folder, tree):
    model = dn2a.load(folder)
    first = model.predict_proba(tree)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(tree), first)


def test_no_graph_outlives_its_weights(folder, tree, tmp_path):
    out = shutil.copytree(folder, tmp_path / "model")
    dn2a.fit(tree, out, encoder=folder, settings={"tuning_steps": 0}, overwrite=True)
    assert [file.name for file in out.glob("*.onnx")] == [packed.GRAPH]
    dn2a.fit(
        tree, out, encoder=folder, classifier="finetune", settings={"epochs": 1}, overwrite=True
    )
    assert not list(out.glob("*.onnx"))


def test_a_graph_that_is_damaged_or_cannot_run_is_named(folder, tree, tmp_path):
    out = shutil.copytree(folder, tmp_path / "model")
    (out / packed.GRAPH).write_bytes(b"")
    with pytest.raises(dn2a.DN2AError, match=r"encoder\.8bit\.onnx is damaged"):
        dn2a.load(out)
    info = json.loads((out / "model.json").read_text())
    info["sha256"][packed.GRAPH] = hashlib.sha256(b"").hexdigest()
    (out / "model.json").write_text(json.dumps(info))
    with pytest.raises(dn2a.DN2AError, match="DN2A_PRECISION=float32"):
        dn2a.predict(out, tree)


def test_the_graphs_name_no_path(folder):
    for file in folder.glob("*.onnx"):
        assert b"site-packages" not in file.read_bytes()


def test_the_verbs_that_need_the_network_get_it(folder, tree, tmp_path):
    assert dn2a.report(folder, tmp_path / "report.html").stat().st_size > 10_000
    assert dn2a.export(folder, tmp_path / "model.onnx").stat().st_size > 10_000
    rows = dn2a.predict(folder, tree, devices=2)
    assert list(rows) == list(dn2a.predict(folder, tree))
