"""The quick model on real data sets: its proposals, and how well it finds planted wrong labels.

python benchmarks/suspects.py SETS/*/
"""

import sys
from pathlib import Path

import numpy as np
from common import record

import dn2a
from dn2a.artifacts.encoders import open_encoder
from dn2a.classify.linear import skill
from dn2a.classify.propagate import spread_labels
from dn2a.classify.proposals import QuickFit
from dn2a.classify.suspects import suspects, suspects_of
from dn2a.classify.what_to_label import most_useful
from dn2a.classify.workspace import Workspace
from dn2a.labelling.assistant import ODDS

LABELS, WRONG, DRAWS = 100, 5, 10
FINDERS = {"fit": suspects, "page": lambda examples: suspects_of(QuickFit(examples), ODDS)}


def one_draw(everything, seed):
    random, truth, classes = np.random.default_rng(seed), everything.labels, everything.class_count
    rows = random.permutation(len(truth))[:LABELS]
    labels = np.where(np.isin(np.arange(len(truth)), rows), truth, -1)
    clean, wrong, rest = everything.with_labels(labels, classes), rows[:WRONG], labels < 0
    labels[wrong] = (truth[wrong] + random.integers(1, classes, WRONG)) % classes
    figures = {}
    for name, find in FINDERS.items():
        found = find(everything.with_labels(labels, classes))[0]
        figures[f"{name}: planted ones found"] = np.isin(found, wrong).sum()
        figures[f"{name}: doubted"] = len(found)
        figures[f"{name}: doubted with none planted"] = len(find(clean)[0])
    picked = np.full(len(truth), -1)
    for _ in range(LABELS // 10):
        asked = most_useful(everything.with_labels(picked, classes), 10, seed, sample=1000)
        picked[asked] = truth[asked]
    for name, find in FINDERS.items():
        doubted = find(everything.with_labels(picked, classes))[0]
        figures[f"{name}: doubted among our picks, with none planted"] = len(doubted)
    proposed = QuickFit(clean).proposals(np.arange(len(truth))).classes
    for name, guesses in (("proposals", proposed), ("propagate", spread_labels(clean).labels)):
        above_chance = skill((guesses == truth)[rest], truth[rest])
        figures[f"{name}: balanced accuracy"] = 100 * (above_chance * (classes - 1) + 1) / classes
    return figures


if __name__ == "__main__":
    encoder = open_encoder(None).encoder
    for folder in map(Path, sys.argv[1:]):
        manifest = folder / "manifest.csv"
        table = dn2a.read_data(manifest if manifest.exists() else folder)
        examples = Workspace.open(table, encoder, sets_range=True).examples
        draws = [one_draw(examples, seed) for seed in range(DRAWS)]
        columns = {name: [draw[name] for draw in draws] for name in draws[0]}
        spreads = {
            n: np.round([np.mean(v), np.std(v, ddof=1)], 1).tolist() for n, v in columns.items()
        }
        record("suspects", folder.name, spreads)
