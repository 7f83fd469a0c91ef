"""`check`: how well a model does on images of a new domain, and what to do about it."""

from collections.abc import Mapping

import numpy as np

from dn2a._util.arrays import Integers
from dn2a._util.files import PathLike
from dn2a._util.results import Summary, columns_of
from dn2a.artifacts.model import Model, load
from dn2a.classify import advice, checking
from dn2a.classify.adaptation import FEWEST_IMAGES, NewDomain, sample_of
from dn2a.classify.what_to_label import most_useful
from dn2a.classify.workspace import Workspace
from dn2a.data.new_images import read_new_images
from dn2a.data.reading import Images, Labels
from dn2a.data.table import codes, group_codes

_MOST_TO_LABEL = 100


def check(
    model: PathLike | Model,
    images: Images,
    *,
    labels: Labels = (),
    columns: Mapping[str, str] | None = None,
) -> Summary:
    """Estimate the model's accuracy on these images, which should be of one domain.

    Args:
        labels: for some of the images, as in `fit`. They narrow the interval. Only these count:
            the names of folders, and labels in `images`, are not read.

    Returns:
        `accuracy`, `low` and `high` (an 80 % interval) in percent; `classes`, the predicted counts;
        `advice` as a sentence, and its `action`: `use`, `adapt` or `label`; `to_label`, the paths.
    """
    model = load(model)
    table = read_new_images(images, labels, columns, model.classes)
    return check_embedded(model, Workspace.open(table, model.encoder))


def check_embedded(model: Model, new: Workspace) -> Summary:
    given = codes(new.table.labels, model.classes)
    rows = sample_of(given)
    domain = NewDomain(model.classifier, new.features[rows], group_codes(new.table.groups)[rows])
    signs, foreign = checking.Signs.of(domain), checking.is_foreign(domain)
    estimate = signs.estimate(checking.OF_ADAPTED if "adapted" in model.info else None)
    known, others = given[rows] >= 0, int((given < 0).sum())
    judges = known & ~np.isin(new.images.digests[rows], model.seen.digests[model.seen.labels >= 0])
    if known.any():
        right = domain.guesses == given[rows]
        estimate = checking.with_labels(estimate, domain, right, known, judges, others)

    action = advice.action_for(
        estimate, signs, model.accuracy_in_sources, foreign, int(judges.sum()), others
    )
    picks: Integers = np.zeros(0, int)
    if action == "label":
        wanted = min(advice.LABELS_A_CLASS * len(model.classes), _MOST_TO_LABEL)
        examples = domain.examples.with_labels(given[rows], len(model.classes))
        picks = rows[most_useful(examples, wanted)]
    counts = np.bincount(model.classifier.predict(new.features), minlength=len(model.classes))
    classes = dict(zip(model.classes, counts.tolist(), strict=True))
    figures = {
        **{name: 100 * share for name, share in estimate._asdict().items()},
        "accuracy_in_sources": model.info["estimate"].get("known"),
        "images": len(given),
        "labels": int(known.sum()),
        "classes": classes,
        "source_classes": model.source_classes,
        "strange": 100 * float(model.classifier.is_strange(new.features).mean()),
        "foreign": foreign,
        "action": action,
        "advice": _in_words(action, foreign, bool(judges.any()), len(picks), len(given)),
        "to_label": new.table.paths[picks].tolist(),
    }
    table = ((name, count, model.source_classes[name]) for name, count in classes.items())
    caption = "About {accuracy:.0f}% right ({low:.0f} to {high:.0f}%). {advice}".format(**figures)
    return Summary(figures).shown_as(columns_of(("class", "here", "sources"), table), caption)


def _in_words(
    action: advice.Action, foreign: bool, has_labels: bool, count: int, images: int
) -> str:
    if action == "use":
        return "Use the model as it is."
    if action == "adapt":
        return f"Adapt the model to these images{', with these labels' * has_labels}."
    cause = "These images are unlike any that the model knows. " * foreign
    if images < FEWEST_IMAGES:
        return f"{cause}Check at least {FEWEST_IMAGES} images, or label {count} of these."
    return f"{cause}Label {count:,} of the images, and adapt the model with those labels."
