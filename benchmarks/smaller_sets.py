"""List up to 640 random images of each data set, evenly from its domains, to try large encoders on.

python benchmarks/smaller_sets.py OUT SETS/*/
"""

import sys
from pathlib import Path

import numpy as np

import dn2a
from dn2a.data.manifest import write_csv

IMAGES = 640


def main() -> None:
    for folder in (Path(name).resolve() for name in sys.argv[2:]):
        manifest = folder / "manifest.csv"
        data = dn2a.read_data(manifest if manifest.exists() else folder)
        domains, random = sorted(set(data.domains)), np.random.default_rng(0)
        shuffled = (random.permutation(np.flatnonzero(data.domains == own)) for own in domains)
        data = data[np.concatenate([rows[: IMAGES // len(domains)] for rows in shuffled])]
        (out := Path(sys.argv[1], folder.name)).mkdir(parents=True)
        rows = zip(data.paths, data.domains, data.labels, data.groups, strict=True)
        write_csv(out / "manifest.csv", ("path", "domain", "label", "group"), rows)


if __name__ == "__main__":
    main()
