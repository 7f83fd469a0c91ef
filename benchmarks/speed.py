"""Time dn2a beside its peers, alternating in one run, and rewrite the table in docs/speed.md.

    python benchmarks/speed.py PHOTOS [ROW...]

PHOTOS is a folder of at least 2,000 images in `domain/class/image`, such as PACS. Each side of each
row runs in a process of its own, so that peak memory is its own too.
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
from rows import ROWS

from dn2a._util.hardware import describe, pick_device

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results/speed.json"


def measure(name: str, side: str, scratch: str) -> dict[str, float]:
    command = [sys.executable, str(Path(__file__).with_name("rows.py")), name, side, scratch]
    environment = {**os.environ, "DN2A_CACHE_GB": "0"}
    done = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def compare(name: str, scratch: str, rounds: int) -> dict[str, object]:
    row = ROWS[name]
    sides = {side: [] for side in (("peer", "ours") if row.peer else ("ours",))}
    for _ in range(rounds):
        for side, runs in sides.items():
            runs.append(measure(name, side, scratch))
    result = {"hardware": describe(pick_device() if row.gpu else torch.device("cpu"))}
    for side, runs in sides.items():
        values = [round(reported["value"], 3) for reported in runs]
        result[side] = {**runs[-1], "value": round(statistics.median(values), 3), "rounds": values}
        result[side]["peak_gb"] = max(reported["peak_gb"] for reported in runs)
    if row.peer:
        result["ratio"] = round(result["ours"]["value"] / result["peer"]["value"], 2)
    return result


def table(results: dict) -> str:
    def figure(side: dict) -> str:
        value = side["value"]
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    lines = ["| Work | Peer | Unit | dn2a | Peer | Ratio | Target | Peak GB, dn2a / peer | On |"]
    lines.append("|---|---|---|--:|--:|--:|--:|--:|---|")
    for name, row in ROWS.items():
        cells = ["not measured", "", "", row.target, "", ""]
        if found := results.get(name):
            sides = [found[side] for side in ("ours", "peer") if side in found]
            ratio = f"**{found['ratio']:.1f}×**" if row.peer else ""
            memory = " / ".join(f"{side['peak_gb']:.1f}" for side in sides)
            cells = [
                figure(sides[0]),
                figure(sides[1]) if row.peer else "",
                ratio,
                row.target,
                memory,
                found["hardware"].replace("2 CPU threads ", "").replace("(", "").replace(")", ""),
            ]
        lines.append("| " + " | ".join([row.work, row.peer_name, row.unit, *cells]) + " |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    names = arguments.rows or [
        n for n, row in ROWS.items() if torch.cuda.is_available() or not row.gpu
    ]
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            inputs.prepare(ROWS[name].needs, arguments.photos, Path(scratch))
            results[name] = compare(name, scratch, arguments.rounds)
            results[name]["versions"] = (
                f"Python {platform.python_version()}, torch {torch.__version__}"
            )
            print(name, json.dumps(results[name]), flush=True)
            RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    page = ROOT / "docs/speed.md"
    text = re.sub(
        r"(?m)^\| Work \|.*(\n\|.*)*", lambda _: table(results), page.read_text("utf-8"), count=1
    )
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
