"""Weights, preprocessing and devices, as timm and torch really behave."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from test_step import make_step
from timm.models._hub import save_for_hf

import dn2a
from dn2a import DN2AError, distributed
from dn2a._util import hardware
from dn2a.networks.encoder import Encoder
from dn2a.training import loop, step


def specialist(folder, **arguments):
    """A model as its authors would publish it, with a head and a preprocessing of its own."""
    config = {"mean": (0.7, 0.5, 0.6), "std": (0.2, 0.3, 0.1), "input_size": (3, 240, 240)}
    torch.manual_seed(0)
    model = timm.create_model("test_vit", num_classes=5, pretrained_cfg_overlay=config, **arguments)
    save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return model.eval(), config


@pytest.mark.parametrize("source", ["local-dir", "hf-hub"])
def test_a_specialists_encoder_has_its_own_weights_and_preprocessing(
    tree, tmp_path, monkeypatch, source
):
    monkeypatch.setenv("DN2A_PRECISION", "float32")
    monkeypatch.setattr(
        "timm.models._hub.hf_hub_download", lambda _, filename, **k: tmp_path / "lab" / filename
    )
    theirs, config = specialist(tmp_path / "lab", init_values=0.3, depth=2)
    name = f"local-dir:{tmp_path / 'lab'}" if source == "local-dir" else "hf-hub:lab/cells"
    dn2a.fit(tree, tmp_path / "model", encoder=name, classifier="knn", label_fraction=0.1)
    (tmp_path / "lab").rename(tmp_path / "gone")
    pixels = np.random.default_rng(0).integers(0, 256, (1, 240, 240, 3), np.uint8)
    scaled = torch.tensor((pixels / 255 - config["mean"]) / config["std"]).permute(0, 3, 1, 2)
    expected = theirs.forward_head(theirs.forward_features(scaled.float()), pre_logits=True)
    np.testing.assert_allclose(
        dn2a.load(tmp_path / "model").embed(pixels), expected.detach(), atol=1e-4
    )


def test_a_weights_file_must_fit_key_for_key(tmp_path):
    weights, file = (
        timm.create_model("test_vit", init_values=0.3).state_dict(),
        tmp_path / "w.safetensors",
    )
    faulty = {
        "Missing key": {f"backbone.{key}": value for key, value in weights.items()},
        "Unexpected key.*ls1": weights,
    }
    for message, content in faulty.items():
        save_file(content, file)
        with pytest.raises(DN2AError, match=message):
            Encoder.create("test_vit", 32, weights=str(file))
    encoder = Encoder.create("test_vit", 32, weights=str(file), init_values=1, mean="0.1,0.2,0.3")
    assert encoder.backbone.blocks[0].ls1.gamma[0].item() == pytest.approx(0.3)
    assert encoder.spec.mean == (0.1, 0.2, 0.3)


def test_pickled_weights_are_never_opened(tmp_path):
    model, _ = specialist(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(DN2AError, match="safetensors"):
        Encoder.create(f"local-dir:{tmp_path}")


def test_a_mark_at_the_very_edge_is_seen():
    marked = np.zeros((2, 40, 800, 3), np.uint8)
    marked[1, :, :12] = 255
    settings = {"pretrained": False, "image_size": 64}
    clean, other = dn2a.embed("resnet_small", marked, settings=settings).embeddings
    assert np.abs(clean - other).max() > 1e-3


def test_synchronised_batch_norm_keeps_its_activation(monkeypatch):
    method = make_step("simclr").method
    monkeypatch.setattr(distributed, "world_size", lambda: 2)
    monkeypatch.setattr(type(method), "to", lambda self, device: self)
    monkeypatch.setattr(step, "pick_dtype", lambda device: torch.float32)
    monkeypatch.setattr(step, "DistributedDataParallel", lambda *a, **k: 1 / 0)
    images = torch.randint(256, (2, 3, 16, 16)).byte()
    expected = method.encoder.eval()(images)
    with pytest.raises(ZeroDivisionError):  # what follows needs a real GPU
        step.Step(method, torch.device("cuda"))
    assert isinstance(method.encoder.backbone.norm, torch.nn.SyncBatchNorm)
    torch.testing.assert_close(method.encoder.eval()(images), expected)


@pytest.mark.parametrize(
    ("capability", "apple", "training", "inference"),
    [((6, 1), False, "cpu", "cpu"), ((8, 9), False, "cuda", "cuda"), (None, True, "cpu", "mps")],
)
def test_the_device_is_one_that_torch_can_use(monkeypatch, capability, apple, training, inference):
    monkeypatch.delenv("DN2A_DEVICE")
    monkeypatch.setattr(hardware, "_best_kind", hardware._best_kind.__wrapped__)
    answers = {"is_available": bool(capability), "get_device_capability": capability}
    answers |= {"get_arch_list": ["sm_75", "sm_120"], "device_count": 1, "get_device_name": "GPU"}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: apple)
    assert [hardware.pick_device(flag).type for flag in (False, True)] == [training, inference]


def test_nothing_is_compiled_without_a_compiler(monkeypatch):
    monkeypatch.setattr("torch.utils._triton.has_triton", lambda: True)
    for found, expected in (("cc", "inductor"), (None, None)):
        monkeypatch.setattr("shutil.which", lambda name, found=found: found)
        assert loop._compiler(torch.device("cuda"), 10**6) == expected


def test_a_model_too_large_for_onnx_is_refused(model, tmp_path, monkeypatch):
    monkeypatch.setattr("dn2a.artifacts.onnx_export._MAX_BYTES", 1000)
    with pytest.raises(DN2AError, match="2 GiB"):
        dn2a.export(model, tmp_path / "model.onnx")


def test_weights_that_were_downloaded_once_need_no_network(tmp_path, monkeypatch):
    save_file(timm.create_model("test_vit").state_dict(), tmp_path / "model.safetensors")
    asked = []

    def hub(*_, local_files_only=False, **options):
        asked.append("cache" if local_files_only else "network")
        if asked == ["cache"]:
            raise FileNotFoundError
        return tmp_path / "model.safetensors"

    monkeypatch.setattr("timm.models._hub.hf_hub_download", hub)
    for _ in range(2):
        Encoder.create("test_vit")
    assert asked == ["cache", "network", "cache"]
