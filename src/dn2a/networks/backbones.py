"""Backbones by name, from timm's registry, the Hugging Face hub or a folder. No pickle is read."""

import inspect
from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from timm.models import PretrainedCfg, _hub
from torch import nn

from dn2a._util.files import reading
from dn2a.errors import DN2AError, unknown
from dn2a.networks.outline_net import outline_net
from dn2a.settings import EncoderSettings

# Networks for CPU budgets, as arguments to timm's own, so that plain timm loads them too.
PRESETS: dict[str, dict[str, Any]] = {
    "resnet_small": {
        "model_name": "resnetv2_18",
        "layers": [1, 1, 1],
        "channels": [32, 64, 128],
        "stem_chs": 32,
    },
    "vit_small_cpu": {
        "model_name": "vit_tiny_patch16_224",
        "patch_size": 8,
        "embed_dim": 96,
        "depth": 4,
        "num_heads": 3,
        "global_pool": "avg",
    },
}

# Registered sizes above this, such as DINOv2's 518, are a last stage of training, and slow.
_LARGEST_OWN_SIZE, _USUAL_SIZE = 512, 224
_HUB, _FOLDER = "hf-hub:", "local-dir:"
_LOADING = set(inspect.signature(timm.create_model).parameters) - {"model_name"}


def check_offline(arguments: dict[str, Any]) -> dict[str, Any]:
    """Arguments from someone else's file must not make timm open files or addresses."""
    name, loads = (
        arguments["model_name"],
        any(k in _LOADING or "pretrained" in k for k in arguments),
    )
    if loads or ":" in name or not timm.is_model(name):
        raise ValueError("not a backbone that this version of timm builds")
    return arguments


class Backbone:
    """What a name stands for: `arguments` that build it offline, its `config` and its `size`."""

    def __init__(self, name: str, settings: EncoderSettings) -> None:
        self._name, self._settings = name, settings
        self._is_registered = not name.startswith((_HUB, _FOLDER))
        self.arguments, self.config = _registered(name) if self._is_registered else _described(name)
        if settings.outlines and self.arguments["model_name"] == outline_net.__name__:
            raise DN2AError(f"{name} finds the outlines itself; add --set outlines=false")
        own = self.config.input_size[-1]
        too_large = self._is_registered and own > _LARGEST_OWN_SIZE
        self.size: int = settings.image_size or (_USUAL_SIZE if too_large else own)
        self.arguments["num_classes"] = 0
        if self.config.fixed_input_size or self.arguments.keys() & {"img_size", "dynamic_img_size"}:
            self.arguments["img_size"] = self.size
        if settings.init_values:
            self.arguments["init_values"] = settings.init_values

    def build(self) -> nn.Module:
        settings, name = self._settings, self._name
        try:
            if not (settings.pretrained or settings.weights):
                return timm.create_model(**self.arguments)
            file = self._weights_file()
            with reading(file):
                overlay: dict[str, Any] = {"state_dict": load_file(file), "custom_load": False}
            # timm is lenient, and says nothing, whenever it drops a classifier. That suits only
            # the weights that it publishes itself.
            if settings.weights or settings.init_values or not self._is_registered:
                overlay |= {"state_dict": self._headless(overlay["state_dict"]), "num_classes": 0}
            overlay |= {"label_offset": 0, "input_size": self.config.input_size}
            return timm.create_model(
                **self.arguments, pretrained=True, pretrained_cfg_overlay=overlay
            )
        except (RuntimeError, TypeError, KeyError, AssertionError, ValueError) as error:
            reason = " ".join(str(error).split())[:300]
            source = f" with the weights in {settings.weights}" if settings.weights else ""
            raise DN2AError(f"cannot build {name}{source}: {reason}") from error

    def _headless(self, weights: dict[str, Any]) -> dict[str, Any]:
        with torch.device("meta"):
            bare = timm.create_model(**self.arguments)
        names = bare.pretrained_cfg.get("classifier") or ()  # type: ignore[operator, union-attr]
        heads = {name.split(".")[0] for name in ([names] if isinstance(names, str) else names)}
        own = bare.state_dict().keys()
        return {k: v for k, v in weights.items() if k in own or k.split(".")[0] not in heads}

    def _weights_file(self) -> Path:
        name, file = self._name, self._settings.weights
        if name.startswith(_FOLDER):
            file = file or str(Path(name.removeprefix(_FOLDER), "model.safetensors"))
        if file:
            if not (file.endswith(".safetensors") and Path(file).is_file()):
                raise DN2AError(f"weights must be a .safetensors file, and {file} is none")
            return Path(file)
        if name in PRESETS or not self.config.hf_hub_id:
            raise DN2AError(
                f"{name} has no pretrained weights as safetensors; add --set weights=FILE, "
                "or --set pretrained=false"
            )
        file = self.config.hf_hub_filename or "model.safetensors"
        file = next(iter(_hub._get_safe_alternatives(file)), file)
        try:
            with suppress(FileNotFoundError):  # what was downloaded once needs no network
                source, revision = _hub.hf_split(self.config.hf_hub_id)
                held = _hub.hf_hub_download(source, file, revision=revision, local_files_only=True)
                return Path(held)
            return Path(_hub.download_from_hf(self.config.hf_hub_id, file))
        except Exception as error:  # the hub's client raises its own kinds, and its transport's
            raise DN2AError(
                f"cannot download {name} ({type(error).__name__}); fetch {file} from "
                f"huggingface.co/{self.config.hf_hub_id} and pass --set weights=FILE"
            ) from error


def _registered(name: str) -> tuple[dict[str, Any], Any]:
    arguments = {"model_name": name, **PRESETS.get(name, {})}
    try:
        config = timm.get_pretrained_cfg(arguments["model_name"], allow_unregistered=False)
    except RuntimeError:
        config = None
    if config is None or ":" in name:
        close = unknown("backbone", name, [*PRESETS, *timm.list_pretrained(), *timm.list_models()])
        raise DN2AError(f"{str(close).partition('Choose')[0]}It is no run, model or timm name")
    return arguments, config


def _described(name: str) -> tuple[dict[str, Any], Any]:
    """From the `config.json` that timm saves beside a model's weights."""
    read = (
        _hub.load_model_config_from_hf
        if name.startswith(_HUB)
        else _hub.load_model_config_from_path
    )
    try:
        config, architecture, arguments = read(name.partition(":")[2])
        return check_offline({**arguments, "model_name": architecture}), PretrainedCfg(**config)
    except Exception as error:
        reason = " ".join(str(error).split())[:160]
        raise DN2AError(f"{name} has no config.json of a timm model ({reason})") from error
