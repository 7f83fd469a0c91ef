"""What a classifier is fitted on, as plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from dn2a._util.arrays import Floats, Integers, Mask
from dn2a.classify.classifier import Classifier
from dn2a.classify.graph import Graph


@dataclass(frozen=True)
class Examples:
    """One row a source image. A label of -1 is unknown.

    Args:
        validation: images that may judge a fit, and never train.
        usable: false for the images that a fold leaves out.
        graph: gives the graph of all but the validation images, with their domains or as one.
            It is built once, and all copies share it, since no label changes it.
    """

    features: Floats
    labels: Integers
    class_count: int
    domains: Integers
    groups: Integers
    validation: Mask
    usable: Mask
    graph: Callable[[bool], Graph]

    @classmethod
    def of(
        cls,
        features: Floats,
        domains: Integers,
        groups: Integers | None = None,
        validation: Mask | None = None,
    ) -> Self:
        """Images without labels; each is its own group unless `groups` says otherwise."""
        rows = np.arange(len(features))
        own_groups = rows if groups is None else groups
        held = rows < 0 if validation is None else validation
        kept = ~held if held.any() else slice(None)
        graph = cache(lambda apart: Graph(features[kept], domains[kept] * apart, own_groups[kept]))
        return cls(features, np.full(len(rows), -1), 0, domains, own_groups, held, rows >= 0, graph)

    def with_labels(self, labels: Integers, class_count: int) -> Self:
        # A validation image with a group mate in training would flatter whatever it judges.
        flattered = self.validation & np.isin(self.groups, self.groups[~self.validation])
        return replace(self, labels=np.where(flattered, -1, labels), class_count=class_count)

    def subset(self, rows: Integers, features: Floats | None = None) -> "Examples":
        """Some training images, with a graph of their own, and perhaps other features."""
        features = self.features[rows] if features is None else features
        own = Examples.of(features, self.domains[rows], self.groups[rows])
        return own.with_labels(self.labels[rows], self.class_count)

    def without(self, images: Mask, labels: Mask) -> Self:
        """What is left when some images are left out, and some labels hidden."""
        left = np.where(images | labels, -1, self.labels)
        return replace(self, labels=left, usable=self.usable & ~images)

    @property
    def training(self) -> Mask:
        return self.usable & ~self.validation

    @property
    def labelled(self) -> tuple[Floats, Integers]:
        """The embeddings and classes of the labelled training images."""
        rows = self.training & (self.labels >= 0)
        return self.features[rows], self.labels[rows]

    @property
    def judges(self) -> Mask:
        """The labelled validation images."""
        return self.validation & (self.labels >= 0)

    def described(self, classifier: Classifier) -> Classifier:
        """The classifier, told where the training images and their labelled classes lie."""
        features, labels = self.features[self.training], self.labels[self.training]
        weights, domains = (labels >= 0).astype(np.float32), self.domains[self.training]
        return classifier.describe_sources(features, labels, weights, domains, self.class_count)


Fitter = Callable[[Examples], Classifier]
