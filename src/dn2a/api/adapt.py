"""`adapt`: a model for a new domain, from another model and that domain's images."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from dn2a._util.files import PathLike
from dn2a.api.options import overrides
from dn2a.artifacts.model import Model, claiming_model, load
from dn2a.artifacts.seen import Seen
from dn2a.augment.domain_shift import Invariances
from dn2a.classify.adaptation import FEWEST_IMAGES, sample_of
from dn2a.classify.adapted import adapted
from dn2a.classify.examples import Examples
from dn2a.classify.expectation import LEAST_LABELS
from dn2a.classify.retuning import retune
from dn2a.classify.workspace import Workspace
from dn2a.data.new_images import read_new_images
from dn2a.data.reading import Images, Labels
from dn2a.data.table import codes, counts, group_codes
from dn2a.settings import AdaptSettings


def adapt(
    model: PathLike | Model,
    images: Images,
    out: PathLike | None = None,
    *,
    labels: Labels = (),
    columns: Mapping[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Model:
    """A new model for the domain of these images. `model` stays as it is, and needs no sources.

    Args:
        labels: for some of the images, as in `fit`; three a class help much. Only these count:
            the names of folders, and labels in `images`, are not read.
        out: a folder to save the new model in.
        settings: `tuning_steps` and `seed`, for a model with a tuned encoder.
        overwrite: replace the model in `out`.
    """
    asked, old = AdaptSettings.from_values(overrides(settings)), load(model)
    table = read_new_images(images, labels, columns, old.classes)
    table = table[sample_of(codes(table.labels, old.classes))]
    with nullcontext() if out is None else claiming_model(out, overwrite, [model]):
        new, _ = adapt_embedded(old, Workspace.open(table, old.encoder), asked)
        if out is not None:
            new.write(Path(out), overwrite)
    return new


def adapt_embedded(old: Model, new: Workspace, settings: AdaptSettings) -> tuple[Model, Workspace]:
    """The adapted model, and the images as it embeds them."""
    given, groups = codes(new.table.labels, old.classes), group_codes(new.table.groups)
    before = old.classifier.predict(new.features)
    classifier, confidence, left_out = adapted(old.classifier, new.features, given, groups)
    tunes = "invariances" in old.info and settings.tuning_steps and len(given) >= FEWEST_IMAGES
    if tunes:
        examples = Examples.of(new.features, np.zeros_like(given), groups)
        examples = examples.with_labels(given, len(old.classes))
        views = Invariances(**old.info["invariances"])
        encoder = retune(old.encoder, old.classifier, views, examples, new.images, settings)
        new = new.retuned(encoder)
        # The encoder has now learned every label, so none is left to calibrate on.
        classifier = adapted(old.classifier, new.features, given, groups, confidence).classifier
    answers = classifier.predict(new.features)
    sizes = np.bincount(answers, minlength=len(old.classes)).tolist()
    adaptation = {
        "images": len(given),
        "labels": counts(new.table.labels),
        "changed": 100 * float((answers != before).mean()),
        "tuning_steps": settings.tuning_steps if tunes else 0,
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
    return Model(new.encoder, classifier, seen.after(old.seen), info), new
