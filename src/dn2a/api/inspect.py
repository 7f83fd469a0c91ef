"""`inspect`: what a folder or manifest holds, as the other commands will read it."""

from collections import Counter
from typing import Any

import numpy as np

from dn2a.data.dataset import counts
from dn2a.data.reading import Data, read_data
from dn2a.data.survey import Survey


def inspect(data: Data) -> dict[str, Any]:
    """Count the readable images by domain, class and split; list unreadable files and duplicates.

    Duplicates are files with the same bytes in different domains, splits or classes.
    """
    data = read_data(data)
    files = Survey.of(data.paths)
    sound = files.readable
    files.problems[sound] = files[sound].decoding_problems(files.intensity)
    bad, data, digests = files[~files.readable], data[files.readable], files.digests[files.readable]

    table: dict[str, dict[str, int]] = {domain: {} for domain in counts(data.domains)}
    for (domain, label), count in sorted(
        Counter(zip(data.domains, data.labels, strict=True)).items()
    ):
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
    return {
        "images": len(data),
        "labelled": int(data.labelled.sum()),
        "domains": counts(data.domains),
        "classes": counts(data.labels),
        "splits": counts(data.splits),
        "table": table,
        "unreadable": bad.paths.tolist(),
        "reasons": bad.problems.tolist(),
        "duplicates": duplicates,
        "intensity": files.intensity,
    }
