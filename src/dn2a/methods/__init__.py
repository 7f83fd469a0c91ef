"""Pretraining methods, one file each, and the settings that go with one."""

import importlib
from collections.abc import Mapping
from typing import Any

from dn2a._util.files import PathLike
from dn2a.errors import DN2AError, unknown
from dn2a.methods.base import Batch, Embedded, Method, Output, Sources
from dn2a.settings import PretrainSettings, read_recipe

__all__ = ["Batch", "Embedded", "Method", "Output", "Sources"]

METHODS = {
    "dn2a": "dn2a.methods.dn2a:DN2A",
    "simclr": "dn2a.methods.simclr:SimCLR",
    "simclr-v2": "dn2a.methods.simclr_v2:SimCLRv2",
    "moco": "dn2a.methods.moco:MoCo",
    "byol": "dn2a.methods.byol:BYOL",
    "nnclr": "dn2a.methods.nnclr:NNCLR",
    "adco": "dn2a.methods.adco:AdCo",
    "diul": "dn2a.methods.diul:DIUL",
    "brad": "dn2a.methods.brad:BrAD",
    "mae": "dn2a.methods.mae:MAE",
    "dimae": "dn2a.methods.dimae:DiMAE",
    "domclp": "dn2a.methods.domclp:DomCLP",
    "ablation": "dn2a.methods.ablation:Ablation",
}


def find_method(name: str) -> type[Method]:
    """A built-in method by name, or anyone's by `module:Class`."""
    module, colon, attribute = METHODS.get(name, name).partition(":")
    if not colon:
        raise unknown("method", name, METHODS)
    try:
        method = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise DN2AError(f"cannot load the method {name}: {error}") from error
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise DN2AError(f"{name} is not a subclass of dn2a.methods.Method")
    return method


def resolve_settings(recipe: PathLike, overrides: Mapping[str, Any]) -> PretrainSettings:
    """Defaults, then the recipe, its tables for the method and its bases, and the overrides."""
    values = read_recipe(recipe)
    tables = {key: values.pop(key) for key in list(values) if isinstance(values[key], dict)}
    name = str(overrides.get("method") or values.get("method", "dn2a"))
    method, by_class = find_method(name), {find_method(key): table for key, table in tables.items()}
    for ancestor in reversed(method.__mro__):
        values |= by_class.get(ancestor, {})
    return method.Settings.from_values({**values, **overrides, "method": name})
