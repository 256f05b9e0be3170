"""Finds the files that hold a model's weights, among all else in its folder."""

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from .contents import MissingShardError
from .json_files import read_json
from .shards import check_inside, numbered_siblings

CONFIG = "config.json"
# The key of config.json that names the weights' file or index, for transformers as for `load`.
POINTER = "transformers_weights"
# How the second names begin that a model's new files have while they replace its old ones.
INTERIM_PREFIX = "pyscalar-interim-"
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
# The model's weights in any format, and the folders in which hubs and trainers keep more copies.
_WEIGHTS = re.compile(
    r"(?i)[^/]*\.(safetensors|gguf|index\.json)"
    r"|([^/]*(model|consolidated)[^/]*|(original|onnx|checkpoint-\d+)/.*)"
    r"\.(safetensors|bin|pt|pth|npz|h5|msgpack|onnx|onnx_data|ot)(\.index\.json)?"
)


def snapshot(folder: Path) -> Path:
    """The folder itself, or the main revision if it is a model's root in a Hugging Face cache."""
    if not (folder / "snapshots").is_dir():
        return folder
    revisions = {path.name: path for path in (folder / "snapshots").iterdir() if path.is_dir()}
    main = folder / "refs" / "main"
    if main.is_file() and (found := revisions.get(main.read_text().strip())):
        return found
    return next(iter(revisions.values())) if len(revisions) == 1 else folder


def named_weights(folder: Path) -> str:
    """The file that config.json names, or "". A bad config.json is reported where it is needed."""
    with suppress(ValueError):
        if isinstance(name := read_json(folder / CONFIG).get(POINTER), str):
            check_inside(name)
            return name
    return ""


def current(path: Path) -> Path:
    """The file itself, unless it stands for a model that a save has begun to replace."""
    if path.name in _PATTERNS[:2] and (name := named_weights(path.parent)).startswith(
        INTERIM_PREFIX
    ):
        return path.with_name(name)
    return path


def weight_files(folder: Path) -> list[Path]:
    """One file, which may lead to others, or the safetensors shards of a model with no index."""
    if name := named_weights(folder):
        return [folder / name]
    # Hidden files include the ._model.safetensors that macOS leaves on other systems' disks.
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    files = [path for path in files if not path.name.startswith(INTERIM_PREFIX)]
    for pattern in _PATTERNS:
        found = [path for path in files if fnmatchcase(path.name.lower(), pattern)]
        found = [path for path in found if not path.is_dir()]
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


def side_files(folder: Path) -> dict[str, Path]:
    """All but the weights and config.json: the tokenizer, for one."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(files)):
            name = path.relative_to(folder).as_posix()
            is_finders = path.name == ".DS_Store" or path.name.startswith("._")  # on macOS
            if (
                name != CONFIG
                and not _WEIGHTS.fullmatch(name)
                and not is_finders
                and path.is_file()
            ):
                found[name] = path
    return found
