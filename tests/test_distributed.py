"""Real gloo processes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY, pretrain, weights
from safetensors.torch import load_file

import dn2a
from dn2a import DN2AError, Run
from dn2a._util.process import stop_requests
from dn2a.methods import METHODS

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
NO_BATCH_NORM = {"backbone": "vit_small_cpu", "head_norm": False, "neighbor_start": 0}


@pytest.fixture(autouse=True)
def _exact(monkeypatch):
    monkeypatch.setenv("DN2A_PRECISION", "float32")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def nodes(count, *arguments):
    """Start one torchrun for each node, as on several machines."""
    meeting = [f"--nnodes={count}", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    processes = [
        subprocess.Popen([*TORCHRUN, *meeting, f"--node-rank={node}", *arguments])
        for node in range(count)
    ]
    assert [process.wait(timeout=240) for process in processes] == [0] * count


def arguments(tree, out, epochs, settings):
    changes = [f"--set={key}={value}" for key, value in (TINY | settings).items()]
    return [
        "-m",
        "dn2a",
        "pretrain",
        tree,
        "--out",
        out,
        "--recipe=small",
        f"--epochs={epochs}",
        *changes,
    ]


def test_every_method_on_two_processes(tmp_path):
    nodes(2, Path(__file__).with_name("on_two_processes.py"), tmp_path)
    from on_two_processes import results

    first, second = (load_file(tmp_path / f"{rank}.safetensors") for rank in (0, 1))
    assert {name.split("/")[0] for name in first} == {*METHODS, "lonely", "cluttered"}
    torch.testing.assert_close(first, second, rtol=0, atol=0)  # weights, queues and gradients
    torch.testing.assert_close(first, results(), rtol=1e-2, atol=1e-4)


def test_two_nodes_train_as_one_process_does(tree, tmp_path):
    nodes(2, *arguments(tree, tmp_path / "two", 1, NO_BATCH_NORM))
    alone = pretrain(tree, tmp_path / "one", epochs=1, settings=NO_BATCH_NORM)
    (line,) = Run(tmp_path / "two").metrics
    assert line["loss"] == pytest.approx(alone.metrics[0]["loss"], rel=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the processes in /proc")
def test_a_killed_process_ends_the_job_and_it_resumes(tree, tmp_path):
    def children(pid):
        tasks = Path(f"/proc/{pid}/task").iterdir()
        return [int(child) for task in tasks for child in (task / "children").read_text().split()]

    run = Run(tmp_path / "run")
    command = [sys.executable, *arguments(tree, run, 30, {}), "--devices=2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        while len(run.metrics) < 2 and job.poll() is None:
            time.sleep(0.01)
        os.kill(children(children(job.pid)[0])[1], signal.SIGKILL)
        errors = job.communicate(timeout=120)[1]
    assert job.returncode == 1
    assert "processes died" in errors
    assert "Traceback" not in errors
    pretrain(tree, run, epochs=30, devices=2)
    assert weights(run) == weights(pretrain(tree, tmp_path / "unbroken", epochs=30, devices=2))


@pytest.mark.usefixtures("as_command")
@pytest.mark.parametrize(
    ("signalled", "message", "ending"),
    [
        (True, "Connection closed by peer", KeyboardInterrupt),
        (False, "Connection closed by peer", RuntimeError),
        (True, "shapes cannot be multiplied", RuntimeError),
    ],
)
def test_only_a_broken_connection_after_the_signal_to_stop_is_no_crash(signalled, message, ending):
    def work():
        with stop_requests():
            if signalled:
                signal.raise_signal(signal.SIGTERM)
            raise RuntimeError(message)

    with pytest.raises(ending):
        work()


def test_a_batch_must_divide_among_the_processes(tree, tmp_path):
    with pytest.raises(DN2AError, match="does not divide"):
        pretrain(tree, tmp_path / "run", devices=2, settings={"batch_size": 15})


def test_embedding_divides_its_files(own_tree, model, monkeypatch):
    monkeypatch.setenv("DN2A_CACHE_GB", "0")
    cut = own_tree / "sand/down/7.png"
    cut.write_bytes(cut.read_bytes()[:200])
    alone, shared = (dn2a.embed(model, own_tree, devices=devices) for devices in (1, 2))
    assert shared.paths == alone.paths
    assert len(shared.paths) == 71
    np.testing.assert_allclose(shared.embeddings, alone.embeddings, atol=1e-5)
