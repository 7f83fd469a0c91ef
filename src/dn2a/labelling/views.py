"""The session as the page gets it: its state in a few numbers, and lists of images."""

import os
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from dn2a._util.arrays import Floats, Integers
from dn2a.data.labels_file import NO_CLASS, SKIPPED
from dn2a.data.names import encodable, plain_name
from dn2a.data.table import codes
from dn2a.labelling.session import Session

STATES = ("open", "proposed", "labelled", "skipped", "none", "unreadable")
OPEN, PROPOSED, LABELLED, IS_SKIPPED, HAS_NO_CLASS, UNREADABLE = range(len(STATES))


class Filter(BaseModel):
    """What a grid shows. Blank means any."""

    label: str = ""
    domain: int = -1
    name: str = ""
    state: Literal["", "undecided", "labelled", "skipped", "none", "unreadable", "suspect"] = ""
    order: Literal["most", "least", "name"] = "most"


class _Rows(NamedTuple):
    """For each row of the table, at one moment. Labels and proposals are places in `classes`."""

    revision: int
    advised: int
    classes: list[str]
    states: Integers
    labels: Integers
    proposed: Integers
    confidence: Floats
    suspects: Integers


class Views:
    def __init__(self, session: Session) -> None:
        self._session = session
        paths = [os.path.abspath(path) for path in session.table.paths]
        shared = os.path.commonprefix(paths).rfind(os.sep) + 1  # noqa: RUF071 (any drives)
        self.names = [encodable(path[shared:]) for path in paths]
        self._searched = [plain_name(name).casefold() for name in self.names]
        self._by_name = np.argsort(np.argsort(np.array(self._searched, object)))
        self._latest: _Rows | None = None

    def _rows(self) -> _Rows:
        session, latest = self._session, self._latest
        current, advice, assistant = session.labels.current, session.advice, session.assistant
        if latest and latest[:2] == (current.revision, advice.revision):
            return latest
        classes = list(current.classes)
        labels = codes(current.labels, classes)
        proposed = np.append(codes(advice.classes, classes), -1)[advice.proposed]
        unreadable = ~assistant.readable if assistant else np.zeros(len(labels), bool)
        states = np.select(
            [unreadable, labels >= 0, current.hows == SKIPPED, current.hows == NO_CLASS],
            [UNREADABLE, LABELLED, IS_SKIPPED, HAS_NO_CLASS],
            np.where(proposed >= 0, PROPOSED, OPEN),
        )
        suspects = advice.suspects
        suspects = suspects[(states[suspects] == LABELLED) & (labels != proposed)[suspects]]
        has_proposal = states == PROPOSED
        has_proposal[suspects] = True
        proposed = np.where(has_proposal, proposed, -1)
        self._latest = latest = _Rows(
            current.revision, advice.revision, classes, states, labels, proposed,
            advice.confidence, suspects,
        )  # fmt: skip
        return latest

    def cards(self, chosen: Integers, rows: _Rows | None = None) -> dict[str, Any]:
        """What the page shows of these images, a list for each property."""
        rows = rows or self._rows()
        columns = {
            "row": chosen,
            "state": rows.states[chosen],
            "label": rows.labels[chosen],
            "proposed": rows.proposed[chosen],
            "percent": (100 * rows.confidence[chosen]).astype(int),
        }
        lists = {name: own.tolist() for name, own in columns.items()}
        return lists | {"classes": rows.classes, "advised": rows.advised}

    def images(self) -> dict[str, Any]:
        """What never changes."""
        session = self._session
        return {
            "file": encodable(session.labels.store.path.name),
            "names": self.names,
            "domain": session.domains.tolist(),
            "domains": list(map(encodable, session.domain_names)),
            "states": STATES,
        }

    def state(self) -> dict[str, Any]:
        session = self._session
        version, news, labels = session.version, session.news, session.labels
        rows, shown = self._rows(), session.shown
        shape = len(rows.classes), len(session.domain_names)
        by_domain, given = np.zeros(shape, int), shown & (rows.states == LABELLED)
        np.add.at(by_domain, (rows.labels[given], session.domains[given]), 1)
        proposals = np.bincount(rows.proposed[shown & (rows.states == PROPOSED)], None, shape[0])
        counts = np.bincount(rows.states[shown], minlength=len(STATES)).tolist()
        picks = np.array(session.picks, np.int64)
        strangers = labels.store.file.strangers
        return news | {
            "version": version,
            "revision": rows.revision,
            "advised": rows.advised,
            "ready": bool(rows.advised),
            "adapts": bool(session.assistant and session.assistant.model_to_adapt(labels.current)),
            "classes": rows.classes,
            "labelled": by_domain.tolist(),
            "proposed": proposals.tolist(),
            "counts": dict(zip(STATES, counts, strict=True)) | {"suspect": len(rows.suspects)},
            "picks": self.cards(picks[rows.states[picks] <= PROPOSED], rows),
            "undo": [step.title for step in labels.done[-1:]],
            "redo": [step.title for step in labels.undone[-1:]],
            "strangers": {"count": len(strangers), "first": [row.where for row in strangers[:1]]},
        }

    def listing(self, wanted: Filter) -> dict[str, Any]:
        session, rows = self._session, self._rows()
        kept = session.shown.copy()
        if wanted.state == "undecided":
            kept &= rows.states <= PROPOSED
        elif wanted.state in STATES:
            kept &= rows.states == STATES.index(wanted.state)
        if wanted.label:
            code = rows.classes.index(wanted.label) if wanted.label in rows.classes else -2
            kept &= np.where(rows.labels >= 0, rows.labels, rows.proposed) == code
        if wanted.domain >= 0:
            kept &= session.domains == wanted.domain
        if text := plain_name(wanted.name).casefold():
            kept &= np.array([text in name for name in self._searched])
        if wanted.state == "suspect":
            return self.cards(rows.suspects[kept[rows.suspects]], rows)
        chosen = np.flatnonzero(kept)
        sign = {"most": -1, "least": 1, "name": 0}[wanted.order]
        order = np.lexsort((self._by_name[chosen], sign * rows.confidence[chosen]))
        return self.cards(chosen[order], rows)
