"""Reading and writing files."""

from .xla.files import load

__all__ = ["load"]
