"""`fit`: a classifier from a few labels."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dn2a._util.files import PathLike
from dn2a.api.options import Names, as_names, overrides
from dn2a.artifacts.encoders import EncoderName, NamedEncoder, open_encoder
from dn2a.artifacts.model import Model, claiming_model
from dn2a.artifacts.seen import Seen
from dn2a.classify.workspace import Workspace, classes_to_fit
from dn2a.data.groups import with_own_groups
from dn2a.data.reading import Data, Labels, read_data
from dn2a.data.sampling import draw_share
from dn2a.data.slips import checked_labels
from dn2a.data.table import Table, codes, counts
from dn2a.networks.spec import AnyEncoder
from dn2a.settings import FitSettings

_MOST_SUSPECTS = 24


def fit(
    data: Data,
    out: PathLike | None = None,
    *,
    encoder: EncoderName | None = None,
    classifier: str | None = None,
    labels: Labels = (),
    keep_class: Names = None,
    holdout: Names = None,
    label_fraction: float | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Model:
    """Fit a classifier on the source domains' labels.

    Args:
        data: folders `domain/class/image`, manifests, a data frame or Arrow table with a manifest's
            columns, a Hugging Face data set, or (image, label) pairs such as an `ImageFolder`.
        out: a folder to save the model in, with its encoder.
        encoder: a run, a model or a timm name; pretrained DINOv2-S by default.
        classifier: `auto` (the default), `propagate`, `linear`, `knn` or `finetune`.
        labels: further labels: manifests, frames, or mappings from a path or row to its class.
        keep_class: labels that look like slips, and are meant as classes.
        holdout: domains to leave unseen.
        label_fraction: use only this share of each domain's and class's labels.
        overwrite: replace the model in `out`.
    """
    options = {"classifier": classifier, "label_fraction": label_fraction, "seed": seed}
    given = overrides(settings, holdout=as_names(holdout), **options)
    asked = FitSettings.from_values(given).refusing_unused(given)
    sources = read_data(data, labels=labels).sources(asked.holdout)
    sources = usable_images(with_own_groups(checked_labels(sources, as_names(keep_class))), asked)
    inputs = encoder, asked.weights
    with nullcontext() if out is None else claiming_model(out, overwrite, inputs):
        named = open_encoder(encoder, asked)
        workspace = Workspace.open(sources, starting_encoder(named, asked), sets_range=True)
        model = fit_model(workspace, named, asked)
        if out is not None:
            model.write(Path(out), overwrite)
    return model


def starting_encoder(named: NamedEncoder, settings: FitSettings) -> AnyEncoder:
    """Whatever trains an encoder starts from a model's frozen one, and not from its tuned copy."""
    trains = settings.classifier in ("auto", "finetune")
    return (named.encoder.untuned() if trains else named.encoder).uncropped()


def usable_images(data: Table, settings: FitSettings) -> Table:
    """The sources with only the drawn labels, and only the images that the classifier can use."""
    sources = data.sources(set(settings.holdout) & set(data.domains))
    classes_to_fit(sources)
    drawn = draw_share(sources, settings.label_fraction, settings.seed)
    sources = replace(sources, labels=sources.showing(drawn))
    unlabelled_too = (settings.classifier in ("auto", "propagate")) & (sources.splits == "train")
    return sources[sources.labelled | unlabelled_too]


def fit_model(workspace: Workspace, start: NamedEncoder, settings: FitSettings) -> Model:
    """`fit`, on images that `start` has embedded."""
    encoder, fitted = workspace.fit(settings)
    rows = workspace.table.splits == "train"
    training, digests = workspace.table[rows], workspace.images.digests
    by_encoder = start.seen.by_encoder | (workspace.encoder.spec.tuned_size is not None)
    saw_sources = bool(np.isin(digests, start.seen.digests[by_encoder]).any())
    changed = np.full(len(training), settings.classifier == "finetune")
    seen = Seen(digests[rows], codes(training.labels), changed, fitted.left_out[rows])
    classes = training.classes
    doubted, likelier = (own[:_MOST_SUSPECTS] for own in workspace.suspects())
    suspects = zip(
        workspace.table.paths[doubted], workspace.table.labels[doubted], likelier, strict=True
    )
    info = {
        "classes": classes,
        "image_size": encoder.spec.image_size,
        "encoder": start.name,
        "encoder_saw_sources": saw_sources,
        "classifier": settings.classifier,
        "settings": settings.model_dump(mode="json"),
        "data": training.origin,
        "sources": counts(training.domains),
        "labels": counts(training.labels),
        "predicted": dict(
            zip(classes, np.round(fitted.shares * len(training)).astype(int).tolist(), strict=True)
        ),
        "estimate": fitted.estimate | {"optimistic": saw_sources},
        "calibrated_on": fitted.calibrated_on,
        "suspects": [
            {"image": image, "label": label, "likelier": classes[other]}
            for image, label, other in suspects
        ],
    } | ({"choice": fitted.choice} if fitted.choice else {})
    return Model(encoder, fitted.classifier, seen.after(start.seen), info)
