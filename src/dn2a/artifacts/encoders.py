"""Whatever a user names as an encoder: a run, a model or a timm name."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dn2a._util.files import PathLike
from dn2a._util.notices import warn
from dn2a.artifacts.model import MODEL, Model, load
from dn2a.artifacts.run import Run, is_run
from dn2a.artifacts.seen import Seen
from dn2a.errors import DN2AError
from dn2a.features.packed import published_encoder
from dn2a.networks.spec import DEFAULT_ENCODER, AnyEncoder
from dn2a.settings import EncoderSettings

EncoderName = PathLike | Run | Model


class NamedEncoder(NamedTuple):
    """An encoder, its name for the record, the user's images behind it, and where it is from."""

    encoder: AnyEncoder
    name: str
    seen: Seen
    model: Model | None = None
    run: Run | None = None

    @property
    def is_published(self) -> bool:
        return not (self.model or self.run)


def open_encoder(name: EncoderName | None, settings: EncoderSettings | None = None) -> NamedEncoder:
    name, settings = DEFAULT_ENCODER if name is None else name, settings or EncoderSettings()
    if isinstance(name, Model) or (Path(name) / MODEL).is_file():
        model = load(name)
        named = NamedEncoder(model.encoder, model.info["encoder"], model.seen, model)
    elif is_run(Path(name)):
        from dn2a.networks.encoder import Encoder

        run = Run(Path(name))
        if (done := len(run.metrics)) < run.settings["epochs"]:
            warn(f"Note: {run.folder} is unfinished, at epoch {done} of {run.settings['epochs']}.")
        seen = Seen.unlabelled(run.read_images().trained_on, by_encoder=True)
        named = NamedEncoder(Encoder.load(run.folder), run.folder.resolve().name, seen, run=run)
    else:
        nothing = Seen.unlabelled(np.zeros(0, np.int64), by_encoder=True)
        return NamedEncoder(published_encoder(str(name), settings), str(name), nothing)
    for setting, value in settings.of_encoder().items():
        same = setting == "seed" or (setting, value) == (
            "image_size",
            named.encoder.spec.image_size,
        )
        if not same and value != EncoderSettings.model_fields[setting].default:
            raise DN2AError(f"the setting {setting} applies to a timm name, not a run or model")
    return named
