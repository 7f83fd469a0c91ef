"""`search`: an image's nearest images in each domain."""

from pathlib import Path
from typing import Any

import numpy as np
from torch.nn.functional import normalize

from dn2a.data.reading import Data, read_data
from dn2a.data.survey import Survey
from dn2a.embedding import embed_files
from dn2a.errors import DN2AError
from dn2a.files import PathLike
from dn2a.opening import EncoderName, open_encoder


def search(
    encoder: EncoderName, image: PathLike, data: Data, *, count: int = 5
) -> dict[str, list[dict[str, Any]]]:
    """For each domain, the `count` images nearest by cosine: `path`, `label` and `similarity`."""
    if count < 1:
        raise DN2AError("--count must be at least 1")
    if not Path(image).is_file():
        raise DN2AError(f"no such image: {image}")
    query, data, opened = Survey.of([str(image)]), read_data(data), open_encoder(encoder)
    query.report_unreadable()
    data, _, features = opened.embed(data)
    wanted = normalize(embed_files(opened.encoder, query)[0], dim=0)
    query.report_unreadable()
    similarity = (normalize(features, dim=1) @ wanted).numpy()

    found: dict[str, list[dict[str, Any]]] = {domain: [] for domain in sorted(set(data.domains))}
    for row in np.argsort(-similarity, kind="stable"):
        if len(nearest := found[data.domains[row]]) < count:
            match = {"path": data.paths[row], "label": data.labels[row]}
            nearest.append({**match, "similarity": float(similarity[row])})
    return found
