"""Live proposals and doubted labels, on embeddings."""

from dataclasses import replace

import numpy as np
from test_classifiers import CLASSES, world

from dn2a.classify.examples import Examples
from dn2a.classify.proposals import QuickFit
from dn2a.classify.suspects import suspects


def labelled(x, y, d, each, validation=None):
    rows = np.concatenate([np.flatnonzero(y == c)[::7][:each] for c in range(CLASSES)])
    labels = np.where(np.isin(np.arange(len(y)), rows), y, -1)
    return Examples.of(x, d, None, validation).with_labels(labels, CLASSES), rows


def test_a_planted_wrong_label_is_the_only_suspect():
    x, y, d = world(noise=0.15)
    examples, rows = labelled(x, y, d, 8, validation=np.arange(len(y)) % 9 == 1)
    assert [len(part) for part in suspects(examples)] == [0, 0]
    wrong = rows[examples.training[rows]][-3]
    examples.labels[wrong] = (y[wrong] + 1) % CLASSES
    assert [part.tolist() for part in suspects(examples)] == [[wrong], [y[wrong]]]


def test_nothing_is_suspect_without_grounds():
    x, y, d = world()
    noise = np.random.default_rng(0).standard_normal(x.shape, np.float32)
    for examples in (labelled(x, y, d, 1)[0], labelled(noise, y, d, 8)[0], Examples.of(x, d)):
        assert not len(suspects(examples)[0])


def test_one_label_a_class_reaches_all_domains_and_no_empty_class_is_proposed():
    x, y, d = world(noise=0.15)
    examples = replace(labelled(x, y, d, 1)[0], class_count=CLASSES + 1)
    proposals = QuickFit(examples).proposals(np.arange(len(y)))
    assert (proposals.classes == y).mean() > 0.95
    assert ((proposals.confidence > 1 / CLASSES) & (proposals.confidence <= 1)).all()


def test_labels_overrule_a_model_that_mistakes_whole_classes():
    x, y, d = world(noise=0.15)
    prior, everyone = np.eye(CLASSES, dtype=np.float32)[y.clip(min=1)], np.arange(len(y))
    at_first = QuickFit(labelled(x, y, d, 0)[0], prior).proposals(everyone)
    assert (at_first.classes == y.clip(min=1)).all()
    assert (QuickFit(labelled(x, y, d, 2)[0], prior).proposals(everyone).classes == y).mean() > 0.95
