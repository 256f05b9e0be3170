"""Tensors in a notebook. Text takes the page's own colour, so any theme will do."""

import base64
import math
import struct
import zlib
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import Tensor
from .._tensors.devices import DeviceTensor, MetaTensor
from .._tensors.indirect import boxes, dense, slices
from .._tensors.sparse import SparseTensor
from .text import MOST_FETCHED, flags_of, number_text

_MAP_SIDE = 128  # cells; even incompressible, such a map is under 70 kB
# NaNs and infinities are counted in the whole tensor, unless that would hold a notebook up.
_MOST_COUNTED, _MOST_DECODED, _PIECE = 1 << 30, 1 << 24, 1 << 18
_NEGATIVE, _ZERO, _POSITIVE = (33, 102, 230), (214, 214, 214), (222, 45, 38)
_NAN, _INFINITY = (0, 166, 81), (255, 196, 0)
_FIELD_COLOURS = {"sign": "#de2d2655", "exponent": "#00a65155", "mantissa": "#2166e655"}
_CELL = "padding:2px 10px 2px 0;text-align:left;border:0"


def _note(text: str) -> str:
    return f'<div style="opacity:.75;margin-top:4px">{text}</div>'


def _swatch(background: str, width: str = "0.9em") -> str:
    box = f"display:inline-block;vertical-align:-0.1em;height:0.9em;width:{width}"
    return f'<span style="{box};background:{background}"></span>'


# ---- A scalar ----


def _fields(dtype: _core.dtype) -> dict[str, int]:
    signed = int(dtype.min < 0)
    if dtype.kind != "f":
        return {"sign": signed, "mantissa": dtype.bits - signed}
    return {"sign": signed, "exponent": dtype.exponent_bits, "mantissa": dtype.mantissa_bits}


def _element(dtype: _core.dtype, bits: int) -> Any:
    return np.frombuffer(bits.to_bytes(dtype.itemsize, "little"), dtype.dtype)[0]


def _bits_row(label: str, dtype: _core.dtype, bits: int) -> str:
    digits, spans = f"{bits:0{dtype.bits}b}", ""
    for name, width in _fields(dtype).items():
        if width:
            style = f"background:{_FIELD_COLOURS[name]};padding:1px 3px;margin-right:2px"
            spans += f'<span style="{style}">{digits[:width]}</span>'
            digits = digits[width:]
    cells = (label, spans, f"0x{bits:0{2 * dtype.itemsize}x}", number_text(_element(dtype, bits)))
    emphasis = "opacity:.75" if label in ("above", "below") else "font-weight:bold"
    row = "".join(f'<td style="{_CELL}">{cell}</td>' for cell in cells)
    return f'<tr style="background:none;{emphasis}">{row}</tr>'


def _real_rows(label: str, dtype: _core.dtype, bits: int) -> str:
    """A value between its neighbours, which have adjacent codes or lie just across zero."""
    value = _core.item(_element(dtype, bits))
    sign, count = 1 << (dtype.bits - 1), 2 if dtype.kind == "b" else 1 << dtype.bits
    codes = sorted({(bits + 1) % count, (bits - 1) % count, 0, 1, (sign + 1) % count})
    nearby = [(_core.item(_element(dtype, code)), code) for code in codes]
    above = min((pair for pair in nearby if pair[0] > value), default=None)
    below = max((pair for pair in nearby if pair[0] < value), default=None)
    rows = [("above", above), (label, (value, bits)), ("below", below)]
    return "".join(_bits_row(name, dtype, pair[1]) for name, pair in rows if pair)


def _scalar(t: Tensor) -> str:
    data, part = t.tobytes(), t.dtype._part
    labels = ("real", "imaginary") if t.dtype.kind == "c" else ("value",)
    rows = "".join(
        _real_rows(
            label, part, int.from_bytes(data[i * part.itemsize :][: part.itemsize], "little")
        )
        for i, label in enumerate(labels)
    )
    names = [name for name, width in _fields(part).items() if width and part.kind == "f"]
    key = " ".join(f"{_swatch(_FIELD_COLOURS[name])} {name}" for name in names)
    style = "border-collapse:collapse;margin:4px 0;font:inherit;color:inherit;width:auto"
    return f'<table style="{style}">{rows}</table>{_note(key)}'


# ---- A heat map ----


