"""Finds the file in libraries/ that handles an object."""

import pkgutil
import sys
from functools import cache
from importlib import import_module
from typing import Any

from . import libraries
from .library import Framework, Library

_NAMES = [module.name for module in pkgutil.iter_modules(libraries.__path__)]


@cache
def library_named(name: str) -> Any:
    """Imports the library too."""
    return import_module(f"{libraries.__name__}.{name}").LIBRARY


def library_of(x: object) -> Library | None:
    """The library of an array. It can only be one that the user has imported."""
    for name in _NAMES:
        if sys.modules.get(name) and library_named(name).owns(x):
            library: Library = library_named(name)
            return library
    return None


def framework_of_device(device: object) -> Framework | None:
    imported = (library_named(name) for name in _NAMES if sys.modules.get(name))
    return next((library for library in imported if library.owns_device(device)), None)
