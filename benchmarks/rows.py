"""The comparisons. `python rows.py ROW SIDE FOLDER` runs one side once and prints its figures."""

import importlib
import json
import sys
from pathlib import Path
from typing import NamedTuple

from common import peak_gb


class Row(NamedTuple):
    work: str
    peer_name: str
    unit: str
    target: str
    function: str  # in both ours.py and peers.py
    arguments: tuple = ()
    needs: tuple[str, ...] = ()
    gpu: bool = False

    @property
    def peer(self) -> bool:
        return bool(self.peer_name)


_LIGHTLY, _TIMM = "lightly's SimCLR", "a timm loop, same arithmetic"
ROWS = {
    **{
        f"views-{size}": Row(
            f"Strong views, {size} px",
            "torchvision on Pillow",
            "views/s",
            "2×",
            "views",
            (size,),
            ("train",),
        )
        for size in (40, 96, 224)
    },
    "pretrain-cpu": Row(
        "Pretraining from files, `small`",
        _LIGHTLY,
        "views/s",
        "2×",
        "pretrain",
        ("small", 8),
        ("train",),
    ),
    "pretrain-gpu": Row(
        "Pretraining on a GPU, `paper`",
        _LIGHTLY,
        "views/s",
        "5×",
        "pretrain",
        ("paper", 20),
        ("train",),
        gpu=True,
    ),
    "overhead-gpu": Row(
        "Views, neighbours and loss on a GPU", "", "% of a step", "under 10", "overhead", gpu=True
    ),
    "predict": Row(
        "`predict`, 1,000 files, whole command",
        _TIMM,
        "images/s",
        "2×",
        "predict",
        (),
        ("test", "model"),
    ),
    "embed": Row(
        "`embed`, 1,000 files, whole command",
        _TIMM,
        "images/s",
        "2×",
        "embed",
        (),
        ("test", "model"),
    ),
    "graph": Row(
        "Graph and propagation, 100,000 × 384", "LabelSpreading", "rows/s", "2×", "propagate"
    ),
    "decode": Row(
        "Decoding 12-megapixel JPEGs", "Pillow", "images/s", "3×", "decode", (), ("large",)
    ),
    "help": Row("`dn2a --help`", "", "s", "0.3", "show_help"),
}

if __name__ == "__main__":
    name, side, folder = sys.argv[1:]
    function = getattr(
        importlib.import_module({"ours": "ours", "peer": "peers"}[side]), ROWS[name].function
    )
    print(json.dumps(function(Path(folder), *ROWS[name].arguments) | {"peak_gb": peak_gb()}))
