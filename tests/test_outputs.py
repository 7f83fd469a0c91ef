"""What a command may replace, and what it must leave."""

import itertools
import shutil
from pathlib import Path

import pytest
from PIL import Image

import dn2a
from dn2a import DN2AError
from dn2a.features.embedder import Embedder

COMMANDS = {
    "p.csv": "suggest data --count 9 --encoder model",
    "l.csv": "predict model data",
    "e.npz": "embed model data",
    "e.parquet": "embed model data",
    "m.onnx": "export model",
    "v.png": "preview data --recipe small --set image_size=16",
    "v.jpg": "preview data --recipe small --set image_size=16",
}


@pytest.fixture
def dn2a_in(cli, own_tree, model, tmp_path, monkeypatch):
    """Runs a command line in a folder with `data` and `model`; gives its status and errors."""
    shutil.copytree(model, tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    return lambda line: cli(*line.split())[::2]


@pytest.mark.parametrize("out", COMMANDS)
def test_only_the_commands_own_output_is_replaced(dn2a_in, out):
    line = f"{COMMANDS[out]} --out {out}"
    assert dn2a_in(line)[0] == 0
    assert "--overwrite" in dn2a_in(line)[1]
    assert dn2a_in(f"{line} --overwrite")[0] == 0
    shutil.copy("data/ink/dots/0.png", out)
    for flag in ("", "--overwrite"):
        status, errors = dn2a_in(f"{line} {flag}")
        assert (status, "never replaced" in errors, "--overwrite" in errors) == (1, True, False)


@pytest.mark.parametrize(("out", "old"), [("p.csv", b",,1\r"), ("l.csv", b",dots,")])
def test_a_table_that_the_user_has_edited_is_the_users(dn2a_in, out, old):
    line = f"{COMMANDS[out]} --out {out} --overwrite"
    dn2a_in(line)
    edited = Path(out).read_bytes().replace(old, b",down," + old[2:] * (out == "p.csv"), 1)
    Path(out).write_bytes(edited)
    assert (dn2a_in(line)[0], Path(out).read_bytes()) == (1, edited)


def test_the_first_releases_tables_are_ours_and_read_from_where_it_wrote_them(dn2a_in):
    Path("res").mkdir()
    Path("res/p.csv").write_bytes("path,domain,label,number\r\nZürich/1.png,Zürich,,1\r\n".encode())
    Path("res/l.csv").write_bytes(
        b"path,label,confidence\r\ndata/ink/dots/0.png,down,0.5\r\ndata/ink/dots/1.png,unreadable,\r\n"
    )
    assert list(dn2a.read_data("data", labels="res/l.csv").labels[8:10]) == ["down", "dots"]
    for out in ("p.csv", "l.csv"):
        assert dn2a_in(f"{COMMANDS[out]} --out res/{out} --overwrite")[0] == 0


def test_the_report_is_replaced_until_it_is_edited_and_its_charts_are_no_images(dn2a_in):
    line = "report model --data data --out r.html --figures data/ink/charts --overwrite"
    assert dn2a_in(line)[0] == dn2a_in(line)[0] == 0
    assert len(dn2a.read_data("data")) == 72
    Path("r.html").write_bytes(Path("r.html").read_bytes().replace(b"<h1>", b"<h1>My "))
    assert "never replaced" in dn2a_in(line)[1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (COMMANDS["p.csv"] + " --out p.csv", COMMANDS["p.csv"] + " --labels p.csv --out ./p.csv"),
        ("predict model data --out l.csv", "predict model l.csv --out data/../l.csv"),
        ("inspect data", "fit data --encoder model --out model"),
        ("inspect data", "fit data --set weights=model/encoder.safetensors --out model"),
        ("inspect data", "preview data --out data/ink/dots/0.png"),
    ],
)
def test_an_input_is_not_replaced_though_we_wrote_it(dn2a_in, first, second):
    dn2a_in(first)
    for flag in ("", "--overwrite"):
        assert "is an input" in dn2a_in(f"{second} {flag}")[1]


def test_sheets_neither_replace_images_nor_become_them(dn2a_in):
    Image.linear_gradient("L").save("data/ink/1.jpg")
    assert "is an input" in dn2a_in(f"{COMMANDS['p.csv']} --out data/ink/1.csv --overwrite")[1]
    for out in ("p.csv", "v.png", "v.jpg"):
        assert dn2a_in(f"{COMMANDS[out]} --out data/ink/dots/{out}")[0] == 0
    Path("data/ink/dots/p.jpg").rename("data/sand/renamed.jpg")
    Image.effect_noise((176, 198), 50).save("data/ink/of a sheet's size.jpg")
    assert len(dn2a.read_data("data")) == len(dn2a.predict("model", "data")) == 74


@pytest.mark.parametrize("content", ['{"format": "layers-model"}', '{"format": 1}', "[]", "x"])
def test_another_tools_model_stays(model, tmp_path, content):
    (tmp_path / "model.json").write_text(content)
    (tmp_path / ".lock").touch()
    with pytest.raises(DN2AError, match="is not a model"):
        dn2a.load(model).save(tmp_path, overwrite=True)


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("predict model data --out l.csv", "l.csv"),
        (COMMANDS["p.csv"] + " --out p.csv", "p.csv"),
        (COMMANDS["p.csv"] + " --out p.csv", "p.jpg"),
        ("fit data --encoder model --out new", "new/model.json"),
        ("fit data --encoder model --out new", "new/encoder.json"),
    ],
)
def test_a_file_that_appears_while_the_command_runs_stays(dn2a_in, monkeypatch, line, file):
    original = Embedder.embed

    def embed(*arguments):
        Path(file).write_text("mine")
        return original(*arguments)

    monkeypatch.setattr(Embedder, "embed", embed)
    assert (dn2a_in(f"{line} --overwrite")[0], Path(file).read_text()) == (1, "mine")


@pytest.mark.parametrize("failure", [SystemExit, OSError])
@pytest.mark.parametrize("replaces", [True, False])
def test_a_model_is_replaced_whole_or_not_at_all(tree, model, tmp_path, failure, replaces):
    settings = {"pretrained": False, "image_size": 16}
    new, original = dn2a.fit(tree, encoder="resnet_small", settings=settings), Path.replace
    for number in itertools.count():
        folder, left, renames = (
            tmp_path / str(number),
            tmp_path / f"left-{number}",
            itertools.count(),
        )
        if replaces:
            shutil.copytree(model, folder)

        def replace(self, target, number=number, renames=renames, folder=folder, left=left):
            if next(renames) == number:
                shutil.copytree(folder, left)  # as a process that is killed leaves it
                raise failure
            return original(self, target)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Path, "replace", replace)
            try:
                new.save(folder, overwrite=True)
                break
            except (SystemExit, DN2AError):
                pass
        for own in (folder, left):
            if replaces:
                assert dn2a.load(own).info == dn2a.load(model).info
            elif (own / "model.json").exists():
                dn2a.load(own)
            new.save(own, overwrite=True)
            assert dn2a.load(own).info["encoder"] == "resnet_small"
            assert {file.name for file in own.glob(".*")} <= {".lock"}
    assert number > 5
