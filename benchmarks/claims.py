"""The paper's claims from an ablation's results: differences seed by seed, and the correlation.

python benchmarks/claims.py [RESULTS.json]
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

KNN = "kNN, 5% labels"
# A measure, the row that is claimed to be better, and the row that it is to beat.
CLAIMS = [
    (f"table-4: {KNN}", "+ strong views", "standard views"),
    (f"table-4: {KNN}", "+ double lock", "+ strong views"),
    ("figure-5a: neighbours of the right class", "double lock", "plain cross-domain"),
    (f"table-5: {KNN}", "double lock", "plain cross-domain"),
    (f"table-5: {KNN}", "double lock", "in-domain"),
    (f"table-4: {KNN}", "+ cycle", "+ double lock"),
    *(
        (f"precision: {KNN}", f"{share}% right (oracle)", "no neighbours")
        for share in (25, 50, 74, 100)
    ),
]


def by_seed(scores: list[dict], measure: str, row: str) -> np.ndarray:
    """Each training seed's mean over its label draws and targets."""
    values = defaultdict(list)
    for score in scores:
        if (score["measure"], score["row"]) == (measure, row):
            values[score["repeat"].partition("/")[0]].append(score["value"])
    return np.array([np.mean(values[seed]) for seed in sorted(values)])


def main(file: Path) -> None:
    scores = json.loads(file.read_text(encoding="utf-8"))["scores"]
    for measure, better, other in CLAIMS:
        gain = by_seed(scores, measure, better) - by_seed(scores, measure, other)
        print(f"{measure}: {better} over {other}: {gain.mean():+.1f} ± {gain.std(ddof=1):.1f}")
    rows = ("standard views", "strong views", "DN²A")
    connectivity, accuracy = (
        np.concatenate([by_seed(scores, f"figure-2b: {name}", row) for row in rows])
        for name in ("c_s x 100", KNN)
    )
    correlation = np.corrcoef(connectivity, accuracy)[0, 1]
    print(f"connectivity and accuracy: {correlation:.2f} over {len(accuracy)} runs")


if __name__ == "__main__":
    default = Path(__file__).parents[1] / "results/ablation-digits.json"
    main(Path(sys.argv[1]) if sys.argv[1:] else default)
