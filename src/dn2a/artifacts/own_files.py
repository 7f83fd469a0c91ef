"""For each kind of result: whether a file is one as some release wrote it, and unedited."""

import csv
import hashlib
import io
import re
import zipfile
from pathlib import Path

from PIL import Image

from dn2a._util.files import write_bytes
from dn2a._util.outputs import Output
from dn2a.data.manifest import PICKS, PREDICTIONS
from dn2a.data.names import UNREADABLE
from dn2a.data.own_pictures import CHART_MARK

_EMBEDDINGS = ["paths", "embeddings"]


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _rows_as_written(path: Path, header: tuple[str, ...]) -> list[list[str]]:
    """The rows below `header`; none if the file is not as our writer would leave it."""
    text, again = path.read_bytes().decode("utf-8-sig", "surrogateescape"), io.StringIO()
    titles, *rows = csv.reader(io.StringIO(text, newline=""))
    csv.writer(again).writerows([titles, *rows])
    return rows if tuple(titles) == header and again.getvalue() == text else []


def is_blank_picks(path: Path) -> bool:
    rows = _rows_as_written(path, PICKS)
    return bool(rows) and all(row[2:] == ["", str(n)] for n, row in enumerate(rows, 1))


def _checksum_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def write_predictions(output: Output, content: bytes) -> None:
    """A corrected label leaves no trace in a CSV file, so its checksum goes beside it."""
    output.write(content)
    write_bytes(_checksum_file(output.path), _digest(content))


def is_predictions(path: Path) -> bool:
    if (checksum := _checksum_file(path)).exists():
        return checksum.read_bytes() == _digest(path.read_bytes())
    rows = _rows_as_written(path, PREDICTIONS)
    return bool(rows) and all(
        re.fullmatch(r"1\.0|0\.\d{0,3}[1-9]|0\.0", confidence)
        if confidence
        else label == UNREADABLE
        for _, label, confidence in rows
    )


def is_embeddings(path: Path) -> bool:
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            return archive.namelist() == [f"{name}.npy" for name in _EMBEDDINGS]
    import pyarrow.parquet

    schema = pyarrow.parquet.read_schema(path)
    is_fixed = pyarrow.types.is_fixed_size_list(schema.types[-1])
    return schema.names == _EMBEDDINGS and is_fixed and not schema.metadata


def is_exported_model(path: Path) -> bool:
    import onnx

    proto = onnx.load(path, load_external_data=False)
    properties = {entry.key for entry in proto.metadata_props}
    return {"classes", "intensity"} <= properties and proto.graph.node[0].output == ["_planes"]


def sealed_report(page: bytes) -> bytes:
    return page + b"\n<!-- sha256 " + _digest(page) + b" -->\n"


def is_report(path: Path) -> bool:
    content = path.read_bytes()
    page, seal, _ = content.rpartition(b"\n<!-- sha256 ")
    if seal:
        return sealed_report(page) == content
    return " · dn2a report</title>".encode() in content[:2000] and content.endswith(b"</html>")


def is_chart(path: Path) -> bool:
    """Version 0.1.0 left no mark, so any figure saved like its own passes under a chart's name."""
    if path.suffix == ".pdf":
        return b"/Creator (Matplotlib" in path.read_bytes()
    with Image.open(path) as image:
        maker, dots = image.info.get(CHART_MARK[0], ""), round(image.info["dpi"][0])
    return maker.startswith((CHART_MARK[1], "Matplotlib")) and dots == 300
