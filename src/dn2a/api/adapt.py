"""`adapt`: a model for a new domain, from another model and that domain's images."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from dn2a._util.files import PathLike
from dn2a.artifacts.model import Model, claiming_model, load
from dn2a.artifacts.seen import Seen
from dn2a.classify.adaptation import sample_of
from dn2a.classify.adapted import adapted
from dn2a.classify.expectation import LEAST_LABELS
from dn2a.classify.workspace import Workspace
from dn2a.data.new_images import read_new_images
from dn2a.data.reading import Images, Labels
from dn2a.data.table import codes, counts, group_codes


def adapt(
    model: PathLike | Model,
    images: Images,
    out: PathLike | None = None,
    *,
    labels: Labels = (),
    columns: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> Model:
    """A new model for the domain of these images. `model` stays as it is, and needs no sources.

    Args:
        labels: for some of the images, as in `fit`; three a class help much. Only these count:
            the names of folders, and labels in `images`, are not read.
        out: a folder to save the new model in.
        overwrite: replace the model in `out`.
    """
    old = load(model)
    table = read_new_images(images, labels, columns, old.classes)
    table = table[sample_of(codes(table.labels, old.classes))]
    with nullcontext() if out is None else claiming_model(out, overwrite, [model]):
        new = adapt_embedded(old, Workspace.open(table, old.encoder))
        if out is not None:
            new.write(Path(out), overwrite)
    return new


def adapt_embedded(old: Model, new: Workspace) -> Model:
    given, groups = codes(new.table.labels, old.classes), group_codes(new.table.groups)
    classifier, confidence, left_out = adapted(old.classifier, new.features, given, groups)
    answers = classifier.predict(new.features)
    sizes = np.bincount(answers, minlength=len(old.classes)).tolist()
    adaptation = {
        "images": len(given),
        "labels": counts(new.table.labels),
        "changed": 100 * float((answers != old.classifier.predict(new.features)).mean()),
    }
    estimate = {"known": 100 * confidence} if (left_out >= 0).sum() >= LEAST_LABELS else {}
    info: dict[str, Any] = old.info | {
        "adapted": adaptation,
        "predicted": dict(zip(old.classes, sizes, strict=True)),
        "estimate": estimate | {"reason": "the model is adapted to one domain"},
        "suspects": [],
        "data": None,
    }
    seen = Seen(new.images.digests, given, np.zeros(len(given), bool), left_out)
    return Model(old.encoder, classifier, seen.after(old.seen), info)
