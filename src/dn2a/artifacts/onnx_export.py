"""ONNX with the preprocessing and the class names inside."""

import json

import numpy as np
import onnx
import torch
from PIL import Image
from torch import Tensor, nn

from dn2a._util.onnx_runtime import open_session
from dn2a._util.processors import thread_count
from dn2a.artifacts.model import Model
from dn2a.errors import DN2AError
from dn2a.networks.exporting import exported

_OPSET = 18
_MAX_BYTES = 2**31 - 2**26  # protobuf's limit, less room for the graph
_FOR_DECODING = {"intensity", "white", "pixel_rules_version"}


class _Pipeline(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.encoder, self.classifier = model.encoder.network(), model.classifier.as_tensors()

    def forward(self, resized: Tensor) -> Tensor:
        """Float N x 3 x resize x resize to probabilities."""
        pixels = self.encoder.centre_crop(resized.round().clamp(0, 255))
        return self.classifier.logits(self.encoder(pixels)).softmax(dim=1)


def to_onnx(model: Model) -> bytes:
    """The file's content, after checking that ONNX Runtime agrees with the model."""
    pipeline, side = _Pipeline(model), model.encoder.spec.resize
    size = sum(tensor.nbytes for tensor in pipeline.state_dict().values())
    if size > _MAX_BYTES:
        raise DN2AError(f"one ONNX file holds under 2 GiB, and this encoder has {size / 2**30:.1f}")
    names = {"input_names": ["resized"], "output_names": ["scores"]}
    try:
        example = torch.zeros(2, 3, side, side)
        proto = exported(pipeline, example, _OPSET, dynamic_shapes=({0: "N"},), **names)
    except torch.onnx.OnnxExporterError as error:
        raise DN2AError(f"torch cannot export {model.info['encoder']} to ONNX") from error

    # Written by hand so that it is Pillow's bicubic filter: across, then down, 8-bit in between.
    front = onnx.parser.parse_graph(f"""
        front (uint8[N, H, W, 3] images) => (float[N, 3, {side}, {side}] resized)
        <int64[1] _side = {{{side}}}, float _black = {{0}}, float _white = {{255}}> {{
            _planes = Transpose<perm = [0, 3, 1, 2]>(images)
            _floats = Cast<to = 1>(_planes)
            _across = Resize<{_BICUBIC}, axes = [3]>(_floats, , , _side)
            _clipped = Clip(_across, _black, _white)
            resized = Resize<{_BICUBIC}, axes = [2]>(_clipped, , , _side)
        }}""")
    graph, nodes = proto.graph, [*front.node, *proto.graph.node]
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.input[0].CopyFrom(front.input[0])
    graph.initializer.extend(front.initializer)
    properties = {"classes": model.classes, **model.encoder.spec.model_dump(include=_FOR_DECODING)}
    onnx.helper.set_model_props(proto, {key: json.dumps(v) for key, v in properties.items()})
    content: bytes = proto.SerializeToString()

    coarse = np.random.default_rng(0).integers(0, 256, (9, 12, 3), dtype=np.uint8)
    picture = Image.fromarray(coarse).resize((2 * side + 1, side - 1), Image.Resampling.BILINEAR)
    resized = np.array(picture.resize((side, side), Image.Resampling.BICUBIC), np.float32)
    with torch.no_grad():
        expected = pipeline(torch.from_numpy(resized).permute(2, 0, 1)[None]).numpy()
    session = open_session(content, thread_count())
    (scores,) = session.run(None, {"images": np.asarray(picture)[None]})
    if not np.abs(scores - expected).max() < 0.1:
        raise DN2AError("ONNX Runtime disagrees with the model, so nothing was written")
    return content


_BICUBIC = 'mode = "cubic", cubic_coeff_a = -0.5, antialias = 1, exclude_outside = 1'
