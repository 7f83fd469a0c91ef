import json
import shutil

import numpy as np
import pytest
import timm
import torch
from conftest import picture, pretrain, weights
from PIL import Image
from safetensors.torch import load_file

import dn2a
from dn2a import DN2AError
from dn2a.methods import resolve_settings
from dn2a.networks.encoder import Encoder


def test_a_run_holds_settings_metrics_and_weights(run):
    lines = [json.loads(line) for line in (run.folder / "metrics.jsonl").read_text().splitlines()]
    assert [line["epoch"] for line in lines] == list(range(1, 9))
    monitors = {"neighbor_share", "neighbor_precision", "source_knn", "views_per_second"}
    assert {"loss", "simclr_loss", "cross_loss", "cycle_loss"} | monitors <= lines[0].keys()
    assert run.settings["holdout"] == ["sand"]
    assert not run.store_file.exists()


def test_the_neighbour_terms_wait_for_their_start(tree, tmp_path):
    lines = pretrain(tree, tmp_path, settings={"neighbor_start": 0.5}).metrics
    assert [line["neighbor_weight"] for line in lines] == [0, 1]


def test_the_encoder_loads_in_plain_timm(run):
    arguments = json.loads((run.folder / "encoder.json").read_text())["timm"]
    plain = timm.create_model(**arguments, checkpoint_path=run.folder / "encoder.safetensors")
    encoder, images = Encoder.load(run.folder), torch.randint(0, 256, (2, 3, 16, 16)).byte()
    torch.testing.assert_close(plain.eval()(encoder.normalise(images)), encoder(images))


def test_labels_and_held_out_images_do_not_change_the_weights(own_tree, run, tmp_path):
    for number, file in enumerate(sorted(own_tree.glob("*/*/*.png"), reverse=True)):
        if file.parts[-3] == "sand":
            Image.fromarray(np.full((8, 8), 900, np.uint16)).save(file)
        else:
            file.rename(file.parents[1] / ("dots" if number % 2 else "") / f"new-{number}.png")
    assert weights(pretrain(own_tree, tmp_path / "run", epochs=8, holdout="sand")) == weights(run)


def test_validation_and_test_images_do_not_change_the_weights(tree, run, tmp_path):
    rows = [
        f"{file},{domain.replace('sand', 'ink')},{label},{split}"
        for file in tree.glob("*/*/*.png")
        for domain, label in [file.parts[-3:-1]]
        for split in ["train" if domain != "sand" else "val" if file.stem < "4" else "test"]
    ]
    (tmp_path / "list.csv").write_text("\n".join(["path,domain,label,split", *rows]))
    assert weights(pretrain(tmp_path / "list.csv", tmp_path / "run", epochs=8)) == weights(run)


def test_the_seed_changes_the_weights_and_spares_the_callers_generator(tree, tmp_path):
    before = torch.get_rng_state()
    first, second = (pretrain(tree, tmp_path / str(seed), epochs=1, seed=seed) for seed in (0, 1))
    assert weights(first) != weights(second)
    assert torch.equal(before, torch.get_rng_state())


def test_other_settings_are_named_and_nothing_is_overwritten_unasked(tree, tmp_path):
    run = pretrain(tree, tmp_path / "run")
    (run.folder / "notes.txt").write_text("mine")
    before = weights(run)
    with pytest.raises(DN2AError, match="seed is 0 there and 3 here"):
        pretrain(tree, run, seed=3)
    assert weights(pretrain(tree, run)) == before
    assert weights(pretrain(tree, run, seed=3, overwrite=True)) != before
    assert (run.folder / "notes.txt").read_text() == "mine"