def _sample(t: Tensor) -> NDArray[np.float64]:
    """Evenly spaced values, with the last axis across and the others down."""
    *leading, across = t.shape or (1,)
    n_rows = math.prod(leading)
    count, most_columns = min(n_rows, _MAP_SIDE), _MAP_SIDE if leading else 4 * _MAP_SIDE
    columns = slice(None, None, -(-across // most_columns))
    rows = []
    for i in range(count):
        row, position = i * (n_rows - 1) // max(count - 1, 1), list[int]()
        for length in reversed(leading):
            row, at = divmod(row, length)
            position.insert(0, at)
        rows.append(t[(*position, columns)].numpy())
    is_complex = t.dtype.kind == "c"
    wide: NDArray[Any] = _core.from_literal(
        np.stack(rows), "complex128" if is_complex else "float64"
    ).numpy()
    return np.abs(wide) if is_complex else wide


def _count_specials(t: Tensor) -> tuple[int, int] | None:
    """How many elements are NaN and how many are infinite, or None if there are too many."""
    if t.is_quantized:
        distinct, most = t, _MOST_DECODED
    elif t.dtype.kind in "fc":
        distinct, most = t[tuple(slice(None if s else 1) for s in t.strides)], _MOST_COUNTED
    else:
        return 0, 0
    if distinct.size > most:
        return None
    nans = infinities = 0
    for box in boxes(distinct.shape, _PIECE):
        piece = distinct[slices(box)]
        values = piece.numpy()
        if piece.dtype._part.bits < 32:
            values = _core.from_literal(
                values, "complex64" if piece.dtype.kind == "c" else "float32"
            ).numpy()
        if not np.isfinite(values).all():
            nans += int(np.isnan(values).sum())
            infinities += int((np.isinf(values) & ~np.isnan(values)).sum())
    repeats = t.size // distinct.size
    return nans * repeats, infinities * repeats


def _png(pixels: NDArray[np.uint8]) -> str:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, _ = pixels.shape
    lines = b"".join(b"\0" + line.tobytes() for line in pixels)
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = map(chunk, (header, b"IDAT" + zlib.compress(lines, 1), b"IEND"))
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(chunks)).decode()


def _heat_map(t: Tensor) -> str:
    with np.errstate(all="ignore"):
        values, counts = _sample(t), _count_specials(t)
    nan, infinite = np.isnan(values), np.isinf(values)
    finite = np.where(nan | infinite, 0.0, values)
    reach = float(np.abs(finite).max()) or 1.0
    ramps = zip(_NEGATIVE, _ZERO, _POSITIVE, strict=True)
    pixels = np.stack([np.interp(finite / reach, (-1, 0, 1), ramp) for ramp in ramps], axis=-1)
    pixels[nan], pixels[infinite] = _NAN, _INFINITY

    rows, columns = values.shape
    cell = max(min(24, 512 // columns, 384 // rows), 1)
    size = f"width:{max(cell * columns, 24)}px;height:{max(cell * rows, 24)}px"
    image = (
        f'<img alt="heat map" src="data:image/png;base64,{_png(pixels.astype(np.uint8))}" '
        f'style="display:block;margin:4px 0;max-width:100%;image-rendering:pixelated;{size}">'
    )
    ramp = _swatch(f"linear-gradient(90deg,rgb{_NEGATIVE},rgb{_ZERO},rgb{_POSITIVE})", "7em")
    nans, infinities = counts or (f"{n.sum()} or more" for n in (nan, infinite))
    key = (
        f"{-reach:.4g} {ramp} {reach:.4g} &ensp;{_swatch(f'rgb{_NAN}')} NaN ({nans})"
        f" &ensp;{_swatch(f'rgb{_INFINITY}')} &plusmn;inf ({infinities})"
    )
    notes = [key]
    if t.dtype.kind == "c":
        notes.append("Colours show magnitudes.")
    if t.ndim > 2:
        notes.append("The last axis runs across, and the others down.")
    if values.size < t.size:
        done = "Drawn" if counts else "Drawn and counted"
        notes.append(f"{done} from a sample of {values.size:,} of {t.size:,} elements.")
    return image + "".join(map(_note, notes))


def _body(t: Tensor) -> str:
    if isinstance(t, MetaTensor) or not t.size:
        return _note("No data.")
    if isinstance(t, DeviceTensor) and t.size > MOST_FETCHED:
        return _note("Not copied from its device; from_literal does that.")
    if t.size == 1 and not (isinstance(t, SparseTensor) and t.nnz > MOST_FETCHED):
        return _scalar(dense(t))
    if isinstance(t, SparseTensor) and max(t.size, t.nnz) > MOST_FETCHED // 4:
        return _note("The stored values only:") + _body(t.values)
    return _heat_map(t if t.is_quantized else dense(t))


def tensor_html(t: Tensor) -> str:
    flags = [f"{name}={value}" for name, value in flags_of(t).items()]
    facts = [f"shape {t.shape}", *flags, *["read-only"] * t._readonly]
    heading = f"<b>{t.dtype}</b> &middot; " + " &middot; ".join(map(escape, facts))
    return f'<div style="font:13px/1.5 monospace"><div>{heading}</div>{_body(t)}</div>'
