"""Writes a checkpoint again, in another dtype or quantized.

`cast` and `quantize` only plan: each tensor is read and converted when its turn comes in `write`.
"""

import errno
import math
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from .. import _core, _quant
from .._core import CastOptions, Tensor
from .._quant.schemes import RECIPES
from .._tensors.indirect import IndirectTensor, boxes, slices
from . import folders, saving
from .checkpoint import Checkpoint, Entry
from .json_files import read_json
from .linear_layers import linear_weights
from .listing import size_text
from .saving import Pending, compressed_tensors
from .saving.pending import Progress

SCHEMES = tuple(name for name in RECIPES if name in compressed_tensors.SCHEMES)

PIECE_SIZE = 1 << 21  # elements

_DTYPES = {dtype.name: dtype for dtype in _core.dtypes}
_WIDER = {
    dtype.name: _core.int8 if dtype.kind == "i" else _core.uint8
    for dtype in _core.dtypes
    if dtype.kind in "iu" and dtype.bits < 8
}
_MODEL_DTYPES = ("float16", "bfloat16", "float32", "float64")
_DTYPE_KEYS = ("dtype", "torch_dtype")  # of config.json, since and before transformers 4.56


def is_quantized(entry: Entry) -> bool:
    return entry.kind not in _DTYPES


def _holds_floats(entry: Entry) -> bool:
    return is_quantized(entry) or _DTYPES[entry.kind].kind == "f"


def _size(tensor: Entry | Pending) -> int:
    return math.prod(tensor.shape)


def cast_later(name: str, entry: Entry, dtype: _core.dtype, options: CastOptions) -> Pending:
    """The bits of `from_literal` on the whole tensor, a piece at a time."""

    def pieces() -> Iterator[Tensor]:
        t = entry.read()
        for box in boxes(t.shape, PIECE_SIZE):
            part = t._part(box) if isinstance(t, IndirectTensor) else t[slices(box)]
            piece = _core.empty(dtype, part.shape)
            try:
                _core.convert(piece, part, options, t.shape, tuple(r.start for r in box))
            except OverflowError as error:
                raise OverflowError(f"in {name!r}: {error}") from None
            yield piece

    return Pending(entry.shape, dtype, pieces)


def _quantize_later(entry: Entry, scheme: str, options: CastOptions) -> Pending:
    def pieces() -> Iterator[Tensor]:
        yield _quant.quantize(entry.read(), scheme, rounding=options.rounding, seed=options.seed)

    return Pending(entry.shape, "float32" if is_quantized(entry) else entry.kind, pieces, scheme)


def _model_folder(source: Path) -> Path | None:
    """The folder whose other files belong with the weights in `source`."""
    if source.is_dir():
        return folders.snapshot(source)
    is_model = source.name == "model.safetensors" or source.name.endswith(".index.json")
    return source.parent if is_model and (source.parent / "config.json").is_file() else None


def _set_dtype(config: dict[str, Any], name: str) -> None:
    config.update({key: name for key in _DTYPE_KEYS if key in config})
    for key, part in config.items():
        if key.endswith("_config") and isinstance(part, dict):
            _set_dtype(part, name)


