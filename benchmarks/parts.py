"""What each part of a recipe is worth: PACS without photo, with one part changed at a time.

python benchmarks/parts.py PACS OUT RECIPE [ROW...]

The score is on the three sources, with 5 % of the labels from two and a test on the third.
Photo, which stays unseen, is scored beside it.
"""

import json
import sys
from pathlib import Path

import numpy as np
from common import record

import dn2a
from dn2a.benchmark.datasets.layouts import read_pacs
from dn2a.benchmark.probing import Task, paper_encoder, probe

TARGET = "photo"
SHORTENED = {"small": {"epochs": 15}, "adapt": {"epochs": 1}}
ROWS = {
    "small": [
        {},
        {"outlines": False},
        {"graph_prior": 0},
        {"graph_weight": 0},
        {"neighbor_weight": 0},
        {"same_domain_negatives": False},
    ],
    "adapt": [
        {},
        {"graph_weight": 0},
        {"edge_share": 0},
        {"freeze_batch_norm": False},
        {"same_domain_negatives": False},
    ],
}


def name_of(changes: dict[str, object]) -> str:
    return ",".join(f"{key}={json.dumps(value)}" for key, value in changes.items()) or "whole"


def measure(pacs: Path, out: Path, recipe: str, settings: dict[str, object]) -> dict[str, object]:
    data = read_pacs(pacs).data
    sources = data.sources([TARGET])
    run = dn2a.pretrain(sources, out, recipe=recipe, settings=settings)
    opened, scores = paper_encoder(run), {}
    for domain in dict.fromkeys(data.domains):
        among = data if domain == TARGET else data[data.domains != TARGET]
        task = Task.leaving_out(among, domain, fractions=[0.05], classifiers=["knn"])
        scores[domain] = [round(score.value, 1) for score in probe(task, opened, "", seed=0)]
    return {
        "knn": scores,
        "sources": round(np.mean([draws for d, draws in scores.items() if d != TARGET]), 1),
        "neighbor_precision": round(100 * run.metrics[-1]["neighbor_precision"], 1),
        "same_domain": round(100 * run.metrics[-1]["same_domain"], 1),
    }


def main(pacs: Path, out: Path, recipe: str, names: list[str]) -> None:
    for changes in ROWS[recipe]:
        if not names or name_of(changes) in names:
            row = f"{recipe} {name_of(changes)}"
            measured = measure(pacs, out / row, recipe, SHORTENED[recipe] | changes)
            record("parts", row, measured)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4:])
