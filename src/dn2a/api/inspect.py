"""`inspect`: what a folder or manifest holds, as the other commands will read it."""

from collections import Counter

import numpy as np

from dn2a._util.notices import warn
from dn2a._util.results import Summary, columns_of
from dn2a.data.image_set import ImageSet
from dn2a.data.reading import Data, read_data
from dn2a.data.slips import described, likely_slips
from dn2a.data.table import counts


def inspect(data: Data) -> Summary:
    """Count the readable images by domain, class and split; list unreadable files and duplicates.

    Duplicates are files with the same bytes in different domains, splits or classes.
    """
    data = read_data(data)
    if slips := {name: reason for name, (reason, *_) in likely_slips(data).items()}:
        warn(f"Likely slips in the labels: {described(data, slips)}.")
    files = ImageSet.examine(data.images)
    files.check(files.pixel_rules)
    bad, data, digests = files[~files.readable], data[files.readable], files.digests[files.readable]

    table: dict[str, dict[str, int]] = {domain: {} for domain in counts(data.domains)}
    cells = [(*cell, n) for cell, n in Counter(zip(data.domains, data.labels, strict=True)).items()]
    for domain, label, count in sorted(cells):
        table[domain][label] = count

    copies: dict[int, list[int]] = {}
    values, repeats = np.unique(digests, return_counts=True)
    for row in np.flatnonzero(np.isin(digests, values[repeats > 1])):
        copies.setdefault(digests[row], []).append(int(row))
    duplicates = [
        same.paths.tolist()
        for same in (data[rows] for rows in copies.values())
        if max(len(set(same.domains)), len(set(same.splits)), len(same.classes)) > 1
    ]
    figures = {
        "images": len(data),
        "labelled": int(data.labelled.sum()),
        "domains": counts(data.domains),
        "classes": counts(data.labels),
        "splits": counts(data.splits),
        "table": table,
        "unreadable": [str(image) for image in bad.sources],
        "reasons": bad.problems.tolist(),
        "duplicates": duplicates,
        "intensity": files.span,
    }
    return Summary(figures).shown_as(columns_of(("domain", "label", "images"), sorted(cells)))
