"""Memory at DomainNet's size: pretraining on 600,000 generated files, and `fit`'s graph.

python benchmarks/scale.py pretrain
python benchmarks/scale.py graph
"""

import resource
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from common import embeddings, peak_gb, record, timed

import dn2a

COUNT = 600_000


def pretrain() -> dict:
    random, peaks, done = np.random.default_rng(0), {}, threading.Event()
    with tempfile.TemporaryDirectory() as scratch:
        data, run = Path(scratch, "data"), dn2a.Run(Path(scratch, "run"))
        for number in range(COUNT):
            folder = data / f"domain{number % 6}" / f"class{number // 6 % 345}"
            if number < 6 * 345:
                folder.mkdir(parents=True)
            (folder / f"{number}.ppm").write_bytes(b"P6 8 8 255\n" + random.bytes(192))

        def watch() -> None:
            while not done.wait(0.5):
                phase = (
                    f"epoch {len(run.metrics) + 1}" if run.metrics_file.exists() else "preparing"
                )
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                peaks[phase] = max(
                    peaks.get(phase, 0), round(pages * resource.getpagesize() / 1e9, 2)
                )

        threading.Thread(target=watch, daemon=True).start()
        settings = {"image_size": 16, "batch_size": 256}
        start = time.perf_counter()
        dn2a.pretrain(data, run, recipe="small", epochs=3, settings=settings)
        done.set()
        peaks.pop("epoch 4", None)
        epochs = [round(line["seconds"]) for line in run.metrics]
        return {
            "peak_gb": peaks,
            "seconds": round(time.perf_counter() - start),
            "epoch_seconds": epochs,
        }


def graph() -> dict:
    from dn2a.classify.examples import Examples
    from dn2a.classify.propagate import propagate

    features, domains, labels, truth = embeddings(COUNT, classes=20, domains=6)
    examples = Examples.of(features, domains).with_labels(labels, 20)
    building, _ = timed(lambda: examples.graph(True).edges)
    fitting, classifier = timed(lambda: propagate(examples))
    return {
        "graph_seconds": round(building),
        "fit_seconds": round(fitting),
        "accuracy": round(100 * (classifier.predict(features[::50]) == truth[::50]).mean(), 1),
        "peak_gb": peak_gb(),
    }


if __name__ == "__main__":
    record("scale", sys.argv[1], {"pretrain": pretrain, "graph": graph}[sys.argv[1]]())
