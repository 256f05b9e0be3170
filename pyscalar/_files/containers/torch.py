"""What torch.save writes. torch itself reads it, and refuses pickles that could run code."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

from ... import _core
from ..._core import Tensor
from ..._tensors.indirect import IndirectTensor
from ..checkpoint import Checkpoint
from .contents import Contents, check_count

# Before 1.6, a file began with this number, pickled.
_LEGACY = re.compile(rb"(?s)\x80.(\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19")
_MAX_DEPTH = 64


def recognizes(head: bytes) -> bool:
    return bool(_LEGACY.match(head))


def recognizes_archive(archive: zipfile.ZipFile) -> bool:
    return any(name.endswith("/data.pkl") for name in archive.namelist())


def _unpickle(torch: Any, contents: Contents) -> Any:
    # Given a path with this suffix, torch would go by it rather than by the content.
    by_path = contents.path is not None and contents.path.suffix != ".safetensors"
    source = str(contents.path) if by_path else io.BytesIO(contents.view(0, contents.size))
    mapped = by_path and bytes(contents.view(0, 2)) == b"PK"  # only a zip archive can be
    try:
        with torch.sparse.check_sparse_tensor_invariants():
            return torch.load(source, map_location="cpu", weights_only=True, mmap=mapped)
    except MemoryError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        if unsafe := re.search(r"GLOBAL (\S+)", str(error)):
            raise ValueError(
                f"the pickle needs {unsafe[1]!r}, which could run code, "
                "so torch.load(weights_only=True) refuses it"
            ) from error
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ValueError(f"torch cannot read it; it may be truncated: {cause!r:.300}") from error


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


def read(contents: Contents) -> Checkpoint | Tensor:
    try:
        import torch
    except ImportError as error:
        raise ImportError("this file needs a package: pip install torch") from error

    saved = _unpickle(torch, contents)
    if isinstance(saved, torch.Tensor):
        return _read_only(saved)
    tensors, metadata = {}, {}
    for count, (name, value) in enumerate(_leaves(saved), 1):
        check_count(count, "values")
        if not isinstance(value, torch.Tensor):
            metadata[name] = value
        elif name in tensors:
            raise ValueError(f"two tensors have the name {name!r} once keys are joined by dots")
        else:
            tensors[name] = _read_only(value)
    return Checkpoint(tensors, metadata)
