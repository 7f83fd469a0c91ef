"""`export`: a model as one ONNX file."""

from pathlib import Path

from dn2a._util.files import PathLike, new_file, write_bytes
from dn2a.artifacts.model import Model, load
from dn2a.artifacts.onnx_export import to_onnx


def export(model: PathLike | Model, out: PathLike, *, overwrite: bool = False) -> Path:
    """Write ONNX that takes uint8 N x H x W x 3 RGB of any size and gives class probabilities."""
    path = new_file(out, overwrite, ".onnx")
    write_bytes(path, to_onnx(load(model)))
    return path
