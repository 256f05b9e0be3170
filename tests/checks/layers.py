"""Fails if a C file includes a header from a layer that is not below its own.

import-linter checks the Python layers, but for one thing that is checked here.
"""

import ast
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# From the bottom up. Folders in one row may not use each other.
LAYERS = [
    ["platform"],
    ["runtime"],
    ["kernels"],
    ["number"],
    ["layout"],
    ["cast"],
    ["quant", "sparse", "compare", "xla", "files", "linalg"],
    ["include"],
    ["library"],
    ["python/support"],
    ["python/types"],
    ["python/interop"],
    ["python/api"],
    ["python/features"],
    ["python"],
]
HEIGHTS = {folder: height for height, row in enumerate(LAYERS) for folder in row}


def layer_of(path):
    return next((folder for folder in HEIGHTS if path.startswith(f"{folder}/")), None)


def include_faults(root):
    for file in sorted(path for path in root.rglob("*") if path.is_file()):
        name, text = file.relative_to(root).as_posix(), file.read_text()
        own = layer_of(name)
        if own is None:
            yield f"{name} is in no layer"
            continue
        if not own.startswith("python") and re.search(r'#include [<"](Python\.h|numpy/)', text):
            yield f"{name} includes Python or NumPy"
        for header in re.findall(r'#include "(.*)"', text):
            used = layer_of(header)
            if used is None or ".." in header:
                yield f"{name} includes {header}, which is not a path from csrc/"
            elif used != own and HEIGHTS[used] >= HEIGHTS[own]:
                yield f"{name} includes {header}, which is not in a layer below {own}/"


def import_faults(package):
    """No module takes a public name from the package, which itself imports them all."""
    allowed = {"__version__", *(path.stem for path in package.iterdir())}
    for file in sorted(package.rglob("*.py")):
        name = file.relative_to(package)
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module, node.level) in (
                (None, len(name.parts)),
                (package.name, 0),
            ):
                for alias in node.names:
                    if alias.name not in allowed:
                        yield f"{name} imports {alias.name} from the package itself"


if __name__ == "__main__":
    sys.exit("\n".join([*include_faults(ROOT / "csrc"), *import_faults(ROOT / "pyscalar")]) or None)
