"""`embed`: the encoder's pooled features of each image."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dn2a import distributed
from dn2a._util.files import PathLike
from dn2a._util.notices import printable
from dn2a._util.outputs import Output, output_path
from dn2a._util.results import Columns, Tabular
from dn2a.api.options import check_devices
from dn2a.artifacts.encoders import EncoderName, open_encoder
from dn2a.artifacts.own_files import is_embeddings
from dn2a.classify.workspace import Workspace
from dn2a.data.reading import Images, list_images
from dn2a.settings import EncoderSettings


class _Pair(NamedTuple):
    paths: list[str]
    embeddings: NDArray[np.floating]


class Embeddings(_Pair, Tabular):
    """The readable images, and their N x D features."""

    @property
    def _columns(self) -> Columns:  # type: ignore[override]
        return {"path": self.paths, "embedding": self.embeddings}


def embed(
    encoder: EncoderName,
    images: Images,
    out: PathLike | None = None,
    *,
    devices: int = 1,
    columns: Mapping[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Embeddings:
    """Embed images with a run, a model or a timm name.

    `out`, if given, is an `.npz` or `.parquet` file.
    """
    check_devices(devices)
    path = None if out is None else output_path(out, ".npz", ".parquet")
    table = list_images(images, columns)
    output = Output(path, is_embeddings, overwrite, table.manifests) if path else None
    with distributed.joined():
        named = open_encoder(encoder, EncoderSettings.from_values(settings or {}))
        done = Workspace.open(table, named.encoder, sets_range=named.is_published, devices=devices)
        result = Embeddings(done.table.paths.tolist(), done.features)
        if output and distributed.rank() == 0:
            _write(output, result)
    return result


def _write(output: Output, result: Embeddings) -> None:
    with output.writing() as aside, aside.open("wb") as file:
        if output.path.suffix.lower() == ".npz":
            np.savez(file, paths=np.array(result.paths, dtype=str), embeddings=result.embeddings)
            return
        import pyarrow.parquet

        width = result.embeddings.shape[1]
        vectors = pyarrow.FixedSizeListArray.from_arrays(result.embeddings.ravel(), width)
        columns = {"paths": [printable(p) for p in result.paths], "embeddings": vectors}
        pyarrow.parquet.write_table(pyarrow.table(columns), file)
