"""Allocates the parts of a quantized tensor, and has the core fill them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from .. import _core
from .._core import CastOptions, Tensor
from .._tensors.indirect import Rounding, Seed, dense
from .ggml import GGML_TYPES, ggml_tensor
from .layouts import planar_tensor
from .schemes import RECIPES, SCHEMES, Scheme
from .storage import PLAINLY, Block, Grouping, grouping, require_codes
from .tensor import (
    TORCH_STORAGE,
    Arrays,
    QuantizedTensor,
    axis_and_block,
    check_parts,
    checked_global_scale,
    from_storage,
)

MX_ELEMENTS = (
    "float8_e4m3fn",
    "float8_e5m2",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
    "int8",
)
MX_RULES = ("floor", "rceil", "ceil", "even")

# NormalFloat4, from "QLoRA: Efficient Finetuning of Quantized LLMs" (Dettmers and others, 2023).
NF4_VALUES = (
    *(-1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
)


# Quantizes a dense tensor, and says whether every value is sure to be finite.
Encoder = Callable[[Tensor], tuple[QuantizedTensor, bool]]
# Below this, no rounding of a code or of its scale can take a value past float32's range.
SAFE_MAGNITUDE = 2.0**126


def _without_overflow(encode: Encoder, source: Tensor) -> QuantizedTensor:
    """Raises OverflowError if finite values would give an infinity or a NaN by themselves."""
    result, is_safe = encode(source)
    if is_safe:
        return result
    values = _core.from_literal(source, None if source.dtype.kind == "f" else _core.float64).numpy()
    values[~np.isfinite(values)] = 0
    finite = _core.as_tensor(values)
    if not all(
        np.isfinite(_core.from_literal(t, _core.float32).numpy()).all()
        for t in (finite, encode(finite)[0])
    ):
        at = np.unravel_index(np.abs(values).argmax(), values.shape)
        raise OverflowError(
            f"the value {float(values[at]):g} at index {tuple(map(int, at))} "
            f"is too large to quantize as {result.scheme}"
        )
    return result


def is_plain_zero(zero_point: object) -> bool:
    return type(zero_point) is int and zero_point == 0


def _own_copy(x: object) -> Tensor:
    """The caller may go on to change its scales, and that must not change the result's values."""
    return dense(x) if type(x) in (int, float) else _core.from_literal(dense(x))


def _code_dtype(spec: object) -> _core.dtype:
    try:
        code = _core.dtype(spec if isinstance(spec, str) else TORCH_STORAGE.get(repr(spec), spec))
    except TypeError as error:
        if isinstance(spec, str):
            raise TypeError(f"{error}; the recipes are {', '.join(RECIPES)}") from None
        raise
    require_codes(code)
    return code


def _automatic_rule(code: _core.dtype, symmetric: bool, has_zero_point: bool) -> str:
    if symmetric and code.max <= 0:
        raise ValueError(f"{code} has no positive value, so it needs a scale or symmetric=False")
    if not symmetric and code.kind == "f":
        raise ValueError(f"symmetric=False needs a zero point, which {code} cannot have")
    if not symmetric and has_zero_point:
        raise ValueError("symmetric=False chooses the zero point; to give one, give a scale too")
    spans = not symmetric or (code.kind == "u" and not has_zero_point)
    return "asymmetric" if spans else "symmetric"


def _scales_around(zeros: Tensor, scales: Tensor, code: _core.dtype) -> Tensor:
    """From symmetric scales to those that fit the codes on the nearer side of each zero point."""
    each = (
        _core.from_literal(zeros, _core.float64)
        .numpy()
        .reshape(scales.shape if zeros.size > 1 else ())
    )
    room = np.minimum(code.max - each, each - code.min)
    if not room.all():
        raise ValueError(
            f"a zero point at an end of {code} leaves no room on one side, so it needs a scale"
        )
    return _core.from_literal(scales.numpy() * (code.max / room), _core.float32)


def _by_rule(
    values: Tensor,
    rule: str,
    code: _core.dtype,
    groups: Grouping,
    scales: Tensor,
    zeros: Tensor | None,
    options: CastOptions,
    divide: bool,
) -> tuple[QuantizedTensor, bool]:
    """Any rule but "given" fills the scales. `zeros` are given, or else the rule's or 0."""
    shape, has_zeros = values.shape, zeros is not None
    if zeros is None:
        zeros = _core.empty(code, scales.shape) if rule == "asymmetric" else dense(0)
    check_parts(scales, zeros, shape, groups)
    codes = _core.empty(code, shape)
    arrays = Arrays(codes, scales, zeros, groups)
    if rule == "given":
        arrays.check_scales()
    if has_zeros:
        arrays.check_zero_points()
    largest = _core.quantize_groups(
        values, rule, groups.lengths, code, codes, scales, zeros, options, divide
    )
    return from_storage(arrays), largest < SAFE_MAGNITUDE


