"""Classifiers for unseen domains, from unlabelled images and a few labels.

Names are imported on first use, so that `dn2a --help` does not wait for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from dn2a.api.demo import demo as demo
    from dn2a.api.diagnose import diagnose as diagnose
    from dn2a.api.download import download as download
    from dn2a.api.embed import embed as embed
    from dn2a.api.evaluate import evaluate as evaluate
    from dn2a.api.export import export as export
    from dn2a.api.fit import fit as fit
    from dn2a.api.inspect import inspect as inspect
    from dn2a.api.predict import predict as predict
    from dn2a.api.pretrain import pretrain as pretrain
    from dn2a.api.preview import preview as preview
    from dn2a.api.report import report as report
    from dn2a.api.search import search as search
    from dn2a.api.suggest import suggest as suggest
    from dn2a.augment import StandardAugment as StandardAugment
    from dn2a.augment import StrongAugment as StrongAugment
    from dn2a.data.reading import read_data as read_data
    from dn2a.errors import DN2AError as DN2AError
    from dn2a.losses import DN2ALoss as DN2ALoss
    from dn2a.model import Model as Model
    from dn2a.model import load as load
    from dn2a.neighbors import dual_neighbors as dual_neighbors
    from dn2a.protocols import benchmark as benchmark
    from dn2a.run import Run as Run

_VERBS = """
    demo diagnose download embed evaluate export fit inspect predict pretrain preview report search
    suggest
"""
_MODULES = {
    **{verb: f"api.{verb}" for verb in _VERBS.split()},
    "benchmark": "protocols",
    "StandardAugment": "augment",
    "StrongAugment": "augment",
    "read_data": "data.reading",
    "DN2AError": "errors",
    "DN2ALoss": "losses",
    "Model": "model",
    "load": "model",
    "dual_neighbors": "neighbors",
    "Run": "run",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'dn2a' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dn2a.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
