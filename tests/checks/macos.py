"""What can be checked of macOS without a Mac."""

import sys
import sysconfig
from pathlib import Path

from .running import BUILD, make, run


def macos(_):
    """Every C file compiles for macOS without a warning, and links, on both processors."""
    import ziglang

    zig = Path(ziglang.__file__).with_name("zig")
    for processor in ("arm64", "x86_64"):
        # NumPy's headers differ between systems. This machine's Python headers serve.
        folder = BUILD / f"macos_{processor}/packages"
        if not folder.exists():
            options = ["--only-binary=:all:", "--no-compile", f"--platform=macosx_11_0_{processor}"]
            run(sys.executable, "-m", "pip", "-qq", "install", *options, "-t", folder, "numpy")
        headers = f"-isystem {sysconfig.get_path('include')} -isystem {folder}/numpy/_core/include"
        # A program must find each function that the core calls in the system's library. The
        # extension need not, since it leaves Python's to be found when it is loaded.
        settings = [f"ZIG={zig}", f"PYTHON_HEADERS={headers}"]
        make(f"macos_{processor}", *settings, "check_threads", "extension")
        print(f"compiled and linked for {processor}")
