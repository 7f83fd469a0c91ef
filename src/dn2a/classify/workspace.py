"""A data set in memory: its table, embeddings, graph and current labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dn2a._util.arrays import Floats, Integers, Mask, unit
from dn2a._util.notices import notice
from dn2a.classify import auto
from dn2a.classify.examples import Examples
from dn2a.classify.fitting import Fitted, checked, fit_and_check
from dn2a.classify.propagate import propagate
from dn2a.classify.suspects import suspects
from dn2a.classify.validation import Judged
from dn2a.classify.what_to_label import most_useful
from dn2a.data.image_set import ImageSet
from dn2a.data.table import Table, Texts, codes, group_codes
from dn2a.errors import DN2AError, some
from dn2a.features.embedder import Embedder
from dn2a.neighbors import Ranked, nearest
from dn2a.networks.spec import AnyEncoder
from dn2a.settings import FitSettings


def classes_to_fit(table: Table) -> list[str]:
    classes = table[table.splits == "train"].classes
    if len(classes) < 2:
        raise DN2AError(
            f"fitting needs two classes or more, and the sources have {some(classes) or 'none'}. "
            "Use folders domain/class/image, --layout class for class/image, or --labels FILE"
        )
    return classes


@dataclass
class Workspace:
    """The readable images of a table, embedded once. The graph outlasts any change of labels."""

    table: Table
    images: ImageSet
    features: Floats
    encoder: AnyEncoder

    @classmethod
    def open(
        cls, table: Table, encoder: AnyEncoder, *, sets_range: bool = False, devices: int = 1
    ) -> Self:
        """With `sets_range`, an encoder that has no range for deep images takes this table's."""
        images = ImageSet.examine(table.images, encoder.spec.pixel_rules)
        if sets_range:
            encoder = encoder.with_pixel_rules(images[table.splits != "val"].pixel_rules)
        whole = cls(table, images, Embedder(encoder).embed(images, devices), encoder)
        images.report_unreadable()
        return whole if images.readable.all() else whole[images.readable]

    def __getitem__(self, rows: Mask | Integers) -> Self:
        return type(self)(self.table[rows], self.images[rows], self.features[rows], self.encoder)

    @cached_property
    def _unlabelled(self) -> Examples:
        domains, groups = codes(self.table.domains), group_codes(self.table.groups)
        return Examples.of(self.features, domains, groups, self.table.splits == "val")

    def set_labels(self, labels: Texts) -> None:
        self.table = replace(self.table, labels=labels)

    @property
    def examples(self) -> Examples:
        """The images with their current labels, as the classifiers take them."""
        classes = classes_to_fit(self.table)
        return self._unlabelled.with_labels(codes(self.table.labels, classes), len(classes))

    def suggest(self, count: int, seed: int = 0, seen: Mask | None = None) -> Integers:
        """The rows most worth labelling next, best first, apart from those `seen` already."""
        classes = self.table.classes
        examples = self._unlabelled.with_labels(codes(self.table.labels, classes), len(classes))
        if self.table.labelled[examples.training].all():
            notice("Every image has a label already; choosing as if none had.")
            examples = self._unlabelled
        return most_useful(examples, count, seed, seen)

    def suspects(self) -> tuple[Integers, Integers]:
        """The rows whose labels are most likely wrong, worst first, and the likelier classes."""
        return suspects(self.examples)

    def nearest_by_domain(self, query: Floats, count: int) -> dict[str, Ranked]:
        """For one embedding, the `count` rows of each domain that are nearest by cosine."""
        found, domains = {}, self._unlabelled.domains
        for code, name in enumerate(sorted(set(self.table.domains))):
            rows = np.flatnonzero(domains == code)
            similarity, places = nearest(unit(query[None]), unit(self.features[rows]), count)
            found[name] = Ranked(similarity[0], rows[places[0]])
        return found

    def fit(self, settings: FitSettings) -> tuple[AnyEncoder, Fitted]:
        """A classifier for the current labels, and the encoder that it reads."""
        examples, names = self.examples, sorted(set(self.table.domains))
        if settings.classifier == "finetune":
            return self._finetuned(examples, settings, names)
        choice, tuned = "", None
        if settings.classifier == "auto":
            frozen = auto.assess(examples)
            if frozen.suffices or not settings.tuning_steps:
                why = (
                    "its features tell the classes apart"
                    if frozen.suffices
                    else "tuning_steps is 0"
                )
            else:
                from dn2a.classify.tuning import tune  # with torch, which takes seconds

                why = "tuning made it worse"
                tuned = tune(self.encoder, examples, self.images, frozen, settings)
            choice = f"Spread the labels, and kept the encoder as it is: {why}."
        if tuned is None:
            return self.encoder, fit_and_check(examples, settings, names)._replace(choice=choice)
        fitted = checked(*auto.joined(examples, propagate(examples), frozen, tuned), names)
        left_out = np.full(len(self.table), -1)
        left_out[tuned.rows] = fitted.left_out
        choice = f"Tuned the encoder, on views {tuned.views}, and blended it with the frozen one."
        return tuned.encoder, fitted._replace(left_out=left_out, choice=choice)

    def _finetuned(
        self, examples: Examples, settings: FitSettings, names: list[str]
    ) -> tuple[AnyEncoder, Fitted]:
        from dn2a.classify.finetune import finetune

        encoder, classifier = finetune(self.encoder.network(), examples, self.images, settings)
        examples = replace(examples, features=Embedder(encoder).embed(self.images))
        rows = np.flatnonzero(examples.judges)
        judged = Judged(rows, classifier.scores(examples.features[rows])) if len(rows) else None
        fitted = checked(examples.described(classifier), examples, judged, names)
        # Fine-tuning has drawn the sources together, so they say nothing of another domain.
        estimate = {key: value for key, value in fitted.estimate.items() if key == "known"}
        reason = "that would take one fine-tuning for each source"
        return encoder, fitted._replace(estimate=estimate | {"reason": reason})
