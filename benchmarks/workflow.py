"""Time the way to an adapted model with the default encoder, at two sizes, ten times apart.

    python benchmarks/workflow.py

The commands read files, and Python is given arrays. The classes are look-alike letters, so that
`fit` tunes the encoder. Each run starts with no image cached.
"""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from commands import as_command, from_python
from common import compile_source, embeddings, peak_gb, record, timed
from glyphs import DOMAINS, ink, picture

import dn2a
from dn2a.data.manifest import write_csv

LETTERS, LABELLED = "bdpqnuhy69", 100
SOURCES, NEW = ("sans", "mono"), ("serif",)


def drawn(count: int, domains: tuple[str, ...]):
    """(image, label, domain); only the first have a label."""
    random = np.random.default_rng(count)
    for number in range(count):
        letter = LETTERS[number % len(LETTERS)]
        domain = domains[number // len(LETTERS) % len(domains)]
        font, _, noise, inverted = DOMAINS[domain]
        image = picture(ink(letter, font), noise, inverted, random)
        yield image, letter if number < LABELLED else "", domain


def verbs(sources, new, out: Path) -> dict:
    return {
        "fit": ([sources], {"out": out / "model"}),
        "check": ([out / "model", new], {}),
        "adapt": ([out / "model", new], {"out": out / "adapted"}),
    }


def on_files(count: int, out: Path) -> dict:
    for name, rows in (("sources", drawn(count, SOURCES)), ("new", drawn(count // 5, NEW))):
        listed = []
        for number, (image, *others) in enumerate(rows):
            image.save(out / f"{name}{number}.png")
            listed.append((f"{name}{number}.png", *others))
        write_csv(out / f"{name}.csv", ("path", "label", "domain"), listed)
    calls = verbs(out / "sources.csv", out / "new.csv", out)
    return {verb: as_command(verb, *call) for verb, call in calls.items()}


def on_arrays(count: int, out: Path) -> dict:
    sources = [(np.asarray(image), *others) for image, *others in drawn(count, SOURCES)]
    new = np.stack([image for image, *_ in drawn(count // 5, NEW)])
    figures = {verb: from_python(verb, *call) for verb, call in verbs(sources, new, out).items()}
    return figures | {"peak_gb": peak_gb()}


def estimator(count: int) -> dict:
    features, domains, labels, _ = embeddings(count)
    unfitted = dn2a.DN2AClassifier()
    fitting, fitted = timed(lambda: unfitted.fit(features, labels, domains))
    predicting, _ = timed(lambda: fitted.predict(features))
    return {"fit": round(fitting, 1), "predict": round(predicting, 2), "peak_gb": peak_gb()}


def prepare_encoder() -> None:
    dn2a.fit([*drawn(20, SOURCES)], classifier="knn").encoder.files()


def alone(work, *arguments):
    """In a new process, so that imports and peak memory are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    compile_source()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(DN2A_CACHE_DIR=cache, DN2A_DEVICE="cpu")
        alone(prepare_encoder)
        for count in (500, 5000):
            for way in (on_files, on_arrays):
                with tempfile.TemporaryDirectory() as out:
                    figures = alone(way, count, Path(out))
                    figures["tuned"] = Path(out, "model/tuned.safetensors").exists()
                record("workflow", f"{way.__name__} {count}", figures)
    for count in (10_000, 100_000):
        record("workflow", f"estimator {count}", alone(estimator, count))


if __name__ == "__main__":
    main()
