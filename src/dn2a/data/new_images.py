"""Images for a model that exists, with any labels that the user gives for them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dn2a.data.frames import Renamed
from dn2a.data.names import spelled_as
from dn2a.data.reading import Images, Labels, list_images, read_data
from dn2a.data.table import Table
from dn2a.errors import DN2AError, some


def read_new_images(
    images: Images, labels: Labels, columns: Renamed, classes: Sequence[str]
) -> Table:
    """Only `labels` give labels, never a folder's name; each must be one of `classes`."""
    table = read_data(list_images(images, columns), labels=labels)
    spelled = np.array(spelled_as(classes, table.labels.tolist()), object)
    table = replace(table, labels=spelled, splits=np.full(len(table), "train", object))
    for name in sorted(set(table.classes) - set(classes)):
        raise DN2AError(
            f"the model has no class {name!r} ({some(table.places[spelled == name], 3)}), only "
            f"{some(classes)}. Correct that label or leave it blank; to add a class, run fit"
        )
    return table
