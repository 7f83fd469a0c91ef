"""dn2a leaves the program that imports it alone."""

import subprocess
import sys

import dn2a

PROGRAM = """
import logging, os, random, signal, sys, warnings
# What these change when imported is their own doing.
import matplotlib.figure, numpy, onnxruntime, onnxscript, scipy.sparse, scipy.special, timm, torch
import sklearn.linear_model, sklearn.manifold, threadpoolctl, torch._dynamo, requests
from PIL import Image

def state():
    return {
        "filters": list(warnings.filters),
        "threads": (torch.get_num_threads(), threadpoolctl.threadpool_info()),
        "seeds": (random.getstate(), str(numpy.random.get_state()), torch.get_rng_state().tolist()),
        "pixels": Image.MAX_IMAGE_PIXELS,
        "cudnn": torch.backends.cudnn.benchmark,
        "gradients": torch.is_grad_enabled(),
        "logs": [
            (logging.getLogger(name).level, list(logging.getLogger(name).handlers))
            for name in ("", "dn2a", "tifffile", "huggingface_hub", "torch.onnx")
        ],
    }

before, signal.signal = state(), None
import dn2a
data, out = sys.argv[1:]
settings = {"image_size": 16, "batch_size": 16}
run = dn2a.pretrain(data, out + "/run", recipe="small", epochs=1, settings=settings)
dn2a.suggest(data, 3, encoder=run)
model = dn2a.fit(data, encoder=run)
model.predict(data)
dn2a.report(model, out + "/report.html")
dn2a.export(model, out + "/model.onnx")
changed = [name for name, value in state().items() if value != before[name]]
assert not changed, changed
"""


def test_nothing_is_printed_and_no_state_changes(tree, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # so that a limit left behind would show
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    command = [sys.executable, "-c", PROGRAM, tree, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_notices_are_shown_on_request(tree, run, capsys):
    with dn2a.verbose():
        dn2a.suggest(tree, 3, encoder=run)
    assert "Every image has a label" in capsys.readouterr().err


def test_the_documented_modules_need_no_import_of_their_own():
    names = "diagnostics.connectivity distributed.gather networks.outlines.outlines methods.Method"
    code = "import dn2a; " + "; ".join(f"dn2a.{name}" for name in names.split())
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert not hasattr(dn2a, 'nothing')"], check=True
    )
