"""The page's requests. Images are named by their row, and never by a path."""

import json
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route

from dn2a.data.labels_file import CHOSEN, NO_CLASS, REVIEWED, SKIPPED
from dn2a.data.unreadable import UnreadableError
from dn2a.errors import DN2AError
from dn2a.labelling.fit_button import PREDICTIONS, REPORT, FitButton
from dn2a.labelling.pictures import SIDES, picture
from dn2a.labelling.session import Session
from dn2a.labelling.views import Filter, Views

if TYPE_CHECKING:
    from dn2a.labelling.assistant import Assistant

# Windows' registry may give scripts another type, with which browsers do not run them.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLL_SECONDS = 1


class Action(BaseModel):
    kind: Literal["label", "skip", "none", "clear", "rename", "remove", "undo", "redo", "fit"]
    labels: dict[str, list[int]] = {}
    rows: list[int] = []
    reviewed: bool = False
    create: bool = False
    name: str = ""
    to: str = ""


class _Poll(BaseModel):
    after: int = 0


def _json(content: Any, status: int = 200) -> Response:
    return Response(json.dumps(content, separators=(",", ":")), status, None, "application/json")


class _Routes:
    def __init__(self, session: Session, button: FitButton) -> None:
        self._session, self._button, self._views = session, button, Views(session)
        files = resources.files("dn2a.labelling").joinpath("static").iterdir()
        self._static = {f.name: f.read_bytes() for f in files if Path(f.name).suffix in _TYPES}

    def _assistant(self, *rows: int) -> "Assistant":
        shown = self._session.shown
        if not all(0 <= row < len(shown) and shown[row] for row in rows):
            raise HTTPException(404)
        if self._session.assistant is None:
            raise DN2AError("the images are not embedded yet")
        return self._session.assistant

    def static(self, request: Request) -> Response:
        if (name := request.path_params.get("name", "index.html")) not in self._static:
            raise HTTPException(404)
        return Response(self._static[name], media_type=_TYPES[Path(name).suffix])

    def images(self, request: Request) -> Response:
        return _json(self._views.images())

    def state(self, request: Request) -> Response:
        """Answers once there is something newer than the version `after`, or in a second."""
        after = _Poll.model_validate(dict(request.query_params)).after
        with suppress(DN2AError), self._session.editing():  # the state names any problem
            pass
        self._session.wait_for_news(after, _POLL_SECONDS)
        return _json(self._views.state())

    def listing(self, request: Request) -> Response:
        return _json(self._views.listing(Filter.model_validate(dict(request.query_params))))

    def neighbours(self, request: Request) -> Response:
        assistant = self._assistant(row := request.path_params["row"])
        cards = self._views.cards(np.array([row, *assistant.neighbours(row)], np.int64))
        problem = ""
        if not assistant.readable[row]:
            try:
                picture(self._session.table.images[row], assistant.pixel_rules, "small")
            except UnreadableError as error:
                problem = str(error)
        return _json(cards | {"problem": problem})

    def picture(self, request: Request) -> Response:
        row, size = request.path_params["row"], request.path_params["size"]
        rules = self._assistant(row).pixel_rules
        if size not in SIDES:
            raise HTTPException(404)
        content = picture(self._session.table.images[row], rules, size)
        return Response(content, 200, {"Cache-Control": "private, max-age=3600"}, "image/jpeg")

    def result(self, request: Request) -> Response:
        name, folder = request.path_params["name"], self._button.folder
        if not (folder and name in (REPORT, PREDICTIONS) and (folder / name).is_file()):
            raise HTTPException(404)
        policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
        saved_as = name if name == PREDICTIONS else None
        return FileResponse(
            folder / name, 200, {"Content-Security-Policy": policy}, filename=saved_as
        )

    async def act(self, request: Request) -> Response:
        action = Action.model_validate_json(await request.body())
        return await run_in_threadpool(self._act, action)

    def _act(self, action: Action) -> Response:
        self._assistant(*action.rows, *(row for own in action.labels.values() for row in own))
        how = REVIEWED if action.reviewed else CHOSEN
        with self._session.editing() as labels:
            actions: dict[str, Callable[[], None]] = {
                "label": lambda: labels.label(action.labels, how, action.create),
                "skip": lambda: labels.unlabel(action.rows, SKIPPED),
                "none": lambda: labels.unlabel(action.rows, NO_CLASS),
                "clear": lambda: labels.unlabel(action.rows, ""),
                "rename": lambda: labels.rename(action.name, action.to),
                "remove": lambda: labels.remove(action.name),
                "undo": labels.undo,
                "redo": labels.redo,
                "fit": self._button.press,
            }
            undone = labels.done[-1].after if action.kind == "undo" and labels.done else {}
            actions[action.kind]()
        # An image whose label is taken back is shown again.
        again = np.array(list(undone) if len(undone) == 1 else [], np.int64)
        return _json(self._views.state() | {"again": self._views.cards(again)})


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        return _json({"error": error.errors()[0]["msg"]}, 400)
    return _json({"error": str(error)}, 409)


def app_for(session: Session, button: FitButton, token: str) -> Starlette:
    own = _Routes(session, button)
    routes = [
        Route("/", own.static),
        Route("/api/images", own.images),
        Route("/api/state", own.state),
        Route("/api/listing", own.listing),
        Route("/api/neighbours/{row:int}", own.neighbours),
        Route("/api/act", own.act, methods=["POST"]),
        Route("/picture/{size}/{row:int}", own.picture),
        Route("/result/{name}", own.result),
        Route("/{name}", own.static),
    ]
    handlers = dict.fromkeys([DN2AError, UnreadableError, ValidationError], _refusal)
    return Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=handlers)
