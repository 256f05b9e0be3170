"""safetensors: the length of a JSON header, the header, and the tensors end to end."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from ... import _core
from ..checkpoint import Checkpoint, Entry, Progress
from ..contents import Contents, check_count, count_elements
from ..json_files import MAX_HEADER_BYTES, is_counts, parse_object
from .format import Format, Metadata, Tensors, Writer, cannot_hold

DTYPES = {
    "BOOL": "bool",
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F6_E2M3": "float6_e2m3fn",
    "F6_E3M2": "float6_e3m2fn",
    "F4": "float4_e2m1fn",
}
# No other reader takes float6 yet.
_CODES = {name: code for code, name in DTYPES.items() if not name.startswith("float6_")}

# There is no magic number, so this asks for a plausible length or a plausible header.
_START = re.compile(rb'(?s).{4}\0{4}\s*\{|.{7}[^ -~]\{"[^"]*":\s*\{\s*"')


# ---- Reading ----


def _read_header(contents: Contents) -> tuple[dict[str, Any], int]:
    contents.require(8, "the header's length")
    length = int.from_bytes(contents.head[:8], "little")
    if length > MAX_HEADER_BYTES:
        raise ValueError(f"the header claims {length:,} bytes, over the limit of 100 MB")
    contents.require(8 + length, "the header")
    try:
        text = str(contents.read(8, length), "utf-8")
    except UnicodeDecodeError as error:
        raise ValueError(f"the header is not UTF-8: {error}") from None
    check_count(text.count('"data_offsets"'))  # far sooner than parsing them all
    return parse_object(text, "the header"), 8 + length


def _entry(contents: Contents, start: int, name: str, fields: Any) -> Entry:
    try:
        code, dims, offsets = fields["dtype"], fields["shape"], fields["data_offsets"]
    except (TypeError, KeyError):
        raise ValueError(
            f"{name!r} needs a dtype, a shape and data_offsets in the header"
        ) from None
    if type(code) is not str or code not in DTYPES:
        raise ValueError(f"{name!r} has the unknown dtype {code!r:.80}")
    if not is_counts(dims):
        raise ValueError(f"{name!r} has the invalid shape {dims!r:.80}")
    if not is_counts(offsets) or len(offsets) != 2 or offsets[0] > offsets[1]:
        raise ValueError(f"{name!r} has the invalid data_offsets {offsets!r:.80}")

    dtype, shape, (begin, end) = _core.dtype(DTYPES[code]), tuple(dims), offsets
    nbytes, odd_bits = divmod(count_elements(repr(name), shape, dtype.itemsize) * dtype.bits, 8)
    if odd_bits:
        raise ValueError(f"{name!r}, {dtype} of shape {shape}, does not end on a byte")
    if nbytes != end - begin:
        raise ValueError(
            f"{name!r}, {dtype} of shape {shape}, needs {nbytes:,} bytes, "
            f"but its data_offsets span {end - begin:,}"
        )
    if start + end > contents.size:
        contents.require(start + end, repr(name))
    entry = contents.entry(dtype, shape, start + begin)
    if code == "F4" and shape[-1] % 2 == 0:
        pairs = contents.entry(_core.uint8, (*shape[:-1], shape[-1] // 2), start + begin)
        return entry._replace(packed=pairs)
    return entry


def _check_coverage(header: dict[str, Any], data_bytes: int) -> None:
    """The format allows no overlap and no unused byte, so that a file can be nothing else too."""
    covered, previous = 0, None
    for (begin, end), name in sorted((f["data_offsets"], name) for name, f in header.items()):
        if begin < covered:
            raise ValueError(f"{name!r} overlaps {previous!r}")
        if begin > covered:
            raise ValueError(f"there is a gap of {begin - covered:,} bytes before {name!r}")
        covered, previous = end, name
    if covered < data_bytes:
        raise ValueError(f"{data_bytes - covered:,} trailing bytes belong to no tensor")


def read(contents: Contents) -> Checkpoint:
    header, start = _read_header(contents)
    metadata = header.pop("__metadata__", None)
    if metadata is not None and (
        type(metadata) is not dict or any(type(value) is not str for value in metadata.values())
    ):
        raise ValueError("__metadata__ must map strings to strings")
    check_count(len(header))
    entries = {name: _entry(contents, start, name, fields) for name, fields in header.items()}
    _check_coverage(header, contents.size - start)
    return Checkpoint(entries, metadata)


# ---- Writing ----


def _header(tensors: Tensors, metadata: Metadata) -> tuple[bytes, dict[str, list[int]]]:
    """The header and each tensor's offsets. Wider dtypes lie first, which keeps all aligned."""
    offsets, end = {}, 0
    for name in sorted(tensors, key=lambda name: -tensors[name].dtype.itemsize):
        offsets[name] = [end, end := end + tensors[name].size * tensors[name].dtype.bits // 8]
    header: dict[str, object] = {"__metadata__": dict(metadata)} if metadata else {}
    for name, entry in tensors.items():
        code = _CODES[entry.dtype.name]
        header[name] = {"dtype": code, "shape": entry.shape, "data_offsets": offsets[name]}
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    return text + b" " * (-len(text) % 8), offsets


def check(tensors: Tensors, metadata: Metadata) -> None:
    for key, value in metadata.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise ValueError(
                f".safetensors holds only strings as metadata, not {key!r:.80}: {value!r:.80}"
            )
    if "__metadata__" in tensors:
        raise ValueError(".safetensors keeps the name '__metadata__' for itself")
    for name, entry in tensors.items():
        if entry.dtype.name not in _CODES:
            raise cannot_hold(name, entry.dtype, ".safetensors")
        if entry.dtype.bits == 4 and (not entry.shape or entry.shape[-1] % 2):
            raise ValueError(
                f".safetensors cannot hold {name!r}, of shape {entry.shape}: "
                "float4 is written in pairs along the last axis; "
                "convert it first, with from_literal or --dtype float32"
            )
    if len(_header(tensors, metadata)[0]) > MAX_HEADER_BYTES:
        raise ValueError("the names and the metadata are over the limit of 100 MB for a header")


def _in_pairs(chunks: Iterator[Any]) -> Iterator[Any]:
    held = np.empty(0, np.uint8)
    for chunk in chunks:
        codes = np.concatenate([held, chunk])
        paired, held = np.split(codes, [codes.size - codes.size % 2])
        yield (paired[::2] & 15) | (paired[1::2] << 4)


def write(file: IO[bytes], tensors: Tensors, metadata: Metadata, progress: Progress) -> None:
    """The library's own writer needs every tensor in memory at once, and this needs one piece."""
    header, offsets = _header(tensors, metadata)
    start = file.write(len(header).to_bytes(8, "little") + header)
    for name, entry in tensors.items():
        file.seek(start + offsets[name][0])
        chunks = entry.chunks(progress)
        for chunk in _in_pairs(chunks) if entry.dtype.bits == 4 else chunks:
            file.write(chunk.data)
        if file.tell() != start + offsets[name][1]:
            raise ValueError(f"{name!r} changed its size while it was being saved")


FORMAT = Format(
    "safetensors",
    (".safetensors",),
    lambda contents: _START.match(contents.head),
    read,
    Writer(check, write, holds_metadata=True),
    has_conventions=True,
)
