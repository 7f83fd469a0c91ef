import json
import shutil
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import onnxruntime
import pyarrow.parquet
import pytest
import timm
import torch
from conftest import CLASSES, DOMAINS, picture
from PIL import Image
from safetensors.torch import save_file

import dn2a
from dn2a import DN2AError
from dn2a.features.cache import Cache
from dn2a.features.embedder import Embedder
from dn2a.networks.encoder import Encoder


def few_epochs(classifier):
    return {"epochs": 3} if classifier == "finetune" else {}


@pytest.mark.parametrize("classifier", ["propagate", "linear", "knn", "finetune"])
def test_each_classifier_works_in_the_unseen_domain_after_a_move(tree, run, tmp_path, classifier):
    options = {"classifier": classifier, "holdout": "sand", "settings": few_epochs(classifier)}
    fresh = dn2a.fit(tree, tmp_path / "model", encoder=run, **options)
    moved = dn2a.load(shutil.move(tmp_path / "model", tmp_path / "moved"))
    result = dn2a.evaluate(moved, tree, domain="sand")
    assert result["accuracy"] > 80
    assert result["also_in_training"] == 0
    assert moved.predict(tree / "sand") == fresh.predict(tree / "sand")
    assert (moved.classes, moved.info["image_size"]) == (sorted(CLASSES), 16)


def test_held_out_images_do_not_change_the_model(own_tree, run, model, tmp_path):
    for file in own_tree.glob("sand/*/*"):
        Image.new("RGB", (9, 9), "red").save(file)
    (own_tree / "sand/dots").rename(own_tree / "sand/a new class")
    dn2a.fit(own_tree, tmp_path / "model", encoder=run, holdout="sand", label_fraction=0.5)
    name = "classifier.safetensors"
    assert (tmp_path / "model" / name).read_bytes() == (model / name).read_bytes()


def test_classes_are_matched_by_name_when_a_domain_lacks_some(own_tree, model):
    shutil.rmtree(own_tree / "sand/across")
    (own_tree / "sand/down").rename(own_tree / "sand/stranger")
    result = dn2a.evaluate(model, own_tree, domain="sand")
    assert result["classes"] == {"dots": pytest.approx(100, abs=25), "stranger": 0}


def test_evaluate_agrees_with_predict_and_says_what_was_in_training(own_tree, model, caplog):
    for number in range(3):
        (own_tree / f"sand/dots/{number}.png").rename(own_tree / f"sand/down/wrong-{number}.png")
    (own_tree / "ink/dots/0.png").unlink()
    result, data = dn2a.evaluate(model, own_tree), dn2a.read_data(own_tree)
    right = np.array([row.label for row in dn2a.predict(model, own_tree)]) == data.labels
    by_domain, by_class = (
        [100 * right[names == name].mean() for name in sorted(set(names))]
        for names in (data.domains, data.labels)
    )
    assert result["accuracy"] == pytest.approx(100 * right.mean())
    assert list(result["domains"].values()) == pytest.approx(by_domain)
    assert result["mean_accuracy"] == pytest.approx(np.mean(by_domain))
    assert result["balanced_accuracy"] == pytest.approx(np.mean(by_class))
    assert (result["worst_domain"], result["also_in_training"]) == ("sand", 47)
    assert "47 of the 71 test images were also in training" in caplog.text


def test_images_that_only_the_encoder_saw_count_as_training(tree, run, tmp_path):
    model = dn2a.fit(tree, tmp_path / "model", encoder=run, classifier="knn", holdout="ink")
    assert dn2a.evaluate(model, tree, domain="ink")["also_in_training"] == 24


def test_a_model_as_the_encoder_passes_on_what_it_saw(tree, tmp_path):
    settings = {"pretrained": False, "image_size": 16}
    first = dn2a.fit(tree, encoder="resnet_small", holdout=["night", "sand"], settings=settings)
    dn2a.fit(tree, tmp_path / "second", encoder=first, holdout=["ink", "sand"])
    third = dn2a.fit(tree, encoder=tmp_path / "second", holdout=["ink", "sand"])
    seen = [dn2a.evaluate(third, tree, domain=name)["also_in_training"] for name in DOMAINS]
    assert seen == [24, 24, 0]
    assert not third.info["encoder_saw_sources"]
    assert third.encoder.tuned is not None
    kept = dn2a.fit(tree, encoder=third, classifier="linear", holdout=["ink", "sand"])
    assert kept.info["encoder_saw_sources"]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_prediction_never_depends_on_the_other_images(tree, model, monkeypatch, precision):
    monkeypatch.setenv("DN2A_CACHE_GB", "0")
    monkeypatch.setenv("DN2A_PRECISION", precision)
    loaded = dn2a.load(model)
    together = loaded.predict(tree)
    for row in together[::17]:
        assert loaded.predict(row.path) == [row]
    assert loaded.predict(tree / "sand", adapt=True) != loaded.predict(tree / "sand")
    with pytest.raises(DN2AError, match="at least 20"):
        loaded.predict(tree / "sand/dots", adapt=True)


