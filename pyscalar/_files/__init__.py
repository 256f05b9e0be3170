"""Reading and writing files."""

import operator
import os
from typing import Any, BinaryIO

from .. import _core
from .checkpoint import Checkpoint

__all__ = ["Checkpoint", "load"]


def load(
    file: str | bytes | os.PathLike[str] | BinaryIO,
    *,
    index: int | None = None,
    raw: bool = False,
    dtype: object = None,
) -> Any:
    """Open a checkpoint, an array or a file of XLA's, from a path or a binary file object.

    The content decides the format. safetensors (a file, a shard index or a model's folder), GGUF,
    .npz and torch's files give a `Checkpoint`, and .npy a `Tensor`. Files are mapped, not read.
    XLA's files give a `Literal`, a `Snapshot`, or a `Checkpoint` of a module's constants.

    A quantized weight is one entry, a `QuantizedTensor`; `raw=True` lists the stored tensors
    instead. `dtype` says what the void arrays of a .npy or .npz file are, such as "bfloat16".
    `index` picks among the partitions of an XLA file.

    Raises ValueError, with the cause, for a damaged or incomplete file and for a quantization that
    cannot be decoded, and ImportError if a torch file is opened without torch.
    """
    from . import loading

    index = None if index is None else operator.index(index)
    return loading.load(file, index, raw, None if dtype is None else _core.dtype(dtype))
