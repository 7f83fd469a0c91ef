"""What this CPU can do at best, and the arithmetic that the timed networks need.

python benchmarks/limits.py PHOTOS
"""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import inputs
import torch
from common import CORES, rate
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

from dn2a.methods import resolve_settings
from dn2a.networks.encoder import Encoder
from dn2a.networks.spec import DEFAULT_ENCODER


def matrix_gflops(dtype: torch.dtype) -> int:
    matrix = torch.randn(2048, 2048).to(dtype)
    return round(rate(lambda: matrix @ matrix.T, 2 * len(matrix) ** 3 / 1e9))


def copied_gigabytes() -> int:
    source, target = torch.ones(2, 2**28, dtype=torch.uint8)
    return round(rate(lambda: target.copy_(source), len(source) / 1e9))


def coarsest_decodes(photos: Path) -> int:
    """A JPEG cannot be read with less work than in grey at an eighth of its size."""

    def one(file: Path) -> None:
        with Image.open(file) as image:
            image.draft("L", (1, 1))
            image.load()

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(CORES) as pool:
        inputs.prepare(("large",), photos, Path(scratch))
        files = list(Path(scratch).glob("large/*.jpg"))
        return round(rate(lambda: list(pool.map(one, files)), len(files)))


def forward_gflop(name: str, size: int) -> float:
    encoder = Encoder.create(name, size, pretrained=False)
    # The counter does not see inside the CPU's fused attention.
    plain = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    with plain, FlopCounterMode(display=False) as counter:
        encoder(torch.zeros(1, 3, size, size, dtype=torch.uint8))
    return round(counter.get_total_flops() / 1e9, 4)


if __name__ == "__main__":
    small = resolve_settings("small", {})
    limits = {
        "bfloat16_gflops": matrix_gflops(torch.bfloat16),
        "float32_gflops": matrix_gflops(torch.float32),
        "copy_gb_per_second": copied_gigabytes(),
        "jpegs_per_second": coarsest_decodes(Path(sys.argv[1])),
        "small_forward_gflop": forward_gflop(small.backbone, small.image_size),
        "dinov2_forward_gflop": forward_gflop(DEFAULT_ENCODER, 224),
    }
    print(limits)
    (Path(__file__).parents[1] / "results/limits.json").write_text(
        json.dumps(limits, indent=1) + "\n"
    )
