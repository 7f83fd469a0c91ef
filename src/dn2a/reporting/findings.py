"""The report's opening sentences, drawn from the measurements."""

from typing import Any

from dn2a.artifacts import model_summary
from dn2a.errors import some
from dn2a.reporting.sample import Sample

_FEW_LABELS_A_CLASS = 5


def outlook(sample: Sample, numbers: dict[str, Any], held_out: tuple[float, int] | None) -> str:
    precision = numbers["neighbor_precision"]
    if sample.model:
        text = " ".join(model_summary.outlook(sample.model.info))
    elif precision["plain"] is not None:
        text = (
            "There is no classifier yet. As an optimistic guide: an image's nearest "
            f"labelled image in another source has its class {precision['plain']:.0%} of the time "
            f"(chance: {precision['chance']:.0%})."
        )
    else:
        text = "Accuracy in a new domain cannot be judged without labels in two source domains."
    if held_out:
        where = some(sample.holdout) or "the test split"
        text += f" Measured on {held_out[1]:,} unseen images of {where}: {held_out[0]:.1%}."
    return text


def grouping(numbers: dict[str, Any]) -> str:
    by_class, by_domain = numbers["variance_by_class"], numbers["variance_by_domain"]
    if by_class is None and by_domain is None:
        return "There are too few labels and domains to tell how the features group."
    if by_class is None:
        return (
            f"Domain explains {by_domain:.0%} of the features' variance; class needs more labels."
        )
    if by_domain is None:
        return f"Class explains {by_class:.0%} of the features' variance; domain cannot be judged."
    verdict = "about equally by class and by domain"
    if max(by_class, by_domain) < 0.02:
        verdict = "hardly at all by class or by domain"
    elif max(by_class, by_domain) > 1.25 * min(by_class, by_domain):
        more, less = ("class", "domain") if by_class > by_domain else ("domain", "class")
        verdict = f"more by {more} than by {less}"
    return (
        f"The features group {verdict}: class explains {by_class:.0%} of their variance, "
        f"and domain {by_domain:.0%}."
    )


def next_step(sample: Sample, numbers: dict[str, Any], doubts: int) -> str:
    """Advice from the source domains only, so that following it selects nothing on the target."""
    model, run, precision = sample.model, sample.run, numbers["neighbor_precision"]
    metrics = run.metrics if run else []
    if run and len(metrics) < run.settings["epochs"]:
        return (
            f"This run is at epoch {len(metrics)} of {run.settings['epochs']}. "
            "Let it finish; the same pretrain command resumes it."
        )
    if not (sample.labels[sample.is_source] >= 0).any():
        return "Label a few images: dn2a suggest picks the most useful ones. Then run dn2a fit."
    if precision["plain"] is not None and precision["plain"] < (1 + precision["chance"]) / 2:
        return (
            "Neighbours across domains are often of the wrong class, so the encoder is the limit. "
            "Pretrain for longer, or try a larger pretrained encoder."
        )
    if model is None:
        return "Fit a classifier on this encoder: dn2a fit DATA --encoder ENCODER --out MODEL."
    if "reason" in model.info["estimate"] and len(model.info["sources"]) > 1:
        return "Label some images in each source domain, so that fit can check itself."
    if scarce := [name for name, n in model.info["labels"].items() if n < _FEW_LABELS_A_CLASS]:
        return f"Add labels, above all for {some(scarce)}; dn2a suggest picks useful images."
    if doubts:
        return f"Check the {doubts:,} labels that their neighbours contradict, shown below."
    return "Label a few images from the new domain, and confirm the accuracy with dn2a evaluate."
