"""What can be told of the machine without importing torch, which takes seconds."""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_WORTH_THREADS, _MOST_THREADS = 4000, 8


def core_count() -> int:
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return own or 1


def thread_count() -> int:
    """For arithmetic: `OMP_NUM_THREADS`, as in torch and NumPy, or else one a core."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked)) if asked.isdecimal() else core_count()


def threads_for(rows: Any) -> int:
    """torch shares its own work among the cores, and little work is not worth sharing."""
    import numpy as np

    return _MOST_THREADS if isinstance(rows, np.ndarray) and len(rows) > _WORTH_THREADS else 1


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item], most: int) -> list[Result]:
    """NumPy work on up to `most` cores, an item to each. By itself it shares only products."""
    threads = min(thread_count(), len(items), most)
    if threads < 2:
        return list(map(work, items))
    from threadpoolctl import threadpool_limits

    with threadpool_limits(thread_count() // threads, "blas"), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def infers_on_cpu() -> bool:
    """torch is asked only where there is a GPU's driver."""
    asked = os.environ.get("DN2A_DEVICE")
    if asked == "cpu" or not (asked or _has_gpu_driver()):
        return True
    from dn2a._util.hardware import pick_device

    return pick_device(inference=True).type == "cpu"


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return sys.platform == "darwin" or os.path.exists("/dev/kfd")  # Apple's, or AMD's
    return True
