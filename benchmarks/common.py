"""What both sides share, so that they are given the same work."""

import compileall
import csv
import json
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
VIEW_SECONDS = 2


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def compile_source():
    """Installing a package writes its bytecode, but an editable install may have none."""
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)


def record(file, row, figures):
    """Add or replace one row of a file in `results/`."""
    path = Path(__file__).parents[1] / f"results/{file}.json"
    rows = (json.loads(path.read_text()) if path.exists() else {}) | {row: figures}
    lines = ",\n".join(f' "{name}": {json.dumps(value)}' for name, value in rows.items())
    path.write_text(f"{{\n{lines}\n}}\n")
    print(row, figures, flush=True)


def peak_gb():
    """Of this process or its largest child. Its own rusage would count its parent's memory."""
    own = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return round(max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) * 1024 / 1e9, 2)


def rate(work, amount):
    """`amount` a second, after one call to warm up."""
    work()
    calls, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < VIEW_SECONDS:
        work()
        calls += 1
    return calls * amount / seconds


def command_seconds(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]


def decoded(folder, size):
    """256 Pillow images at the size at which dn2a stores them for views of `size`."""
    from PIL import Image

    from dn2a.data.store import store_side

    files = sorted(folder.glob("train/*/*/*.jpg"))[::8]
    return [Image.open(file).resize((store_side(size),) * 2) for file in files]


def for_files(seconds, out: Path):
    """The figures of a command that worked on the 1,000 test files and wrote `out`."""
    if out.suffix != ".csv":
        return {"value": 1000 / seconds}
    with out.open() as file:
        right = sum(Path(row["path"]).parent.name == row["label"] for row in csv.DictReader(file))
    return {"value": 1000 / seconds, "accuracy": right / 10}


def embeddings(count=100_000, classes=20, domains=4):
    """Features with ten clusters a class and a shift for each domain; 1 % have their label."""
    import numpy as np

    random = np.random.default_rng(0)
    cluster, domain = (
        random.integers(10 * classes, size=count),
        random.integers(domains, size=count),
    )
    truth = cluster % classes
    features = random.standard_normal((count, 384), np.float32)
    for index, scale in ((truth, 0.25), (cluster, 0.3), (domain, 0.4)):
        shifts = scale * random.standard_normal((index.max() + 1, 384), np.float32)
        for start in range(0, count, 10_000):
            features[start : start + 10_000] += shifts[index[start : start + 10_000]]
    return features, domain, np.where(random.random(count) < 0.01, truth, -1), truth
