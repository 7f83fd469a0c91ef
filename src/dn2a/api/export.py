"""`export`: a model as one ONNX file."""

from pathlib import Path

from dn2a._util.files import PathLike
from dn2a._util.outputs import Output, output_path
from dn2a.artifacts.model import Model, load
from dn2a.artifacts.onnx_export import to_onnx
from dn2a.artifacts.own_files import is_exported_model


def export(model: PathLike | Model, out: PathLike, *, overwrite: bool = False) -> Path:
    """Write ONNX that takes uint8 N x H x W x 3 RGB of any size and gives class probabilities."""
    output = Output(output_path(out, ".onnx"), is_exported_model, overwrite)
    output.write(to_onnx(load(model)))
    return output.path
