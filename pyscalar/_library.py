"""Where the C library and its header are installed."""

import os
import sys

_PACKAGE = os.path.dirname(os.path.abspath(__file__))


def get_include() -> str:
    """The folder that holds pyscalar.h. The command `pyscalar flags` gives all that cc needs."""
    return os.path.join(_PACKAGE, "include")


def compiler_flags() -> list[str]:
    if sys.platform == "win32":
        raise OSError("the C library is not built on Windows")
    folder = os.path.join(_PACKAGE, "lib")
    return [f"-I{get_include()}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lpyscalar"]
