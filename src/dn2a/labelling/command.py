"""`label`: a local page on which to label, with the model answering live."""

import threading
import webbrowser
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dn2a._util.files import PathLike
from dn2a._util.notices import warn
from dn2a.api.options import Names, as_names
from dn2a.data.reading import Data, read_data
from dn2a.labelling.fit_button import FitButton
from dn2a.labelling.server import serving
from dn2a.labelling.session import ClosedError, Session
from dn2a.labelling.store import only_writer
from dn2a.settings import FitSettings

if TYPE_CHECKING:
    from dn2a.artifacts.encoders import EncoderName


def label(
    data: Data,
    labels: PathLike,
    *,
    encoder: "EncoderName | None" = None,
    out: PathLike | None = None,
    holdout: Names = None,
    port: int = 0,
    browser: bool = True,
    settings: Mapping[str, Any] | None = None,
    announce: Callable[[str], None] = warn,
) -> None:
    """Serve the labelling page until the program is interrupted.

    Args:
        labels: the CSV file that gets each label at once. It may exist, and keeps its columns.
        encoder: as in `fit`. With a model, the page starts from its classes and predictions.
        out: where the page's button saves a model, by default beside `labels`. A number is added
            to a name that is taken.
        settings: those of `fit`.
        announce: is called with the page's address.
    """
    path, values, held = Path(labels), dict(settings or {}), as_names(holdout)
    asked = FitSettings.from_values(values).refusing_unused(values)
    table = read_data(data)
    with only_writer(path):
        session = Session(table, path, held + asked.holdout)
        folder = Path(out) if out else path.with_name(f"{path.stem}-model")
        button = FitButton(session, table, folder, encoder=encoder, holdout=held, settings=values)
        with button, serving(session, button, port) as address, suppress(ClosedError):
            announce(address)
            if browser:  # some browsers return only when they are closed
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            # Imported only now, so that the page does not wait for torch.
            from dn2a.labelling.assistant import assist

            assist(session, encoder, asked)
