"""`evaluate`: a model's accuracy on labelled images."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dn2a.api.options import Names, as_names
from dn2a.console import notice
from dn2a.data.dataset import Dataset, codes
from dn2a.data.reading import Data, read_data
from dn2a.data.survey import Survey
from dn2a.embedding import embed_files
from dn2a.errors import DN2AError, some, unknown
from dn2a.files import PathLike
from dn2a.model import Model
from dn2a.opening import open_model

_SPLITS = ("train", "val", "test", "all")


def evaluate(
    model: PathLike | Model,
    data: Data,
    *,
    domain: Names = None,
    split: str | None = None,
    adapt: bool = False,
) -> dict[str, Any]:
    """Accuracy in percent: over all images, and by domain and class.

    Args:
        domain: the domains to test on, by default all.
        split: `train`, `val`, `test` or `all`. By default a domain's test split if it has one,
            and otherwise all its images.
        adapt: centre on each tested domain. That uses its images, so it is adaptation.
    """
    tested = _select(read_data(data), as_names(domain), split)
    model, files = open_model(model), Survey.of(tested.paths)
    features = embed_files(model.encoder, files)
    files.report_unreadable()
    tested, features = tested[files.readable], features[torch.from_numpy(files.readable)]
    for name in set(tested.domains) if adapt else ():
        features[tested.domains == name] = model.adapted(features[tested.domains == name])
    right = model.head.logits(features).argmax(dim=1).numpy() == codes(tested.labels, model.classes)

    if strangers := sorted(set(tested.labels) - set(model.classes)):
        if len(strangers) == len(tested.classes):
            raise DN2AError(
                f"the model knows none of the classes {some(strangers)}; "
                f"it has {some(model.classes)}"
            )
        notice(
            f"Note: the model lacks the classes {some(strangers)}; their images count as errors."
        )
    if seen := int(np.isin(files.digests[files.readable], model.seen.digests).sum()):
        notice(
            f"Warning: {seen:,} of the {len(tested):,} test images were also in training, "
            "so this is not the accuracy on unseen images."
        )
    domains, classes = _accuracy_by(tested.domains, right), _accuracy_by(tested.labels, right)
    return {
        "accuracy": 100 * float(right.mean()),
        "mean_accuracy": float(np.mean(list(domains.values()))),
        "balanced_accuracy": float(np.mean(list(classes.values()))),
        "worst_domain": min(domains, key=domains.__getitem__),
        "domains": domains,
        "classes": classes,
        "images": len(tested),
        "also_in_training": seen,
        "adapted": adapt,
        "unreadable": files.paths[~files.readable].tolist(),
    }


def _select(data: Dataset, domains: tuple[str, ...], split: str | None) -> Dataset:
    if split is not None and split not in _SPLITS:
        raise unknown("split", split, _SPLITS)
    if domains:
        data = data[data.in_domains(domains)]
    if split is None and (with_test := set(data.domains[data.splits == "test"])):
        notice(f"Using the test split of {some(sorted(with_test))}.")
        data = data[(data.splits == "test") | ~data.in_domains(with_test)]
    elif split not in (None, "all"):
        data = data[data.splits == split]
    if not data.labelled.any():
        raise DN2AError(
            "there are no labelled images to test on; for class/image, pass --layout class"
        )
    return data[data.labelled]


def _accuracy_by(names: NDArray[np.object_], right: NDArray[np.bool_]) -> dict[str, float]:
    places = codes(names)
    shares = np.bincount(places, weights=right) / np.bincount(places)
    return dict(zip(sorted(set(names)), (100 * shares).tolist(), strict=True))