def to_dtype(
    x: object,
    dtype: object,
    scale: object,
    zero_point: object,
    axis: int | None,
    block: Block,
    symmetric: bool,
    divide: bool,
    rounding: Rounding | None,
    seed: Seed,
) -> QuantizedTensor:
    code, source = _code_dtype(dtype), dense(x)
    options = CastOptions(rounding, "saturate", seed)
    shape = source.shape
    groups = grouping(shape, *axis_and_block(axis, block, len(shape)))
    zeros = None if is_plain_zero(zero_point) else _own_copy(zero_point)
    if scale is not None:
        return _by_rule(source, "given", code, groups, _own_copy(scale), zeros, options, divide)[0]
    return _finding_scales(source, code, groups, zeros, symmetric, options, divide)


def _finding_scales(
    source: Tensor,
    code: _core.dtype,
    groups: Grouping,
    zeros: Tensor | None,
    symmetric: bool,
    options: CastOptions,
    divide: bool,
) -> QuantizedTensor:
    has_zero_point = zeros is not None and bool(zeros.numpy().any())
    rule = _automatic_rule(code, symmetric, has_zero_point)
    if rule == "asymmetric":
        zeros = None

    def encode(values: Tensor) -> tuple[QuantizedTensor, bool]:
        scales = _core.empty(_core.float32, groups.scale_shape)
        t, is_safe = _by_rule(values, rule, code, groups, scales, zeros, options, divide)
        if zeros is not None and has_zero_point:
            scales = _scales_around(zeros, scales, code)
            t, _ = _by_rule(values, "given", code, groups, scales, zeros, options, divide)
        return t, is_safe

    return _without_overflow(encode, source)


def to_mx(
    x: object,
    dtype: object,
    axis: int,
    block: int,
    rule: str,
    rounding: Rounding | None,
    seed: Seed,
) -> QuantizedTensor:
    element = _core.dtype(dtype)
    if element.name not in MX_ELEMENTS:
        raise TypeError(f"MX has no {element} elements, only {', '.join(MX_ELEMENTS)}")
    if rule not in MX_RULES:
        raise ValueError(f"scale_rule must be one of {repr(MX_RULES)[1:-1]}, not {rule!r}")
    source = dense(x)
    shape = source.shape
    groups = grouping(shape, *axis_and_block(axis, operator.index(block), len(shape)))
    options = CastOptions(rounding, "saturate", seed)
    scheme = SCHEMES["mxint8"] if element.kind == "i" else None

    def encode(values: Tensor) -> tuple[QuantizedTensor, bool]:
        codes, zero = _core.empty(element, shape), _core.scalar_to_tensor(0)
        scales = _core.empty(_core.float8_e8m0fnu, groups.scale_shape)
        largest = _core.quantize_groups(
            values, rule, groups.lengths, element, codes, scales, zero, options, False
        )
        arrays = Arrays(codes, scales, zero, groups, scheme, scheme and _global_scale(scheme))
        return from_storage(arrays), largest < SAFE_MAGNITUDE

    return _without_overflow(encode, source)


def by_recipe(
    x: object, name: str, rounding: Rounding | None, seed: Seed, global_scale: object
) -> QuantizedTensor:
    if name not in RECIPES:
        raise ValueError(f"scheme must be one of {', '.join(RECIPES)}, not {name!r}")
    scheme, source = RECIPES[name], dense(x)
    options = CastOptions(rounding, "saturate", seed)
    if global_scale is not None and (scheme.global_scale is None or scheme.constant):
        raise TypeError(f"the recipe {name!r} takes no global_scale; 'nvfp4' does")
    if scheme.codes in _OWN_ENCODERS:
        if rounding is not None:
            raise ValueError(
                f"{scheme.recipe} rounds in its own way, so its recipes take no rounding"
            )
        return _without_overflow(partial(_OWN_ENCODERS[scheme.codes], scheme), source)

    def encode(values: Tensor) -> tuple[QuantizedTensor, bool]:
        overall = (
            _global_scale(scheme) if global_scale is None else checked_global_scale(global_scale)
        )
        t, largest = _planar(values, scheme, options, overall)
        return t, largest < SAFE_MAGNITUDE

    return _without_overflow(encode, source)


