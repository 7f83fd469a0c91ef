"""Running a packed encoder's 8-bit graphs on a CPU."""

from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from dn2a._util.arrays import Floats
from dn2a._util.onnx_runtime import open_session
from dn2a._util.processors import side_by_side, thread_count
from dn2a.data.decoding import Pixels
from dn2a.errors import DN2AError
from dn2a.features.packed import PackedEncoder


class EightBitEngine:
    """Each image runs by itself, so that its features cannot depend on its company."""

    def __init__(self, encoder: PackedEncoder) -> None:
        self._spec, self._graphs, self._threads = encoder.spec, encoder.graphs(), thread_count()
        self.batch_size, self.description = 8 * self._threads, f"{self._threads} CPU threads, 8-bit"
        self._session = cache(self._open)

    def _open(self, part: int, threads: int) -> Any:
        graph = self._graphs[part].data
        try:
            return open_session(graph, threads)
        except Exception as error:  # its own kinds have no other base
            reason = " ".join(str(error).split())[:160]
            raise DN2AError(
                f"ONNX Runtime cannot run the encoder ({reason}); set DN2A_PRECISION=float32"
            ) from error

    def recipe(self) -> object:
        """All that decides an image's features, once it is decoded."""
        hashes = [graph.sha256 for graph in self._graphs]
        return hashes, self._spec.resize, self._spec.pixel_rules, version("onnxruntime")

    def __call__(self, images: Pixels) -> Floats:
        return np.hstack([self._run(part, images) for part in range(len(self._graphs))])

    def tuned_part(self, images: Pixels) -> Floats:
        return self._run(1, images)

    def _run(self, part: int, images: Pixels) -> Floats:
        # An image to a core is fastest, as long as there is one for each.
        at_once = self._threads if len(images) >= self._threads else 1
        session = self._session(part, self._threads // at_once)

        def one(image: Pixels) -> Floats:
            return session.run(None, {"image": image[None]})[0]

        return np.vstack(side_by_side(one, list(images), at_once))
