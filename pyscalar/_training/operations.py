"""astype, round_to and fake_quantize on arrays that have values.

A traced call names one of them and carries its options, so that it can be made later.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _core
from .._core import CastOptions, FloatFormat, Tensor
from .._formats import as_format, round_values
from .._interop import inputs, outputs
from .._interop.conversion import Cast, Conversion, ElementwiseConversion
from .._interop.protocols import is_from
from .._interop.registry import library_of
from .._quant import quantize


@dataclass(frozen=True)
class FormatRounding(ElementwiseConversion):
    """What round_to does."""

    format: FloatFormat | _core.dtype

    def apply(self, x: object) -> Tensor:
        return round_values(x, self.format, self.dtype, self.options)

    def apply_to_chunk(self, chunk: Tensor, shape: Sequence[int], corner: Sequence[int]) -> Tensor:
        return round_values(chunk, self.format, self.dtype, self.options, shape, corner)

    def apply_to_entries(self, values: Tensor, shape: Sequence[int], indices: Tensor) -> Tensor:
        return _core.converted_entries(
            values, self.dtype, self.options, shape, indices, self.format
        )


@dataclass(frozen=True)
class FakeQuantization(Conversion):
    """What fake_quantize does."""

    scheme: Any
    options: dict[str, Any]

    def apply(self, x: object) -> Tensor:
        # quantize would keep a view of a torch scale, but here its result is dropped at once.
        arrays = {key: _core.borrow(v) for key, v in self.options.items() if library_of(v)}
        options: dict[str, Any] = self.options | arrays
        quantized = quantize(x, self.scheme, **options)
        return _core.from_literal(quantized, self.dtype, rounding="nearest_even")


def _astype(x: object, dtype: object, **options: Any) -> Conversion:
    return Cast(_core.dtype(dtype), CastOptions(**options))


def _round_to(x: object, format: object, dtype: object, **options: Any) -> Conversion:
    format, dtype = as_format(format), inputs.dtype_of(x) if dtype is None else _core.dtype(dtype)
    _core.check_rounding(format, dtype)
    return FormatRounding(dtype, CastOptions(**options), format)


def _fake_quantize(x: object, scheme: object, **options: Any) -> Conversion:
    if options.get("rounding") == "stochastic":  # drawn now, so that a lazy result has one value
        options["seed"] = CastOptions("stochastic", seed=options.get("seed")).seed
    return FakeQuantization(inputs.dtype_of(x), scheme, options)


CONVERSIONS: dict[str, Callable[..., Conversion]] = {
    "astype": _astype,
    "round_to": _round_to,
    "fake_quantize": _fake_quantize,
}


def run(name: str, x: object, options: dict[str, Any]) -> Any:
    return outputs.convert(x, CONVERSIONS[name](x, **options))


def result_dtype(name: str, x: object, options: dict[str, Any]) -> _core.dtype:
    """Checks what can be checked without the values of `x`, and draws no seed."""
    return CONVERSIONS[name](x, **{**options, "seed": 0}).dtype


def is_jax_tracer(x: object) -> bool:
    return is_from(x, "jax.core", "Tracer")
