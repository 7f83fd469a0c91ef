"""What a model's `model.json` says, as sentences."""

from typing import Any

from dn2a.errors import counted, some

_CLASSES_SHOWN, _SUSPECTS_SHOWN = 200, 5


def summary(info: dict[str, Any]) -> list[str]:
    if adapted := info.get("adapted"):
        images = counted(adapted["images"], "image")
        labels = counted(sum(adapted["labels"].values()), "label")
        changed = f"which changed {adapted['changed']:.0f}% of their answers"
        unproven = "Without labels that can also do harm; three for each class are safer."
        caveats = [] if adapted["labels"] else [unproven]
        return [f"Adapted to {images} with {labels}, {changed}.", *outlook(info)[:-1], *caveats]
    classes = [f"{name} ({count:,})" for name, count in info["labels"].items()]
    if len(classes) > _CLASSES_SHOWN:  # a slip is among the rarest
        classes = [text for _, text in sorted(zip(info["labels"].values(), classes, strict=True))]
    doubts = [
        "{image} is labelled {label}, and looks like {likelier}".format(**suspect)
        for suspect in info.get("suspects", [])
    ]
    return [
        f"Fitted {info['classifier']} on {info['encoder']}: {len(info['classes']):,} classes, "
        f"{sum(info['labels'].values()):,} labels, {sum(info['sources'].values()):,} images.",
        f"Classes, with their labels: {some(classes, _CLASSES_SHOWN)}.",
        *([info["choice"]] if "choice" in info else []),
        *outlook(info),
        *(f"Most likely wrong: {doubt}." for doubt in doubts[:_SUSPECTS_SHOWN]),
    ]


def outlook(info: dict[str, Any]) -> list[str]:
    """The accuracy to expect in the known domains, if that is known, and last in a new one."""
    expected, where = info["estimate"], "this domain" if "adapted" in info else "the known domains"
    lines = []
    if "known" in expected:
        lines.append(f"Expect about {expected['known']:.0f}% accuracy on more images of {where}.")
    if "reason" in expected:
        return [*lines, f"No estimate for a new domain: {expected['reason']}."]
    caveat = " The encoder was trained on these sources, so this is optimistic."
    return [
        *lines,
        f"Expect about {expected['accuracy']:.0f}% accuracy in a new domain (80% interval: "
        f"{expected['low']:.0f} to {expected['high']:.0f}%); once you have its images, dn2a check "
        f"can tell better.{caveat * expected['optimistic']}",
    ]
