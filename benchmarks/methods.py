"""Every method on the demo's digits, under `small`: accuracy in the unseen domain, and time.

python benchmarks/methods.py OUT [METHOD...]
"""

import sys
from pathlib import Path

import numpy as np
from common import record

import dn2a
from dn2a.benchmark.datasets.digits import write_digits
from dn2a.benchmark.demo import DIGIT_SETTINGS, EPOCHS, accuracy_of
from dn2a.benchmark.probing import paper_encoder
from dn2a.methods import METHODS
from dn2a.settings import EncoderSettings

TARGET = "on_photos"
UNTRAINED = ("resnet_small", "vit_small_cpu")


def main(out: Path, names: list[str]) -> None:
    if not (out / "digits").exists():
        write_digits(out / "digits")
    data = dn2a.read_data(out / "digits")
    for name in names or [*UNTRAINED, *(method for method in METHODS if method != "ablation")]:
        if name in UNTRAINED:
            asked = EncoderSettings(pretrained=False, image_size=32, outlines=True)
            opened, seconds = paper_encoder(name, asked), 0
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
            opened, seconds = paper_encoder(run), sum(line["seconds"] for line in run.metrics)
        scores = {
            key: np.round(draws, 1).tolist()
            for key, draws in accuracy_of(opened, data, TARGET).items()
        }
        record("methods", name, {**scores, "seconds": round(seconds)})


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
