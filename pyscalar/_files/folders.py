"""Finds the files that hold a model's weights, among all else in its folder."""

import os
import re
from collections.abc import Iterable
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
    "diffusion_pytorch_model.safetensors",
    "*.safetensors",
    "*.gguf",
    "pytorch_model.bin",
    "*.bin.index.json",
    "*model*.bin",
    "*.pt",
    "*.pth",
    "*.ckpt",
    "*.npz",
)
# The names under which libraries look for weights, other than transformers' "model".
ADAPTER = "adapter_model"
_STEMS = ("diffusion_pytorch_model", ADAPTER, "consolidated")
# Such as model.fp16.safetensors, model.fp16-00001-of-00002.bin or model.bin.index.fp16.json.
_VARIANT = re.compile(
    r"((?:(?:diffusion_)?pytorch_|adapter_)?model(?:-\d+-of-\d+|\.\w+\.index)?)"
    r"\.(?!safetensors|bin)(\w+)((?:-\d+-of-\d+)?\.(?:safetensors|bin|json))"
)
# The model's weights in any format, and the folders in which hubs and trainers keep more copies.
_WEIGHTS = re.compile(
    r"(?i)[^/]*\.(safetensors|gguf|index(\.\w+)?\.json)"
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


def is_whole_model(path: Path) -> bool:
    """Whether the file stands for all of its folder's model, and not for a part."""
    return path.name == _PATTERNS[0] or path.name.endswith(".index.json")


def variant_of(path: Path) -> str | None:
    found = _VARIANT.fullmatch(path.name)
    return found[2] if found else None


def is_usual_name(name: str) -> bool:
    """Whether some library gives this name to a whole model's weights, or to a shard of them."""
    return bool(re.match(rf"(?i)(model|{'|'.join(_STEMS)})(-\d+-of-|\.)", name))


def stem_of(files: Iterable[Path]) -> str:
    """How to name weights that take the place of these files, so that their library finds them."""
    stems = {re.split(r"[.-]", path.name)[0] for path in files if path.name != CONFIG}
    return stems.pop() if len(stems) == 1 and stems <= {*_STEMS} else "model"


def components(folder: Path) -> list[str]:
    """The folders of a diffusers pipeline that hold models, or none if this is no pipeline."""
    index = read_json(folder / "model_index.json")
    names = [name for name, kind in index.items() if type(kind) is list and any(kind)]
    for name in names:
        check_inside(name)
    # A scheduler or a tokenizer has no weights. A whole folder may be left out on purpose.
    files = {name: [path.name for path in (folder / name).glob("*")] for name in names}
    return [name for name in names if CONFIG in files[name] or any(map(is_weights, files[name]))]


def variants_in(folder: Path) -> set[str]:
    return set(filter(None, map(variant_of, folder.iterdir())))


def weight_files(folder: Path, variant: str | None = None) -> list[Path]:
    """One file, which may lead to others, or the safetensors shards of a model with no index."""
    if not variant and (name := named_weights(folder)):
        return [folder / name]
    variants = variants_in(folder)
    if variant and variant not in variants:
        raise MissingShardError(f"{str(folder)!r} has no variant {variant!r}: {sorted(variants)}")
    # Hidden files include the ._model.safetensors that macOS leaves on other systems' disks.
    files = sorted(p for p in folder.iterdir() if not p.name.startswith((".", INTERIM_PREFIX)))
    for pattern in _PATTERNS:
        found = [
            path
            for path in files
            if fnmatchcase(_VARIANT.sub(r"\1\3", path.name.lower()), pattern)
            and variant_of(path) == variant
            and not path.is_dir()
        ]
        if not found:
            continue
        siblings = numbered_siblings(found[0])
        if set(found) <= set(siblings):
            return siblings[:1] if pattern == "*.gguf" else siblings
        if pattern == "*.safetensors":
            return sorted({sibling for path in found for sibling in numbered_siblings(path)})
        names = ", ".join(repr(path.name) for path in found[:5])
        raise ValueError(f"{str(folder)!r} holds several models; open one of them: {names}")
    if not variant and len(variants) == 1:
        return weight_files(folder, *variants)
    if not variant and variants:
        raise ValueError(f"{str(folder)!r} has only the variants {sorted(variants)}; give variant=")
    if dumps := [path for path in files if path.match("module_[0-9]*")]:
        first = min(dumps, key=lambda path: not path.name.endswith("before_optimizations.txt"))
        raise ValueError(
            f"this is a folder of XLA dumps; load one of its files, such as {first.name!r}"
        )
    raise MissingShardError(
        f"{str(folder)!r} holds no weights: no .safetensors, .gguf, .bin, .pt, .ckpt or .npz file"
    )


def is_weights(name: str) -> bool:
    """Whether a file of this name, relative to a model's folder, may be a copy of its weights."""
    return bool(_WEIGHTS.fullmatch(name))


def files_in(folder: Path) -> dict[str, Path]:
    """All but config.json and hidden folders, by their names relative to the folder."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(files)):
            name = path.relative_to(folder).as_posix()
            is_finders = path.name == ".DS_Store" or path.name.startswith("._")  # on macOS
            if name != CONFIG and not is_finders and path.is_file():
                found[name] = path
    return found
