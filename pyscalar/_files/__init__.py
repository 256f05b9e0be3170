"""Reading and writing files."""

from .checkpoint import Checkpoint
from .xla.files import load

__all__ = ["Checkpoint", "load"]
