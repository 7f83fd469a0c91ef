"""Time every verb, as a command and from Python, on a number of images and on ten times as many.

    python benchmarks/commands.py PHOTOS

The encoder is a `small` run, so that the time is dn2a's own and not a large network's. Only the
first verb to need embeddings computes them; the others find them cached, as they would in use.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import compile_source, timed

import dn2a
from dn2a.data.manifest import write_csv


def verbs(data: Path, out: Path, image: str) -> dict:
    """Each verb's positional arguments and options."""
    run, model = out / "run", out / "model"
    return {
        "inspect": ([data], {}),
        "preview": ([data], {"out": out / "views.png"}),
        "pretrain": ([data], {"out": run, "recipe": "small", "epochs": 1}),
        "embed": ([run, data], {"out": out / "features.npz"}),
        "suggest": ([data], {"count": 21, "out": out / "picks.csv", "encoder": run}),
        "fit": (
            [data],
            {"out": model, "encoder": run, "classifier": "propagate", "label_fraction": 0.05},
        ),
        "evaluate": ([model, data], {}),
        "check": ([model, data], {}),
        "adapt": ([model, data], {"out": out / "adapted"}),
        "predict": ([model, data], {"out": out / "labels.csv"}),
        "search": ([model, image, data], {}),
        "diagnose": ([model], {}),
        "report": ([model], {"out": out / "report.html"}),
        "export": ([model], {"out": out / "model.onnx"}),
    }


def as_command(verb: str, arguments: list, options: dict) -> dict:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    process = subprocess.Popen(
        [sys.executable, "-m", "dn2a", verb, *arguments, *flags], stdout=subprocess.DEVNULL
    )
    seconds, (_, status, usage) = timed(lambda: os.wait4(process.pid, 0))
    assert status == 0, verb
    return {"command_seconds": round(seconds, 1), "peak_gb": round(usage.ru_maxrss / 1e6, 1)}


def from_python(verb: str, arguments: list, options: dict) -> dict:
    function = getattr(dn2a, verb)
    return {"python_seconds": round(timed(lambda: function(*arguments, **options))[0], 1)}


def main() -> None:
    compile_source()
    photos, results = dn2a.read_data(Path(sys.argv[1]).resolve()), {}
    photos = photos[np.random.default_rng(1).permutation(len(photos))]
    for way in (as_command, from_python):
        for data in (photos[: len(photos) // 10], photos):
            with tempfile.TemporaryDirectory() as scratch:
                os.environ["DN2A_CACHE_DIR"], manifest = scratch, Path(scratch, "images.csv")
                write_csv(
                    manifest,
                    ("path", "domain", "label"),
                    zip(data.paths, data.domains, data.labels, strict=True),
                )
                for verb, call in verbs(manifest, Path(scratch), data.paths[0]).items():
                    results.setdefault(verb, {}).setdefault(len(data), {}).update(way(verb, *call))
    lines = ",\n".join(f' "{verb}": {json.dumps(sizes)}' for verb, sizes in results.items())
    print(lines)
    (Path(__file__).parents[1] / "results/commands.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
