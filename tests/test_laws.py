"""Seeded property tests: what we write reads back, no input changes, any bytes get an answer."""

import csv
import io
import os
import random
import shutil
import sys
from pathlib import Path

import pytest
from conftest import write_tree
from PIL import Image

import dn2a
from dn2a import DN2AError, read_data

PIECES = [
    *"ab1 .,;'\"=+-@#%\t\n",
    "é",
    "e\u0301",
    "ß",
    "猫",
    "😀",
    "\xa0",
    "\u200b",
    "file:",
    "%20",
]
PIECES += ["\\", "\udce9", "\r"] * (sys.platform == "linux")
CLASSES = ["=A1", "-x", "carré", "猫", 'a,"b"', "'t", "007", "x;y"]


def odd_name(chance):
    return "".join(chance.choices(PIECES, k=chance.randint(1, 4))).lstrip(".")


def through_excel(file, chance, change=lambda row: row):
    """Opens the file as Excel on Windows does, and saves it in one of Excel's forms."""
    content = file.read_bytes()
    text = content.decode("utf-8-sig" if content.startswith(b"\xef\xbb\xbf") else "cp1252")
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row)
    rows = list(map(change, rows))
    chance.shuffle(rows)
    delimiter, encoding = chance.choice([(",", "utf-8-sig"), (";", "utf-8-sig"), ("\t", "utf-16")])
    with file.open("w", encoding=encoding, newline="") as saved:
        csv.writer(saved, delimiter=delimiter).writerows([header, *rows])


def by_file(paths, labels):
    return {os.path.realpath(p): label for p, label in zip(paths, labels, strict=True) if label}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids these names")
@pytest.mark.parametrize("seed", range(12))
def test_what_we_write_reads_back_the_same(tree, model, tmp_path, monkeypatch, seed):
    chance, data = random.Random(seed), tmp_path / "data"
    for number, image in enumerate(chance.sample(sorted(tree.glob("*/*/*")), 12)):
        folder = data / f"{number % 3}{odd_name(chance)}"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder / f"{odd_name(chance)}{number}.png")
    (tmp_path / "far/away").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "far/away")
    places = [tmp_path, data, folder, tmp_path / "link", tmp_path / "far"]

    def from_somewhere(*paths):
        monkeypatch.chdir(chance.choice(places))
        return [chance.choice([str(p), os.path.relpath(p), os.path.realpath(p)]) for p in paths]

    loaded, out = dn2a.load(model), chance.choice(places)
    loaded.info["classes"] = chance.sample(CLASSES, 3)
    images, file = from_somewhere(data, out / "l.csv")
    paths, labels, _ = zip(*dn2a.predict(loaded, images, file), strict=True)
    expected = {"l.csv": by_file(paths, labels)}
    images, file = from_somewhere(data, out / "p.csv")
    picks = dn2a.suggest(images, 5, file, encoder=loaded)
    expected["p.csv"] = by_file(picks, map("é{}".format, range(1, len(picks) + 1)))
    through_excel(out / "p.csv", chance, lambda row: [*row[:2], f"é{row[3]}", row[3]])
    shutil.copy(out / "l.csv", out / "saved.csv")
    through_excel(out / "saved.csv", chance)
    expected["saved.csv"] = expected["l.csv"]
    for name in expected:
        images, file = from_somewhere(data, out / name)
        for read in (read_data(images, labels=file), read_data(file)):
            assert by_file(read.paths, read.labels) == expected[name]


