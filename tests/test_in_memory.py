"""Images, tables and results that are in no file."""

import io
import pickle
import tempfile

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pytest
import torch
from PIL import Image
from torch.utils.data import Subset
from torchvision.datasets import ImageFolder
from torchvision.transforms.functional import pil_to_tensor, to_tensor

import dn2a
from dn2a import DN2AError
from dn2a.classify.graph import Graph
from dn2a.classify.workspace import Workspace
from dn2a.settings import FitSettings

FORMS = {
    "text": str,
    "bytes": lambda file: file.read_bytes(),
    "Pillow": Image.open,
    "array": lambda file: np.asarray(Image.open(file)),
    "opaque RGBA": lambda file: np.asarray(Image.open(file).convert("RGBA")),
    "int64": lambda file: np.asarray(Image.open(file)).astype(np.int64),
    "floats to 1": lambda file: np.asarray(Image.open(file)) / 255,
    "floats to 255": lambda file: np.asarray(Image.open(file), np.float32),
    "tensor": lambda file: torch.tensor(np.asarray(Image.open(file))),
    "channels first": lambda file: pil_to_tensor(Image.open(file)),
    "ToTensor": lambda file: to_tensor(Image.open(file)).requires_grad_(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_what_the_file_gives_with_a_row_each(tree, model, form):
    loaded, a, b = dn2a.load(model), tree / "sand/dots/0.png", tree / "ink/down/1.png"
    first = FORMS[form](a)
    images, expected = [first, first, FORMS[form](b)], loaded.embed([a, b])[[0, 0, 1]]
    np.testing.assert_array_equal(loaded.embed(images), expected)
    np.testing.assert_array_equal(loaded.embed(iter([first, a, b])), expected)
    (row,) = loaded.predict(first)
    assert row == (first if form == "text" else "<image 0>", *loaded.predict(a)[0][1:])


def test_batches_grey_arrays_and_turned_pillow_images(tree, model):
    loaded, picture = dn2a.load(model), Image.open(tree / "sand/down/0.png")
    batch = np.stack([picture, picture.rotate(90)])
    np.testing.assert_array_equal(loaded.embed(batch), loaded.embed([picture, picture.rotate(90)]))
    grey = picture.convert("L")
    np.testing.assert_array_equal(loaded.embed(np.asarray(grey)), loaded.embed(grey))
    exif, file = Image.Exif(), io.BytesIO()
    exif[274] = 6
    picture.rotate(90).save(file, "PNG", exif=exif)
    np.testing.assert_array_equal(loaded.embed(Image.open(file)), loaded.embed(picture))


def test_open_files_and_nested_lists_of_paths(tree, model):
    loaded, files = dn2a.load(model), sorted(tree.glob("sand/*/0.png"))
    expected = loaded.embed(files)
    np.testing.assert_array_equal(loaded.embed([files[:2], files[2:]]), expected)
    np.testing.assert_array_equal(loaded.embed(io.BytesIO(files[0].read_bytes())), expected[:1])


def test_probabilities_have_a_row_for_each_image(tree, model, caplog):
    loaded, images = (
        dn2a.load(model),
        [tree / "sand/dots/0.png", b"rubbish", tree / "ink/down/0.png"],
    )
    probabilities, rows = loaded.predict_proba(images), loaded.predict(images)
    assert np.isnan(probabilities[1]).all()
    assert rows[1] == ("<image 1>", "unreadable", None)
    assert "<image 1> (not an image" in caplog.text
    for shares, row in zip(probabilities[::2], rows[::2], strict=True):
        assert (loaded.classes[shares.argmax()], shares.max()) == row[1:]
        assert shares.sum() == pytest.approx(1)


def hugging_face(columns):
    kinds = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["dots", "down", "across"]),
    }
    columns = {**columns, "image": [{"bytes": open(p, "rb").read()} for p in columns["path"]]}  # noqa: SIM115
    del columns["path"]
    features = datasets.Features({"domain": datasets.Value("string"), **kinds})
    backwards = datasets.Dataset.from_dict({k: v[::-1] for k, v in columns.items()}, features)
    return backwards.select(range(len(backwards) - 1, -1, -1))


TABLES = {
    "pandas": lambda columns: pd.DataFrame(columns, index=range(900, 900 - 72, -1)),
    "pandas categories": lambda columns: pd.DataFrame(columns).astype("category"),
    "pandas with pictures": lambda c: pd.DataFrame({**c, "path": map(Image.open, c["path"])}),
    "Polars": pl.DataFrame,
    "lazy Polars": pl.LazyFrame,
    "Arrow": pyarrow.table,
    "Hugging Face": hugging_face,
    "triples": lambda c: list(
        zip(map(Image.open, c["path"]), c["label"], c["domain"], strict=True)
    ),
}


@pytest.fixture(scope="module")
def columns(tree):
    data = dn2a.read_data(tree)
    labels = [label if row % 3 == 0 else None for row, label in enumerate(data.labels)]
    return {"path": list(data.paths), "domain": list(data.domains), "label": labels}


@pytest.mark.parametrize("kind", TABLES)
def test_every_table_gives_the_manifests_model(tree, run, columns, tmp_path, kind):
    pd.DataFrame(columns).to_csv(tmp_path / "list.csv")
    table, options = TABLES[kind](columns), {"encoder": run, "classifier": "propagate"}
    expected, ours = (
        dn2a.fit(d, holdout="sand", **options) for d in (tmp_path / "list.csv", table)
    )
    assert (ours.classes, ours.info["labels"]) == (expected.classes, expected.info["labels"])
    np.testing.assert_array_equal(ours.predict_proba(table), expected.predict_proba(tree))


