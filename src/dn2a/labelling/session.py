"""What the server, the model's threads and all tabs share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dn2a._util.arrays import Floats, Integers, Mask
from dn2a.data.groups import with_own_groups
from dn2a.data.table import Table, codes
from dn2a.errors import DN2AError
from dn2a.labelling.labels import Current, Labels

if TYPE_CHECKING:
    from dn2a.labelling.assistant import Assistant


class Advice(NamedTuple):
    """What the model makes of one revision of the labels, for each row of the table.

    `proposed` is a place in `classes`, or -1. For a row in `suspects` it is the likelier class.
    """

    revision: int
    classes: list[str]
    proposed: Integers
    confidence: Floats
    suspects: Integers


class ClosedError(Exception):
    """Ends a thread's work when the page is stopped."""


class Session:
    """The table, its labels, and the latest results. `version` grows with any change."""

    def __init__(self, table: Table, labels: Path, holdout: tuple[str, ...] = ()) -> None:
        table.sources(holdout)  # says if nothing is left
        self.table, self.labels = with_own_groups(table), Labels(labels, table)
        self.shown: Mask = ~table.in_domains(holdout) & (table.splits == "train")
        self.domain_names = sorted(set(table.domains[self.shown]))
        self.domains = codes(table.domains, self.domain_names)
        self.assistant: Assistant | None = None
        nothing = np.zeros(0, np.int64)
        self.advice = Advice(0, [], np.full(len(table), -1), np.zeros(len(table)), nothing)
        self.picks: list[int] = []
        # Small results, which go to the page as they are.
        self.news: dict[str, Any] = {"problem": "", "outside": None, "forecast": None, "fit": None}
        self.news |= {"progress": {"title": "Loading the encoder"}, "picked_for": 0}
        self.version, self.is_closed = 1, False
        self._changed, self._writing = threading.Condition(), threading.Lock()

    def tell(self, **news: Any) -> None:
        with self._changed:
            self.news = self.news | news
            self.version += 1
            self._changed.notify_all()

    def begin(self, assistant: "Assistant", model_classes: list[str]) -> None:
        with self._writing:
            self.labels.start_from(model_classes)
            self.assistant = assistant

    def close(self) -> None:
        with self._writing:
            self.is_closed = True
        self.tell()

    def stop_if_closed(self) -> None:
        if self.is_closed:
            raise ClosedError

    def wait_for_news(self, version: int, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.version != version, seconds)

    def labels_after(self, revision: int, seconds: float | None = None) -> Current:
        """The labels, once they are newer than `revision` or the time is up."""
        with self._changed:
            self._changed.wait_for(
                lambda: self.is_closed or self.labels.current.revision != revision, seconds
            )
        self.stop_if_closed()
        return self.labels.current

    @contextmanager
    def editing(self) -> Iterator[Labels]:
        """The labels, as the file has them now, for one writer at a time."""
        with self._writing:
            if self.is_closed:
                raise DN2AError("the page is stopping")
            revision = self.labels.current.revision
            try:
                self._follow_file()
                yield self.labels
            finally:
                if self.labels.current.revision != revision:
                    self.tell()

    def _follow_file(self) -> None:
        problem = ""
        try:
            if said := self.labels.follow_file():
                self.tell(outside={"text": said, "version": self.version})
        except (DN2AError, OSError) as error:
            problem = f"Nothing can be saved until this is mended: {error}"
            raise DN2AError(str(error)) from error
        finally:
            if problem != self.news["problem"]:
                self.tell(problem=problem)
