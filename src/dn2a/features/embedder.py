"""The one way from images to embeddings: cached, decoded in threads, divided among processes."""

import hashlib
import itertools
import json
import os
import tempfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import PIL

from dn2a import distributed
from dn2a._util.arrays import Array, Floats, Integers
from dn2a._util.files import write_bytes
from dn2a._util.notices import notice
from dn2a._util.process import reusing_memory
from dn2a._util.processors import infers_on_cpu
from dn2a._util.tensor_files import read_arrays, tensor_bytes
from dn2a.data.decoding import decode
from dn2a.data.image_set import ImageSet
from dn2a.data.intensity import EXTENT
from dn2a.data.sources import digest
from dn2a.errors import DN2AError
from dn2a.features.cache import Cache, MemoryCache
from dn2a.features.eight_bit_engine import EightBitEngine
from dn2a.features.packed import PackedEncoder, load_encoder
from dn2a.networks.spec import AnyEncoder

if TYPE_CHECKING:
    from dn2a.features.torch_engine import TorchEngine

_VERSION = 1  # raise it when an image's features would come out differently
_ROWS_PER_WRITE = 1024


def uses_eight_bits() -> bool:
    """Whether a packed encoder does, here."""
    return not os.environ.get("DN2A_PRECISION") and infers_on_cpu()


def _engine_for(encoder: AnyEncoder) -> "EightBitEngine | TorchEngine":
    if isinstance(encoder, PackedEncoder) and uses_eight_bits():
        return EightBitEngine(encoder)
    from dn2a.features.torch_engine import TorchEngine

    return TorchEngine(encoder.network())


class Embedder:
    """Runs an encoder, as it is at first use, for inference."""

    def __init__(self, encoder: AnyEncoder) -> None:
        self.encoder, self._engine = encoder, _engine_for(encoder)

    def __reduce__(self) -> tuple[object, ...]:
        return Embedder, (self.encoder,)  # an engine belongs to its process

    @cached_property
    def _key_prefix(self) -> bytes:
        recipe = [_VERSION, PIL.__version__, self._engine.recipe()]
        return hashlib.sha256(repr(recipe).encode()).digest()[:16]

    def __call__(self, images: Array) -> Floats:
        """Features of any number of uint8 N x 3 x H x W views of the encoder's size."""
        return self._engine(np.asarray(images))

    def tuned_part(self, images: Array) -> Floats:
        """The columns of the encoder's tuned copy alone."""
        return self._engine.tuned_part(np.asarray(images))

    def embed(self, images: ImageSet, devices: int = 1) -> Floats:
        """N x D. An image that proves unreadable gets zeros, and an entry in `images.problems`."""
        if devices > 1 and distributed.world_size() == 1:
            return self._in_new_processes(images, devices)
        features = np.zeros((len(images), self.encoder.width), np.float32)
        own = np.array_split(np.arange(len(images)), distributed.world_size())[distributed.rank()]
        self._fill(features, own[images.readable[own]], images)
        if distributed.world_size() > 1:  # tell each process what another could not decode
            unreadable = distributed.summed((~images.readable).astype(np.int32)) > 0
            images.check(
                self.encoder.spec.pixel_rules, np.flatnonzero(unreadable & images.readable)
            )
            images.problems[unreadable & images.readable] = "cannot be decoded"
        if not np.isfinite(distributed.summed(features)).all():
            raise DN2AError("the encoder gives features that are not finite")
        return features

    def _fill(self, features: Floats, rows: Integers, images: ImageSet) -> None:
        cache, spec = Cache() if images.are_files else MemoryCache(), self.encoder.spec

        def key(row: int) -> bytes:
            return self._key_prefix + images.digests[row].tobytes()

        missing = []
        for start in range(0, len(rows), 8 * _ROWS_PER_WRITE):
            part = rows[start : start + 8 * _ROWS_PER_WRITE]
            for row, value in zip(part, cache.get(map(key, part)), strict=True):
                if value is None:
                    missing.append(row)
                else:
                    features[row] = np.frombuffer(value, np.float32)
        if not missing:
            return
        if len(missing) >= _ROWS_PER_WRITE and spec.image_size >= 128:
            notice(f"Embedding {len(missing):,} images on {self._engine.description}.")
        decoded = images.each(
            lambda content: (digest(content), decode(content, spec.resize, spec.pixel_rules)),
            "Embedding",
            np.array(missing),
        )
        unsaved: list[int] = []
        try:
            with reusing_memory():
                while batch := dict(itertools.islice(decoded, self._engine.batch_size)):
                    done, (digests, pixels) = list(batch), zip(*batch.values(), strict=True)
                    images.digests[done] = digests  # of the bytes decoded, should a file change
                    stack = np.stack(pixels).transpose(0, 3, 1, 2)
                    features[done] = self(self.encoder.centre_crop(stack))
                    unsaved += done
                    if len(unsaved) >= _ROWS_PER_WRITE:
                        cache.put((key(row), features[row].tobytes()) for row in unsaved)
                        unsaved = []
        finally:  # work done before Ctrl-C is kept
            cache.put((key(row), features[row].tobytes()) for row in unsaved)

    def _in_new_processes(self, images: ImageSet, devices: int) -> Floats:
        from dn2a.distributed.launcher import launch

        if not images.are_files:
            raise DN2AError("several devices can share only image files, not images in memory")
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for name, content in self.encoder.files().items():
                write_bytes(folder / name, content)
            job = [images.sources.tolist(), images.digests.tolist(), images.problems.tolist()]
            job.append(self.encoder.width)
            (folder / "job.json").write_text(json.dumps(job))
            launch(devices, embed_job, folder)
            arrays, images.problems[:] = read_arrays(folder / "features.safetensors")
            return arrays["features"]


def embed_job(folder: Path) -> None:
    """One process's part in an embedding on several devices."""
    paths, digests, problems, width = json.loads((folder / "job.json").read_text())
    extents = np.full(len(paths), np.nan, EXTENT)
    images = ImageSet(
        np.array(paths, object), np.array(digests), extents, np.array(problems, object)
    )
    contents = {file.name: file.read_bytes() for file in folder.iterdir()}
    features = Embedder(load_encoder(folder, contents, width, {})).embed(images)
    if distributed.rank() == 0:
        content = tensor_bytes({"features": features}, images.problems.tolist())
        write_bytes(folder / "features.safetensors", content)
