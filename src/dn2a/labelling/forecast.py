"""How the accuracy to expect has moved with the labels. It is worked out when the user pauses."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dn2a._util.arrays import Floats, Integers, Mask, random_rows
from dn2a.classify import validation
from dn2a.classify.examples import Examples
from dn2a.classify.fitting import checked
from dn2a.classify.propagate import propagate
from dn2a.classify.proposals import QuickFit
from dn2a.data.labels_file import REVIEWED
from dn2a.data.slips import likely_slips
from dn2a.data.table import codes
from dn2a.labelling.labels import Current
from dn2a.labelling.session import ClosedError, Session

if TYPE_CHECKING:
    from dn2a.labelling.assistant import Assistant

_PAUSE_SECONDS = 1
_FEWEST = 10
_EARLIER_POINTS = 8
_MOST_IMAGES, _MOST_LABELS = 12_000, 4000
_COUNTS = [base * 2**power for power in range(20) for base in (10, 15)]


class _Forecaster:
    """Each point is for the file's first labels, so the curve outlasts a restart or an undo."""

    def __init__(self, session: Session, assistant: "Assistant") -> None:
        self._session, self._assistant = session, assistant
        self._known: dict[bytes, dict[str, Any]] = {}

    def update(self, current: Current) -> None:
        """Tells the session each point as it comes, the latest first, until the labels change."""
        session, rows = self._session, self._assistant.rows
        examples, prior = self._assistant.examples(current), self._assistant.prior(current)
        turns = np.full(len(current.labels), -1)
        turns[current.order] = np.arange(len(current.order))
        order = np.flatnonzero(examples.labels >= 0)
        order = order[turns[rows[order]].argsort(stable=True)]
        least = (turns[rows[order]] < 0).sum()  # the data's own labels came all at once
        counts = [count for count in _COUNTS if least <= count < len(order)][-_EARLIER_POINTS:]
        judges = current.hows[rows] != REVIEWED
        keys = {
            count: _key(order[:count], examples.labels[order[:count]], judges[order[:count]])
            for count in [*counts, len(order)]
        }
        self._known = {key: self._known[key] for key in keys.values() if key in self._known}
        doubts = likely_slips(replace(session.table, labels=current.labels)).items()
        slips = [f"The class “{name}” {reason}." for name, (reason, *_) in doubts][:5]
        for count in reversed(keys):
            if keys[count] not in self._known:
                if session.is_closed or session.labels.current is not current:
                    return
                later = ~np.isin(np.arange(len(rows)), order[:count])
                earlier = examples.without(images=np.zeros_like(later), labels=later)
                point = self._point(earlier, list(current.classes), judges, prior)
                self._known[keys[count]] = {"labels": count} | point
            points = [self._known[key] for key in keys.values() if key in self._known]
            session.tell(forecast={"revision": current.revision, "points": points, "slips": slips})

    def _point(
        self, examples: Examples, classes: list[str], judges: Mask, prior: Floats | None
    ) -> dict[str, Any]:
        """Images that were labelled for their proposal would flatter it, so they do not judge."""
        fit = QuickFit(examples, prior)
        right = (
            (fit.left_out.argmax(axis=1) == fit.labels)[judges[fit.rows]] if fit.can_propose else []
        )
        if len(right) < _FEWEST:
            return {}
        point = {"own": 100 * float(np.mean(right))}
        if prior is not None:  # these images are the new domain
            return point
        if len(judges) > _MOST_IMAGES:
            sample = _sample(examples.labels >= 0, judges)
            examples, judges = examples.subset(sample), judges[sample]
        # Numbered as `fit` does: by name, and without those that are only named so far.
        labels = np.array([*classes, ""], object)[examples.labels]
        taught = sorted(set(labels[examples.training]) - {""})
        examples = examples.with_labels(codes(labels, taught), len(taught))
        judged = validation.leave_labels_out(examples, propagate, seed=0)
        if judged is None or not judges[judged.rows].any():
            return point
        kept = judges[judged.rows]
        judged = validation.Judged(judged.rows[kept], judged.logits[kept])
        names = self._session.domain_names
        return point | checked(propagate(examples), examples, judged, names).estimate


def _key(*arrays: Integers | Mask) -> bytes:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()


def _sample(labelled: Mask, judges: Mask) -> Integers:
    rows = random_rows(np.arange(len(labelled)), len(labelled), seed=0)
    given = rows[labelled[rows]]
    given = given[(~judges[given]).argsort(stable=True)][:_MOST_LABELS]
    return np.sort(np.append(given, rows[~labelled[rows]][:_MOST_LABELS]))


def keep_forecasting(session: Session, assistant: "Assistant") -> None:
    forecaster, revision = _Forecaster(session, assistant), 0
    with suppress(ClosedError):
        while True:
            current = session.labels_after(revision)
            if session.labels_after(current.revision, _PAUSE_SECONDS) is current:
                forecaster.update(current)
                revision = current.revision
