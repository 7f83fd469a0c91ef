"""What can be told of the machine without importing torch, which takes seconds."""

import ctypes
import os
import sys


def core_count() -> int:
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return own or 1


def thread_count() -> int:
    """For arithmetic: `OMP_NUM_THREADS`, as in torch and NumPy, or else one a core."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked)) if asked.isdecimal() else core_count()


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
