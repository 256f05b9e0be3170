"""Writes a checkpoint again, in another dtype or quantized.

`cast` and `quantize` only plan: each tensor is read and converted when its turn comes in `write`.
"""

import errno
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core, _quant
from .._core import CastOptions, Tensor
from .._quant.schemes import RECIPES
from .._tensors.indirect import IndirectTensor, boxes, slices
from . import folders, saving
from .checkpoint import Checkpoint, Entry, Progress
from .conventions import compressed_tensors, settings
from .json_files import read_json
from .linear_layers import linear_weights
from .listing import size_text
from .saving.folder import Extras

SCHEMES = tuple(name for name, row in RECIPES.items() if row in compressed_tensors.WRITTEN)

PIECE_SIZE = 1 << 21  # elements

_WIDER = {
    dtype: _core.int8 if dtype.kind == "i" else _core.uint8
    for dtype in _core.dtypes
    if dtype.kind in "iu" and dtype.bits < 8
}
_MODEL_DTYPES = ("float16", "bfloat16", "float32", "float64")
_DTYPE_KEYS = ("dtype", "torch_dtype")  # of config.json, since and before transformers 4.56


def _holds_floats(entry: Entry) -> bool:
    return entry.scheme is not None or entry.dtype.kind == "f"


def _size(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)


def _cast(name: str, entry: Entry, dtype: _core.dtype, options: CastOptions) -> Entry:
    """The bits of `from_literal` on the whole tensor, a piece at a time."""

    def pieces(size: int = 0) -> Iterator[Tensor]:
        t = entry.read()
        for box in boxes(t.shape, size or PIECE_SIZE):
            part = t._part(box) if isinstance(t, IndirectTensor) else t[slices(box)]
            piece = _core.empty(dtype, part.shape)
            try:
                _core.convert(piece, part, options, t.shape, tuple(r.start for r in box))
            except OverflowError as error:
                hint = "--overflow saturate gives the nearest value instead"
                raise OverflowError(f"in {name!r}: {error}; {hint}") from None
            yield piece

    nbytes = entry.size * dtype.bits // 8
    return Entry(entry.shape, dtype, lambda: next(pieces(entry.size)), nbytes, stream=pieces)


def _quantized(entry: Entry, scheme: str, options: CastOptions) -> Entry:
    def read() -> Tensor:
        return _quant.quantize(entry.read(), scheme, rounding=options.rounding, seed=options.seed)

    sample = np.ones((2, 128), np.float32 if entry.scheme else entry.dtype.dtype)
    like = _quant.quantize(sample, scheme)
    return Entry(
        entry.shape, like.dtype, read, entry.size * like.dtype.bits // 8, scheme, like=like
    )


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
        self.tensors: dict[str, Entry] = dict(self.checkpoint._entries)
        form = saving.format_of(self.out)
        self._suffix = form and form.suffixes[0]
        self._folder = None if self._suffix else _model_folder(source)
        config = self._folder and self._folder / "config.json"
        self._config = read_json(config) if config and config.is_file() else None
        self._widen_small_integers()

    def _widen_small_integers(self) -> None:
        """XLA's files have integers of less than a byte, which no output format holds."""
        entries = self.checkpoint._entries
        small = {
            name: entry
            for name, entry in entries.items()
            if not entry.scheme and entry.dtype in _WIDER
        }
        for name, entry in small.items():
            self.tensors[name] = _cast(name, entry, _WIDER[entry.dtype], CastOptions())
        if small:
            kinds = ", ".join(sorted({entry.kind for entry in small.values()}))
            self.notes.append(f"no output format holds {kinds}, so those tensors get 8 bits")

    @property
    def size(self) -> int:
        """The elements that `write` reports to its `progress`."""
        return _size(self.tensors.values())

    def _floats(self, names: Collection[str]) -> dict[str, Entry]:
        entries = self.checkpoint._entries
        return {name: entries[name] for name in names if _holds_floats(entries[name])}

    def cast(self, names: Collection[str], dtype: _core.dtype, options: CastOptions) -> None:
        """Has the float and quantized tensors among `names` converted to `dtype`."""
        chosen = self._floats(names)
        if not chosen:
            self.notes.append("there is no float or quantized tensor to convert")
        for name, entry in chosen.items():
            if entry.scheme or entry.dtype is not dtype or options.overflow == "saturate":
                self.tensors[name] = _cast(name, entry, dtype, options)
        # transformers casts every weight to the dtype in config.json, so that follows the majority.
        all_floats = _size(self._floats(self.checkpoint).values())
        is_majority = 2 * _size(chosen.values()) > all_floats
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
                self.tensors[name] = _quantized(entry, scheme, options)
            elif entry.scheme:
                self.tensors[name] = _cast(
                    name, entry, self._model_dtype(), CastOptions(None, "raise")
                )

    def _other_files(self) -> dict[str, Path]:
        """An earlier output inside the model's folder is none of the model's files."""
        if self._folder is None:
            return {}
        folder, out = self._folder.resolve(), Path(self.out).resolve()
        files = folders.side_files(self._folder)
        files = {name: path for name, path in files.items() if name not in settings.SIDE_FILES}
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
        out = Path(self.out).absolute()
        disk = shutil.disk_usage(next(path for path in (out, *out.parents) if path.exists()))
        needed = sum(entry.nbytes for entry in self.tensors.values())
        if disk.total and needed > disk.free:  # some network file systems report no size
            sizes = f"{size_text(needed)}, but its disk has {size_text(disk.free)} free"
            raise OSError(errno.ENOSPC, f"the output needs {sizes}")

    def write(self, max_shard_size: str | None, progress: Progress) -> None:
        """Raises ValueError, before anything is written, for what the output cannot hold."""
        self._check_space()
        saving.write(
            self.out,
            self.tensors,
            metadata=self._metadata(),
            max_shard_size=max_shard_size,
            extras=Extras(self._config, self._other_files()),
            progress=progress,
        )
