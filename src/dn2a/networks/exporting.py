"""Networks as ONNX graphs, and the encoder's graph in 8-bit arithmetic."""

import copy
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from dn2a._util.notices import quiet
from dn2a.networks.encoder import Encoder

_LEVELS = 63  # with all 127, the sum of two products overflows 16 bits on AVX2


def exported(network: nn.Module, example: Tensor, opset: int, **options: Any) -> onnx.ModelProto:
    with warnings.catch_warnings(action="ignore"), quiet("torch.onnx"):
        program = torch.onnx.export(
            network.eval(), (example,), opset_version=opset, verbose=False, **options
        )
    assert program is not None
    proto: onnx.ModelProto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return proto


class _EightBitLinear(nn.Module):
    """For export only. The input is scaled to 8 bits as it comes, so a graph takes one image."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach().T.contiguous()
        self.scales = nn.Buffer(weight.abs().amax(dim=0).clamp(min=1e-12) / _LEVELS)
        self.weight = nn.Buffer((weight / self.scales).round().to(torch.int8))
        self.bias = linear.bias

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul",
            (tokens, self.weight, self.scales, None, self.bias),
            dtype=tokens.dtype,
            shape=(*tokens.shape[:-1], len(self.scales)),
            version=1,
        )


class _LastBlock(nn.Module):
    """Only the class token is read afterwards, so the others need not pass the last layers."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor) -> Tensor:
        block = self.block
        first: Tensor = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens))[:, :1])
        return first + block.ls2(block.mlp(block.norm2(first)))


class _Part(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = copy.deepcopy(encoder)
        transformer: Any = (self.encoder.tuned or self.encoder).backbone
        # The first block magnifies slight differences between plain patches, and so any rounding.
        for layer in list(transformer.blocks[1:].modules()):
            for name, linear in layer.named_children():
                if isinstance(linear, nn.Linear):
                    setattr(layer, name, _EightBitLinear(linear))
        if transformer.global_pool == "token":
            transformer.blocks[-1] = _LastBlock(transformer.blocks[-1])

    def forward(self, image: Tensor) -> Tensor:
        whole = self.encoder
        return whole.tuned(whole.shrunk(image)) if whole.tuned else whole(image)


def eight_bit_graph(encoder: Encoder) -> bytes:
    """From one uint8 `image` to a vision transformer's features; of its tuned copy, if any."""
    size = encoder.spec.image_size
    image = torch.zeros(1, 3, size, size, dtype=torch.uint8)
    # Opset 20 has GELU as one operation.
    content: bytes = exported(_Part(encoder), image, 20, input_names=["image"]).SerializeToString()
    return content
