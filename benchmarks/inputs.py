"""The files that both sides of a comparison read."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import dn2a
from dn2a.classify.tuning_steps import TUNED_SIZE
from dn2a.networks.exporting import exported


def prepare(needs: tuple[str, ...], photos: Path, scratch: Path) -> None:
    data = dn2a.read_data(photos)
    data = data[np.random.default_rng(0).permutation(len(data))]
    for need in needs:
        if not (scratch / need).exists():
            _MAKERS[need](data, scratch / need)


def _jpegs(data, folder: Path) -> None:
    """As JPEG, which decodes faster than WebP or PNG and so favours a peer that decodes often."""
    for number, (path, domain, label) in enumerate(
        zip(data.paths, data.domains, data.labels, strict=True)
    ):
        (folder / domain / label).mkdir(parents=True, exist_ok=True)
        Image.open(path).convert("RGB").save(folder / domain / label / f"{number}.jpg", quality=92)


def _large(data, folder: Path) -> None:
    """Twelve megapixels of tiled pictures, with noise so that files are as large as a phone's."""
    folder.mkdir()
    random = np.random.default_rng(0)
    for number in range(24):
        tiles = [
            np.asarray(Image.open(p).convert("RGB").resize((500, 500)))
            for p in data.paths[48 * number :][:48]
        ]
        mosaic = np.vstack([np.hstack(tiles[row * 8 :][:8]) for row in range(6)])
        noisy = (mosaic + random.integers(-8, 9, (3000, 4000, 1), dtype=np.int16)).clip(0, 255)
        Image.fromarray(noisy.astype(np.uint8)).save(folder / f"{number}.jpg", quality=90)


def _model(data, folder: Path) -> None:
    dn2a.fit(data[-300:], folder, classifier="propagate")


def _tuned(data, folder: Path) -> None:
    """As `auto` leaves a model that it tunes. Its speed does not depend on the tuned values."""
    model = dn2a.load(folder.with_name("model"))
    encoder = model.encoder.with_tuned(model.encoder.network().resized(TUNED_SIZE))
    dn2a.fit(data[-100:], folder, encoder=replace(model, encoder=encoder), classifier="propagate")


def _plain_graph(_data, file: Path) -> None:
    backbone = dn2a.load(file.with_name("model")).encoder.network().backbone
    graph = exported(backbone, torch.zeros(1, 3, 224, 224), 20, input_names=["pixels"])
    file.write_bytes(graph.SerializeToString())


def _many(_data, folder: Path) -> None:
    """As many files, domains and classes as DomainNet has, of a few pixels each."""
    random = np.random.default_rng(0)
    for number in range(600_000):
        own = folder / f"domain{number % 6}" / f"class{number // 6 % 345}"
        if number < 6 * 345:
            own.mkdir(parents=True)
        (own / f"{number}.ppm").write_bytes(b"P6 8 8 255\n" + random.bytes(192))


_MAKERS = {
    "train": lambda data, folder: _jpegs(data[:2048], folder),
    "test": lambda data, folder: _jpegs(data[:1000], folder),
    "large": _large,
    "many": _many,
    "model": _model,
    "tuned": _tuned,
    "plain.onnx": _plain_graph,
}