def test_unknown_is_given_only_on_request(model, tmp_path):
    Image.new("RGB", (24, 24), "grey").save(tmp_path / "blank.png")
    loaded = dn2a.load(model)
    loaded.classifier.familiar_above.fill(0.99)
    assert loaded.predict(tmp_path)[0].label in CLASSES
    assert loaded.predict(tmp_path, unknown=True)[0].label == "unknown"


def test_embed_writes_the_pooled_features(tree, run, model, tmp_path, monkeypatch):
    monkeypatch.setenv("DN2A_PRECISION", "float32")
    dn2a.embed(run, tree / "ink", tmp_path / "e.npz")
    dn2a.embed(model, tree / "ink", tmp_path / "e.parquet")
    saved, encoder = np.load(tmp_path / "e.npz"), Encoder.load(run.folder)
    column = pyarrow.parquet.read_table(tmp_path / "e.parquet")["embeddings"]
    np.testing.assert_array_equal(column.to_pylist(), saved["embeddings"])
    np.testing.assert_array_equal(dn2a.load(model).embed(tree / "ink"), saved["embeddings"])
    pixels = np.array(Image.open(saved["paths"][5]).resize((16, 16), Image.Resampling.BICUBIC))
    expected = encoder(torch.from_numpy(pixels).permute(2, 0, 1)[None])
    np.testing.assert_allclose(saved["embeddings"][5], expected[0].detach(), atol=1e-4)


def test_search_finds_the_class_in_every_domain(tree, model):
    found = dn2a.search(model, tree / "ink/dots/0.png", tree, count=2)
    assert found["ink"][0]["path"] == str(tree / "ink/dots/0.png")
    assert list(found) == ["ink", "night", "sand"]
    assert [match["label"] for nearest in found.values() for match in nearest] == ["dots"] * 6


def test_suggest_then_fit_from_the_filled_in_manifest(own_tree, run, tmp_path):
    for file in own_tree.glob("*/*/*"):
        file.rename(file.parents[1] / f"{file.parent.name}-{file.name}")
    manifest = tmp_path / "picks" / "first.csv"
    picks = dn2a.suggest(own_tree, 9, manifest, encoder=run, holdout="sand")
    assert Image.open(manifest.with_suffix(".jpg")).width > 1000
    header, *rows = manifest.read_text().splitlines()
    filled = [row.replace(",,", f",{row.split('/')[-1].split('-')[0]},") for row in rows]
    manifest.write_text("\n".join([header, *filled]))
    model = dn2a.fit(own_tree, tmp_path / "model", encoder=run, labels=manifest, holdout="sand")
    assert sum(model.info["labels"].values()) == 9
    assert np.mean([f"{row.label}-" in row.path for row in model.predict(own_tree / "sand")]) > 0.8
    assert not set(picks) & set(dn2a.suggest(own_tree, 9, encoder=run, labels=manifest))


@pytest.mark.parametrize("classifier", ["propagate", "knn"])
def test_onnx_agrees_from_the_image_file_onward(tree, run, tmp_path, monkeypatch, classifier):
    monkeypatch.setenv("DN2A_PRECISION", "float32")
    model = dn2a.fit(tree, tmp_path / "model", encoder=run, classifier=classifier)
    model.classifier.temperature *= 10  # far from certainty, where differences show
    file = dn2a.export(model, tmp_path / "model.onnx")
    assert b"site-packages" not in file.read_bytes()
    session = onnxruntime.InferenceSession(file)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    for label, size in zip(CLASSES, [(24, 24), (90, 61), (13, 200)], strict=True):
        picture("sand", label, np.random.default_rng(1)).resize(size).save(tmp_path / "x.png")
        pixels = np.asarray(Image.open(tmp_path / "x.png"))
        scores = session.run(None, {"images": np.stack([pixels] * 3)})[0][2]
        (expected,) = model.predict(tmp_path / "x.png")
        assert classes[scores.argmax()] == expected.label
        assert scores.max() == pytest.approx(expected.confidence, abs=0.01)


