"""Encoders and the parts that methods put on top of them."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    """`outlines` is documented. It is imported on first use, as it needs torch."""
    if name != "outlines":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.outlines")
