"""The page's server, on loopback and in a thread of its own."""

import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from dn2a.errors import DN2AError
from dn2a.labelling.fit_button import FitButton
from dn2a.labelling.guard import guarded
from dn2a.labelling.routes import app_for
from dn2a.labelling.session import Session

_HOST = "127.0.0.1"


@contextmanager
def serving(session: Session, button: FitButton, port: int) -> Iterator[str]:
    """Yields the page's address. The session is closed afterwards."""
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise DN2AError(f"cannot use port {port} ({reason}); choose another --port") from error
    # Connections inherit this. Without it, a small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    token = secrets.token_hex(16)
    app = guarded(app_for(session, button, token), token)
    config = uvicorn.Config(
        app, ws="none", lifespan="off", log_config=None, timeout_graceful_shutdown=3
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://{_HOST}:{listener.getsockname()[1]}/{token}/"
        finally:
            session.close()
            server.should_exit = True
            thread.join()
