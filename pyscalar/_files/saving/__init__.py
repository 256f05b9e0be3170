"""Writing tensors to files: everything is checked first, and nothing is replaced until the end."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import conventions
from ..checkpoint import Checkpoint
from ..containers.contents import check_count
from . import numpy, safetensors, staging
from .folder import FolderWriter, side_files
from .pending import Pending, Progress, as_pending
from .refusals import refuse_quantized

__all__ = ["Pending", "side_files", "suffix_of", "write"]

_FILE_SUFFIXES = (".safetensors", ".npz", ".npy")
_READ_ONLY_SUFFIXES = (".gguf", ".pt", ".pth", ".bin")


def suffix_of(path: str) -> str | None:
    """The format that a path asks for, or None for a folder."""
    if not path:
        raise ValueError("the path is empty")
    if path.endswith(".index.json"):
        raise ValueError("a shard index is written with its shards; give the model's folder")
    suffix = "" if path.endswith(("/", os.sep)) else Path(path).suffix.lower()
    if suffix in _READ_ONLY_SUFFIXES and not os.path.isdir(path):
        raise ValueError(f"{suffix} cannot be written; use .safetensors, .npz, .npy or a folder")
    return suffix if suffix in _FILE_SUFFIXES else None


def _named(tensors: object, suffix: str | None) -> dict[str, Pending]:
    if not isinstance(tensors, Mapping):
        if suffix != ".npy":
            raise ValueError(
                f"{suffix or 'a model folder'} holds named tensors; give a mapping, or use .npy"
            )
        tensors = {"array": tensors}
    if suffix == ".npy" and len(tensors) != 1:
        raise ValueError(f".npy holds one array, but there are {len(tensors)}; use .npz")
    check_count(len(tensors))
    named = {}
    for name, x in (tensors._entries if isinstance(tensors, Checkpoint) else tensors).items():
        if not isinstance(name, str):
            raise TypeError(f"the name of a tensor must be a string, not {name!r:.80}")
        named[name] = as_pending(name, x)
    return named


def _look_quantized(tensors: Mapping[str, Pending]) -> bool:
    """Whether these are plain tensors that `load` would take for codes and scales."""
    kinds = {name: tensor.dtype.name for name, tensor in tensors.items()}
    all_plain = all(tensor.scheme is None for tensor in tensors.values())
    return all_plain and conventions.codes_with_scales(kinds) is not None


def _write_file(
    path: Path,
    suffix: str,
    tensors: Mapping[str, Pending],
    metadata: Mapping[str, str],
    progress: Progress,
) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")
    if path.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder")
    with staging.stage_in(path.parent) as stage:
        draft = stage / "draft"
        if suffix == ".npy":
            numpy.write_npy(draft, next(iter(tensors.values())), progress)
        elif suffix == ".npz":
            numpy.write_npz(draft, tensors, progress)
        else:
            with safetensors.Shard(stage) as shard:
                for name, tensor in tensors.items():
                    shard.add(name, tensor, progress)
                shard.write(draft, metadata)
        staging.replace_file(stage, draft, path.name)


def write(
    path: str | bytes | os.PathLike[str],
    tensors: object,
    *,
    metadata: Mapping[str, str] | None = None,
    max_shard_size: float | str | None = None,
    config: dict[str, Any] | None = None,
    files: Mapping[str, Path] | None = None,
    progress: Progress | None = None,
) -> None:
    """`save`, with more for `convert`: a tensor may also be an `Entry` or a `Pending`.

    A folder gets `config` as its config.json, and a copy of each of `files` under its key.
    `progress` is called with the number of elements that are newly done.
    """
    path = os.fsdecode(path)
    suffix = suffix_of(path)
    named = _named(tensors, suffix)
    metadata = dict(metadata or {})
    progress = progress or (lambda _: None)
    if suffix and max_shard_size is not None:
        raise ValueError(f"max_shard_size is for a model folder, not for one {suffix} file")

    look_quantized = False
    if suffix in (".npy", ".npz"):
        if metadata:
            raise ValueError(f"{suffix} cannot hold metadata; use .safetensors")
        numpy.check(named, suffix)
    else:
        safetensors.check(named, metadata)
        if look_quantized := _look_quantized(named):
            metadata[conventions.PLAIN_MARK] = "true"

    if suffix is None:
        writer = FolderWriter(Path(path), named, metadata, max_shard_size)
        writer.write(config, files or {}, look_quantized, progress)
        return
    for name, tensor in named.items():
        refuse_quantized(name, tensor, suffix)
    _write_file(Path(path), suffix, named, metadata, progress)
