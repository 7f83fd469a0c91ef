"""Pretraining methods, one file each, and the settings that go with one."""

import importlib
from collections.abc import Mapping
from typing import Any

from dn2a.errors import DN2AError, unknown
from dn2a.files import PathLike
from dn2a.methods.base import Batch, Method, Output, Sources
from dn2a.settings import PretrainSettings, read_recipe

__all__ = ["METHODS", "Batch", "Method", "Output", "Sources", "find_method", "resolve_settings"]

METHODS = {
    "dn2a": "dn2a.methods.dn2a:DN2A",
    "simclr": "dn2a.methods.simclr:SimCLR",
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
    """The method's defaults, then the recipe, its table for the method, and the overrides."""
    values = read_recipe(recipe)
    tables = {key: values.pop(key) for key in list(values) if isinstance(values[key], dict)}
    for name in tables:
        find_method(name)
    name = str(overrides.get("method") or values.get("method", "dn2a"))
    values = {**values, **tables.get(name, {}), **overrides, "method": name}
    return find_method(name).Settings.from_values(values)
