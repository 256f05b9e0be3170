"""Quantizing: by a dtype and scales, by a named recipe, or to OCP microscaling."""

from __future__ import annotations

from .._tensors.indirect import Rounding, Seed
from .schemes import RECIPES
from .tensor import QuantizedTensor

__all__ = ["quantize", "quantize_mx", "schemes"]

schemes: tuple[str, ...] = tuple(RECIPES)
"""The names of the recipes that `quantize` takes."""


def quantize(
    x: object,
    dtype: object = None,
    scale: object = None,
    zero_point: object = 0,
    *,
    axis: int | None = None,
    block: int | tuple[int, ...] | None = None,
    symmetric: bool = True,
    divide: bool = False,
    rounding: Rounding | None = None,
    seed: Seed = None,
    scheme: str | None = None,
    global_scale: object = None,
) -> QuantizedTensor:
    """Quantize a tensor-like, by a named recipe or to a dtype.

    `quantize(x, scheme)` takes a name from `pyscalar.schemes`, and gives the codes and scales that
    the recipe's owner would. Of the other arguments it takes only `rounding` and `seed`, and nf4
    and ggml's recipes refuse `rounding`. nvfp4 also takes `global_scale`.

    `quantize(x, dtype)` gives `round(x * (1 / scale)) + zero_point` in float32, clamped to `dtype`.
    NaN gives the zero point, or NaN where `dtype` has one. A scale of 0 gives the zero point.

    Args:
        x: The values, of any real dtype and layout.
        dtype: An integer dtype, a float of 8 bits or fewer, or the name of a recipe.
        scale: One scale for each group, shaped as `quantized_tensor` takes it. By default, a
            group's is the one under which its largest finite magnitude just fits. The result keeps
            a copy.
        zero_point: The code of zero: one, or one for each scale. A float is added before rounding.
        axis: Alone, it makes each index along it a group. With neither `axis` nor `block`, the
            whole tensor is one.
        block: The length of a group along `axis` (by default the last), or a tuple that gives a
            tile over the last axes. Groups at the edge may be short.
        symmetric: If false, the default scale and zero point span a group's range and zero.
            They always do for an unsigned dtype, unless you give a zero point.
        divide: Compute `x / scale`, as ONNX does. That also happens where `1 / scale` overflows.
        rounding: How the codes are rounded; by default to nearest, with ties to even.
        seed: The seed of stochastic rounding.
        scheme: The name of a recipe, in place of `dtype`.
        global_scale: For nvfp4, the number that divides every scale, in place of the tensor's
            own. Values beyond `2688 / global_scale` are clamped.

    Raises:
        TypeError: `x` is complex, `dtype` cannot be a code, or the arguments do not go together.
        ValueError: A scale, zero point, axis or block is invalid, or the recipe cannot take this
            shape or rounding.
        OverflowError: A finite value would not stay finite under the scale that is found for it.
    """
    from . import encoding

    if (dtype is None) == (scheme is None):
        raise TypeError("quantize takes either a dtype or the name of a recipe")
    if isinstance(dtype, str) and dtype in RECIPES:
        scheme = dtype
    if scheme is None:
        if global_scale is not None:
            raise TypeError("a dtype takes no global_scale; the recipe 'nvfp4' does")
        return encoding.to_dtype(
            x, dtype, scale, zero_point, axis, block, symmetric, divide, rounding, seed
        )
    given = {
        "scale": scale is not None,
        "zero_point": not encoding.is_plain_zero(zero_point),
        "axis": axis is not None,
        "block": block is not None,
        "symmetric": not symmetric,
        "divide": divide,
    }
    if extra := [name for name, is_given in given.items() if is_given]:
        raise TypeError(f"the recipe {scheme!r} takes no {' or '.join(extra)}; a dtype does")
    return encoding.by_recipe(x, scheme, rounding, seed, global_scale)


def quantize_mx(
    x: object,
    dtype: object,
    *,
    axis: int = -1,
    block: int = 32,
    scale_rule: str = "floor",
    rounding: Rounding | None = None,
    seed: Seed = None,
) -> QuantizedTensor:
    """Quantize to OCP microscaling: saturated elements, and a float8_e8m0fnu scale for each block.

    Each element is rounded once, from its exact value. A block with a NaN or an infinity gets a
    NaN scale.

    Args:
        x: The values, of any real dtype and layout.
        dtype: float8_e4m3fn, float8_e5m2, float6_e2m3fn, float6_e3m2fn, float4_e2m1fn or int8. As
            in the specification, an int8 element counts sixty-fourths.
        axis: The axis along which blocks run.
        block: How many elements share a scale. The last block may be short.
        scale_rule: "floor" is the specification's, under which the largest element may clip.
            "rceil" is the smallest scale under which none does. "ceil" and "even" first round the
            largest magnitude: up to a power of two, or to the elements' precision.
        rounding: How the elements are rounded; by default to nearest, with ties to even.
        seed: The seed of stochastic rounding.

    Raises:
        TypeError: `x` is complex, or MX has no elements of this dtype.
        ValueError: The axis, block, rule or rounding is invalid.
        OverflowError: A finite value would be beyond float32 once it is quantized.
    """
    from . import encoding

    return encoding.to_mx(x, dtype, axis, block, scale_rule, rounding, seed)
