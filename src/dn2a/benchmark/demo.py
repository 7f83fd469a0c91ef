"""`demo`: DN²A beside SimCLR on digits, with no download."""

from pathlib import Path
from typing import Any

import numpy as np

from dn2a._util.files import PathLike, claiming, json_bytes, read_json, write_bytes
from dn2a._util.notices import notice
from dn2a.api.fit import fit
from dn2a.api.pretrain import pretrain
from dn2a.api.report import report
from dn2a.benchmark.datasets.digits import DOMAINS, write_digits
from dn2a.benchmark.probing import DRAWS, paper_encoder, right_on
from dn2a.classify.fitting import fitter_for
from dn2a.classify.workspace import Workspace
from dn2a.data.reading import read_data
from dn2a.data.sampling import draw_share
from dn2a.data.table import Table
from dn2a.errors import DN2AError, some, unknown
from dn2a.networks.encoder import Encoder
from dn2a.settings import FitSettings, differences

# Digits are small and fill their frame, and a mirrored one is another sign.
DIGIT_SETTINGS = {"image_size": 32, "flip": False, "min_crop_area": 0.6}
EPOCHS = 60
LABEL_FRACTION = 0.05
_MARKER = "demo.json"
_FORMAT_1 = {"holdout": "on_photos"}


def demo(
    out: PathLike = "dn2a-demo",
    *,
    seed: int = 0,
    epochs: int | None = None,
    holdout: str = DOMAINS[0],
) -> dict[str, Any]:
    """Pretrain both methods on three domains of digits, and test them on `holdout`.

    Returns accuracy in percent by method and classifier, as the mean of three draws of 5 % of the
    labels. `out` keeps the data, the runs, a model and a report; the same call again reuses them.
    """
    if holdout not in DOMAINS:
        raise unknown("domain", holdout, DOMAINS)
    folder, asked = Path(out), {"seed": seed, "epochs": EPOCHS if epochs is None else epochs}
    with claiming(folder, _MARKER, "demo's folder"):
        marker, described = folder / _MARKER, asked | {"holdout": holdout}
        if marker.exists() and (changed := differences(_FORMAT_1 | read_json(marker), described)):
            raise DN2AError(f"{folder} holds another demo: {some(changed)}; choose another --out")
        write_bytes(marker, json_bytes(described))
        write_digits(folder / "digits")
        data = read_data(folder / "digits")
        notice(f"Made {len(data):,} digits in {folder / 'digits'}; {holdout!r} stays unseen.")

        accuracy: dict[str, dict[str, float]] = {}
        for method in ("simclr", "dn2a"):
            run = pretrain(
                data,
                folder / f"run-{method}",
                recipe="small",
                method=method,
                holdout=holdout,
                settings=DIGIT_SETTINGS | asked,
            )
            scores = accuracy_of(paper_encoder(run), data, holdout)
            accuracy[method] = {name: float(np.mean(draws)) for name, draws in scores.items()}
        options: dict[str, Any] = {"holdout": holdout, "label_fraction": LABEL_FRACTION}
        fit(data, folder / "model", encoder=run, overwrite=True, **options)
        report(run, folder / "report.html", overwrite=True)
    return {"target": holdout, "label_fraction": LABEL_FRACTION, **asked, "accuracy": accuracy}


def accuracy_of(encoder: Encoder, data: Table, target: str) -> dict[str, list[float]]:
    """By classifier, the accuracy on the unseen digits for each draw of the labels."""
    table = data.sources([target])
    sources, tests = (Workspace.open(t, encoder) for t in (table, data[data.domains == target]))

    def accuracy(settings: FitSettings, draw: int) -> float:
        sources.set_labels(table.showing(draw_share(table, LABEL_FRACTION, draw)))
        return 100 * float(right_on(tests, fitter_for(settings)(sources.examples), sources).mean())

    both = FitSettings(classifier="knn"), FitSettings(classifier="linear")
    return {own.classifier: [accuracy(own, draw) for draw in range(DRAWS)] for own in both}
