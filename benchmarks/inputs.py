"""The files that both sides of a comparison read."""

from pathlib import Path

import numpy as np
from PIL import Image

import dn2a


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


_MAKERS = {
    "train": lambda data, folder: _jpegs(data[:2048], folder),
    "test": lambda data, folder: _jpegs(data[:1000], folder),
    "large": _large,
    "model": _model,
}
