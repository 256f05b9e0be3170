"""What differs between operating systems in handling files. Both modules have the same names."""

import sys

if sys.platform == "win32":
    from . import windows as system
else:
    from . import posix as system

__all__ = ["system"]
