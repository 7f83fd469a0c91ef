"""Kill pretraining a hundred times at random moments, across all methods, and compare the weights.

python benchmarks/kills.py
"""

import itertools
import json
import multiprocessing
import os
import random
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import dn2a
from dn2a.methods import METHODS

KILLS, EPOCHS = 100, 12
pretrain = dn2a.pretrain  # imported before forking, so that kills land in work and not in imports


def train(data: Path, out: Path, method: str) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    torch.set_num_threads(1)
    settings = {"image_size": 16, "batch_size": 16}
    pretrain(data, out, recipe="small", method=method, epochs=EPOCHS, settings=settings)


def finishes(seconds: float | None, *arguments) -> bool:
    process = multiprocessing.get_context("fork").Process(target=train, args=arguments)
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode in (0, -9), f"{arguments} failed"
    return process.exitcode == 0


def main() -> None:
    random.seed(0)
    outcome = {"kills": 0, "while_writing": 0, "runs": 0, "runs_with_other_weights_or_epochs": 0}
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        for number, pixels in enumerate(
            np.random.default_rng(0).integers(0, 256, (64, 24, 24, 3), np.uint8)
        ):
            (data / str(number % 3)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(data / str(number % 3) / f"{number}.png")
        for turn, method in enumerate(itertools.cycle(METHODS)):
            if outcome["kills"] >= KILLS and turn >= len(METHODS):
                break
            unbroken, broken = Path(scratch, method), Path(scratch, str(turn))
            finishes(None, data, unbroken, method)
            for _ in range(8):
                if finishes(random.uniform(0.02, 0.5), data, broken, method):
                    break
                outcome["kills"] += 1
                outcome["while_writing"] += any(broken.glob(".partial-*"))
            finishes(None, data, broken, method)
            files = {(folder / "encoder.safetensors").read_bytes() for folder in (unbroken, broken)}
            epochs = [line["epoch"] for line in dn2a.Run(broken).metrics]
            outcome["runs"] += 1
            outcome["runs_with_other_weights_or_epochs"] += len(files) > 1 or epochs != list(
                range(1, EPOCHS + 1)
            )
    print(outcome)
    (Path(__file__).parents[1] / "results/kills.json").write_text(
        json.dumps(outcome, indent=1) + "\n"
    )


if __name__ == "__main__":
    main()
