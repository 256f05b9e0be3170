"""Finds the files that hold a model's weights, among all else in its folder."""

import os
from pathlib import Path

from .containers.contents import MissingShardError
from .containers.shards import numbered_siblings

# How the names begin of the hidden folders in which `save` makes its output.
STAGE_PREFIX = ".pyscalar-partial-"

# In the order that transformers prefers them, and then whatever else could be weights.
_PATTERNS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "*.safetensors.index.json",
    "*.safetensors",
    "*.gguf",
    "pytorch_model.bin",
    "*.bin.index.json",
    "*model*.bin",
    "*.pt",
    "*.pth",
    "*.npz",
)


def is_placeholder(path: Path) -> bool:
    """Whether this is the link that a killed save left for a file which the model does not have."""
    return path.is_symlink() and not path.exists() and os.readlink(path).startswith(STAGE_PREFIX)


def snapshot(folder: Path) -> Path:
    """The folder itself, or the main revision if it is a model's root in a Hugging Face cache."""
    if not (folder / "snapshots").is_dir():
        return folder
    revisions = {path.name: path for path in (folder / "snapshots").iterdir() if path.is_dir()}
    main = folder / "refs" / "main"
    if main.is_file() and (found := revisions.get(main.read_text().strip())):
        return found
    return next(iter(revisions.values())) if len(revisions) == 1 else folder


def weight_files(folder: Path) -> list[Path]:
    """One file, which may lead to others, or the safetensors shards of a model with no index."""
    # Hidden files include the ._model.safetensors that macOS leaves on other systems' disks.
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    files = [path for path in files if not is_placeholder(path)]
    for pattern in _PATTERNS:
        found = [path for path in files if path.match(pattern) and not path.is_dir()]
        if not found:
            continue
        siblings = numbered_siblings(found[0])
        if set(found) <= set(siblings):
            return siblings[:1] if pattern == "*.gguf" else siblings
        if pattern == "*.safetensors":
            return sorted({sibling for path in found for sibling in numbered_siblings(path)})
        names = ", ".join(repr(path.name) for path in found[:5])
        raise ValueError(f"{str(folder)!r} holds several models; open one of them: {names}")
    if dumps := [path for path in files if path.match("module_[0-9]*")]:
        first = min(dumps, key=lambda path: not path.name.endswith("before_optimizations.txt"))
        raise ValueError(
            f"this is a folder of XLA dumps; load one of its files, such as {first.name!r}"
        )
    raise MissingShardError(
        f"{str(folder)!r} holds no weights: no .safetensors, .gguf, .bin, .pt, .pth or .npz file"
    )
