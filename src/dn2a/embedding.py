"""Image files to features: cached, decoded in threads, and divided among processes."""

import copy
import hashlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import PIL
import timm
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dn2a import distributed
from dn2a.cache import Cache
from dn2a.console import notice
from dn2a.data.images import UnreadableError, decode
from dn2a.data.survey import Survey, digest, for_each_file
from dn2a.errors import DN2AError
from dn2a.files import write_bytes
from dn2a.hardware import autocast, describe, pick_device, pick_dtype, reusing_memory
from dn2a.launcher import launch
from dn2a.networks.encoder import Encoder
from dn2a.tensors import read_tensors, tensor_bytes

_VERSION = 1  # raise it when a file's features would come out differently
_ROWS_PER_WRITE = 1024
# Here torch's fused attention takes three times as long as two plain matrix products.
_CPU_BFLOAT16 = ("cpu", torch.bfloat16)


class Embedder:
    """Runs an encoder for inference.

    Batches are padded to one size. Kernels are chosen by shape, so this keeps an image's features
    the same, to the bit, whichever images come with it.
    """

    def __init__(self, encoder: Encoder) -> None:
        self.device = pick_device()
        self.dtype = pick_dtype(self.device)
        self._encoder = copy.deepcopy(encoder).to(self.device).eval().requires_grad_(False)
        for module in self._encoder.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            if isinstance(module, nn.Conv2d | nn.Linear):
                module.to(self.dtype)  # once, instead of by autocast at every call
            if hasattr(module, "fused_attn") and (self.device.type, self.dtype) == _CPU_BFLOAT16:
                module.fused_attn = False  # type: ignore[assignment]
        pixels = 8 * 224**2 if self.device.type == "cpu" else 128 * 224**2
        self.batch_size = min(max(pixels // encoder.spec.image_size**2, 1), 128)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """Features, on the host, of any number of uint8 views at the encoder's size."""
        parts = []
        for batch in images.split(self.batch_size):
            padding = batch.new_zeros(self.batch_size - len(batch), *batch.shape[1:])
            with autocast(self.device, self.dtype):
                features = self._encoder(torch.cat([batch, padding]).to(self.device))
            parts.append(features[: len(batch)].float())
        return torch.cat(parts).cpu()


def embed_files(encoder: Encoder, files: Survey, devices: int = 1) -> Tensor:
    """N x D features. Files that prove unreadable get zeros, and an entry in `files.problems`."""
    if devices > 1 and distributed.world_size() == 1:
        return _in_new_processes(encoder, files, devices)
    features = torch.zeros(len(files.paths), encoder.width)
    own = np.array_split(np.arange(len(features)), distributed.world_size())[distributed.rank()]
    _fill(features, own[files.readable[own]], encoder, files)
    if distributed.world_size() > 1:
        _share_problems(files)
    if not distributed.summed(features).isfinite().all():
        raise DN2AError("the encoder gives features that are not finite")
    return features


def _fill(features: Tensor, rows: NDArray[np.int64], encoder: Encoder, files: Survey) -> None:
    device, cache = pick_device(), Cache()
    versions = [_VERSION, PIL.__version__, timm.__version__, torch.__version__]
    recipe = repr([*versions, device.type, pick_dtype(device)]).encode()
    prefix = hashlib.sha256(encoder.fingerprint() + recipe).digest()[:16]

    def key(row: int) -> bytes:
        return prefix + files.digests[row].tobytes()

    values, missing = features.numpy(), []
    for start in range(0, len(rows), 8 * _ROWS_PER_WRITE):
        part = rows[start : start + 8 * _ROWS_PER_WRITE]
        for row, value in zip(part, cache.get(map(key, part)), strict=True):
            if value is None:
                missing.append(row)
            else:
                values[row] = np.frombuffer(value, np.float32)
    if not missing:
        return

    if len(missing) >= _ROWS_PER_WRITE and encoder.spec.image_size >= 128:
        notice(f"Embedding {len(missing):,} images on {describe(device)}.")
    embedder, unsaved = Embedder(encoder), []
    try:
        with reusing_memory():
            for batch, images in _decoded_batches(missing, encoder, files, embedder.batch_size):
                features[batch] = embedder(encoder.centre_crop(images))
                unsaved += batch
                if len(unsaved) >= _ROWS_PER_WRITE:
                    cache.put((key(row), values[row].tobytes()) for row in unsaved)
                    unsaved = []
    finally:  # work done before Ctrl-C is kept
        cache.put((key(row), values[row].tobytes()) for row in unsaved)


def _decoded_batches(
    rows: list[int], encoder: Encoder, files: Survey, size: int
) -> Iterator[tuple[list[int], Tensor]]:
    spec = encoder.spec
    results = for_each_file(
        lambda content: (digest(content), decode(content, spec.resize, spec.intensity)),
        files.paths[rows],
        "Embedding",
        len(rows),
    )
    batch, images = [], []
    for row, result in zip(rows, results, strict=True):
        if isinstance(result, UnreadableError):
            files.problems[row] = str(result)
        else:
            files.digests[row], pixels = result  # of the bytes decoded, should the file change
            batch.append(int(row))
            images.append(pixels)
        if batch and (len(batch) == size or row == rows[-1]):
            yield batch, torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)
            batch, images = [], []


def _share_problems(files: Survey) -> None:
    """Tell every process which files another could not decode."""
    unreadable = distributed.summed(torch.from_numpy(~files.readable).int()).numpy() > 0
    found_elsewhere = unreadable & files.readable
    files.problems[found_elsewhere] = files[found_elsewhere].decoding_problems(None)
    files.problems[unreadable & files.readable] = "cannot be decoded"


def _in_new_processes(encoder: Encoder, files: Survey, devices: int) -> Tensor:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, content in encoder.files().items():
            write_bytes(folder / name, content)
        job = [files.paths.tolist(), files.digests.tolist(), files.problems.tolist()]
        (folder / "job.json").write_text(json.dumps(job))
        launch(devices, embed_job, folder)
        tensors, files.problems[:] = read_tensors(folder / "features.safetensors")
        return tensors["features"]


def embed_job(folder: Path) -> None:
    """One process's part in `_in_new_processes`."""
    paths, digests, problems = json.loads((folder / "job.json").read_text())
    ranges = np.full((len(paths), 2), np.nan)
    files = Survey(np.array(paths, object), np.array(digests), ranges, np.array(problems, object))
    features = embed_files(Encoder.load(folder), files)
    if distributed.rank() == 0:
        content = tensor_bytes({"features": features}, files.problems.tolist())
        write_bytes(folder / "features.safetensors", content)
