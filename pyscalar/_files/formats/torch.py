"""What torch.save writes. torch itself reads it, and refuses pickles that could run code."""

import argparse
import io
import re
import struct
from collections.abc import Iterator, Mapping
from typing import Any

from ... import _core
from ..._core import Tensor
from ..._tensors.indirect import IndirectTensor
from ..checkpoint import Checkpoint, Entry
from ..contents import COPY_BYTES, READ_BYTES, Contents, check_count
from . import zip
from .format import Format

# Before 1.6, a file began with this number, pickled.
_LEGACY = re.compile(rb"(?s)\x80.(\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19")
_MAX_DEPTH = 64
# What torch's unpickler raises at the end of a file.
_ENDED = (EOFError, IndexError, struct.error)


def _has_member(contents: Contents, ending: str) -> bool:
    return any(name.endswith(ending) for name in zip.open_archive(contents).namelist())


def recognizes(contents: Contents) -> bool:
    if not zip.recognizes(contents):
        return bool(_LEGACY.match(contents.head))
    return _has_member(contents, "/data.pkl")


def _unpickle(torch: Any, contents: Contents, mapped: bool) -> Any:
    # Given a path with this suffix, torch would go by it rather than by the content.
    by_path = contents.path is not None and contents.path.suffix != ".safetensors"
    source = str(contents.path) if by_path else io.BytesIO(contents.view())
    mapped = mapped and by_path and zip.recognizes(contents)  # only an archive can be
    # Training scripts save their arguments. Making a Namespace only sets its attributes.
    allowed = {argparse.Namespace} - set(torch.serialization.get_safe_globals())
    try:
        with (
            torch.sparse.check_sparse_tensor_invariants(),
            torch.serialization.safe_globals([*allowed]),
        ):
            return torch.load(source, map_location="cpu", weights_only=True, mmap=mapped)
    except MemoryError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise ValueError(_cause(contents, error)) from error


def _cause(contents: Contents, error: Exception) -> str:
    text = str(error).strip()
    if unsafe := re.search(r"GLOBAL (\S+)", text):
        return (
            f"the pickle needs {unsafe[1]!r}, which could run code, "
            "so torch.load(weights_only=True) refuses it"
        )
    if not recognizes(contents):
        return f"it starts with {contents.head[:16]!r}, so torch.save did not write it"
    # The first lines of a refusal only advise turning weights_only off.
    detail = re.split(r"WeightsUnpickler error:\s*", text)[-1].partition("\n")[0] or repr(error)
    if not zip.recognizes(contents) and (isinstance(error, _ENDED) or "EOF" in text):
        return f"the file is truncated: {detail!r:.300}"
    return f"torch.load(weights_only=True) cannot read it: {detail!r:.300}"


def _leaves(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Everything inside mappings and sequences, by its keys. A list of numbers is one leaf."""
    if len(keys) > _MAX_DEPTH:
        raise ValueError(f"{keys[0]!r} is nested more than {_MAX_DEPTH} deep")
    if isinstance(value, Mapping) and (value or not keys):
        items = iter(value.items())
    elif isinstance(value, list | tuple) and not all(
        isinstance(x, str | float | int) for x in value
    ):
        items = enumerate(value)
    else:
        yield ".".join(keys), value
        return
    for key, item in items:
        yield from _leaves(item, (*keys, str(key)))


def _read_only(x: Any) -> Tensor:
    t = _core.as_tensor(x)
    return t if isinstance(t, IndirectTensor) else _core.reinterpret(t, t.dtype, None, True)


def _mapped_entry(t: Tensor, contents: Contents) -> Entry:
    def read() -> Tensor:
        contents.check()
        is_copied = contents.size <= COPY_BYTES and not isinstance(t, IndirectTensor)
        return _read_only(_core.from_literal(t)) if is_copied else t

    return Entry.of(t, read, contents.check)


def read(contents: Contents, is_shard: bool = False) -> Checkpoint | Tensor:
    if zip.recognizes(contents) and _has_member(contents, "/constants.pkl"):
        raise ValueError(
            "this is a TorchScript program, which only torch.jit.load opens, and that runs its "
            "code; if you trust it, save its state_dict()"
        )
    try:
        import torch
    except ImportError as error:
        raise ImportError("this file needs a package: pip install torch") from error

    # Shards are mapped however small, since together they may not fit in memory.
    mapped = contents.size > (READ_BYTES if is_shard else COPY_BYTES)
    saved = _unpickle(torch, contents, mapped)
    if isinstance(saved, torch.Tensor):
        return _read_only(saved)
    tensors: dict[str, object] = {}
    metadata = {}
    for count, (name, value) in enumerate(_leaves(saved), 1):
        check_count(count, "values")
        if not isinstance(value, torch.Tensor):
            metadata[name] = value
        elif name in tensors:
            raise ValueError(f"two tensors have the name {name!r} once keys are joined by dots")
        else:
            t = _read_only(value)
            tensors[name] = _mapped_entry(t, contents) if mapped else t
    return Checkpoint(tensors, metadata)


FORMAT = Format("torch's files", (".pt", ".pth", ".ckpt"), recognizes, read, has_conventions=True)
