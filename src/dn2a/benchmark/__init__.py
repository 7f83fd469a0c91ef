"""The paper's tables and ours, as resumable jobs. The package is also the verb `dn2a.benchmark`."""

import inspect
import sys
from types import ModuleType

from dn2a.benchmark.runner import benchmark


class _Verb(ModuleType):
    __call__ = staticmethod(benchmark)
    __signature__ = inspect.signature(benchmark)


sys.modules[__name__].__class__ = _Verb
