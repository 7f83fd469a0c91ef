import ntpath
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet
import pytest

import dn2a
from dn2a import DN2AError, read_data
from dn2a.data import manifest, paths
from dn2a.data.sampling import draw_share
from dn2a.data.table import Row, Table


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"x")
    return root


def table(data, root):
    paths = (os.path.relpath(path, root).replace(os.sep, "/") for path in data.paths)
    return list(zip(paths, data.domains, data.labels, strict=True))


def test_folders_with_the_usual_litter(tmp_path):
    root = touch(tmp_path / "data", "a/big dog/1.JPG", "a/猫/2.png", "a/3.webp", "b/猫/4.Tiff")
    touch(root, "a/.hidden/5.png", "a/猫/._2.png", "__MACOSX/a/6.png", "a/Thumbs.db", "README.md")
    (root / "b/empty").mkdir()
    (root / "a/猫/loop").symlink_to(root)
    (root / "a/up").symlink_to(tmp_path)
    (root / "a/self").symlink_to(root / "a/self")
    (root / "alias").symlink_to(root / "b")
    (root / "c").symlink_to(touch(tmp_path / "elsewhere", "猫/7.png"))
    assert table(read_data(root), root) == [
        ("a/3.webp", "a", ""),
        ("a/big dog/1.JPG", "a", "big dog"),
        ("a/猫/2.png", "a", "猫"),
        ("b/猫/4.Tiff", "b", "猫"),
        ("c/猫/7.png", "c", "猫"),
    ]


@pytest.mark.parametrize(
    ("names", "layout"),
    [
        (["train/dog/1.png", "val/dog/2.png"], "split/class"),
        (["train/a/dog/1.png", "val/a/dog/2.png"], "split/domain/class"),
        (["a/train/dog/1.png", "a/val/dog/2.png"], "domain/split/class"),
        (["a/dog/p1/1.png", "a/dog/p2/2.png"], "domain/class/group"),
    ],
)
def test_other_layouts_are_refused_with_the_option_that_reads_them(tmp_path, names, layout):
    with pytest.raises(DN2AError, match=f"--layout {layout}$"):
        read_data(touch(tmp_path, *names))
    data = read_data(tmp_path, layout=layout)
    assert data.classes == ["dog"]
    assert list(data.splits) == ["train", "val" if "split" in layout else "train"]


def test_a_class_may_be_called_train(tmp_path):
    assert read_data(touch(tmp_path, "a/train/1.png", "a/bus/2.png")).classes == ["bus", "train"]


def test_one_level_of_folders_is_never_read_in_silence(tmp_path, caplog):
    assert list(read_data(touch(tmp_path, "cat/1.png", "dog/2.png")).domains) == ["cat", "dog"]
    assert "--layout class" in caplog.text
    assert read_data(tmp_path, layout="class").classes == ["cat", "dog"]


def test_names_match_across_unicode_forms_but_not_across_case(tmp_path):
    assert read_data(touch(tmp_path, "a/caf\u00e9/1.png", "b/cafe\u0301/2.png")).classes == ["café"]
    with pytest.raises(DN2AError, match="differ only in case"):
        read_data(touch(tmp_path, "a/Dog/1.png", "b/dog/2.png"))


CLEAN = "path,domain,label\nx/1.png,a,NA\nx/2 b.png,a,007\nx/3.png,b,None\nx/4.png,b,\n"
EXPECTED = [
    ("x/1.png", "a", "NA"),
    ("x/2 b.png", "a", "007"),
    ("x/3.png", "b", "None"),
    ("x/4.png", "b", ""),
]
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title": "Slides, spring; final\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "headers": CLEAN.replace("path,domain,label", "Path,DOMAIN,Label"),
    "spaces": CLEAN.replace(",", " , "),
    "invisible characters": CLEAN.replace(",a,NA", ",a\u200b,NA\u00a0"),
    "backslashes": CLEAN.replace("/", "\\"),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "two files joined": CLEAN + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "details above": "Path,D:\\scans\nImage\n" + CLEAN,
    "short rows": CLEAN.replace("b,\n", "b\n"),
}


