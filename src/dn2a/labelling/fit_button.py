"""The page's button: fit or adapt a model, and save it with its predictions and its report."""

import contextvars
import itertools
import os
import threading
from pathlib import Path
from typing import Any, Self

from dn2a._util.notices import listening
from dn2a.data.reading import read_data
from dn2a.data.table import Table
from dn2a.errors import DN2AError
from dn2a.labelling.session import ClosedError, Session

REPORT, PREDICTIONS = "report.html", "predictions.csv"


class FitButton:
    """Each press makes a new folder, so that no model is ever replaced. `options` are `fit`'s."""

    def __init__(self, session: Session, data: Table, out: Path, **options: Any) -> None:
        self._session, self._data, self._out, self._options = session, data, out, options
        self._context = contextvars.copy_context()  # the terminal's, for notices
        self._thread: threading.Thread | None = None
        self._status: dict[str, Any] = {}
        self.folder: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._thread:
            self._thread.join()

    def press(self) -> None:
        if self._status.get("running"):
            raise DN2AError("a model is being fitted already")
        self._session.labels.store.restore_if_gone()
        self._status = {}
        self._tell(running=True, stage="Fitting", revision=self._session.labels.current.revision)
        self._thread = threading.Thread(target=self._context.copy().run, args=(self._run,))
        self._thread.start()

    def _tell(self, **status: Any) -> None:
        self._status = self._status | {"progress": None} | status
        self._session.tell(fit=self._status)

    def _on_progress(self, title: str, done: int, total: int) -> None:
        self._session.stop_if_closed()
        self._tell(
            progress={"title": title, "done": done, "total": total} if done < total else None
        )

    def _run(self) -> None:
        try:
            with listening(self._on_progress):
                self._make_model()
        except ClosedError:
            pass
        except Exception as error:  # in this thread, only the page can tell the user
            self._tell(error=str(error) or type(error).__name__)
        finally:
            self._tell(running=False)

    def _make_model(self) -> None:
        from dn2a.api.adapt import adapt
        from dn2a.api.fit import fit
        from dn2a.api.predict import predict
        from dn2a.api.report import report

        session, file = self._session, self._session.labels.store.file
        labels = [file.path] if any(own.label for own in file.decisions.values()) else []
        # Read by its origin, the model remembers where its data is.
        source: dict[str, Any] = self._data.origin or {"data": self._data, "labels": []}
        source = source | {"labels": [*source["labels"], *labels]}
        data = read_data(**source)
        names = (f"{self._out}{f'-{n}' * (n > 1)}" for n in itertools.count(1))
        folder = Path(next(name for name in names if not os.path.lexists(name)))
        if old := session.assistant and session.assistant.model_to_adapt(session.labels.current):
            shown = data[session.shown]
            given = dict(zip(shown.paths, shown.labels, strict=True))
            model = adapt(old, shown, folder, labels=given)
        else:
            model = fit(data, folder, keep_class=data.classes, **self._options)
        self.folder = folder
        self._tell(stage="Predicting", folder=os.path.abspath(folder), summary=model.summary())
        predict(model, data, folder / PREDICTIONS)
        self._tell(stage="Writing the report", predictions=True)
        session.stop_if_closed()
        report(folder, folder / REPORT, data=data)
        self._tell(report=True)
