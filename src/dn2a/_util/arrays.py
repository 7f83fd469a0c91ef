"""The few operations that NumPy and torch spell differently.

The search and the classifier are written once on top of these. They then run on tensors inside a
training step, and on NumPy arrays without importing torch.
"""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = Any  # a NumPy array or a tensor
Floats = NDArray[np.floating]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


def library(array: Array) -> Any:
    if isinstance(array, np.ndarray):
        return np
    import torch

    return torch


def row_numbers(array: Array) -> Array:
    return library(array).arange(len(array), device=array.device)


def unit(rows: Array) -> Array:
    """The rows at length one; a row of zeros stays."""
    if (xp := library(rows)) is np:
        return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1e-12)[:, None]
    return xp.nn.functional.normalize(rows, dim=1)


def products(queries: Array, rows: Array) -> Array:
    """Each query's dot product with each row, in their own precision whatever the autocast."""
    if (xp := library(rows)) is np:
        return queries @ rows.T
    with xp.autocast("cuda" if rows.is_cuda else "cpu", enabled=False):
        return queries @ rows.T


def largest(values: Array, k: int, barred: Array | None = None) -> tuple[Array, Array]:
    """Each row's `k` largest values and their columns, in order. Barred ones count as -inf."""
    if library(values) is not np:
        return (values if barred is None else values.masked_fill(barred, -np.inf)).topk(k, dim=1)
    # For the few that are asked, a pass for each is several times as fast as partitioning.
    left = values.copy() if barred is None else np.where(barred, -np.inf, values)
    found, columns = np.empty((k, len(left)), left.dtype), np.empty((k, len(left)), np.int64)
    for place in range(k):
        columns[place] = left.argmax(axis=1)
        best = row_numbers(left), columns[place]
        found[place], left[best] = left[best], -np.inf
    return found.T, columns.T


def sums_by(groups: Array, rows: Array, count: int) -> Array:
    """`count` x D: the sum of each group's rows."""
    if library(rows) is not np:
        return rows.new_zeros(count, rows.shape[1]).index_add_(0, groups, rows)
    from scipy.sparse import csr_array

    ones = np.ones(len(rows), rows.dtype)
    return csr_array((ones, (groups, row_numbers(rows))), (count, len(rows))) @ rows


def maxima_by(groups: Array, values: Array, count: int) -> Array:
    """N x `count`: each row's largest value among each group's columns."""
    if library(values) is not np:
        worst = values.new_full((values.shape[0], count), -np.inf)
        return worst.scatter_reduce(1, groups.expand_as(values), values, "amax")
    columns = [values[:, groups == group].max(axis=1, initial=-np.inf) for group in range(count)]
    return np.stack(columns, axis=1)


def blend_product(matrix: Any, values: Array, rest: Array, share: float) -> Array:
    """`share` of a SciPy CSR matrix times `values`, and the remainder of `rest`."""
    if (xp := library(values)) is np:
        return share * (matrix @ values) + (1 - share) * rest
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # "in beta"
        sparse = xp.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape)
    return xp.addmm(rest, sparse, values, beta=1 - share, alpha=share)


def random_rows(rows: Array, count: int, seed: int) -> Array:
    """Up to `count` of the rows, all different, without touching any shared generator."""
    if (xp := library(rows)) is np:
        return rows[np.random.default_rng(seed).permutation(len(rows))[:count]]
    return rows[xp.randperm(len(rows), generator=xp.Generator().manual_seed(seed))[:count]]
