"""Allocates the parts of a quantized tensor, and has the core fill them."""

from __future__ import annotations

import operator

from .. import _core
from .._core import CastOptions, Tensor
from .._tensors.indirect import Rounding, Seed, dense
from .ggml import GGML_TYPES, ggml_tensor
from .layouts import planar_tensor
from .recipes import RECIPES, Block
from .sources import Grouping, grouping, require_codes
from .tensor import (
    TORCH_STORAGE,
    Arrays,
    QuantizedTensor,
    axis_and_block,
    check_parts,
    from_source,
    warn_of_e8m0_bytes,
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
NF4_BLOCK = 64


def is_plain_zero(zero_point: object) -> bool:
    return type(zero_point) is int and zero_point == 0


def _own_copy(x: object) -> Tensor:
    """The caller may go on to change its scales, and that must not change the result's values."""
    return _core.from_literal(dense(x))


def _code_dtype(spec: object) -> _core.dtype:
    try:
        code = _core.dtype(TORCH_STORAGE.get(repr(spec), spec))
    except TypeError as error:
        if isinstance(spec, str):
            raise TypeError(f"{error}; the recipes are {', '.join(RECIPES)}") from None
        raise
    require_codes(code)
    return code


def _automatic_rule(code: _core.dtype, symmetric: bool, zero_point: object) -> str:
    if symmetric and code.max <= 0:
        raise ValueError(f"{code} has no positive value, so it needs a scale or symmetric=False")
    if not symmetric and code.kind == "f":
        raise ValueError(f"symmetric=False needs a zero point, which {code} cannot have")
    if not symmetric and not is_plain_zero(zero_point):
        raise ValueError("symmetric=False chooses the zero point; to give one, give a scale too")
    return "symmetric" if symmetric else "asymmetric"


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
    if scale is None:
        rule = _automatic_rule(code, symmetric, zero_point)
        scales = _core.empty(_core.float32, groups.scale_shape)
        zeros = _own_copy(zero_point) if symmetric else _core.empty(code, groups.scale_shape)
    else:
        rule, scales, zeros = "given", _own_copy(scale), _own_copy(zero_point)
    check_parts(scales, zeros, shape, groups)
    codes = _core.empty(code, shape)
    arrays = Arrays(codes, scales, zeros, groups)
    if scale is not None:
        arrays.check_scales()
        if block is not None:
            warn_of_e8m0_bytes(code, scales.dtype, stacklevel=3)
    if not is_plain_zero(zero_point):
        arrays.check_zero_points()
    _core.quantize_groups(source, rule, groups.lengths, code, codes, scales, zeros, options, divide)
    return from_source(arrays)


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
    name = "mxint8" if element.kind == "i" else None
    options = CastOptions(rounding, "saturate", seed)
    return _unpacked(source, name, rule, groups, element, _core.float8_e8m0fnu, options)


def by_recipe(x: object, name: str, rounding: Rounding | None, seed: Seed) -> QuantizedTensor:
    if name not in RECIPES:
        raise ValueError(f"scheme must be one of {', '.join(RECIPES)}, not {name!r}")
    recipe, source = RECIPES[name], dense(x)
    options = CastOptions(rounding, "saturate", seed)
    recipe.check(source.shape, rounding)
    if recipe.owner == "ggml":
        return _ggml_blocks(source, name)
    if recipe.owner == "bitsandbytes":
        return _nf4_blocks(source, name)
    code = _core.dtype(recipe.dtype)
    groups = grouping(source.shape, *recipe.axis_and_block(source.shape))
    scale_dtype = recipe.scale_dtype(source.dtype)
    # compressed-tensors packs the rows of floats into bytes, and of integers into 32-bit words.
    per_word = 2 if code.kind == "f" else 8
    packs = code.bits == 4 and source.ndim > 1 and source.shape[-1] % per_word == 0
    encode = _packed if packs else _unpacked
    return encode(source, name, recipe.rule, groups, code, scale_dtype, options)


def _fill(
    source: Tensor,
    rule: str,
    groups: Grouping,
    code: _core.dtype,
    codes: Tensor,
    scales: Tensor,
    options: CastOptions,
) -> Tensor | None:
    """Fills `codes` and `scales`. Returns the number that divides every scale, if there is one."""
    divisor = _core.empty(_core.float32, (1,)) if rule == "nvfp4" else None
    zero = _core.scalar_to_tensor(0)
    _core.quantize_groups(
        source, rule, groups.lengths, code, codes, scales, zero, options, False, divisor
    )
    if code.kind == "i" and rule in MX_RULES:
        return _core.scalar_fill(_core.empty(_core.float32, (1,)), 2 ** (code.bits - 2))
    return divisor


def _unpacked(
    source: Tensor,
    name: str | None,
    rule: str,
    groups: Grouping,
    code: _core.dtype,
    scale_dtype: _core.dtype,
    options: CastOptions,
) -> QuantizedTensor:
    codes, scales = _core.empty(code, source.shape), _core.empty(scale_dtype, groups.scale_shape)
    divisor = _fill(source, rule, groups, code, codes, scales, options)
    return from_source(Arrays(codes, scales, _core.scalar_to_tensor(0), groups, name, divisor))


def _packed(
    source: Tensor,
    name: str,
    rule: str,
    groups: Grouping,
    code: _core.dtype,
    scale_dtype: _core.dtype,
    options: CastOptions,
) -> QuantizedTensor:
    """Codes of 4 bits as compressed-tensors stores them, its integers offset to be unsigned."""
    layout, code, word = (
        ("fp4", code, _core.uint8) if code.kind == "f" else ("packed", _core.uint4, _core.int32)
    )
    words = _core.empty(word, (*source.shape[:-1], source.shape[-1] * code.bits // word.bits))
    scales = _core.empty(scale_dtype, groups.scale_shape)
    divisor = _fill(source, rule, groups, code, words, scales, options)
    return planar_tensor(
        layout,
        words,
        scales,
        scheme=name,
        shape=source.shape,
        bits=code.bits,
        block=groups.block,
        global_scale=divisor,
    )


def _nf4_blocks(source: Tensor, name: str) -> QuantizedTensor:
    table = _core.from_literal(NF4_VALUES, _core.float32)
    codes = _core.empty(_core.uint8, (-(-source.size // 2),))
    scales = _core.empty(_core.float32, (-(-source.size // NF4_BLOCK),))
    _core.quantize_by_table(source, table, codes, scales)
    return planar_tensor(
        "bnb4", codes, scales, scheme=name, shape=source.shape, block=NF4_BLOCK, table=table
    )


def _ggml_blocks(source: Tensor, name: str) -> QuantizedTensor:
    layout = GGML_TYPES[name]
    blocks = _core.empty(_core.uint8, (source.size // layout.block * layout.block_bytes,))
    _core.quantize_ggml(source, name, blocks)
    return ggml_tensor(name, blocks, source.shape)
