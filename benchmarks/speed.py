"""Time dn2a beside its peers, alternating in one run, and rewrite the table in docs/speed.md.

    python benchmarks/speed.py PHOTOS [ROW...]

PHOTOS is a folder of at least 2,000 images in `domain/class/image`, such as PACS. Each side of each
row runs in a process of its own, so that peak memory is its own too. The peers need
`pip install -e ".[dev,peers]"`.
"""

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import inputs
import torch
from common import CORES, compile_source
from rows import OURS, ROWS, Row

from dn2a._util.hardware import pick_dtype

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results/speed.json"


# Nothing is cached unless a row says so, and no peer reports to its makers.
_ENVIRONMENT = {
    "DN2A_CACHE_GB": "0",
    "ORT_DISABLE_TELEMETRY": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "CI": "true",  # OpenVINO's switch
}


def measure(name: str, side: str, scratch: str) -> dict[str, float]:
    command = [sys.executable, str(Path(__file__).with_name("rows.py")), name, side, scratch]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, env=os.environ | _ENVIRONMENT, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def compare(name: str, scratch: str, rounds: int) -> dict[str, object]:
    row = ROWS[name]
    sides = {side: [] for side in (*row.peers, OURS)}
    for _ in range(1 if row.once else rounds):
        for side, runs in sides.items():
            runs.append(measure(name, side, scratch))
    on_gpu = row.only_on == "gpu"
    cpu = f"{CORES} cores, {torch.backends.cpu.get_cpu_capability()}"
    result = {"hardware": torch.cuda.get_device_name() if on_gpu else cpu}
    result["versions"] = f"Python {platform.python_version()}, torch {torch.__version__}"
    for side, runs in sides.items():
        values = [round(reported["value"], 3) for reported in runs]
        result[side] = {**runs[-1], "value": round(statistics.median(values), 3), "rounds": values}
        result[side]["peak_gb"] = max(reported["peak_gb"] for reported in runs)
    return result


def can_run(row: Row) -> bool:
    arithmetic = str(pick_dtype(torch.device("cpu"))).removeprefix("torch.")
    return row.only_on in ("", arithmetic, *["gpu"] * torch.cuda.is_available())


def table(results: dict) -> str:
    def figure(side: dict) -> str:
        value = side["value"]
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    lines = ["| Work | Peer | Unit | dn2a | Peer | Ratio | Target | Peak GB, dn2a / peer | On |"]
    lines.append("|---|---|---|--:|--:|--:|--:|--:|---|")
    for name, row in ROWS.items():
        if not (found := results.get(name)):
            first = next(iter(row.peers), "")
            lines.append(
                f"| {row.work} | {first} | {row.unit} | not measured | | | {row.target} | | |"
            )
            continue
        for number, peer in enumerate(row.peers or [""]):
            sides = [found[side] for side in (OURS, peer) if side]
            ratio = f"**{sides[0]['value'] / sides[1]['value']:.1f}×**" if peer else ""
            figures = figure(sides[0]), figure(sides[1]) if peer else "", ratio, row.target
            memory = " / ".join(f"{side['peak_gb']:.1f}" for side in sides)
            cells = "" if number else row.work, peer, row.unit, *figures, memory, found["hardware"]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    names = arguments.rows or [name for name, row in ROWS.items() if can_run(row)]
    if unfit := [name for name in names if name not in ROWS or not can_run(ROWS[name])]:
        parser.error(f"no such row for this machine: {', '.join(unfit)}")
    compile_source()
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            inputs.prepare(ROWS[name].needs, arguments.photos, Path(scratch))
            results[name] = compare(name, scratch, arguments.rounds)
            print(name, json.dumps(results[name]), flush=True)
            RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    page = ROOT / "docs/speed.md"
    text = re.sub(
        r"(?m)^\| Work \|.*(\n\|.*)*", lambda _: table(results), page.read_text("utf-8"), count=1
    )
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
