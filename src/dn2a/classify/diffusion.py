"""Spreading values along a graph's edges."""

import numpy as np
from scipy.sparse import csr_array

from dn2a._util.arrays import Array, Integers, blend_product
from dn2a._util.processors import side_by_side, thread_count, threads_for


class Diffusion:
    """Along symmetric edges, normalised by degree.

    They are kept in `order`, which puts neighbours close together: a step waits mostly for memory.
    """

    def __init__(self, edges: csr_array, order: Integers, usable: Array | None = None) -> None:
        self._order, self._places = order, order.argsort()
        edges = edges[order]
        columns = self._places.astype(np.int32)[edges.indices]
        self._matrix = matrix = csr_array(
            (edges.data, columns, edges.indptr.astype(np.int32)), edges.shape
        )
        starts = np.arange(len(order)).repeat(np.diff(matrix.indptr))
        if usable is not None:
            matrix.data *= usable[order][starts] & usable[order][columns]
        scale = 1 / np.sqrt((matrix @ np.ones(len(order), np.float32)).clip(min=1e-30))
        matrix.data *= scale[starts]
        matrix.data *= scale[columns]

    def __call__(self, seeds: Array, keep: float, steps: int) -> Array:
        """Repeat: take the share `keep` from the neighbours and the rest from the seeds."""

        def run(columns: Array) -> Array:
            values = own = columns[self._order]
            for _ in range(steps):
                values = blend_product(self._matrix, values, own, keep)
            return values[self._places]

        if (parts := min(threads_for(seeds), thread_count(), seeds.shape[1] // 4)) < 2:
            return run(seeds)
        return np.hstack(side_by_side(run, np.array_split(seeds, parts, axis=1), parts))
