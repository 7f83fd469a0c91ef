"""Interruptions, full disks, rival commands and damaged files."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from conftest import TINY, pretrain, weights
from PIL import Image

import dn2a
from dn2a import DN2AError, Run
from dn2a._util.files import FORMAT, claiming
from dn2a.methods import METHODS
from dn2a.training.step import Step


def at_step(monkeypatch, number, action):
    """Call `action(step)` before the given training step, counted from 1."""
    original, calls = Step.__call__, []

    def counted(self, batch):
        calls.append(None)
        if len(calls) == number:
            action(self)
        return original(self, batch)

    monkeypatch.setattr(Step, "__call__", counted)


def without_timing(run):
    return [
        {name: pytest.approx(value) for name, value in line.items() if "second" not in name}
        for line in run.metrics
    ]


@pytest.mark.usefixtures("as_command")
@pytest.mark.parametrize("method", METHODS)
def test_ctrl_c_saves_and_the_run_resumes_to_the_same_weights(tree, tmp_path, monkeypatch, method):
    unbroken = pretrain(tree, tmp_path / "unbroken", method=method)
    at_step(monkeypatch, 6, lambda step: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        pretrain(tree, tmp_path / "run", method=method)
    assert Run(tmp_path / "run").read_checkpoint()[2].step == 6
    resumed = pretrain(tree, tmp_path / "run", method=method)
    assert weights(resumed) == weights(unbroken)
    assert [
        {k: v for k, v in m.items() if "second" not in k} for m in resumed.metrics
    ] == without_timing(unbroken)


def test_a_crash_at_any_rename_loses_nothing(tree, tmp_path, monkeypatch):
    expected, original = weights(pretrain(tree, tmp_path / "unbroken")), Path.replace
    for number in range(1, 100):
        renames = []

        def replace(self, target, number=number, renames=renames):
            renames.append(target)
            if len(renames) == number:
                raise SystemExit
            return original(self, target)

        monkeypatch.setattr(Path, "replace", replace)
        try:
            pretrain(tree, tmp_path / str(number))
            break
        except SystemExit:
            run = pretrain(tree, tmp_path / str(number))
        assert weights(run) == expected
        assert [line["epoch"] for line in run.metrics] == [1, 2]
    assert number > 10


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_command_resumes(tree, tmp_path, stop):
    run = Run(tmp_path / "run")
    command = [sys.executable, "-m", "dn2a", "pretrain", tree, "--out", run, "--recipe", "small"]
    command += ["--epochs", "40", *(f"--set={key}={value}" for key, value in TINY.items())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while len(run.metrics) < 3 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        errors = process.stderr.read()
    assert process.returncode != 0
    assert "Traceback" not in errors
    assert ("Saved at step" in errors) == (stop == signal.SIGTERM)
    unbroken = pretrain(tree, tmp_path / "unbroken", epochs=40)
    assert weights(pretrain(tree, run, epochs=40)) == weights(unbroken)
    assert len(run.metrics) == 40


def fill_disk(monkeypatch, name):
    original = Path.write_bytes

    def write_half(self, content):
        if not self.name.endswith(name):
            return original(self, content)
        original(self, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)


def test_a_full_disk_keeps_the_checkpoint(tree, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        at_step(patch, 5, lambda step: fill_disk(patch, "checkpoint.safetensors"))
        with pytest.raises(DN2AError, match="No space left"):
            pretrain(tree, tmp_path / "run")
    assert not list((tmp_path / "run").glob(".partial*"))
    assert weights(pretrain(tree, tmp_path / "run")) == weights(pretrain(tree, tmp_path / "other"))


def test_a_full_disk_keeps_the_old_model(tree, run, model, tmp_path, monkeypatch):
    copy = shutil.copytree(model, tmp_path / "model")
    fill_disk(monkeypatch, "model.json")
    with pytest.raises(DN2AError, match="No space left"):
        dn2a.fit(tree, copy, encoder=run, classifier="knn", overwrite=True)
    assert dn2a.load(copy).info["classifier"] == "auto"


def test_no_store_is_begun_without_room_for_it(tree, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(9, 9, 0))
    with pytest.raises(DN2AError, match="GB free"):
        pretrain(tree, tmp_path / "run")


def test_a_loss_that_is_not_finite_keeps_the_checkpoint(tree, tmp_path, monkeypatch):
    at_step(monkeypatch, 6, lambda step: next(step.method.parameters()).data.fill_(torch.nan))
    with pytest.raises(DN2AError, match="not finite"):
        pretrain(tree, tmp_path / "run")
    state, _, position = Run(tmp_path / "run").read_checkpoint()
    assert position.step == 4
    assert all(tensor.isfinite().all() for tensor in state.values())


def test_two_commands_cannot_write_one_run(tree, run):
    with (
        claiming(run.folder, "settings.json", "run"),
        pytest.raises(DN2AError, match="another command"),
    ):
        pretrain(tree, run, epochs=8, holdout="sand", overwrite=True)


@pytest.mark.parametrize("damage", ["cut", "flip", "delete"])
def test_damage_to_any_file_of_a_model_is_named(model, tmp_path, damage):
    for name in (file.name for file in model.glob("[a-z]*")):
        file = shutil.copytree(model, tmp_path / name) / name
        content = file.read_bytes()
        if damage == "delete":
            file.unlink()
        else:
            flipped = content[:-2] + bytes([content[-2] ^ 1]) + content[-1:]
            file.write_bytes(content[: len(content) // 2] if damage == "cut" else flipped)
        with pytest.raises(DN2AError, match=name):
            dn2a.load(file.parent)


def test_a_damaged_checkpoint_is_not_resumed(tree, run, tmp_path):
    copy = Run(shutil.copytree(run, tmp_path / "run"))
    copy.checkpoint_file.write_bytes(copy.checkpoint_file.read_bytes()[:-4] + b"junk")
    with pytest.raises(DN2AError, match=r"checkpoint\.safetensors is damaged"):
        pretrain(tree, copy, epochs=8, holdout="sand")


@pytest.mark.parametrize("name", ["model.json", "settings.json"])
def test_a_newer_format_is_refused(tree, run, model, tmp_path, name):
    file = shutil.copytree(model if name == "model.json" else run, tmp_path / "copy") / name
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": FORMAT + 1}))
    with pytest.raises(DN2AError, match="upgrade dn2a"):
        dn2a.embed(file.parent, tree)


@pytest.mark.parametrize(
    "extra", [{"checkpoint_path": "other.pt"}, {"model_name": "local-dir:other"}]
)
def test_a_saved_encoder_cannot_make_timm_open_other_files(tree, run, tmp_path, extra):
    file = shutil.copytree(run, tmp_path / "copy") / "encoder.json"
    spec = json.loads(file.read_text())
    file.write_text(json.dumps(spec | {"timm": spec["timm"] | extra}))
    with pytest.raises(DN2AError, match="not a backbone"):
        dn2a.embed(file.parent, tree)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with ulimit")
def test_input_past_the_limits_is_refused_within_a_gigabyte(tmp_path):
    Image.new("1", (20_000, 20_000)).save(tmp_path / "huge.png")  # 1.6 GB once it is RGB
    for name in ("huge.tif", "huge.csv"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(3 * 2**30)

    def inspect(path):
        capped = ["sh", "-c", 'ulimit -d 1000000 && exec "$@"', "sh", sys.executable]
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
        command = [*capped, "-m", "dn2a", "inspect", path, "--json"]
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    pixels, size = json.loads(inspect(tmp_path).stdout)["reasons"]
    assert ("256,000,000 pixels" in pixels, size) == (True, "larger than 2 GiB")
    assert "limit for a manifest" in inspect(tmp_path / "huge.csv").stderr
