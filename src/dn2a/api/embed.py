"""`embed`: the encoder's pooled features of each image."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dn2a import distributed
from dn2a.api.options import check_devices
from dn2a.console import printable
from dn2a.data.reading import Paths, list_images
from dn2a.data.survey import Survey
from dn2a.embedding import embed_files
from dn2a.files import PathLike, new_file, replacing
from dn2a.opening import EncoderName, open_encoder
from dn2a.settings import EncoderSettings


class Embeddings(NamedTuple):
    """The readable files, and their N x D features."""

    paths: list[str]
    embeddings: NDArray[np.float32]


def embed(
    encoder: EncoderName,
    images: Paths,
    out: PathLike | None = None,
    *,
    devices: int = 1,
    columns: Mapping[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Embeddings:
    """Embed files, folders or a manifest with a run, a model or a timm name.

    `out`, if given, is an `.npz` or `.parquet` file.
    """
    check_devices(devices)
    path = None if out is None else new_file(out, overwrite, ".npz", ".parquet")
    paths = list_images(images, columns)
    with distributed.joined():
        opened = open_encoder(encoder, EncoderSettings.from_values(settings or {}))
        files = Survey.of(paths)
        if opened.is_published:
            opened.encoder.adopt_intensity(files.intensity)
        features = embed_files(opened.encoder, files, devices).numpy()
        files.report_unreadable()
        result = Embeddings(files.paths[files.readable].tolist(), features[files.readable])
        if path and distributed.rank() == 0:
            _write(path, result)
    return result


def _write(path: Path, result: Embeddings) -> None:
    with replacing(path) as aside, aside.open("wb") as file:
        if path.suffix.lower() == ".npz":
            np.savez(file, paths=np.array(result.paths, dtype=str), embeddings=result.embeddings)
            return
        import pyarrow.parquet

        width = result.embeddings.shape[1]
        vectors = pyarrow.FixedSizeListArray.from_arrays(result.embeddings.ravel(), width)
        columns = {"paths": [printable(p) for p in result.paths], "embeddings": vectors}
        pyarrow.parquet.write_table(pyarrow.table(columns), file)
