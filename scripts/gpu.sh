#!/usr/bin/env bash
# On a machine with a GPU: the GPU tests, throughput beside lightly, then `paper` and `best` on PACS.
#
#   scripts/gpu.sh PACS OUT [options of dn2a benchmark]
#
# Needs `pip install -e ".[dev]"`. Stop it whenever you like; the same command goes on, so
# `timeout 9m scripts/gpu.sh ...` runs it in pieces.
set -euo pipefail

if [ $# -lt 2 ]; then
    echo "usage: $0 PACS OUT [options of dn2a benchmark]" >&2
    exit 2
fi
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
pacs=$1 out=$2
shift 2
export PYTHONPATH="$root/src${PYTHONPATH:+:$PYTHONPATH}"

"$python" -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no GPU")'
mkdir -p "$out"
if [ ! -e "$out/tests-passed" ]; then
    "$python" -m pytest -q -n 0 -m gpu "$root/tests"
    touch "$out/tests-passed"
fi
if [ ! -e "$out/speed.json" ]; then
    "$python" "$root/benchmarks/speed.py" "$pacs" pretrain-gpu overhead-gpu --rounds 1
    cp "$root/results/speed.json" "$out/speed.json"
fi
for recipe in paper best; do
    "$python" -m dn2a benchmark pacs --data "$pacs" --out "$out/$recipe" --recipe "$recipe" "$@"
done
