"""`download`: the benchmarks' data sets, checked and unpacked."""

from pathlib import Path

from dn2a.console import notice
from dn2a.data.catalogue import CATALOGUE
from dn2a.data.transfer import fetch, unpack
from dn2a.errors import unknown
from dn2a.files import PathLike, claiming, json_bytes, read_json, write_bytes

_MARKER = "download.json"


def download(name: str, out: PathLike) -> Path:
    """Fetch `pacs` or `domainnet` into `out`. The same call again picks up where one broke off."""
    if name not in CATALOGUE:
        raise unknown("data set", name, CATALOGUE)
    folder, entry = Path(out), CATALOGUE[name]
    notice(entry.terms)
    with claiming(folder, _MARKER, "download's folder"):
        done = read_json(folder / _MARKER)["done"] if (folder / _MARKER).exists() else []
        write_bytes(folder / _MARKER, json_bytes({"done": done}))
        for remote in entry.files:
            if remote.name not in done:
                file = fetch(remote, folder)
                is_archive = unpack(file, folder)
                done.append(remote.name)
                write_bytes(folder / _MARKER, json_bytes({"done": done}))
                if is_archive:
                    file.unlink()
    return folder
