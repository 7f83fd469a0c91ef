"""`--devices N`: run one function in N processes on this machine, under torchrun's agent."""

import importlib
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from dn2a import distributed
from dn2a._util.hardware import pick_device
from dn2a._util.notices import is_verbose
from dn2a._util.process import owning_the_process, stop_requests
from dn2a.errors import DN2AError

_ERROR_FILE = "DN2A_ERROR_FILE"
_PLATFORM = {"USE_LIBUV": "0"} if sys.platform == "win32" else {}  # torch lacks it there


def launch(devices: int, function: Any, folder: Path, *, joined: bool = True) -> None:
    """Call `function(folder)`, a module's own function, in each of `devices` processes.

    Unless `joined`, each has its own device but takes itself to be alone.
    """
    if pick_device().type == "cuda" and devices > torch.cuda.device_count():
        raise DN2AError(f"--devices is {devices}, but there are {torch.cuda.device_count()} GPUs")
    with tempfile.TemporaryDirectory() as scratch, stop_requests() as stop:
        error_file = Path(scratch, "error")
        threads = str(max(1, torch.get_num_threads() // devices))
        job = folder, joined, is_verbose()
        command = [sys.executable, "-m", __name__, "agent", str(devices)]
        with subprocess.Popen(
            [*command, function.__module__, function.__name__, *map(str, job)],
            env={
                "OMP_NUM_THREADS": threads,
                **_PLATFORM,
                **os.environ,
                _ERROR_FILE: str(error_file),
            },
            stdin=subprocess.PIPE,
            start_new_session=True,
        ) as agent:
            while agent.poll() is None and not stop.wait(0.1):
                pass
        if stop.is_set():
            raise KeyboardInterrupt
        if error_file.exists():
            raise DN2AError(error_file.read_text(errors="replace"))
        if agent.returncode:
            raise DN2AError("one of the processes died; run the same command again to go on")


def _stop_when_input_closes() -> None:
    """The launching process closes the pipe to stop the job, and so does its death."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _agent(devices: str, *job: str) -> None:
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    logging.disable(logging.ERROR)  # the launching process reports a failure, in one line
    config = LaunchConfig(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=int(devices),
        run_id=uuid.uuid4().hex,
        rdzv_backend="c10d",
        rdzv_endpoint="127.0.0.1:0",
        local_addr="127.0.0.1",
        max_restarts=0,
    )
    with suppress(Exception):
        elastic_launch(config, sys.executable)("-m", "dn2a.distributed.launcher", "worker", *job)
        return
    sys.exit(1)


def _worker(module: str, function: str, folder: str, joined: str, shown: str) -> None:
    if joined == "False":
        os.environ.update(WORLD_SIZE="1", RANK="0")
    try:
        if (device := pick_device()).type == "cuda":
            torch.cuda.set_device(device)
        with owning_the_process(shown == "True"), distributed.joined():
            getattr(importlib.import_module(module), function)(Path(folder))
    except DN2AError as error:
        Path(os.environ[_ERROR_FILE]).write_text(str(error), errors="replace")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(1)
    except RuntimeError:
        time.sleep(2)  # if this only echoes another process's death, the agent ends us first
        raise


if __name__ == "__main__":
    (_agent if sys.argv[1] == "agent" else _worker)(*sys.argv[2:])
