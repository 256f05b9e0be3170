"""Finds the file in libraries/ that handles an object."""

import pkgutil
import sys
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from . import libraries
from .library import Library

_NAMES = [module.name for module in pkgutil.iter_modules(libraries.__path__)]


@cache
def library_named(name: str) -> Any:
    """Imports the library too."""
    return import_module(f"{libraries.__name__}.{name}").LIBRARY


@lru_cache(256)
def _libraries_behind(kind: type) -> tuple[Library, ...]:
    modules = [str(base.__module__) for base in kind.__mro__]
    # A prefix, since a library may keep its classes in a sister package, as JAX does in jaxlib.
    found = (name for name in _NAMES if any(module.startswith(name) for module in modules))
    return tuple(library_named(name) for name in found if sys.modules.get(name))


def candidates(x: object) -> tuple[Library, ...]:
    """The libraries that define the class of `x` or one of its bases. No other is loaded."""
    return _libraries_behind(x.__class__)  # type: ignore[arg-type]


def library_of(x: object) -> Library | None:
    """The library whose array `x` is."""
    for library in candidates(x):
        if library.owns(x):
            return library
    return None


def framework_of_device(device: object) -> Any:
    """The Framework whose device this is, or None."""
    return next((library for library in candidates(device) if library.owns_device(device)), None)
