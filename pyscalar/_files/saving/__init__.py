"""Writing tensors to files: everything is checked first, and nothing is replaced until the end."""

import os
from collections.abc import Mapping
from pathlib import Path

from ... import _core
from .. import conventions, folders
from ..checkpoint import Checkpoint, Entry, Progress
from ..contents import check_count
from ..formats import registry
from ..formats.format import Format
from ..scales import unexplained
from . import staging
from .folder import Extras, write_folder

# Files of models and arrays that `load` does not read either. None of these is meant as a folder.
_FOREIGN_SUFFIXES = (
    *(".bin", ".engine", ".ggml", ".h5", ".hdf5", ".joblib", ".keras", ".mat", ".mlmodel", ".mlir"),
    *(".msgpack", ".nemo", ".onnx", ".ort", ".pb", ".pbtxt", ".pickle", ".pkl", ".plan", ".pt2"),
    *(".pte", ".safetensor", ".sft", ".tflite", ".csv", ".gz", ".parquet", ".tar", ".txt", ".zip"),
)


def format_of(path: str) -> Format | None:
    """The format that a path asks for, or None for a folder."""
    if not path:
        raise ValueError("the path is empty")
    if path.endswith(".index.json"):
        raise ValueError("a shard index is written with its shards; give the model's folder")
    form = registry.by_suffix(path)
    if form and form.writer:
        return form
    if (form or path.lower().endswith(_FOREIGN_SUFFIXES)) and not os.path.isdir(path):
        written = ", ".join(form.suffixes[0] for form in registry.FORMATS if form.writer)
        raise ValueError(f"{Path(path).suffix} cannot be written; use {written} or a folder")
    return None


def _entry(name: str, x: object) -> Entry:
    if not isinstance(name, str):
        raise TypeError(f"the name of a tensor must be a string, not {name!r:.80}")
    if isinstance(x, Entry):
        return x
    try:
        t = _core.borrow(x)
    except (TypeError, ValueError) as error:
        raise type(error)(f"cannot save {name!r}: {error}") from None
    if t.device == "meta":
        raise ValueError(f"cannot save {name!r}: a meta tensor has no data")
    return Entry.of(t)


def _entries(tensors: object, form: Format | None) -> dict[str, Entry]:
    if not isinstance(tensors, Mapping):
        if not form or not form.writer or form.writer.holds_names:
            where = form.suffixes[0] if form else "a model folder"
            raise ValueError(f"{where} holds named tensors; give a mapping, or use .npy")
        tensors = {"array": tensors}
    check_count(len(tensors))
    named = tensors._entries if isinstance(tensors, Checkpoint) else tensors
    return {name: _entry(name, x) for name, x in named.items()}


def _write_file(
    path: Path,
    form: Format,
    entries: dict[str, Entry],
    metadata: dict[str, str],
    progress: Progress,
) -> None:
    suffix, writer = form.suffixes[0], form.writer
    assert writer is not None
    for name, entry in entries.items():
        if entry.scheme is not None:
            raise ValueError(
                f"{suffix} cannot hold {name!r}, which is quantized as {entry.scheme}; dequantize "
                "it, as --dtype does, or save to a model folder, whose config.json can describe it"
            )
    if metadata and not writer.holds_metadata:
        raise ValueError(f"{suffix} cannot hold metadata; use .safetensors")
    if form.has_conventions and unexplained(entries):
        metadata[conventions.PLAIN_MARK] = "true"
    writer.check(entries, metadata)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")
    if path.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder")
    with staging.stage_in(path.parent) as stage:
        with staging.drafting(stage / "draft", path) as file:
            writer.write(file, entries, metadata, progress)
        staging.replace_file(stage, stage / "draft", path)


def write(
    path: str | bytes | os.PathLike[str],
    tensors: object,
    *,
    metadata: Mapping[str, str] | None = None,
    max_shard_size: float | str | None = None,
    extras: Extras | None = None,
    progress: Progress = lambda _: None,
) -> None:
    """`save`, with more for `convert`, whose tensors are entries."""
    path = os.fsdecode(path)
    form = format_of(path)
    entries, metadata = _entries(tensors, form), dict(metadata or {})
    if extras is None and isinstance(tensors, Checkpoint):
        extras = Extras(stem=folders.stem_of(tensors._files), origin=tensors._origin)
    if form is None:
        write_folder(Path(path), entries, metadata, max_shard_size, extras or Extras(), progress)
    elif max_shard_size is not None:
        raise ValueError(f"max_shard_size is for a model folder, not one {form.suffixes[0]} file")
    else:
        _write_file(Path(path), form, entries, metadata, progress)
