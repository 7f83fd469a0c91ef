"""A model's answers for labelled images whose labels it was not taught."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from dn2a._util.arrays import Integers
from dn2a.errors import some
from dn2a.reporting.sample import Sample

_FEWEST = 10


@dataclass
class Answers:
    """`rows` are the sample's. `where` names the images, if they were never seen in training."""

    rows: Integers
    truth: Integers
    guesses: Integers
    where: str | None = None

    @property
    def accuracy(self) -> float:
        return float((self.truth == self.guesses).mean())

    def matrix(self, classes: int) -> Integers:
        cells = np.bincount(self.truth * classes + self.guesses, minlength=classes**2)
        return cells.reshape(classes, classes)

    def mistakes(self) -> list[tuple[tuple[int, int], int]]:
        """True and predicted class, and how often; the commonest first."""
        pairs = zip(self.truth.tolist(), self.guesses.tolist(), strict=True)
        return Counter(pair for pair in pairs if pair[0] != pair[1]).most_common()

    def examples(self, count: int) -> Integers:
        """Places of wrong answers: one of each kind of mistake in turn, the commonest first."""
        kinds = [
            np.flatnonzero((self.truth == true) & (self.guesses == guess))[:count]
            for (true, guess), _ in self.mistakes()[:count]
        ]
        places = [own[turn] for turn in range(count) for own in kinds if turn < len(own)]
        return np.array(places[:count], int)


def in_new_domain(sample: Sample, guesses: Integers) -> Answers | None:
    """For the held-out domains and the test split, or else for domains that are not sources."""
    assert sample.model is not None
    labels, domains = sample.labels.numpy(), sample.data.domains
    unseen = (labels >= 0) & sample.is_unseen.numpy()
    is_new = ~sample.is_source.numpy() | ~np.isin(domains, list(sample.model.info["sources"]))
    if not len(rows := np.flatnonzero(unseen & is_new)):
        return None
    whole = sorted(set(domains[rows][sample.data.splits[rows] != "test"]) | set(sample.holdout))
    return Answers(rows, labels[rows], guesses[rows], some(whole) or "the test split")


def in_sources(sample: Sample, guesses: Integers) -> Answers | None:
    """For labels that the model was not given; for the others, from the fits that left them out."""
    assert sample.model is not None
    seen, digests = sample.model.seen, sample.workspace.images.digests
    truth, guesses = sample.labels.numpy().copy(), guesses.copy()
    places = {int(seen.digests[place]): place for place in np.flatnonzero(seen.labels >= 0)}
    for row in np.flatnonzero(np.isin(digests, list(places))):
        place = places[int(digests[row])]
        guesses[row] = seen.left_out[place]
        truth[row] = truth[row] if truth[row] >= 0 else seen.labels[place]
    known = np.isin(sample.data.domains, list(sample.model.info["sources"]))
    known = (known | ~sample.is_unseen.numpy()) & sample.is_source.numpy()
    rows = np.flatnonzero((truth >= 0) & (guesses >= 0) & known)
    return Answers(rows, truth[rows], guesses[rows]) if len(rows) >= _FEWEST else None