@pytest.mark.parametrize("name", SAVED)
def test_manifests_as_people_save_them(tmp_path, name):
    (tmp_path / "list.csv").write_bytes(SAVED[name].encode())
    assert table(read_data(tmp_path / "list.csv"), tmp_path) == EXPECTED


def test_parquet_and_mapped_columns(tmp_path):
    columns = {"File": ["1.png", "2.png"], "site": [3, 4], "label": [7.0, float("nan")]}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "list.parquet")
    data = read_data(tmp_path / "list.parquet", columns={"path": "file", "domain": "site"})
    assert table(data, tmp_path) == [("1.png", "3", "7"), ("2.png", "4", "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"path,label\n1.png,Dog\n2.png,dog\n", "row 2.*row 3.*differ only in case"),
        (b"path,label\n1.png,dog\n./1.png,cat\n", "two labels.*row 2.*row 3"),
        (b"file,label\n1.png,dog\n", "--column path=NAME"),
        (b"path,label\n1.png,dog,large\n", "row 2 has more cells"),
        (b'path,label\n1.png,"dog\n2.png,cat\n', "quote"),
        (b"path,domain\n1.png,\n2.png,a\n", "row 2 has no domain"),
        (b"path,split\n1.png,later\n", "row 2: split is 'later'"),
        (b"path,label,label\n1.png,a,b\n", "two columns"),
        ("path,label\n1.png,кошка\n".encode("cp1251"), "save it as CSV UTF-8"),
        (b"PK\3\4path", "save it as CSV UTF-8"),
        (b'path,label,note\n1.png,a,"oops\n2.png,b,\n', "row 2 leaves a quote open"),
        (b'path,note\n1.png,\n2.png,"oops\n3.png,\n4.png,5"\n', "row 3 leaves a quote open"),
        (b"1.png,a\npath,label\nq.png,b\n", "row 1 lists an image above the header"),
        (b"path,label\n1.png,a\nlabel,path\nb,2.png\n", "row 3 is a second header"),
        (b"path,label,number;\n1.png,,1;dog\n", "mixes commas and semicolons"),
        (b"path,label\n", "no images"),
        (b"", "no column"),
    ],
)
def test_a_doubtful_manifest_gets_a_message_that_names_the_cause(tmp_path, content, message):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(DN2AError, match=message):
        read_data(tmp_path / "list.csv")


def test_a_manifest_past_the_limits_is_refused_before_it_is_parsed(tmp_path):
    (tmp_path / "long.csv").write_text("path\n" + "a\n" * (manifest.MAX_ROWS + 1))
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(manifest.MAX_BYTES + 1)
    for name in ("long.csv", "large.csv"):
        with pytest.raises(DN2AError, match="limit for a manifest"):
            read_data(tmp_path / name)


