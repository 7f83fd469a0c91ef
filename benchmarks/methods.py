"""Every method on the demo's digits, under `small`: accuracy in the unseen domain, and time.

python benchmarks/methods.py OUT [METHOD...]
"""

import json
import sys
from pathlib import Path

import numpy as np

import dn2a
from dn2a.api.demo import DIGIT_SETTINGS, EPOCHS, accuracy_of
from dn2a.data.digits import TARGET, write_digits
from dn2a.methods import METHODS
from dn2a.opening import open_encoder
from dn2a.settings import EncoderSettings

RESULTS = Path(__file__).parents[1] / "results/methods.json"
UNTRAINED = {"resnet_small": True, "vit_small_cpu": False}  # whether `small` gives it outlines


def main(out: Path, names: list[str]) -> None:
    if not (out / "digits").exists():
        write_digits(out / "digits")
    data = dn2a.read_data(out / "digits")
    for name in names or [*UNTRAINED, *(method for method in METHODS if method != "ablation")]:
        if name in UNTRAINED:
            asked = EncoderSettings(pretrained=False, image_size=32, outlines=UNTRAINED[name])
            opened, seconds = open_encoder(name, asked), 0
        else:
            run = dn2a.pretrain(
                data,
                out / name,
                recipe="small",
                method=name,
                holdout=TARGET,
                epochs=EPOCHS,
                settings=DIGIT_SETTINGS,
            )
            opened, seconds = open_encoder(run), sum(line["seconds"] for line in run.metrics)
        scores = {
            key: np.round(draws, 1).tolist() for key, draws in accuracy_of(opened, data).items()
        }
        results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        results[name] = {**scores, "seconds": round(seconds)}
        print(name, results[name], flush=True)
        lines = ",\n".join(f' "{key}": {json.dumps(row)}' for key, row in results.items())
        RESULTS.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
