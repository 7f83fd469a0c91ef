"""The user's decisions and classes, with undo and redo. Each change is saved before it counts."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dn2a._util.arrays import Integers
from dn2a.data.labels_file import PASSED_OVER, REVIEWED, UNDECIDED, Decision
from dn2a.data.names import as_class, plain_name
from dn2a.data.table import Table, Texts, is_same_name
from dn2a.errors import DN2AError
from dn2a.labelling.store import Store

_LONGEST_NAME = 200
Classes = dict[str, tuple[str, ...]]  # in the order of their keys; each with the model's names
Changes = dict[int, Decision]


class Step(NamedTuple):
    title: str
    before: Changes
    after: Changes
    classes_before: Classes
    classes_after: Classes
    is_outside: bool = False


class Current(NamedTuple):
    """For each row of the table its class and how it was decided. It is replaced, never changed.

    `order` has the rows that the file lists.
    """

    revision: int
    classes: Classes
    labels: Texts
    hows: Texts
    order: Integers


def _images(count: int) -> str:
    return f"{count:,} image{'s' * (count != 1)}"


class Labels:
    """The labels that the data brings, with the file's on top, as `fit --labels` sees them."""

    def __init__(self, path: Path, table: Table) -> None:
        self.store = Store(path, table)
        is_the_data = os.path.realpath(path) in table.manifests
        own = np.isin(np.arange(len(table)), list(self.store.file.decisions)) & is_the_data
        self._from_data = np.where(own, "", table.labels)
        self.done: list[Step] = []
        self.undone: list[Step] = []
        blank = np.full(len(table), "", object)
        self.current = Current(0, {}, self._from_data, blank, np.zeros(0, np.int64))
        self._show(
            self.store.file.decisions, dict.fromkeys(sorted(set(self._from_data) - {""}), ())
        )

    def start_from(self, model_classes: Iterable[str]) -> None:
        self.done, self.undone = [], []
        own = {name: (name,) for name in model_classes}
        self._show({}, own | self.current.classes | own)

    def _show(self, changes: Changes, classes: Classes) -> None:
        labels, hows = self.current.labels.copy(), self.current.hows.copy()
        for row, (label, how) in changes.items():
            labels[row], hows[row] = label or self._from_data[row], how
        used = dict.fromkeys((labels[row] for row in changes if labels[row]), ())
        order = np.fromiter(self.store.file.decisions, np.int64)
        self.current = Current(
            self.current.revision + 1, classes | used | classes, labels, hows, order
        )

    def _apply(self, changes: Changes, classes: Classes) -> None:
        if changes:
            self.store.save(changes)
        self._show(changes, classes)

    def _do(self, title: str, changes: Changes, classes: Classes) -> None:
        saved, classes_before = self.store.file.decisions, self.current.classes
        after = {row: new for row, new in changes.items() if new != saved.get(row, UNDECIDED)}
        before = {row: saved.get(row, UNDECIDED) for row in after}
        if after or classes != classes_before:
            self._apply(after, classes)
            self.done.append(Step(title, before, after, classes_before, self.current.classes))
            self.undone.clear()

    def spelled(self, name: str, apart_from: str = "") -> str:
        """A typed name, as the class that it means if there is one."""
        name = as_class(plain_name(name))
        if not name or len(name) > _LONGEST_NAME:
            raise DN2AError(f"a class needs a name of 1 to {_LONGEST_NAME} characters")
        others = (own for own in self.current.classes if own != apart_from)
        return next((own for own in others if is_same_name(own.casefold(), name.casefold())), name)

    def _known(self, name: str) -> str:
        if name not in self.current.classes:
            raise DN2AError(f"there is no class {name!r} any more")
        return name

    def label(self, rows: Mapping[str, list[int]], how: str, may_be_new: bool) -> None:
        """Give each class its rows."""
        named = {(self.spelled if may_be_new else self._known)(n): own for n, own in rows.items()}
        was, hows = self.current.labels, self.current.hows
        # Correcting a label does not make its image one that was chosen for its proposal.
        changes = {
            row: Decision(name, hows[row] if was[row] and how == REVIEWED else how)
            for name, own in named.items()
            for row in own
        }
        what = next(iter(named)) if len(named) == 1 else f"{len(named)} classes"
        classes = self.current.classes | dict.fromkeys(named, ()) | self.current.classes
        self._do(
            f"{_images(len(changes))} as {what}" if changes else f"Add {what}", changes, classes
        )

    def unlabel(self, rows: list[int], how: str) -> None:
        """Skip the rows, say that no class fits them, or without `how` make them undecided."""
        saved = self.store.file.decisions
        fixed = [row for row in rows if self._from_data[row]]
        if any(how or not saved.get(row, UNDECIDED).label for row in fixed):
            raise DN2AError(
                "a label that comes with the data, as from a folder's name, can be changed "
                "here but not removed"
            )
        title = f"{_images(len(rows))}: {how if how in PASSED_OVER else 'cleared'}"
        self._do(title, dict.fromkeys(rows, Decision("", how)), self.current.classes)

    def rename(self, old: str, new: str) -> None:
        """With another class's name, the two are merged."""
        _, classes, labels, hows, _ = self.current
        new = self.spelled(new, apart_from=self._known(old))
        renamed: Classes = {}
        for name, in_model in classes.items():
            name = new if name == old else name
            renamed[name] = renamed.get(name, ()) + in_model
        changes = {row: Decision(new, hows[row]) for row in np.flatnonzero(labels == old).tolist()}
        title = f"Merge {old} into {new}" if new in classes else f"Rename {old} to {new}"
        if new != old:
            self._do(title, changes, renamed)

    def remove(self, name: str) -> None:
        if (self.current.labels == self._known(name)).any():
            raise DN2AError(f"{name!r} has labels; move them, or merge it into another class")
        others = {own: value for own, value in self.current.classes.items() if own != name}
        self._do(f"Remove {name}", {}, others)

    def undo(self) -> None:
        if self.done:
            self._apply(self.done[-1].before, self.done[-1].classes_before)
            self.undone.append(self.done.pop())

    def redo(self) -> None:
        if self.undone:
            self._apply(self.undone[-1].after, self.undone[-1].classes_after)
            self.done.append(self.undone.pop())

    def follow_file(self) -> str:
        """Take up an edit from outside, as a step that can be undone. Says what happened."""
        old = self.store.file.decisions
        if not self.store.take_up_outside_edit():
            return ""
        new = self.store.file.decisions
        lost = self._lost_from(new)
        try:
            if lost:
                self.store.save(lost)
        finally:  # if they cannot be put back now, undo still can
            new, classes = self.store.file.decisions, self.current.classes
            rows = [r for r in {**old, **new} if old.get(r, UNDECIDED) != new.get(r, UNDECIDED)]
            before, after = ({row: own.get(row, UNDECIDED) for row in rows} for own in (old, new))
            self._show(after, classes)
            if rows:
                step = Step("The outside edit", before, after, classes, self.current.classes, True)
                self.done.append(step)
                self.undone.clear()
        said = f"{self.store.path.name} was edited outside this page."
        if rows:
            said += f" That changed {_images(len(rows))}; Undo takes it back."
        if lost:
            said += f" Your latest decisions on {_images(len(lost))} were gone, and are put back."
        return said

    def _lost_from(self, saved: Changes) -> Changes:
        """The latest steps, where a spreadsheet has saved a copy that it opened before them."""
        missed = []
        for step in reversed(self.done):
            if step.is_outside:
                continue
            if any(saved.get(row) == new != UNDECIDED for row, new in step.after.items()):
                break
            missed.append(step)
        lost: Changes = {}
        for step in reversed(missed):
            for row, old in step.before.items():
                if lost.get(row, saved.get(row, UNDECIDED)) == old:
                    lost[row] = step.after[row]
        # What an earlier outside edit overruled stays overruled.
        labels, hows = self.current.labels, self.current.hows
        return {
            row: new
            for row, new in lost.items()
            if new != saved.get(row, UNDECIDED)
            and (new.label or self._from_data[row], new.how) == (labels[row], hows[row])
        }