def test_written_names_are_no_formulas_and_read_back_unchanged(tmp_path):
    names = ["=1+1", "+a", "-a", "@SUM(A1)", "'=quoted", "'plain", "-1", 'a,"b"', "猫"]
    rows = [(f"{name}.png", name) for name in names]
    manifest.write_csv(tmp_path / "out.csv", ("path", "label"), rows)
    lines = (tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()
    assert {cell for line in lines for cell in line.split(",") if cell[0] in "=+-@"} == {"-1"}
    assert [
        (path, label) for path, _, label in table(read_data(tmp_path / "out.csv"), tmp_path)
    ] == rows


def test_label_files_add_to_a_folder(tmp_path):
    root = touch(tmp_path / "data", "a/1.png", "a/2.png", "b/cat/3.png")
    (tmp_path / "more.csv").write_text("path,label\ndata/a/1.png,dog\ndata/a/2.png,\n")
    assert list(read_data(root, labels=tmp_path / "more.csv").labels) == ["dog", "", "cat"]
    (tmp_path / "more.csv").write_text("path,label\n4.png,dog\n")
    with pytest.raises(DN2AError, match="not in the data"):
        read_data(root, labels=tmp_path / "more.csv")


def test_the_later_label_wins_and_the_changes_are_counted(tmp_path, caplog):
    root = touch(tmp_path / "data", "a/1.png", "a/2.png", "b/cat/3.png")
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    first.write_text("path,label\ndata/a/1.png,dog\ndata/a/2.png,dog\n")
    second.write_text("path,label\ndata/a/1.png,cat\ndata/a/2.png,\ndata/b/cat/3.png,cat\n")
    assert list(read_data(root, labels=[first, second]).labels) == ["cat", "dog", "cat"]
    assert caplog.messages == [f"{second} changes 1 earlier labels."]


def test_label_draws_round_up_in_each_domain_and_class():
    sizes = {("a", "x"): 100, ("a", "y"): 3, ("b", "x"): 101}
    data = Table.from_rows(
        [Row(f"{d}{c}{n}", d, c) for (d, c), size in sizes.items() for n in range(size)]
    )
    drawn = data[draw_share(data, 0.07, seed=0)]
    assert [int(((drawn.domains == d) & (drawn.labels == c)).sum()) for d, c in sizes] == [7, 1, 8]
    assert np.all(draw_share(data, 0.01, 0) <= draw_share(data, 0.07, 0))
    assert np.any(draw_share(data, 0.07, 1) != draw_share(data, 0.07, 0))


def test_inspect_counts_and_finds_duplicates_across_domains(own_tree):
    shutil.copy(own_tree / "ink/dots/0.png", own_tree / "sand/copy.jpg")
    shutil.copy(own_tree / "ink/down/0.png", own_tree / "ink/down/harmless.png")
    found = dn2a.inspect(own_tree)
    assert (found["images"], found["labelled"]) == (74, 73)
    assert found["domains"] == {"ink": 25, "night": 24, "sand": 25}
    assert found["classes"] == {"across": 24, "dots": 24, "down": 25}
    assert found["duplicates"] == [
        [str(own_tree / "ink/dots/0.png"), str(own_tree / "sand/copy.jpg")]
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["carré", "año", "größe", "blåbær", "maçã", "œuf"])
def test_the_encodings_of_spreadsheets_give_one_result(tmp_path, encoding, label):
    (tmp_path / "list.csv").write_text(f"path;label\n1.png;{label}\n2.png;rond\n", encoding)
    assert list(read_data(tmp_path / "list.csv").labels) == [label, "rond"]


def labels_of(folder, text, data=None, **options):
    (folder / "list.csv").write_text(text, "utf-8")
    if data is None:
        read = read_data(folder / "list.csv", **options)
    else:
        read = read_data(data, labels=folder / "list.csv", **options)
    return {path: label for path, _, label in table(read, folder)}


def test_a_note_may_have_several_lines(tmp_path):
    text = 'path,label,note\n1.png,a,"blurred,\nask Ann, Bo, or Cy"\n2.png,b,5" wide\n'
    assert labels_of(tmp_path, text) == {"1.png": "a", "2.png": "b"}


@pytest.mark.parametrize("as_labels", [False, True])
@pytest.mark.parametrize(
    "rows",
    [
        "image,choice\n/data/upload/1/0a1b2c3d-a_1.png,x\n/data/upload/12/deadbeef-%C3%A9.v2.JPG,y",
        "image,choice\n/data/local-files/?d=in/a%201.png,x\n/data/local-files/?d=in/é.v2.JPG,y",
        "path,label\nin/a 1,x\nin/é.v2,y",
        "path,label\na 1,x\né.v2.JPG,y",
        "path,label\nIN\\a 1.PNG,x\nin/e\u0301.v2.jpg,y",
        "path,label\nin/a 1.png,x\nin/Ã©.v2.JPG,y",
    ],
)
def test_other_tools_names_lead_to_the_one_image(tmp_path, rows, as_labels):
    data = touch(tmp_path / "in", "a 1.png", "é.v2.JPG")
    found = labels_of(tmp_path, rows, data if as_labels else None)
    assert {tmp_path / path: label for path, label in found.items()} == {
        data / "a 1.png": "x",
        data / "é.v2.JPG": "y",
    }


@pytest.mark.parametrize("name", ["in/a/1", "1.png", "/data/upload/1/0a1b2c3d-1.png"])
def test_a_name_that_fits_two_images_is_refused(tmp_path, name):
    touch(tmp_path, "in/a/1.png", "in/a/1.jpg", "in/b/1.png")
    with pytest.raises(DN2AError, match=r"row 2: .* may mean any of"):
        labels_of(tmp_path, f"path,label\n{name},x\n")


def test_a_missing_file_is_not_taken_for_its_namesake(tmp_path):
    touch(tmp_path, "1.png", "other/2.png")
    assert list(labels_of(tmp_path, "path\n1.png\n2.png\n")) == ["1.png", "2.png"]
    with pytest.raises(DN2AError, match=r"row 2.*not in the data"):
        labels_of(tmp_path, "path,label\ngone/2.png,x\n", tmp_path / "other")


def test_two_links_to_one_file_keep_their_own_labels(tmp_path):
    data = touch(tmp_path / "in", "1.png")
    (data / "2.png").symlink_to(data / "1.png")
    text = "path,label\nin/1.png,x\nin/2.png,y\n"
    assert labels_of(tmp_path, text, data) == {"in/1.png": "x", "in/2.png": "y"}


@pytest.mark.parametrize("layout", [None, "domain/split/class", "domain/_/class"])
def test_mvtecs_masks_are_passed_over_and_its_splits_kept(tmp_path, layout, caplog):
    touch(tmp_path / "nut", "train/good/0.png", "test/bent/0.png", "ground_truth/bent/0_mask.png")
    data = read_data(tmp_path, layout=layout)
    assert [row[1:5] for row in data.rows()] == [
        ("nut", "bent", "", "test"),
        ("nut", "good", "", "train"),
    ]
    assert "ground_truth" in caplog.text


def test_a_class_may_be_called_mask(tmp_path):
    assert read_data(touch(tmp_path, "a/mask/1.png", "a/train/2.png")).classes == ["mask", "train"]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["0.0", "1.0"], ["0", "1"]),
        (["0.000000e+00", "1.20E+01", "1E5"], ["0", "12", "1E5"]),
        (["1", "1.0", "1.5"], ["1", "1.5"]),
        (["1.0", "1.5"], ["1.0", "1.5"]),
        (["1.1", "1.10", "007"], ["007", "1.1", "1.10"]),
    ],
)
def test_a_whole_number_is_one_class_with_or_without_its_point(tmp_path, labels, classes):
    text = "path,label\n" + "".join(f"{n}.png,{label}\n" for n, label in enumerate(labels))
    assert sorted(set(labels_of(tmp_path, text).values())) == classes