def test_an_image_folder_and_a_part_of_one_keep_their_class_names(tree, run):
    options = {"encoder": run, "classifier": "linear"}
    expected = dn2a.fit(dn2a.read_data(tree / "ink", layout="class"), **options)
    for data in (
        ImageFolder(tree / "ink"),
        Subset(ImageFolder(tree / "ink", to_tensor), range(24)),
    ):
        assert dn2a.fit(data, **options).predict(tree) == expected.predict(tree)


@pytest.mark.parametrize(
    "labels", [[0, 1, -1], [0.0, 1.0, np.nan], pd.array([0, 1, None], "Int64")]
)
def test_numbers_as_labels_and_domains(columns, labels):
    frame = pd.DataFrame({"path": columns["path"][:3], "label": labels, "domain": [7, 7, 8]})
    assert list(dn2a.read_data(frame).labels) == ["0", "1", ""]
    assert list(dn2a.read_data(frame).domains) == ["7", "7", "8"]


@pytest.mark.parametrize("classifier", [None, "finetune"])
def test_the_whole_job_writes_nothing(tree, run, tmp_path, monkeypatch, classifier):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DN2A_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "mkdtemp", None)
    truth = dn2a.read_data(tree)
    frame = pd.DataFrame({"image": map(FORMS["array"], truth.paths), "domain": truth.domains})
    picks = dn2a.suggest(frame, 9, encoder=run, holdout="ink").to_pandas()
    assert set(picks["domain"]) == {"night", "sand"}
    labels = {row: truth.labels[row] for row in picks["row"]}
    model = dn2a.fit(frame, encoder=run, labels=labels, holdout="ink", classifier=classifier)
    answers = model.predict(frame[frame["domain"] == "ink"]).to_pandas()
    assert (answers["label"] == truth.labels[:24]).mean() > 0.8
    assert not list(tmp_path.iterdir())

    filled = picks.assign(label=labels.values())
    assert dn2a.read_data(frame, labels=filled).labelled.nonzero()[0].tolist() == sorted(labels)


def test_pretraining_and_the_report_take_images_in_memory(columns, tmp_path):
    data = TABLES["triples"](columns)
    settings = {"image_size": 16, "batch_size": 16}
    run = dn2a.pretrain(data, tmp_path / "run", recipe="small", epochs=1, settings=settings)
    with pytest.raises(DN2AError, match="--data"):
        dn2a.diagnose(run)
    assert "&lt;image " in dn2a.report(run, tmp_path / "r.html", data=data).read_text("utf-8")


def test_a_model_saves_later_and_only_where_it_may(tree, run, tmp_path):
    model = dn2a.fit(tree, encoder=run)
    model.save(str(tmp_path / "model"))
    assert dn2a.load(tmp_path / "model").predict(tree) == model.predict(tree)
    for folder, message in ((tmp_path / "model", "overwrite"), (tree, "is not a model")):
        with pytest.raises(DN2AError, match=message):
            model.save(folder)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((20, 8)), "DN2AClassifier"),
        (7, "of type int"),
        (None, "of type NoneType"),
        ([], "no images"),
        ([(np.zeros((9, 9, 9)), "a")], "N x H x W x 1"),
        ([(b"x", [1, 2])], "one name or number"),
        (pd.DataFrame({"file": ["a.png"]}), "no column 'path'.*columns="),
        (pd.DataFrame({"path": ["a.png", None]}), "row 1 has no path"),
        (pd.DataFrame({"path": []}), "is empty"),
        (datasets.DatasetDict(train=datasets.Dataset.from_dict({"path": ["a"]})), "one of train"),
    ],
)
def test_other_data_is_refused_in_a_line(data, message):
    with pytest.raises(DN2AError, match=message):
        dn2a.fit(data)


def test_results_are_frames_and_names_stay_text_in_a_notebook(own_tree, run):
    for folder in own_tree.glob("*/dots"):
        folder.rename(folder.with_name("<b>"))
    model = dn2a.fit(own_tree, encoder=run)
    results = {
        "label": model.predict(own_tree),
        "class": model,
        "name": dn2a.evaluate(model, own_tree),
        "images": dn2a.inspect(own_tree),
        "similarity": dn2a.search(model, Image.new("RGB", (9, 9)), own_tree),
        "embedding": dn2a.embed(model, own_tree),
        "row": dn2a.suggest(own_tree, 9, encoder=run),
        "split": dn2a.read_data(own_tree),
        "value": dn2a.diagnose(model, images=4),
        "loss": run.metrics,
    }
    for column, result in results.items():
        copy = pickle.loads(pickle.dumps(result))
        assert len(copy.to_pandas()[column]) == len(copy.to_polars()[column]) > 1
        assert f"<th>{column}</th>" in result._repr_html_()
        assert "<b>" not in result._repr_html_()
    pd.testing.assert_frame_equal(pd.DataFrame(results["label"]), results["label"].to_pandas())


def test_new_labels_need_no_new_graph(tree, model, monkeypatch):
    built, original = [], Graph.__init__

    def build(graph, features, domains, groups):
        built.append("by domain" if domains.any() else "as one domain")
        original(graph, features, domains, groups)

    monkeypatch.setattr(Graph, "__init__", build)
    truth = dn2a.read_data(tree)
    workspace, shown = Workspace.open(truth, dn2a.load(model).encoder), np.zeros(72, bool)
    for _ in range(3):
        workspace.set_labels(truth.showing(shown))
        shown[workspace.suggest(4)] = True
        workspace.set_labels(truth.showing(shown))
        workspace.fit(FitSettings(classifier="propagate"))
    assert (shown.sum(), built.count("by domain")) == (12, 1)
    assert built.count("as one domain") <= 1
