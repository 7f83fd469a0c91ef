import os
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
import tifffile
from conftest import CLASSES, DOMAINS, picture, pretrain
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_faults import at_step

import dn2a
from dn2a import DN2AError

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
MARKUP = "<b id=injected>$x^{$ & 猫"


def test_the_report_on_a_model_gives_the_measured_accuracy(tree, model, tmp_path):
    page = dn2a.report(model, tmp_path / "r.html", figures=tmp_path, figure_format="pdf").read_text(
        "utf-8"
    )
    accuracy = dn2a.evaluate(model, tree, domain="sand")["accuracy"]
    assert f"Measured on 24 unseen images of sand: {accuracy:.1f}%" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert (tmp_path / "confusion.pdf").read_bytes().startswith(b"%PDF")


def test_the_confusion_is_never_of_taught_labels(own_tree, run, tmp_path):
    random, data = np.random.default_rng(0), dn2a.read_data(own_tree)
    nonsense = dict(zip(data.paths, random.choice(CLASSES, len(data)), strict=True))
    data = dn2a.read_data(data, labels=nonsense)
    model = dn2a.fit(data, encoder=run, classifier="knn")
    assert dn2a.evaluate(model, data)["accuracy"] == 100
    page = dn2a.report(model, tmp_path / "r.html", data=data).read_text("utf-8")
    cells = re.findall(r'<td style="background[^>]*>(\d*)<', page)
    matrix = np.array([int(cell or 0) for cell in cells]).reshape(3, 3)
    assert matrix.sum() == 72
    assert matrix.trace() < 36
    opening, research = page.split("<body>")[1].split("For researchers")
    assert "Not yet" in opening
    assert ", taken for " in opening
    assert "--classifier auto" in opening
    for term in ("onnectivity", "t-SNE", "Pretrain"):
        assert term not in re.sub('src="[^"]*"', "", opening)
    assert "Connectivity" in research


@pytest.mark.usefixtures("as_command")
def test_an_unfinished_run_on_images_without_labels(own_tree, tmp_path, monkeypatch):
    for file in own_tree.glob("*/*/*"):
        file.rename(file.parents[1] / f"{file.parent.name}{file.name}")
    at_step(monkeypatch, 9, lambda step: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        pretrain(own_tree, tmp_path / "run", epochs=4, tensorboard=True)
    page = dn2a.report(tmp_path / "run", tmp_path / "r.html").read_text("utf-8")
    assert "at epoch 2 of 4" in page
    assert "Epoch 2, by domain" in page
    assert "by class" not in page

    run = pretrain(own_tree, tmp_path / "run", epochs=4)
    logged = EventAccumulator(str(run.tensorboard_folder)).Reload().Scalars("loss")
    assert [event.value for event in logged] == pytest.approx(
        [line["loss"] for line in run.metrics]
    )


def test_deep_images_get_the_models_range_and_not_their_own(tree, model, tmp_path):
    for file in tree.glob("*/*/*.png"):
        deep = tmp_path / "deep" / file.relative_to(tree).with_suffix(".tif")
        deep.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(deep, 30_000 + np.asarray(Image.open(file), np.uint16), photometric="rgb")
    accuracy = dn2a.evaluate(model, tmp_path / "deep", domain="sand")["accuracy"]
    page = dn2a.report(model, tmp_path / "r.html", data=tmp_path / "deep").read_text("utf-8")
    assert accuracy < 70
    assert f"unseen images of sand: {accuracy:.1f}%" in page


def test_moved_data_is_asked_for(own_tree, run, tmp_path):
    dn2a.fit(own_tree, tmp_path / "model", encoder=run)
    own_tree.rename(tmp_path / "elsewhere")
    with pytest.raises(DN2AError, match="--data"):
        dn2a.report(tmp_path / "model", tmp_path / "r.html")


def test_345_classes_and_200_domains_stay_small(run, tmp_path):
    random = np.random.default_rng(0)
    for number in range(690):
        folder = tmp_path / "data" / f"camera {number % 200}" / f"kind {number % 345}"
        folder.mkdir(parents=True)
        picture(DOMAINS[number % 3], CLASSES[number % 3], random).save(folder / "1.png")
    model = dn2a.fit(tmp_path / "data", tmp_path / "model", encoder=run)
    page = dn2a.report(model, tmp_path / "r.html").read_text("utf-8")
    assert len(page) < 2e6
    assert page.count("<td") < 2000
    assert "more)" in page


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_chromium_shows_the_page_and_names_stay_text(own_tree, run, tmp_path):
    for folder in own_tree.glob("*/dots"):
        folder.rename(folder.with_name(MARKUP))
    (own_tree / "ink").rename(own_tree / MARKUP)
    model = dn2a.fit(own_tree, tmp_path / "model", encoder=run)
    page = dn2a.report(model, tmp_path / "r.html", figures=tmp_path)
    # A frame lets a script of ours measure the page, whose own policy allows none.
    (tmp_path / "outer.html").write_text(
        """<iframe src="r.html" width="380" onload="const d = this.contentDocument;
        document.body.textContent = JSON.stringify([d.querySelectorAll('#injected').length,
        [...d.images].filter(i => !i.naturalWidth).length, d.images.length > 50,
        d.documentElement.scrollWidth <= 380,
        d.body.innerText.includes('id=injected>$x')])"></iframe>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        CHROMIUM,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    shown = subprocess.run(
        [*command, page.with_name("outer.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert "[0,0,true,true,true]" in shown.stdout
