"""`evaluate`: a model's accuracy on labelled images."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dn2a._util.files import PathLike
from dn2a._util.notices import notice, warn
from dn2a._util.results import Summary, columns_of
from dn2a.api.options import Names, as_names
from dn2a.artifacts.model import Model, load
from dn2a.classify.workspace import Workspace
from dn2a.data.names import spelled_as
from dn2a.data.reading import Data, read_data
from dn2a.data.table import Table, codes
from dn2a.errors import DN2AError, some, unknown

_SPLITS = ("train", "val", "test", "all")


def evaluate(
    model: PathLike | Model,
    data: Data,
    *,
    domain: Names = None,
    split: str | None = None,
    adapt: bool = False,
) -> Summary:
    """Accuracy in percent: over all images, and by domain and class.

    Args:
        domain: the domains to test on, by default all.
        split: `train`, `val`, `test` or `all`. By default a domain's test split if it has one,
            and otherwise all its images.
        adapt: adapt to each tested domain, without its labels. The result is then adaptation.
    """
    given, model = _select(read_data(data), as_names(domain), split), load(model)
    given = replace(
        given, labels=np.array(spelled_as(model.classes, given.labels.tolist()), object)
    )
    workspace = Workspace.open(given, model.encoder)
    tested, features = workspace.table, workspace.features
    answers = model.classifier.predict(features)
    for name in set(tested.domains) if adapt else ():
        own = tested.domains == name
        answers[own] = model.classifier_adapted_to(features[own]).predict(features[own])
    right = answers == codes(tested.labels, model.classes)

    if strangers := sorted(set(tested.labels) - set(model.classes)):
        if len(strangers) == len(tested.classes):
            raise DN2AError(
                f"the model knows none of the classes {some(strangers)}; "
                f"it has {some(model.classes)}"
            )
        warn(f"Note: the model lacks the classes {some(strangers)}; their images count as errors.")
    if seen := int(np.isin(workspace.images.digests, model.seen.digests).sum()):
        warn(
            f"Warning: {seen:,} of the {len(tested):,} test images were also in training, "
            "so this is not the accuracy on unseen images."
        )
    domains, classes = _accuracy_by(tested.domains, right), _accuracy_by(tested.labels, right)
    figures = {
        "accuracy": 100 * float(right.mean()),
        "mean_accuracy": float(np.mean(list(domains.values()))),
        "balanced_accuracy": float(np.mean(list(classes.values()))),
        "worst_domain": min(domains, key=domains.__getitem__),
        "domains": domains,
        "classes": classes,
        "images": len(tested),
        "also_in_training": seen,
        "adapted": adapt,
        "unreadable": sorted(set(given.paths) - set(tested.paths)),
    }
    rows = [("all", "", figures["accuracy"])]
    rows += [("domain", *pair) for pair in domains.items()]
    rows += [("class", *pair) for pair in classes.items()]
    return Summary(figures).shown_as(columns_of(("by", "name", "accuracy"), rows))


def _select(data: Table, domains: tuple[str, ...], split: str | None) -> Table:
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
