"""The one way from images to embeddings: cached, decoded in threads, divided among processes."""

import copy
import hashlib
import itertools
import json
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
import PIL
import timm
import torch
from torch import Tensor, nn

from dn2a import distributed
from dn2a._util.arrays import Floats, Integers
from dn2a._util.files import write_bytes
from dn2a._util.hardware import autocast, describe, pick_device, pick_dtype, use_fastest_attention
from dn2a._util.notices import notice
from dn2a._util.process import reusing_memory
from dn2a._util.tensor_files import read_tensors, tensor_bytes
from dn2a.data.decoding import decode
from dn2a.data.image_set import ImageSet
from dn2a.data.intensity import EXTENT
from dn2a.data.sources import digest
from dn2a.distributed.launcher import launch
from dn2a.errors import DN2AError
from dn2a.features.cache import Cache, MemoryCache
from dn2a.networks.encoder import Encoder

_VERSION = 1  # raise it when an image's features would come out differently
_ROWS_PER_WRITE = 1024


class Embedder:
    """Runs an encoder, as it is at first use, for inference."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self._device = encoder, pick_device(inference=True)
        self._arithmetic = self._device.type, pick_dtype(self._device)
        in_one = 224**2 / encoder.spec.image_size**2
        on_cpu = self._device.type == "cpu"
        self._batch_size = min(max(int(in_one * (8 if on_cpu else 128)), 1), 128)
        # An image's features must not depend on its company, and kernels are chosen by shape: on a
        # GPU for any shape, on a CPU for small float32 work. Smaller batches are padded to this.
        self._least = min(int(in_one), self._batch_size) if on_cpu else self._batch_size
        self._least *= self._arithmetic != ("cpu", torch.bfloat16)

    @cached_property
    def _network(self) -> Encoder:
        network = copy.deepcopy(self.encoder).to(self._device).eval().requires_grad_(False)
        for module in network.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            if isinstance(module, nn.Conv2d | nn.Linear):
                module.to(self._arithmetic[1])  # once, instead of by autocast at every call
        use_fastest_attention(network, self._device, self._arithmetic[1])
        return network

    @cached_property
    def _key_prefix(self) -> bytes:
        recipe = [_VERSION, PIL.__version__, timm.__version__, torch.__version__, *self._arithmetic]
        return hashlib.sha256(self.encoder.fingerprint() + repr(recipe).encode()).digest()[:16]

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """Features, on the host, of any number of uint8 views at the encoder's size."""
        parts = []
        for batch in images.split(self._batch_size):
            padding = batch.new_zeros(max(0, self._least - len(batch)), *batch.shape[1:])
            with autocast(self._device, self._arithmetic[1]):
                features = self._network(torch.cat([batch, padding]).to(self._device))
            parts.append(features[: len(batch)].float())
        return torch.cat(parts).cpu()

    def tuned_part(self, images: Tensor) -> Floats:
        """The columns of the encoder's tuned copy alone."""
        assert self.encoder.tuned is not None
        part = Embedder(self.encoder.tuned)
        return torch.cat([part(self.encoder.shrunk(own)) for own in images.split(100)]).numpy()

    def embed(self, images: ImageSet, devices: int = 1) -> Floats:
        """N x D. An image that proves unreadable gets zeros, and an entry in `images.problems`."""
        if devices > 1 and distributed.world_size() == 1:
            return self._in_new_processes(images, devices)
        features = np.zeros((len(images), self.encoder.width), np.float32)
        own = np.array_split(np.arange(len(images)), distributed.world_size())[distributed.rank()]
        self._fill(features, own[images.readable[own]], images)
        if distributed.world_size() > 1:  # tell each process what another could not decode
            unreadable = distributed.summed(torch.from_numpy(~images.readable).int()).numpy() > 0
            images.check(
                self.encoder.spec.pixel_rules, np.flatnonzero(unreadable & images.readable)
            )
            images.problems[unreadable & images.readable] = "cannot be decoded"
        if not distributed.summed(torch.from_numpy(features)).isfinite().all():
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
            notice(f"Embedding {len(missing):,} images on {describe(self._device)}.")
        decoded = images.each(
            lambda content: (digest(content), decode(content, spec.resize, spec.pixel_rules)),
            "Embedding",
            np.array(missing),
        )
        unsaved: list[int] = []
        try:
            with reusing_memory():
                while batch := dict(itertools.islice(decoded, self._batch_size)):
                    done, (digests, pixels) = list(batch), zip(*batch.values(), strict=True)
                    images.digests[done] = digests  # of the bytes decoded, should a file change
                    stack = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2)
                    features[done] = self(self.encoder.centre_crop(stack)).numpy()
                    unsaved += done
                    if len(unsaved) >= _ROWS_PER_WRITE:
                        cache.put((key(row), features[row].tobytes()) for row in unsaved)
                        unsaved = []
        finally:  # work done before Ctrl-C is kept
            cache.put((key(row), features[row].tobytes()) for row in unsaved)

    def _in_new_processes(self, images: ImageSet, devices: int) -> Floats:
        if not images.are_files:
            raise DN2AError("several devices can share only image files, not images in memory")
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for name, content in self.encoder.files().items():
                write_bytes(folder / name, content)
            job = [images.sources.tolist(), images.digests.tolist(), images.problems.tolist()]
            (folder / "job.json").write_text(json.dumps(job))
            launch(devices, embed_job, folder)
            tensors, images.problems[:] = read_tensors(folder / "features.safetensors")
            return tensors["features"].numpy()


def embed_job(folder: Path) -> None:
    """One process's part in an embedding on several devices."""
    paths, digests, problems = json.loads((folder / "job.json").read_text())
    extents = np.full(len(paths), np.nan, EXTENT)
    images = ImageSet(
        np.array(paths, object), np.array(digests), extents, np.array(problems, object)
    )
    features = torch.from_numpy(Embedder(Encoder.load(folder)).embed(images))
    if distributed.rank() == 0:
        content = tensor_bytes({"features": features}, images.problems.tolist())
        write_bytes(folder / "features.safetensors", content)