@pytest.mark.parametrize("seed", range(3))
def test_no_command_changes_an_input(cli, model, tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.chdir(tmp_path)
    write_tree(Path("data"), each=2)
    shutil.copytree(model, "model")
    Image.linear_gradient("L").save("data/ink/1.jpg")
    Path("mine.csv").write_text("path,label\ndata/ink/1.jpg,dots\n")
    dn2a.predict("model", "data", "l.csv")
    dn2a.suggest("data", 3, "p.csv", encoder="model")
    Path("link.csv").symlink_to("l.csv")
    os.link("p.csv", "hard.csv")
    tables = ["mine.csv", "l.csv", "p.csv", "link.csv", "hard.csv"]
    commands = {
        "suggest data --count 2 --encoder model --labels {}": [*tables, "data/ink/1.csv"],
        "predict model data {}": tables,
        "fit data --encoder model --labels {}": ["model", "data", ".", "mine.csv", "data/ink/m"],
        "preview data {} --recipe small": ["data/ink/1.jpg", "data/ink/dots/0.png", "data/v.png"],
        "embed model data {}": ["data/e.npz", "mine.csv"],
        "pretrain data {} --recipe small": ["model", "data", "mine.csv"],
    }
    users = [*Path("data").glob("**/*.*"), *Path("model").glob("[a-z]*"), Path("mine.csv")]
    for _ in range(20):
        (line, outs), table = chance.choice(list(commands.items())), chance.choice(tables)
        out = chance.choice([table, *outs])
        out = chance.choice([out, f"data/../{out}", os.path.abspath(out)])
        before = {file: file.read_bytes() for file in [*users, Path(table)]}
        cli(*line.format(table).split(), "--out", out, *["--overwrite"] * (chance.random() < 0.8))
        assert {file: file.read_bytes() for file in before} == before, (line, table, out)


SOUND = "path,domain,label,group,split,note\n" + "".join(
    f"in/{n}.png,Zürich,{'ab'[n % 2]},{n},train,x\n" for n in range(6)
)
DAMAGE = [
    *(c.encode() for c in "\",;\t|\r\n\0'\\/ é\ufeff"),
    b"\xff\xfe",
    b"\x81",
    b"path",
    b"file:",
]
DAMAGE += [b"..", b"%00", b"\nfile:\n", b"/data/upload/", b"<image 1>", b"x" * 140_000]


def damaged(content, chance):
    content = bytearray(content)
    for _ in range(chance.randint(1, 5)):
        at = chance.randrange(len(content) + 1)
        piece = chance.choice([b"", chance.randbytes(2), *chance.sample(DAMAGE, 3)])
        content[at : at + chance.choice([0, 0, 1, 9, 60])] = piece
    return bytes(content)


@pytest.mark.parametrize("seed", range(4))
def test_any_bytes_give_a_table_or_one_line(tmp_path, seed):
    import pyarrow.csv
    import pyarrow.parquet

    chance, parquet = random.Random(seed), io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(io.BytesIO(SOUND.encode())), parquet)
    (tmp_path / "in").mkdir()
    for number in range(6):
        (tmp_path / f"in/{number}.png").touch()
    forms = [("list.csv", SOUND.encode(own)) for own in ("utf-8", "utf-8", "cp1252", "utf-16")]
    for _ in range(150):
        name, content = chance.choice([*forms, ("list.parquet", parquet.getvalue())])
        (file := tmp_path / name).write_bytes(damaged(content, chance))
        for data, labels in ((file, ()), (tmp_path / "in", file)):
            try:
                assert len(read_data(data, labels=labels))
            except DN2AError as error:
                assert "\n" not in str(error)
                assert len(str(error)) < 3000


def test_stray_quotes_never_cost_a_row_in_silence(tmp_path):
    chance = random.Random(0)
    for _ in range(400):
        order = chance.sample(range(6), 6)
        rows = [[line.split(",")[n] for n in order] for line in SOUND.splitlines()]
        for row in chance.sample(rows[1:], chance.randint(1, 3)):
            row[order.index(5)] = chance.choice(['"x', 'x"', '"', '""', '"x" y'])
        text = "\n".join(map(",".join, rows)) + chance.choice(["", "\n"])
        (tmp_path / "list.csv").write_text(text, "utf-8")
        try:
            assert len(read_data(tmp_path / "list.csv")) == 6, text
        except DN2AError as error:
            assert "list.csv row " in str(error)
