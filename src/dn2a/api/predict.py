"""`predict`: a class and a confidence for each image."""

from collections.abc import Mapping

from dn2a import distributed
from dn2a._util.files import PathLike, new_file
from dn2a._util.results import Listing
from dn2a.api.options import check_devices
from dn2a.artifacts.model import Model, Prediction, load
from dn2a.data.manifest import write_csv
from dn2a.data.reading import Images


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
    path = None if out is None else new_file(out, overwrite, ".csv")
    with distributed.joined():
        predictions = load(model).predict(
            images, unknown=unknown, adapt=adapt, devices=devices, columns=columns
        )
        if path and distributed.rank() == 0:
            rows = ((p.path, p.label, p.confidence and round(p.confidence, 4)) for p in predictions)
            write_csv(path, Prediction._fields, rows)
    return predictions
