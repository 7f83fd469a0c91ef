import os

import numpy as np
import pytest
import torch
from PIL import Image

import dn2a
from dn2a._util.process import owning_the_process

DOMAINS = ("ink", "night", "sand")
CLASSES = ("across", "down", "dots")
TINY = {"image_size": 16, "batch_size": 16}


def picture(domain, label, random, side=24):
    """A texture that tells the class, in colours that tell the domain."""
    y, x = np.mgrid[:side, :side] + random.integers(0, 8, (2, 1, 1))
    pattern = {"across": y % 8 < 4, "down": x % 8 < 4, "dots": (x % 8 < 4) ^ (y % 8 < 4)}[label]
    dark, light = {
        "ink": ((20, 20, 20), (235, 235, 235)),
        "night": ((10, 20, 60), (150, 170, 240)),
        "sand": ((70, 40, 20), (240, 210, 160)),
    }[domain]
    pixels = np.where(pattern[..., None], light, dark) + random.normal(0, 20, (side, side, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_tree(root, each=8):
    random = np.random.default_rng(0)
    for domain in DOMAINS:
        for label in CLASSES:
            (root / domain / label).mkdir(parents=True)
            for number in range(each):
                picture(domain, label, random).save(root / domain / label / f"{number}.png")
    return root


def pretrain(data, out, *, epochs=2, settings=(), **options):
    settings = TINY | dict(settings)
    return dn2a.pretrain(data, out, recipe="small", epochs=epochs, settings=settings, **options)


def weights(run):
    return (run.folder / "encoder.safetensors").read_bytes()


def pytest_configure():
    """Tests run side by side, and threads that wait for a busy core are ten times slower."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that import ONNX Runtime themselves


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """No network, no user's cache, and the CPU, on which results repeat to the bit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DN2A_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("DN2A_DEVICE", "cpu")
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture
def as_command():
    """Signals are handled, as they are when the command runs."""
    with owning_the_process(shows_notices=False):
        yield


@pytest.fixture
def own_tree(tmp_path):
    return write_tree(tmp_path / "data")


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def run(tree, tmp_path_factory):
    return pretrain(tree, tmp_path_factory.mktemp("run"), epochs=8, holdout="sand")


@pytest.fixture(scope="session")
def model(tree, run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    dn2a.fit(tree, folder, encoder=run, holdout="sand", label_fraction=0.5)
    return folder


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command in this process; gives its status, output and error output."""
    from dn2a.cli import main

    def call(*arguments):
        capsys.readouterr()
        monkeypatch.setattr("sys.argv", ["dn2a", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call
