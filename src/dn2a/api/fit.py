"""`fit`: a classifier from a few labels."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dn2a.api.options import Names, as_names, overrides
from dn2a.classifiers import Problem, fitter_for, validation
from dn2a.classifiers.finetune import finetune
from dn2a.console import notice
from dn2a.data.dataset import Dataset, counts
from dn2a.data.reading import Data, Paths, read_data
from dn2a.data.splits import draw_share
from dn2a.embedding import embed_files
from dn2a.errors import DN2AError, some
from dn2a.files import PathLike, claiming
from dn2a.model import MODEL, Model, Seen
from dn2a.opening import EncoderName, Opened, open_encoder
from dn2a.settings import FitSettings


def fit(
    data: Data,
    out: PathLike,
    *,
    encoder: EncoderName | None = None,
    classifier: str | None = None,
    labels: Paths = (),
    holdout: Names = None,
    label_fraction: float | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Model:
    """Fit a classifier on the source domains' labels, and save it with its encoder.

    Args:
        data: a folder `domain/class/image` or a manifest.
        out: the model's folder.
        encoder: a run, a model or a timm name; pretrained DINOv2-S by default.
        classifier: `propagate` (the default), `linear`, `knn` or `finetune`.
        labels: manifests with further labels for the images of `data`.
        holdout: domains to leave unseen.
        label_fraction: use only this share of each domain's and class's labels.
        overwrite: replace the model in `out`.
    """
    options = {"classifier": classifier, "label_fraction": label_fraction, "seed": seed}
    asked = FitSettings.from_values(overrides(settings, holdout=as_names(holdout), **options))
    sources, folder = read_data(data, labels=labels).sources(asked.holdout), Path(out)
    _classes(sources)
    with claiming(folder, MODEL, "model"):
        if (folder / MODEL).exists() and not overwrite:
            raise DN2AError(f"{folder} holds a model; choose another --out or pass --overwrite")
        model = fit_model(sources, open_encoder(encoder, asked), asked)
        model.save(folder)
    return model


def _classes(sources: Dataset) -> list[str]:
    classes = sources[sources.splits == "train"].classes
    if len(classes) < 2:
        raise DN2AError(
            f"fitting needs two classes or more, and the sources have {some(classes) or 'none'}. "
            "Use folders domain/class/image, --layout class for class/image, or --labels FILE"
        )
    return classes


def fit_model(sources: Dataset, opened: Opened, settings: FitSettings) -> Model:
    """`fit`, without saving."""
    opened = opened._replace(encoder=copy.deepcopy(opened.encoder))  # a caller's model stays as is
    sources = _with_drawn_labels(sources, settings)
    sources, files, features = opened.embed(sources)
    classes, training = _classes(sources), sources.splits == "train"
    problem = Problem.of(sources, features, classes, training)
    domains = sorted(set(sources.domains))
    saw_sources = bool(np.isin(files.digests, opened.trained_on).any())

    fitter = fitter_for(problem, settings)
    head = fitter(*problem.everything)
    if settings.classifier == "finetune":
        head = finetune(opened.encoder, head, problem, files, settings)
        problem = replace(problem, features=embed_files(opened.encoder, files))
        problem.described(head, *problem.everything)
        expected: dict[str, Any] = {"reason": "that would take one fine-tuning for each source"}
        judges = (problem.validation & (problem.labels >= 0)).nonzero()[:, 0]
        judged = validation.Judged.by(head, problem, judges) if len(judges) else None
        calibrated_on = "the validation split"
    else:
        judged = validation.leave_sources_out(problem, fitter)
        expected = validation.estimate(problem, judged, domains) | {"optimistic": saw_sources}
        calibrated_on = "left-out sources"
        if "reason" in expected:
            judged = validation.leave_labels_out(problem, fitter, settings.seed)
            calibrated_on = "left-out labels"
    if judged is None:
        notice("Note: no labels could be set aside, so the confidences are not calibrated.")
        judged = validation.Judged.by(head, problem, (problem.labels >= 0).nonzero()[:, 0])
        calibrated_on = "nothing"
    validation.calibrate(head, problem, judged)

    earlier = np.setdiff1d(opened.trained_on, files.digests[training])
    seen = Seen(
        np.concatenate([files.digests[training], earlier]),
        np.concatenate([problem.labels.numpy()[training], np.full(len(earlier), -1)]),
    )
    info = {
        "classes": classes,
        "image_size": opened.encoder.spec.image_size,
        "encoder": opened.name,
        "encoder_saw_sources": saw_sources,
        "classifier": settings.classifier,
        "settings": settings.model_dump(mode="json"),
        "data": sources.origin,
        "sources": counts(sources.domains[training]),
        "labels": counts(sources.labels[training]),
        "estimate": expected,
        "calibrated_on": calibrated_on,
    }
    return Model(opened.encoder, head, seen, info)


def _with_drawn_labels(sources: Dataset, settings: FitSettings) -> Dataset:
    """The sources with only the drawn labels, and only the images that the classifier can use."""
    drawn = draw_share(sources, settings.label_fraction, settings.seed)
    sources = replace(
        sources, labels=np.where(drawn | (sources.splits == "val"), sources.labels, "")
    )
    unlabelled_too = (settings.classifier == "propagate") & (sources.splits == "train")
    return sources[sources.labelled | unlabelled_too]
