"""An encoder as its files, with 8-bit graphs that a CPU runs without torch."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from dn2a._util.files import json_bytes
from dn2a._util.notices import notice
from dn2a.features.cache import Cache
from dn2a.networks.spec import DEFAULT_ENCODER, SPEC, TUNED, WEIGHTS, AnyEncoder, EncoderSpec
from dn2a.settings import EncoderSettings

if TYPE_CHECKING:
    from dn2a.networks.encoder import Encoder

GRAPH, TUNED_GRAPH = "encoder.8bit.onnx", "tuned.8bit.onnx"
_VERSION = 1  # raise it when a graph would come out differently
# Those whose accuracy in 8 bits is measured.
_PACKED = {DEFAULT_ENCODER, DEFAULT_ENCODER.partition(".")[0]}

Lazy = Callable[[], bytes]


class Content:
    """A file's bytes and their SHA-256, each worked out at most once."""

    def __init__(self, make: Lazy, sha256: str = "") -> None:
        self._make, self._known = make, sha256

    @cached_property
    def data(self) -> bytes:
        return self._make()

    @cached_property
    def sha256(self) -> bytes:
        return bytes.fromhex(self._known) or hashlib.sha256(self.data).digest()


class PackedEncoder(AnyEncoder):
    """Each file is made when it is first asked for, and so is the torch network."""

    def __init__(self, spec: EncoderSpec, width: int, contents: Mapping[str, Content]) -> None:
        self.spec, self.width, self._contents = spec, width, dict(contents)
        self._network: Encoder | None = None

    def __copy__(self) -> "PackedEncoder":
        return PackedEncoder(self.spec, self.width, self._contents)

    def __reduce__(self) -> tuple[object, ...]:
        return PackedEncoder, (self.spec, self.width, _held(self.files(), self._contents, {}))

    def network(self) -> "Encoder":
        from dn2a.networks.encoder import Encoder

        if self._network is None:
            self._network = Encoder.from_files(self.spec, lambda name: self._contents[name].data)
        return self._network

    def graphs(self) -> list[Content]:
        """That of the frozen part, then that of any tuned copy."""
        return [self._contents[name] for name in (GRAPH, TUNED_GRAPH) if name in self._contents]

    def files(self) -> dict[str, bytes]:
        own = {name: content.data for name, content in self._contents.items()}
        return own | {SPEC: json_bytes(self.spec.model_dump())}

    def untuned(self) -> "PackedEncoder":
        if self.spec.tuned_size is None:
            return self
        spec = self.spec.model_copy(update={"tuned_size": None})
        contents = {name: self._contents[name] for name in (WEIGHTS, GRAPH)}
        return PackedEncoder(spec, self.width // 2, contents)

    def with_tuned(self, tuned: "Encoder") -> "PackedEncoder":
        both = self.network().with_tuned(tuned)
        own = {
            TUNED: Content(lambda: both.files()[TUNED]),
            TUNED_GRAPH: Content(lambda: _graph_of(both)),
        }
        return PackedEncoder(both.spec, both.width, self._contents | own)


def _held(
    contents: Mapping[str, bytes], names: Iterable[str], hashes: Mapping[str, str]
) -> dict[str, Content]:
    return {name: Content(partial(bytes, contents[name]), hashes.get(name, "")) for name in names}


def load_encoder(
    folder: Path, contents: Mapping[str, bytes], width: int, hashes: Mapping[str, str]
) -> AnyEncoder:
    """The one saved in `folder`, whose files have these contents and, where known, hashes."""
    spec = EncoderSpec.load(folder)
    if GRAPH in contents:
        names = [WEIGHTS, GRAPH, *[TUNED, TUNED_GRAPH] * bool(spec.tuned_size)]
        return PackedEncoder(spec, width, _held(contents, names, hashes))
    from dn2a.networks.encoder import Encoder

    return Encoder.from_files(spec, contents.get, folder)


def _graph_of(encoder: "Encoder") -> bytes:
    from dn2a.networks.exporting import eight_bit_graph

    return eight_bit_graph(encoder)


def published_encoder(name: str, settings: EncoderSettings) -> AnyEncoder:
    """A timm name's. The cache keeps a packed one, so that it opens without timm."""
    values = settings.of_encoder()

    @cache
    def network() -> "Encoder":
        from dn2a.networks.encoder import Encoder

        return Encoder.create(name, **values)

    if name not in _PACKED or settings.weights or not settings.pretrained or settings.outlines:
        return network()
    store = Cache()

    def kept(file: str, make: Lazy) -> bytes:
        recipe = [_VERSION, version("timm"), version("onnxruntime"), name, values | {"seed": 0}]
        key = hashlib.sha256(repr([*recipe, file]).encode()).digest()
        if (content := store.get([key])[0]) is None:
            store.put([(key, content := make())])
        return content

    def graph() -> bytes:
        notice("Preparing the encoder for 8-bit arithmetic.")
        return _graph_of(network())

    described = kept(SPEC, lambda: json.dumps([dict(network().spec), network().width]).encode())
    spec, width = json.loads(described)
    contents = {
        WEIGHTS: Content(lambda: kept(WEIGHTS, lambda: network().files()[WEIGHTS])),
        GRAPH: Content(lambda: kept(GRAPH, graph)),
    }
    return PackedEncoder(EncoderSpec(**spec), width, contents)
