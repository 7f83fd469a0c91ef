"""The labelling page's server, without a browser."""

import io
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from labelling_page import Client, labelling, true_class, without_class_folders
from PIL import ExifTags, Image

import dn2a
from dn2a._util.pixel_rules import DEFAULT_RULES
from dn2a.data.decoding import decode
from dn2a.labelling.pictures import picture


@pytest.fixture
def data(own_tree):
    return without_class_folders(own_tree)


def test_only_its_own_page_is_served_and_only_its_images(data, run, tmp_path):
    file = tmp_path / "l.csv"
    with labelling(data, file, encoder=run, holdout="sand") as page:
        page.settled()
        origin = page.address.rsplit("/", 2)[0]
        action = b'{"kind": "label", "labels": {"a": [0]}, "create": true}'
        assert origin.startswith("http://127.0.0.1:")
        assert page.request(f"{origin}/")[0] == page.request(f"{origin}/0/api/state")[0] == 403
        assert page.request("api/state", Host="example.invalid")[0] == 403
        assert page.request("api/act", action, Origin="http://127.0.0.1:1")[0] == 403
        for path in ("picture/small/71", "picture/small/72", "picture/huge/0", "result/l.csv"):
            assert page.request(path)[0] == 404
        assert page.request("api/act", b"{")[0] == page.request("api/state?after=x")[0] == 400
        assert "needs a name" in page.act("label", labels={" ": [0]}, create=True)["error"]
        assert "no class 'gone'" in page.act("label", labels={"gone": [0]})["error"]
        assert not file.exists()
        assert page.request("api/act", action, Origin=origin)[0] == 200


def test_tabs_that_label_at_once_lose_nothing(data, run, tmp_path):
    with labelling(data, tmp_path / "l.csv", encoder=run) as page, ThreadPoolExecutor(4) as tabs:
        page.settled()
        truth = list(map(true_class, page.get("images")["names"]))
        given = {row: truth[row] for row in range(0, 72, 2)} | {2: "dots"}
        for row, name in given.items():
            tabs.submit(page.act, "label", labels={name: [row]}, create=True)
        tabs.shutdown()
        read = dn2a.read_data(data, labels=tmp_path / "l.csv")
        assert {row: name for row, name in enumerate(read.labels) if name} == given

        page.settled()
        doubts, rest = page.get("listing?state=suspect"), page.get("listing?state=undecided")
        assert (doubts["row"][0], doubts["classes"][doubts["proposed"][0]]) == (2, "across")
        proposed = [rest["classes"][code] for code in rest["proposed"]]
        assert (
            np.mean([truth[r] == name for r, name in zip(rest["row"], proposed, strict=True)]) > 0.9
        )
        assert rest["percent"] == sorted(rest["percent"], reverse=True)
        assert sorted(page.get("listing?state=labelled&domain=1&name=DOWN")["row"]) == [
            40,
            42,
            44,
            46,
        ]

        forecast = page.until(lambda state: len((state["forecast"] or {}).get("points", ())) == 5)
        points = forecast["forecast"]["points"]
        assert [point["labels"] for point in points] == [10, 15, 20, 30, 36]
    model = dn2a.fit(read, encoder=run, classifier="propagate")
    assert points[-1]["accuracy"] == pytest.approx(model.info["estimate"]["accuracy"])


def test_with_a_model_the_button_adapts_it_until_a_class_is_added(data, model, tmp_path):
    with labelling(data, tmp_path / "l.csv", encoder=model) as page:
        assert page.settled()["adapts"]
        page.act("label", labels={"across": [0, 1]})
        page.act("fit")
        done = page.until(lambda state: state["fit"] and not state["fit"]["running"])["fit"]
        assert done.get("report"), done
        page.act("label", labels={"stripes": [30]}, create=True)
        assert not page.settled()["adapts"]
    assert dn2a.load(tmp_path / "l-model").info["adapted"]["labels"] == {"across": 2}


def test_deep_images_show_as_the_model_sees_them(tmp_path, run):
    random = np.random.default_rng(0)
    (folder := tmp_path / "deep" / "scope").mkdir(parents=True)
    for number in range(12):
        ramp = np.linspace(300, 400 + 25 * number, 24) + random.integers(0, 4, (24, 24))
        Image.fromarray(ramp.astype(np.uint16)).save(folder / f"{number:02}.png")
    with labelling(folder.parent, tmp_path / "l.csv", encoder=run) as page:
        page.settled()
        shown = np.asarray(Image.open(io.BytesIO(page.request("picture/large/0")[1])), int)
    labels = {0: "dim", 11: "bright"}
    model = dn2a.fit(folder.parent, encoder=run, labels=labels, classifier="propagate")
    seen = decode((folder / "00.png").read_bytes(), None, model.encoder.spec.pixel_rules)
    assert 30 < seen.max() < 200  # neither black, nor stretched by its own range
    assert np.abs(shown - seen).max() <= 4


def test_a_large_photograph_is_shown_upright_and_in_its_proportions(tmp_path):
    photo, turned = Image.new("RGB", (1200, 600)), Image.Exif()
    photo.paste("white", (0, 0, 600, 600))
    turned[ExifTags.Base.Orientation] = 6
    photo.save(file := str(tmp_path / "photo.jpg"), exif=turned)
    shown = Image.open(io.BytesIO(picture(file, DEFAULT_RULES, "small"))).convert("L")
    assert (shown.size, shown.getpixel((64, 9)), shown.getpixel((64, 250))) == ((128, 256), 255, 0)


def test_a_model_brings_its_classes_and_predictions(data, model, tmp_path):
    with labelling(
        data / "sand", tmp_path / "l.csv", encoder=model, settings={"tuning_steps": 0}
    ) as page:
        assert page.settled()["classes"] == dn2a.load(model).classes
        page.act("rename", name="dots", to="spots")
        page.settled()
        shown = page.get("listing?order=name")
        expected = [
            row.label.replace("dots", "spots") for row in dn2a.predict(model, data / "sand")
        ]
        assert [shown["classes"][code] for code in shown["proposed"]] == expected
        page.act("undo")
        page.act("label", labels={"across": [0, 1], "dots": [8, 9], "down": [16, 17]})
        page.act("fit")
        fitted = page.until(lambda state: not state["fit"]["running"])["fit"]
        assert "error" not in fitted
        assert dn2a.load(fitted["folder"]).classes == dn2a.load(model).classes


def test_the_command_prints_its_address_first(data, run, tmp_path):
    options = ["--labels", tmp_path / "l.csv", "--encoder", run.folder, "--no-browser"]
    command = [sys.executable, "-m", "dn2a", "label", data, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page = Client(server.stdout.readline().strip())
            assert b"<title>dn2a label" in page.request("")[1]
            assert page.get("state")["progress"]["title"]
        finally:
            server.kill()


def test_mistakes_end_in_one_line(cli, data, tmp_path):
    (tmp_path / "other.csv").write_text("name,age\nAnna,3\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for words, labels, *more in [
            ("another --port", "l.csv", "--port", taken.getsockname()[1]),
            ("a .csv or .tsv file", "l.xlsx"),
            ("no column 'path'", "other.csv"),
            ("unknown domain", "l.csv", "--holdout", "moon"),
            ("no-such-encoder", "l.csv", "--encoder", "no-such-encoder"),
        ]:
            status, _, error = cli(
                "label", data, "--labels", tmp_path / labels, "--no-browser", *more
            )
            assert (status, words in error.splitlines()[-1]) == (1, True), error
    assert (tmp_path / "other.csv").read_text() == "name,age\nAnna,3\n"
