"""Reading and writing files."""

import operator
import os
from collections.abc import Mapping
from typing import Any, BinaryIO

from .. import _core
from .checkpoint import Checkpoint
from .formats.xla.literal import Literal, Snapshot

__all__ = ["Checkpoint", "Literal", "Snapshot", "load", "save"]


def load(
    file: str | bytes | os.PathLike[str] | BinaryIO,
    *,
    index: int | None = None,
    raw: bool = False,
    dtype: object = None,
    variant: str | None = None,
) -> Any:
    """Open a checkpoint, an array or a file of XLA's, from a path or a binary file object.

    The content decides the format. safetensors (a file, a shard index or a model's folder), GGUF,
    .npz and torch's files give a `Checkpoint`, and .npy a `Tensor`. A tensor is read when taken.
    XLA's files give a `Literal`, a `Snapshot`, or a `Checkpoint` of a module's constants.

    A quantized weight is one entry, a `QuantizedTensor`; `raw=True` lists the stored tensors
    instead. `dtype` says what the void arrays of a .npy or .npz file are, such as "bfloat16".
    `index` picks among the partitions of an XLA file, and `variant` among a folder's weights,
    such as "fp16". A diffusers pipeline gives all of its components, each under its own name.

    Raises ValueError, with the cause, for a damaged or incomplete file and for a quantization that
    cannot be decoded, and ImportError if a torch file is opened without torch.
    """
    from . import loading

    index = None if index is None else operator.index(index)
    return loading.load(file, index, raw, None if dtype is None else _core.dtype(dtype), variant)


def save(
    path: str | bytes | os.PathLike[str],
    tensors: object,
    *,
    metadata: Mapping[str, str] | None = None,
    max_shard_size: float | str | None = None,
) -> None:
    """Write a mapping of tensor-likes as .safetensors, .npz or a model folder, or one as .npy.

    The suffix picks the format, and a path with none of these is a folder. A folder's shards hold
    at most `max_shard_size` (bytes, or text such as "5GB"; 2 GB by default), unless one tensor is
    larger. It can also hold weights quantized by a recipe of compressed-tensors, mxfp4 or mxfp8,
    which its config.json then describes. `metadata` maps strings to strings.

    Raises ValueError, before writing, for what the format cannot hold, and OSError if writing
    fails. A failed or interrupted save leaves what was there. The tensors may come from `path`.
    """
    from . import saving

    saving.write(path, tensors, metadata=metadata, max_shard_size=max_shard_size)