def shared_global_scale(tensors: Iterable[object]) -> float:
    """The global scale that nvfp4 gives these tensors as one: that of their largest value."""
    scheme, found = SCHEMES["nvfp4"], []
    for x in tensors:
        overall = _core.from_literal([0], _core.float32)
        found.append((_planar(dense(x), scheme, PLAINLY, overall)[1], float(overall.item())))
    return max(found)[1]


def _require_rank(shape: tuple[int, ...], rank: int) -> None:
    if len(shape) < rank:
        raise ValueError(f"this recipe needs a rank of {rank} or more, not the shape {shape}")


def _groups(scheme: Scheme, shape: tuple[int, ...]) -> Grouping:
    """The rows of a matrix are its channels."""
    block = scheme.block
    if block == "tensor":
        return grouping(shape, None, None)
    _require_rank(shape, len(block) if isinstance(block, tuple) else 1)
    if isinstance(block, tuple):
        return grouping(shape, None, block)
    if isinstance(block, int):
        return grouping(shape, len(shape) - 1, block)
    if len(shape) == 2:
        return grouping(shape, 0, None)
    return grouping(shape, len(shape) - 1, max(shape[-1], 1))


def _global_scale(scheme: Scheme) -> Tensor | None:
    """The scheme's constant, or else a 0, which its rule replaces."""
    if scheme.global_scale is None:
        return None
    return _core.scalar_fill(_core.empty(_core.float32, (1,)), scheme.constant or 0)


def _planar(
    source: Tensor, scheme: Scheme, options: CastOptions, overall: Tensor | None
) -> tuple[QuantizedTensor, float]:
    """Also gives the largest magnitude."""
    shape, code, rule = source.shape, scheme.dtype, scheme.recipe
    assert rule is not None
    groups = _groups(scheme, shape)
    is_half = source.dtype.kind == "f" and source.dtype.bits == 16
    scale_dtype = scheme.scales or (source.dtype if is_half else _core.float32)
    scales, zero = _core.empty(scale_dtype, groups.scale_shape), _core.scalar_to_tensor(0)

    # compressed-tensors packs floats of 4 bits into bytes, and integers, offset, into 32-bit words.
    layout, field, word = (
        ("fp4", code, _core.uint8) if code.kind == "f" else ("packed", _core.uint4, _core.int32)
    )
    per_word = word.bits // 4
    packs = code.bits == 4 and len(shape) > 1 and shape[-1] % per_word == 0
    packs = packs and isinstance(scheme.block, int)
    if packs:
        code, codes = field, _core.empty(word, (*shape[:-1], shape[-1] // per_word))
    else:
        codes = _core.empty(code, shape)
    largest = _core.quantize_groups(
        source, rule, groups.lengths, code, codes, scales, zero, options, False, overall
    )
    if not packs:
        return from_storage(Arrays(codes, scales, zero, groups, scheme, overall)), largest
    t = planar_tensor(
        layout, codes, scales, scheme=scheme, shape=shape, block=groups.block, global_scale=overall
    )
    return t, largest


def _by_table(scheme: Scheme, source: Tensor) -> tuple[QuantizedTensor, bool]:
    table, block = _core.from_literal(NF4_VALUES, _core.float32), scheme.block
    assert isinstance(block, int)
    codes = _core.empty(_core.uint8, (-(-source.size // 2),))
    scales = _core.empty(_core.float32, (-(-source.size // block),))
    _core.quantize_by_table(source, table, codes, scales)
    t = planar_tensor(
        "bnb4", codes, scales, scheme=scheme, shape=source.shape, block=block, table=table
    )
    # A value is at most its block's largest, so only one that float32 cannot hold overflows.
    return t, source.dtype is not _core.float64 or bool(np.isfinite(scales.numpy()).all())


def _ggml_blocks(scheme: Scheme, source: Tensor) -> tuple[QuantizedTensor, bool]:
    kind, shape = GGML_TYPES[scheme.name], source.shape
    _require_rank(shape, 1)
    if shape[-1] % kind.block:
        raise ValueError(f"ggml needs rows of whole blocks of {kind.block}, not the shape {shape}")
    blocks = _core.empty(_core.uint8, (source.size // kind.block * kind.block_bytes,))
    all_finite = _core.quantize_ggml(source, kind.id, blocks)
    return ggml_tensor(kind.name, blocks, shape), all_finite


_OWN_ENCODERS = {"table": _by_table, "ggml": _ggml_blocks}
