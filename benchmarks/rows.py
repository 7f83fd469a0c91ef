"""The comparisons. `python rows.py ROW SIDE FOLDER` runs one side once and prints its figures."""

import importlib
import json
import sys
from pathlib import Path
from typing import NamedTuple

from common import peak_gb

OURS = "dn2a"


class Row(NamedTuple):
    work: str
    unit: str
    target: str
    function: str  # in ours.py
    peers: dict[str, str]  # by name, a function in peers.py
    arguments: tuple = ()
    needs: tuple[str, ...] = ()
    only_on: str = ""  # "gpu", or a CPU whose fastest arithmetic is "bfloat16" or "float32"
    once: bool = False  # it takes too long to repeat


def _on_files(verb: str, arithmetic: str, model: str, peers: dict[str, str]) -> Row:
    work = f"`{verb}`, 1,000 files, {'tuned' if model == 'tuned' else 'untuned'} model"
    peers = {f"timm in {arithmetic}": "timm_loop", **peers}
    needs = "test", "model", model, *["plain.onnx"] * (len(peers) > 1)
    return Row(work, "images/s", "2×", "on_files", peers, (verb, model), needs, arithmetic)


def _cached(verb: str, work: str, target: str, needs: tuple[str, ...] = ()) -> Row:
    return Row(work, "s", target, "cached", {}, (verb,), ("test", *needs))


_VIEWS = {"torchvision on Pillow": "torchvision_views", "Albumentations": "albumentations_views"}
_LIGHTLY = {"lightly's SimCLR": "lightly_simclr"}
_ENGINES = {"ONNX Runtime": "onnx_runtime_loop", "OpenVINO": "openvino_loop"}
ROWS = {
    **{
        f"{name}-{arithmetic}": _on_files(verb, arithmetic, model, peers)
        for arithmetic in ("float32", "bfloat16")
        for name, verb, model, peers in (
            ("predict", "predict", "model", _ENGINES),
            ("predict-tuned", "predict", "tuned", {}),
            ("embed", "embed", "model", {}),
        )
    },
    **{
        f"one-image-{model}": Row(
            f"One image through a loaded {kind} model",
            "images/s",
            "2×",
            "one_image",
            {"timm": "timm_forward"},
            (model,),
            ("test", "model", model),
        )
        for model, kind in (("model", "untuned"), ("tuned", "tuned"))
    },
    "one-file": Row(
        "`predict` of one file, tuned model",
        "s",
        "1",
        "one_file",
        {},
        (),
        ("test", "model", "tuned"),
    ),
    "suggest": _cached("suggest", "`suggest`, 1,000 cached images", "3"),
    "fit": _cached("fit", "`fit --classifier propagate`, 1,000 cached images", "3"),
    "help": Row("`dn2a --help`", "s", "0.3", "show_help", {}),
    "decode": Row(
        "Decoding 12-megapixel JPEGs",
        "images/s",
        "3×",
        "decode",
        {"Pillow": "decode"},
        (),
        ("large",),
    ),
    "graph": Row(
        "Graph and propagation, 100,000 × 384",
        "rows/s",
        "2×",
        "propagate",
        {"LabelSpreading": "label_spreading"},
    ),
    "graph-million": Row(
        "Graph and propagation, 1,000,000 × 384", "s", "180, in 6 GB", "large_graph", {}, once=True
    ),
    **{
        f"views-{size}": Row(
            f"Strong views, {size} px", "views/s", "2×", "views", _VIEWS, (size,), ("train",)
        )
        for size in (40, 96, 224)
    },
    "pretrain-cpu": Row(
        "Pretraining from files, `small`",
        "views/s",
        "2×",
        "pretrain",
        _LIGHTLY,
        ("small", 8),
        ("train",),
    ),
    "pretrain-memory": Row(
        "Pretraining on 600,000 files, with the graph term",
        "GB",
        "4",
        "large_pretraining",
        {},
        needs=("many",),
        once=True,
    ),
    "pretrain-gpu": Row(
        "Pretraining on a GPU, `paper`",
        "views/s",
        "5×",
        "pretrain",
        _LIGHTLY,
        ("paper", 20),
        ("train",),
        "gpu",
    ),
    "overhead-gpu": Row(
        "Views, neighbours and loss on a GPU", "% of a step", "10", "overhead", {}, only_on="gpu"
    ),
}

if __name__ == "__main__":
    name, side, folder = sys.argv[1:]
    row = ROWS[name]
    module, function = ("ours", row.function) if side == OURS else ("peers", row.peers[side])
    figures = getattr(importlib.import_module(module), function)(Path(folder), *row.arguments)
    print(json.dumps(figures | {"peak_gb": peak_gb()}))