class Conversion:
    """What will be written to `out`. At first that is `checkpoint`, from `source`, as it is."""

    def __init__(self, checkpoint: Checkpoint, source: Path, out: str) -> None:
        if not checkpoint:
            raise ValueError("the file holds no tensors to convert")
        self.checkpoint, self.out = checkpoint, out
        self.notes: list[str] = []  # what the user should be told of the plan
        self.tensors: dict[str, Entry | Pending] = dict(self.checkpoint._entries)
        self._suffix = saving.suffix_of(self.out)
        self._folder = None if self._suffix else _model_folder(source)
        config = self._folder and self._folder / "config.json"
        self._config = read_json(config) if config and config.is_file() else None
        self._widen_small_integers()

    def _widen_small_integers(self) -> None:
        """XLA's files have integers of less than a byte, which no output format holds."""
        entries = self.checkpoint._entries
        small = {name: entry for name, entry in entries.items() if entry.kind in _WIDER}
        for name, entry in small.items():
            self.tensors[name] = cast_later(name, entry, _WIDER[entry.kind], CastOptions())
        if small:
            kinds = ", ".join(sorted({entry.kind for entry in small.values()}))
            self.notes.append(f"no output format holds {kinds}, so those tensors get 8 bits")

    @property
    def size(self) -> int:
        """The elements that `write` reports to its `progress`."""
        return sum(map(_size, self.tensors.values()))

    def _floats(self, names: Collection[str]) -> dict[str, Entry]:
        entries = self.checkpoint._entries
        return {name: entries[name] for name in names if _holds_floats(entries[name])}

    def cast(self, names: Collection[str], dtype: _core.dtype, options: CastOptions) -> None:
        """Has the float and quantized tensors among `names` converted to `dtype`."""
        chosen = self._floats(names)
        if not chosen:
            self.notes.append("there is no float or quantized tensor to convert")
        for name, entry in chosen.items():
            if entry.kind != dtype.name or options.overflow == "saturate":
                self.tensors[name] = cast_later(name, entry, dtype, options)
        # transformers casts every weight to the dtype in config.json, so that follows the majority.
        all_floats = sum(map(_size, self._floats(self.checkpoint).values()))
        is_majority = 2 * sum(map(_size, chosen.values())) > all_floats
        if self._config is not None and is_majority and dtype.name in _MODEL_DTYPES:
            if not self._config.keys() & _DTYPE_KEYS:
                self._config["dtype"] = dtype.name
            _set_dtype(self._config, dtype.name)

    def _model_dtype(self) -> _core.dtype:
        stated = [(self._config or {}).get(key) for key in _DTYPE_KEYS]
        return _core.dtype(next((name for name in stated if name in _MODEL_DTYPES), "float32"))

    def quantize(self, names: Collection[str], scheme: str, options: CastOptions) -> None:
        """Has the linear layers' weights among `names` quantized, and the others made plain."""
        if scheme not in SCHEMES:
            cause = "a model folder cannot hold" if scheme in RECIPES else "there is no scheme"
            raise ValueError(f"{cause} {scheme!r}; choose from {', '.join(SCHEMES)}")
        if self._suffix:
            raise ValueError(
                f"{self._suffix} cannot describe quantized weights; write a model folder instead"
            )
        shapes = {name: entry.shape for name, entry in self._floats(self.checkpoint).items()}
        linear = [name for name in linear_weights(shapes, self._config or {}) if name in names]
        group = RECIPES[scheme].block
        ragged = [name for name in linear if isinstance(group, int) and shapes[name][1] % group]
        if not linear:
            raise ValueError("found no weight of a linear layer to quantize")
        if ragged:
            cause = (
                f"{scheme} needs rows of whole groups of {group}, "
                f"but {ragged[0]!r} has rows of {shapes[ragged[0]][1]}"
            )
            if len(ragged) == len(linear):
                raise ValueError(f"no weight can be quantized: {cause}")
            self.notes.append(f"{len(ragged)} of {len(linear)} weights stay unquantized: {cause}")

        quantized = set(linear) - set(ragged)
        for name, entry in self._floats(names).items():
            if name in quantized:
                self.tensors[name] = _quantize_later(entry, scheme, options)
            elif is_quantized(entry):
                self.tensors[name] = cast_later(name, entry, self._model_dtype(), CastOptions())

    def _other_files(self) -> dict[str, Path]:
        """An earlier output inside the model's folder is none of the model's files."""
        if self._folder is None:
            return {}
        folder, out = self._folder.resolve(), Path(self.out).resolve()
        files = saving.side_files(self._folder)
        if not out.is_relative_to(folder):
            return files
        return {n: path for n, path in files.items() if not (folder / n).is_relative_to(out)}

    def _metadata(self) -> dict[str, str] | None:
        """A safetensors file's is kept. A folder is PyTorch's, whatever its source's format was."""
        metadata = self.checkpoint.metadata
        if self._suffix in (".npy", ".npz") or not all(type(v) is str for v in metadata.values()):
            return None
        return {key: text for key, text in metadata.items() if self._suffix or key != "format"}

    def _check_space(self) -> None:
        def nbytes(tensor: Entry | Pending) -> int:
            if isinstance(tensor, Pending) and tensor.scheme:
                return tensor.size * RECIPES[tensor.scheme].bits // 8
            return tensor.nbytes

        out = Path(self.out).absolute()
        disk = shutil.disk_usage(next(path for path in (out, *out.parents) if path.exists()))
        needed = sum(map(nbytes, self.tensors.values()))
        if disk.total and needed > disk.free:  # some network file systems report no size
            sizes = f"{size_text(needed)}, but its disk has {size_text(disk.free)} free"
            raise OSError(errno.ENOSPC, f"the output needs {sizes}")

    def write(self, max_shard_size: str | None = None, progress: Progress | None = None) -> None:
        """Raises ValueError, before anything is written, for what the output cannot hold."""
        self._check_space()
        saving.write(
            self.out,
            self.tensors,
            metadata=self._metadata(),
            max_shard_size=max_shard_size,
            config=self._config,
            files=self._other_files(),
            progress=progress,
        )