def test_a_failed_download_names_the_model_and_the_way_round(tree, tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("timm.models._hub.hf_hub_download", offline)
    with pytest.raises(DN2AError, match=r"cannot download test_vit.*--set weights=FILE"):
        dn2a.fit(tree, tmp_path / "model", encoder="test_vit")
    local = timm.create_model("test_vit").state_dict()
    save_file(local, tmp_path / "w.safetensors")
    settings = {"weights": str(tmp_path / "w.safetensors"), "image_size": 32}
    model = dn2a.fit(tree, tmp_path / "model", encoder="test_vit", settings=settings)
    assert torch.equal(model.encoder.backbone.cls_token, local["cls_token"])


@pytest.fixture
def embedded(monkeypatch, tmp_path):
    """A fresh cache; lists the sizes of the batches that reach the encoder."""
    monkeypatch.setenv("DN2A_CACHE_DIR", str(tmp_path / "cache"))
    sizes, original = [], Embedder.__call__
    monkeypatch.setattr(
        Embedder, "__call__", lambda self, x: sizes.append(len(x)) or original(self, x)
    )
    return sizes


def test_the_cache_goes_by_content_encoder_and_preprocessing(own_tree, model, embedded):
    loaded, folder = dn2a.load(model), own_tree / "ink/dots"
    first = loaded.embed(folder)
    folder = folder.rename(own_tree / "renamed")
    np.testing.assert_array_equal(loaded.embed(folder), first)
    shutil.copy(own_tree / "sand/down/0.png", folder / "0.png")
    assert not np.array_equal(loaded.embed(folder)[0], first[0])
    assert embedded == [8, 1]
    next(loaded.encoder.parameters()).data += 0.01
    dn2a.embed(loaded, folder)
    loaded.encoder.spec = loaded.encoder.spec.model_copy(update={"resize": 20})
    dn2a.embed(loaded, folder)
    assert embedded == [8, 1, 8, 8]


def test_a_damaged_cache_costs_only_time(tree, model, embedded, caplog):
    first = dn2a.load(model).embed(tree)
    Cache().path.write_bytes(b"rubbish" * 1000)
    np.testing.assert_array_equal(dn2a.load(model).embed(tree), first)
    assert "without the cache" in caplog.text


def test_the_cache_is_bounded_and_keeps_what_is_used(embedded, monkeypatch):
    monkeypatch.setenv("DN2A_CACHE_GB", "0.001")
    cache = Cache()
    for turn in range(30):
        cache.put((f"{turn}/{n}".encode(), bytes(1500)) for n in range(100))
        assert cache.get([b"0/0"]) == [bytes(1500)]
    assert cache.get([b"0/1", b"29/0"]) == [None, bytes(1500)]
    assert cache.path.stat().st_size < 1.3e6


def test_processes_share_the_cache(embedded):
    entries = [[(f"{turn}/{n}".encode(), bytes([turn])) for n in range(200)] for turn in range(20)]
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        list(pool.map(Cache().put, entries))
    flat = [entry for part in entries for entry in part]
    assert Cache().get(key for key, _ in flat) == [value for _, value in flat]
    assert sqlite3.connect(Cache().path).execute("PRAGMA integrity_check").fetchone() == ("ok",)


@pytest.mark.parametrize("classifier", ["propagate", "linear", "knn", "finetune"])
def test_two_images_are_enough_to_fit_but_not_to_calibrate(tree, run, tmp_path, classifier):
    files = [tree / "ink/dots/0.png", tree / "ink/down/0.png"]
    rows = [f"{file},{file.parent.name}" for file in files]
    (tmp_path / "two.csv").write_text("\n".join(["path,label", *rows]))
    options = {"encoder": run, "classifier": classifier, "settings": few_epochs(classifier)}
    model = dn2a.fit(tmp_path / "two.csv", tmp_path / "model", **options)
    assert [row.label for row in model.predict(files)] == ["dots", "down"]
    with pytest.raises(DN2AError, match="calibrated"):
        model.predict(files, unknown=True)
