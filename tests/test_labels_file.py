"""The page's labels on disk: what is saved reads back, and nothing else is touched."""

import errno
from pathlib import Path

import pytest

import dn2a
from dn2a import DN2AError
from dn2a.labelling import store
from dn2a.labelling.labels import Labels


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(store, "_SETTLING_SECONDS", 0)


@pytest.fixture
def data(tmp_path):
    for domain in "ab":
        (tmp_path / "data" / domain).mkdir(parents=True)
        for number in range(4):
            (tmp_path / "data" / domain / f"{domain}{number}.png").write_bytes(b"never decoded")
    return dn2a.read_data(tmp_path / "data")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "labels.csv"


def give(labels, name, *rows):
    labels.label({name: list(rows)}, "chosen", may_be_new=True)


def saved(data, file):
    return dn2a.read_data(data, labels=file).labels.tolist()


def test_each_step_is_in_the_file_and_can_be_undone_and_redone(data, file):
    labels, contents = Labels(file, data), []
    steps = [
        lambda: give(labels, "cat", 0, 1),
        lambda: give(labels, "=dog, 猫", 4),
        lambda: labels.unlabel([5], "skipped"),
        lambda: labels.label({"cat": [6]}, "reviewed", may_be_new=False),
        lambda: labels.rename("cat", "Cat"),
        lambda: labels.rename("Cat", "=DOG, 猫"),
    ]
    for step in steps:
        step()
        contents.append(file.read_bytes())
        assert saved(data, file) == labels.current.labels.tolist()
    assert list(labels.current.classes) == ["=dog, 猫"]
    assert file.read_text("utf-8-sig").splitlines()[-2:] == [
        "data/b/b1.png,b,,skipped",
        'data/b/b2.png,b,"\'=dog, 猫",reviewed',
    ]
    for content in reversed(contents):
        assert file.read_bytes() == content
        labels.undo()
    assert not (labels.current.classes or Labels(file, data).current.classes)
    for content in contents:
        labels.redo()
        assert file.read_bytes() == content
    assert Labels(file, data).current.hows.tolist() == labels.current.hows.tolist()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            'path,label,note\ndata/a/a0.png,cat,"=one, ""Zürich""\ntwo"\ndata/a/a1.png,,kept',
            "utf-8",
        ),
        (
            "Batch 3\r\n\r\nnote;Path;Label\r\n"
            "kept;data\\a\\a1.png;\r\n;;\r\nZürich;data/a/a0.png;cat\r\n",
            "cp1252",
        ),
        ("path\tlabel\tnote\na0\tcat\tZürich\npath\tlabel\tnote\na1\t\tkept\n", "utf-16"),
    ],
)
def test_a_users_file_keeps_its_other_cells(data, file, text, encoding):
    file.write_bytes(text.encode(encoding))
    labels = Labels(file, data)
    give(labels, "dog", 1, 7)
    assert saved(data, file) == ["cat", "dog", "", "", "", "", "", "dog"]
    labels.undo()
    assert saved(data, file) == ["cat", *[""] * 7]
    now = file.read_text("utf-8-sig")
    for kept in ("kept", "Zürich", "Batch 3", '"=one, ""Zürich""\ntwo"'):
        assert now.count(kept) == text.count(kept)


def test_a_manifest_may_be_its_own_labels_file(data, file):
    file.write_text("file,cls\ndata/a/a0.png,cat\ndata/a/a1.png,\n")
    columns = {"path": "file", "label": "cls"}
    labels = Labels(file, dn2a.read_data(file, columns=columns))
    labels.unlabel([0], "")
    give(labels, "dog", 1)
    assert dn2a.read_data(file, columns=columns).labels.tolist() == ["", "dog"]
    assert labels.current.labels.tolist() == ["", "dog"]


def test_a_label_from_a_folder_can_be_changed_but_not_removed(data, file, tmp_path):
    by_class = dn2a.read_data(tmp_path / "data", layout="class")
    labels = Labels(file, by_class)
    with pytest.raises(DN2AError, match="not removed"):
        labels.unlabel([0], "skipped")
    labels.rename("a", "apple")
    assert saved(by_class, file) == [*["apple"] * 4, *"bbbb"]


def test_an_outside_edit_is_taken_up_and_can_be_undone(data, file):
    labels = Labels(file, data)
    for row in range(3):
        give(labels, "cat", row)
    header, _, second, third = file.read_text().splitlines()
    file.write_text("\n".join([header, second.replace("cat", "dog"), third, "other.png,a,owl"]))
    assert "changed 2 images" in labels.follow_file()
    assert labels.current.labels[:3].tolist() == ["", "dog", "cat"]
    labels.undo()
    assert Labels(file, data).current.labels[:3].tolist() == ["cat"] * 3
    assert "other.png,a,owl" in file.read_text()


def test_a_spreadsheet_that_saves_an_old_copy_loses_no_label(data, file):
    labels = Labels(file, data)
    give(labels, "cat", 0, 1)
    opened = file.read_text()
    give(labels, "dog", 2)
    give(labels, "owl", 1, 2)
    for _ in range(2):
        file.write_text(opened + "data/b/b3.png,b,fox\n")
        assert "put back" in labels.follow_file()
        assert saved(data, file) == ["cat", "owl", "owl", "", "", "", "", "fox"]
        assert labels.current.labels.tolist() == saved(data, file)


def test_a_file_that_is_deleted_or_broken_loses_no_label(data, file):
    labels = Labels(file, data)
    give(labels, "cat", 0)
    file.unlink()
    assert not labels.follow_file()
    give(labels, "dog", 1)
    assert saved(data, file)[:2] == ["cat", "dog"]
    file.write_text(broken := file.read_text() + 'data/a/a2.png,a,"owl\n')
    with pytest.raises(DN2AError, match="quote"):
        labels.follow_file()
    with pytest.raises(DN2AError, match="another program"):
        give(labels, "fox", 3)
    assert file.read_text() == broken


def test_a_full_disk_changes_nothing(data, file, monkeypatch):
    def half(path, content):
        path.write_text("path,")
        raise OSError(errno.ENOSPC, "No space left on device")

    labels = Labels(file, data)
    give(labels, "cat", 0)
    before = file.read_bytes(), labels.current
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half)
        for step in (lambda: give(labels, "dog", 1), labels.undo):
            with pytest.raises(DN2AError, match="No space left"):
                step()
    assert (file.read_bytes(), labels.current) == before
    give(labels, "owl", 2)
    assert saved(data, file)[:3] == ["cat", "", "owl"]


def test_one_page_at_a_time_writes_a_file(file):
    with store.only_writer(file), pytest.raises(DN2AError, match="another dn2a label"):
        store.only_writer(file).__enter__()
