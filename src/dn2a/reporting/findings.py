"""The report's opening sentences, drawn from the measurements."""

from typing import Any

import numpy as np

from dn2a.artifacts import model_summary
from dn2a.artifacts.model import Model
from dn2a.errors import some
from dn2a.reporting.answers import Answers
from dn2a.reporting.sample import Sample

_FEW_LABELS_A_CLASS = 5
_GOOD, _FAIR = 85, 70
_NAMED = 3


def trust(model: Model, new: Answers | None) -> tuple[str, str]:
    """A verdict in a few words, and the figures behind it."""
    known, figures = model.info["estimate"].get("known"), model_summary.outlook(model.info)
    where = "the domain that it was adapted to" if "adapted" in model.info else "its own domains"
    if new:
        figures.append(
            f"Measured on {len(new.rows):,} unseen images of {new.where}: {new.accuracy:.1%}."
        )
    if known is None and new is None:
        return "That cannot be told yet.", " ".join(figures)
    if new and (known is None or 100 * new.accuracy < known):
        known, where = 100 * new.accuracy, new.where or where
    if known >= _GOOD:
        verdict = f"Mostly, in {where}."
    elif known >= _FAIR:
        verdict = f"In {where}, only if a person checks its answers."
    else:
        verdict = f"Not yet, in {where}."
    wrong = f"About {100 - known:.0f} in 100 answers there are wrong."
    return verdict, " ".join([wrong, *figures] if known < 99.5 else figures)


def failures(answers: Answers | None, names: list[str]) -> str:
    if answers is None:
        return "No labelled image was left out to test it on, so that is not known."
    if not (mistakes := answers.mistakes()):
        return f"It got all {len(answers.rows):,} of the test images right."
    sizes = np.bincount(answers.truth)
    kinds = (
        f"{names[true]} for {names[guess]} ({count:,} of {sizes[true]:,})"
        for (true, guess), count in mistakes[:_NAMED]
    )
    return f"Most often it takes {'; '.join(kinds)}."


def outlook_without_model(numbers: dict[str, Any]) -> str:
    precision = numbers["neighbor_precision"]
    if precision["plain"] is None:
        return "Accuracy in a new domain cannot be judged without labels in two source domains."
    return (
        "There is no classifier yet. As an optimistic guide: an image's nearest "
        f"labelled image in another source has its class {precision['plain']:.0%} of the time "
        f"(chance: {precision['chance']:.0%})."
    )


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


def steps_for_encoder(sample: Sample, numbers: dict[str, Any]) -> list[str]:
    run, precision = sample.run, numbers["neighbor_precision"]
    if run and len(run.metrics) < run.settings["epochs"]:
        return [
            f"This run is at epoch {len(run.metrics)} of {run.settings['epochs']}. "
            "Let it finish; the same pretrain command resumes it."
        ]
    steps = ["Fit a classifier on this encoder: dn2a fit DATA --encoder ENCODER --out MODEL."]
    if not (sample.labels[sample.is_source] >= 0).any():
        return ["Label a few images with dn2a label, which picks the most useful ones.", *steps]
    if precision["plain"] is not None and precision["plain"] < (1 + precision["chance"]) / 2:
        remedy = "Pretrain for longer, or try" if run else "fit tunes it for that; or try"
        steps.append(
            f"This encoder often confuses classes across domains. {remedy} a larger pretrained one."
        )
    return steps


def steps_for_model(model: Model, sources: Answers | None, doubts: int) -> list[str]:
    """From the sources alone, so that following them selects nothing on a held-out domain."""
    info, steps = model.info, []
    is_good = info["estimate"].get("known", 0) >= _GOOD
    if doubts:
        steps.append(f"Look at the doubtful labels below ({doubts:,}), and correct any wrong ones.")
    if "adapted" in info:
        if not is_good:
            steps.append("Label more images of this domain, and adapt the first model with them.")
        return [*steps, "For any other domain, go back to the first model and run dn2a check."]
    if scarce := [name for name, n in info["labels"].items() if n < _FEW_LABELS_A_CLASS]:
        steps.append(f"Add labels with dn2a label, above all for {some(scarce)}, and fit again.")
    elif not is_good and sources and (mistakes := sources.mistakes()):
        names = dict.fromkeys(model.classes[c] for c in mistakes[0][0] if c < len(model.classes))
        steps.append(f"Label more images of {' and '.join(names)} with dn2a label, and fit again.")
    if not is_good and info["classifier"] != "auto":
        steps.append("Fit with --classifier auto, which tunes the encoder to your images.")
    return [*steps, "Before you rely on it in a new domain, run dn2a check on that one's images."]