def test_parquet_as_other_tools_write_it(tmp_path):
    times = pyarrow.array([10**18 + 1, 10**18 + 1, 2 * 10**18], pyarrow.timestamp("ns"))
    file, paths = tmp_path / "list.parquet", [b"1.png", b"2.png", b"3.png"]
    for labels, expected in (
        ([b"a", b"b", None], ["a", "b", ""]),
        ([["a"], ["b"], []], ["a", "b", ""]),
        ([0, 1, -1], ["0", "1", ""]),
    ):
        columns = {"path": paths, "label": labels, "group": times, "taken": times}
        pyarrow.parquet.write_table(pyarrow.table(columns), file)
        data = read_data(file)
        assert (list(data.labels), len(set(data.groups))) == (expected, 2)
        assert data.paths[0] == str(tmp_path / "1.png")
    pyarrow.parquet.write_table(pyarrow.table({"path": ["1.png"], "label": [["a", "b"]]}), file)
    with pytest.raises(DN2AError, match=r"row 0: .*one name or number"):
        read_data(file)


def test_an_image_on_another_drive_is_written_in_full(monkeypatch):
    monkeypatch.setattr(paths, "os", SimpleNamespace(path=ntpath))
    cells = paths.path_cells([r"D:\scans\1.png", r"C:\scans\2.png"], r"C:\work")
    assert cells == ["D:/scans/1.png", "../scans/2.png"]
