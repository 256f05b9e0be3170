"""safetensors: the length of a JSON header, the header, and the tensors end to end."""

import re
from typing import Any

from ... import _core
from ..checkpoint import Checkpoint, Entry
from ..json_files import MAX_HEADER_BYTES, is_counts, parse_object
from .contents import Contents, check_count, count_elements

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


class Float4Entry(Entry):
    """Reading it unpacks it. `pairs` are its bytes, for a quantized weight to use in place."""

    __slots__ = ("pairs",)

    def __init__(self, elements: Entry, pairs: Entry) -> None:
        super().__init__(elements.shape, elements.kind, elements.nbytes, elements.read, copies=True)
        self.pairs = pairs


def recognizes(head: bytes) -> bool:
    """There is no magic number, so this asks for a plausible length or a plausible header."""
    return bool(re.match(rb'(?s).{4}\0{4}\s*\{|.{7}[^ -~]\{"[^"]*":\s*\{\s*"', head))


def _read_header(contents: Contents) -> tuple[dict[str, Any], int]:
    contents.require(8, "the header's length")
    length = int.from_bytes(contents.view(0, 8), "little")
    if length > MAX_HEADER_BYTES:
        raise ValueError(f"the header claims {length:,} bytes, over the limit of 100 MB")
    contents.require(8 + length, "the header")
    try:
        text = str(contents.view(8, length), "utf-8")
    except UnicodeDecodeError as error:
        raise ValueError(f"the header is not UTF-8: {error}") from None
    check_count(text.count('"data_offsets"'))  # far sooner than parsing them all
    return parse_object(text, "the header"), 8 + length


def _entry(contents: Contents, start: int, name: str, fields: Any) -> Entry:
    if type(fields) is not dict or not fields.keys() >= {"dtype", "shape", "data_offsets"}:
        raise ValueError(f"{name!r} needs a dtype, a shape and data_offsets in the header")
    code, dims, offsets = fields["dtype"], fields["shape"], fields["data_offsets"]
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
    contents.require(start + end, repr(name))
    entry = contents.entry(dtype, shape, start + begin)
    if code == "F4" and shape[-1] % 2 == 0:
        pairs = contents.entry(_core.uint8, (*shape[:-1], shape[-1] // 2), start + begin)
        return Float4Entry(entry, pairs)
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