def test_a_foreign_folder_is_never_taken(tree, tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    for name in (None, "settings.json"):
        if name:
            (tmp_path / name).write_text('{"theme": "dark"}')
        before = {file.name: file.read_text() for file in tmp_path.iterdir()}
        with pytest.raises(DN2AError, match="is not a run"):
            pretrain(tree, tmp_path, overwrite=True)
        assert {file.name: file.read_text() for file in tmp_path.iterdir()} == before


def test_changed_data_is_named_but_moved_data_is_fine(own_tree, tmp_path):
    run = pretrain(own_tree, tmp_path / "run")
    moved = shutil.move(own_tree, tmp_path / "moved")
    assert pretrain(moved, run).read_images().data.paths[0].startswith(str(moved))
    picture("ink", "dots", np.random.default_rng(9)).save(moved / "ink/dots/3.png")
    with pytest.raises(DN2AError, match=r"data changed.*ink.dots.3\.png"):
        pretrain(moved, run)


def test_training_on_from_a_finished_run(tree, run, tmp_path):
    with pytest.raises(DN2AError, match="start_from"):
        pretrain(tree, run, epochs=9, holdout="sand")
    settings = {"start_from": str(run.folder), "learning_rate": 1e-12}
    longer = pretrain(tree, tmp_path / "run", holdout=["ink", "sand"], settings=settings)
    name = "stem.conv.weight"
    torch.testing.assert_close(
        *(load_file(r.folder / "encoder.safetensors")[name] for r in (longer, run))
    )
    assert set(longer.read_images().trained_on) == set(run.read_images().trained_on)


def test_collapse_is_reported_in_the_first_epoch(tmp_path, caplog):
    (tmp_path / "data").mkdir()
    for number in range(16):
        Image.new("RGB", (16, 16 + number)).save(tmp_path / "data" / f"{number}.png")
    pretrain(tmp_path / "data", tmp_path / "run", epochs=1, method="simclr")
    assert "collapsed" in caplog.text


@pytest.mark.parametrize("backbone", ["resnet18", "test_vit", "test_convnext"])
def test_any_timm_backbone_trains(tree, tmp_path, backbone):
    run = pretrain(
        tree, tmp_path / "run", epochs=1, settings={"backbone": backbone, "image_size": 32}
    )
    assert np.isfinite(run.metrics[0]["loss"])


def test_the_paper_recipe_is_the_papers():
    paper = resolve_settings("paper", {}).model_dump()
    expected = {"backbone": "resnet18", "pretrained": False, "image_size": 224, "epochs": 1000}
    expected |= {"batch_size": 128, "learning_rate": 3e-4, "temperature": 0.07, "k": 1}
    expected |= {"views": "strong", "operations_per_view": 5, "neighbor_start": 0.1}
    assert {name: paper[name] for name in expected} == expected
    for recipe in ("paper", "small", "scratch", "adapt", "adapt-dinov2", "best"):
        settings = resolve_settings(recipe, {})
        additions = {settings.centre, settings.same_domain_negatives, settings.mask_neighbor}
        assert additions == {recipe != "paper"}


def test_a_recipe_file_builds_on_a_base(tmp_path):
    (tmp_path / "my.toml").write_text('base = "small"\nepochs = 7\ncentre = false\n[dn2a]\nk = 2')
    settings = resolve_settings(tmp_path / "my.toml", {"skip_operations": "color, solarize"})
    assert (settings.epochs, settings.centre, settings.k, settings.mask_neighbor) == (
        7,
        False,
        2,
        True,
    )
    assert settings.skip_operations == ("color", "solarize")


@pytest.mark.gpu
def test_a_whole_run_and_fit_on_a_gpu(tree, tmp_path, monkeypatch):
    monkeypatch.setenv("DN2A_DEVICE", "cuda")
    run = pretrain(tree, tmp_path / "run", epochs=8, holdout="sand")
    monkeypatch.setattr("dn2a.classify.auto._FAIR", 2)  # so that it tunes
    for classifier in ("auto", "propagate", "finetune"):
        model = dn2a.fit(
            tree, tmp_path / classifier, encoder=run, classifier=classifier, holdout="sand"
        )
        assert dn2a.evaluate(model, tree, domain="sand")["accuracy"] > 70
