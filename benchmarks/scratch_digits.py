"""`scratch` beside DomCLP at about equal time, on the demo's digits with each domain left out.

python benchmarks/scratch_digits.py OUT [METHOD...]
"""

import sys
from pathlib import Path

import numpy as np
from common import record

import dn2a
from dn2a.benchmark.datasets.digits import DOMAINS, write_digits
from dn2a.benchmark.demo import DIGIT_SETTINGS, accuracy_of
from dn2a.benchmark.probing import paper_encoder

METHODS = {"dn2a": {}, "domclp": {"epochs": 24, "clusters": 10}}  # a cluster for each class


def main(out: Path, methods: list[str]) -> None:
    if not (out / "digits").exists():
        write_digits(out / "digits")
    data = dn2a.read_data(out / "digits")
    for method in methods or METHODS:
        for target in DOMAINS:
            row, settings = f"{method} {target}", DIGIT_SETTINGS | METHODS[method]
            run = dn2a.pretrain(
                data, out / row, recipe="scratch", method=method, holdout=target, settings=settings
            )
            scores = accuracy_of(paper_encoder(run), data, target)
            figures = {name: np.round(draws, 1).tolist() for name, draws in scores.items()}
            figures["seconds"] = round(sum(line["seconds"] for line in run.metrics))
            record("scratch-digits", row, figures)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
