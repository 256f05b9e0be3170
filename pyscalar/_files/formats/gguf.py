"""GGUF, llama.cpp's format, in one file or split over several."""

from itertools import zip_longest
from typing import Any

from ... import _core
from ..._core import Tensor
from ..._quant.ggml import GGML_TYPES, ggml_tensor
from ..._quant.layouts import planar_tensor
from ..._quant.schemes import SCHEMES
from ..checkpoint import Checkpoint, Entry, Origin
from ..contents import Contents, MissingShardError, count_elements, naming
from ..scales import UndecodedError, unexplained
from ..shards import merge, numbered_siblings
from .format import Format
from .gguf_header import MAGIC, Header, TensorInfo

_PLAIN_TYPES = {
    0: _core.float32,
    1: _core.float16,
    24: _core.int8,
    25: _core.int16,
    26: _core.int32,
    27: _core.int64,
    28: _core.float64,
    30: _core.bfloat16,
    43: _core.float8_e4m3fn,
}
_BLOCK_TYPES = {ggml_type.id: ggml_type for ggml_type in GGML_TYPES.values()}


def _entry(contents: Contents, info: TensorInfo, start: int, limit: int) -> Entry:
    """The tensor at byte `start`. The next one, or the file's end, is at `limit`."""
    name, shape, raw = info.name, info.shape, contents.request.raw
    if dtype := _PLAIN_TYPES.get(info.type_id):
        count_elements(repr(name), shape, dtype.itemsize)
        return contents.entry(dtype, shape, start)
    if info.type_id not in _BLOCK_TYPES:
        if raw:
            return contents.entry(_core.uint8, (max(limit - start, 0),), start)
        raise ValueError(
            f"{name!r} has the unknown ggml type {info.type_id}; raw=True gives the stored bytes"
        )

    ggml_type = _BLOCK_TYPES[info.type_id]
    count_elements(repr(name), shape, _core.float32.itemsize)
    if not shape or shape[-1] % ggml_type.block:
        raise ValueError(
            f"{name!r} has the shape {shape}, but the rows of {ggml_type.name} "
            f"are whole blocks of {ggml_type.block}"
        )
    row_bytes = shape[-1] // ggml_type.block * ggml_type.block_bytes
    stored = contents.entry(_core.uint8, (*shape[:-1], row_bytes), start)
    if raw:
        return stored

    def read() -> Tensor:
        return ggml_tensor(ggml_type.name, stored.read(), shape)

    return stored._replace(shape=shape, scheme=ggml_type.name, read=read)


def _entries(contents: Contents, header: Header) -> dict[str, Entry]:
    alignment = header.integer("general.alignment", 32)
    if alignment < 1 or alignment & (alignment - 1):
        raise ValueError(f"general.alignment must be a power of two, not {alignment}")
    data = header.end + -header.end % alignment

    # An empty tensor shares its offset with the next, and so must come first.
    infos = sorted(header.tensors.values(), key=lambda info: (info.offset, all(info.shape)))
    entries = {}
    for info, following in zip_longest(infos, infos[1:]):
        if info.offset % alignment:
            raise ValueError(
                f"{info.name!r} is misaligned: its offset {info.offset:,} "
                f"is not a multiple of {alignment}"
            )
        start = data + info.offset
        limit = data + following.offset if following else contents.size
        entry = entries[info.name] = _entry(contents, info, start, limit)
        contents.require(start + entry.nbytes, repr(info.name))
        if start + entry.nbytes > limit:
            raise ValueError(f"{following.name!r} overlaps {info.name!r}")
    return {name: entries[name] for name in header.tensors}


def _scaled(name: str, blocks: Entry, scale: Entry) -> Entry:
    """llama.cpp multiplies a layer's output by its scale, or each expert's by its own."""
    if scale.dtype is not _core.float32 or scale.shape not in ((), (1,), blocks.shape[:-2]):
        raise UndecodedError(name, f"its scale is {scale.kind} of shape {scale.shape}")

    def read() -> Tensor:
        t: Any = blocks.read()
        if not blocks.scheme:
            return planar_tensor("plain", t, scale.read(), scheme=SCHEMES["fp8"])
        return ggml_tensor(t.scheme, t.data, t.shape, global_scale=scale.read())

    try:
        return Entry.of(read(), read, blocks.check)
    except ValueError as error:
        raise UndecodedError(name, error) from None


def _checkpoint(contents: Contents, entries: dict[str, Entry], header: Header) -> Checkpoint:
    if contents.request.raw:
        return Checkpoint(entries, header.metadata)
    # Gemma 4 learns a scale for each expert, which only NVFP4's own scale is ever folded into.
    is_gemma4 = header.text("general.architecture") == "gemma4"
    unlisted, learned = [], set()
    for name in [
        name for name, entry in entries.items() if entry.scheme or entry.kind == "float8_e4m3fn"
    ]:
        layer = name.removesuffix(".weight")
        if (
            is_gemma4
            and layer.endswith(("_down_exps", "_gate_inp"))
            and entries[name].scheme != "NVFP4"
        ):
            learned.add(f"{layer}.scale")
        elif scale := entries.pop(f"{layer}.scale", None) or entries.pop(f"{name}.scale", None):
            entries[name] = _scaled(name, entries[name], scale)
        if entries.pop(f"{layer}.input_scale", None):
            unlisted.append(f"{layer}.input_scale")
    if pair := unexplained({name: e for name, e in entries.items() if name not in learned}):
        raise UndecodedError(pair[0], f"{pair[1]!r} may be its scales, in a way that is not known")
    checkpoint = Checkpoint(entries, header.metadata)
    checkpoint._origin = Origin({}, unlisted, None, [], [])
    return checkpoint


def _read_split(contents: Contents, count: int) -> Checkpoint:
    paths = numbered_siblings(contents.path) if contents.path else []
    if len(paths) != count:
        raise MissingShardError(
            f"this is one of {count} split GGUF files, and the others are missing; they must be "
            f"opened by path, and be named as in NAME-00001-of-{count:05}.gguf"
        )
    headers, shards = [], {}
    for number, path in enumerate(paths):
        with naming(path if path != contents.path else None):
            part = contents.request.open_shard(path)
            header = Header(part)
            found = header.integer("split.no", 0), header.integer("split.count", 1)
            if found != (number, count):
                raise ValueError(f"it says that it is split {found[0] + 1} of {found[1]}")
            shards[path.name] = _entries(part, header)
        headers.append(header)
    entries = merge(shards)
    if (expected := headers[0].integer("split.tensors.count", len(entries))) != len(entries):
        raise ValueError(f"split.tensors.count is {expected}, but the splits hold {len(entries)}")
    return _checkpoint(contents, entries, headers[0])


def _read(contents: Contents) -> Checkpoint:
    header = Header(contents)
    if (count := header.integer("split.count", 1)) > 1:
        return _read_split(contents, count)
    return _checkpoint(contents, _entries(contents, header), header)


FORMAT = Format("GGUF", (".gguf",), lambda contents: contents.head.startswith(MAGIC), _read)
