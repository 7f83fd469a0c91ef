"""`predict`: a class and a confidence for each image."""

from collections.abc import Mapping

from dn2a import distributed
from dn2a._util.files import PathLike
from dn2a._util.outputs import Output, output_path
from dn2a._util.results import Listing
from dn2a.api.options import check_devices
from dn2a.artifacts.model import Model, Prediction, load
from dn2a.artifacts.own_files import is_predictions, write_predictions
from dn2a.data.csv_text import csv_bytes
from dn2a.data.manifest import PREDICTIONS
from dn2a.data.paths import path_cells
from dn2a.data.reading import Images, list_images


def predict(
    model: PathLike | Model,
    images: Images,
    out: PathLike | None = None,
    *,
    unknown: bool = False,
    adapt: bool = False,
    devices: int = 1,
    columns: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> Listing[Prediction]:
    """`Model.predict`, also written to the CSV file `out` if that is given."""
    check_devices(devices)
    path = None if out is None else output_path(out, ".csv")
    table = list_images(images, columns)
    output = Output(path, is_predictions, overwrite, table.manifests) if path else None
    with distributed.joined():
        predictions = load(model).predict(table, unknown=unknown, adapt=adapt, devices=devices)
        if output and distributed.rank() == 0:
            cells = path_cells(table.images, output.path.parent, keep_absolute=True)
            rows = (
                (cell, p.label, p.confidence and round(p.confidence, 4))
                for cell, p in zip(cells, predictions, strict=True)
            )
            write_predictions(output, csv_bytes(PREDICTIONS, rows))
    return predictions
