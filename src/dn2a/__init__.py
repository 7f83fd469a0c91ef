"""Classifiers for unseen domains, from unlabelled images and a few labels.

Names are imported on first use, so that `dn2a --help` does not wait for torch.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from dn2a._util.notices import verbose as verbose
    from dn2a.api.adapt import adapt as adapt
    from dn2a.api.check import check as check
    from dn2a.api.diagnose import diagnose as diagnose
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
    from dn2a.artifacts.model import Model as Model
    from dn2a.artifacts.model import load as load
    from dn2a.artifacts.run import Run as Run
    from dn2a.augment import StandardAugment as StandardAugment
    from dn2a.augment import StrongAugment as StrongAugment
    from dn2a.benchmark.datasets.download import download as download
    from dn2a.benchmark.demo import demo as demo
    from dn2a.classify.estimator import DN2AClassifier as DN2AClassifier
    from dn2a.data.reading import read_data as read_data
    from dn2a.errors import DN2AError as DN2AError
    from dn2a.labelling.command import label as label
    from dn2a.losses import DN2ALoss as DN2ALoss
    from dn2a.neighbors import dual_neighbors as dual_neighbors

_VERBS = """adapt check diagnose embed evaluate export fit inspect predict pretrain preview report
search suggest"""
_MODULES = {
    **{verb: f"api.{verb}" for verb in _VERBS.split()},
    "label": "labelling.command",
    "demo": "benchmark.demo",
    "download": "benchmark.datasets.download",
    "DN2AClassifier": "classify.estimator",
    "StandardAugment": "augment",
    "StrongAugment": "augment",
    "read_data": "data.reading",
    "DN2AError": "errors",
    "DN2ALoss": "losses",
    "Model": "artifacts.model",
    "load": "artifacts.model",
    "Run": "artifacts.run",
    "dual_neighbors": "neighbors",
    "verbose": "_util.notices",
}
__all__ = sorted([*_MODULES, "benchmark"])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"dn2a.{_MODULES[name]}"), name)
    if name[:1].isalpha() and name.isidentifier() and importlib.util.find_spec(f"dn2a.{name}"):
        return importlib.import_module(f"dn2a.{name}")
    raise AttributeError(f"module 'dn2a' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
