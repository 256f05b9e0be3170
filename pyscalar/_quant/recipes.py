"""The named recipes, and the shapes of what they give."""

from __future__ import annotations

from .. import _core

Shape = tuple[int, ...]
Block = int | tuple[int, ...] | None


class Recipe:
    """A way to quantize, as its owner does it.

    `dtype` names the codes' dtype. `group` says which elements share a scale: "tensor", "row", a
    block along the last axis, or a tile over the last axes. `rule` names how the core finds the
    scales, and `scale` their dtype where that is not the model's; bitsandbytes and ggml have
    encoders of their own, which need neither.
    """

    def __init__(
        self,
        owner: str,
        dtype: str,
        group: str | int | tuple[int, ...],
        rule: str | None = None,
        scale: str | None = None,
    ) -> None:
        self.owner, self.dtype, self.group = owner, dtype, group
        self.rule, self.scale = rule or owner, scale

    def check(self, shape: Shape, rounding: str | None = None) -> None:
        """Raises ValueError if the recipe cannot take this shape or rounding."""
        if rounding is not None and self.owner in ("ggml", "bitsandbytes"):
            raise ValueError(f"{self.owner} rounds in its own way, so its recipes take no rounding")
        if self.owner == "bitsandbytes" or self.group == "tensor":
            return
        rank = len(self.group) if isinstance(self.group, tuple) else 1
        if len(shape) < rank:
            raise ValueError(f"this recipe needs a rank of {rank} or more, not the shape {shape}")
        if self.owner == "ggml" and isinstance(self.group, int) and shape[-1] % self.group:
            raise ValueError(
                f"ggml needs rows of whole blocks of {self.group}, not the shape {shape}"
            )

    def axis_and_block(self, shape: Shape) -> tuple[int | None, Block]:
        """The groups, as `quantized_tensor` takes them. The rows of a matrix are its channels."""
        if isinstance(self.group, tuple):
            return None, self.group
        if isinstance(self.group, int):
            return len(shape) - 1, self.group
        if self.group == "tensor":
            return None, None
        return (0, None) if len(shape) == 2 else (len(shape) - 1, max(shape[-1], 1))

    def scale_dtype(self, source: _core.dtype) -> _core.dtype:
        """The dtype of `.scale`, for weights of the dtype `source`."""
        is_half = source.kind == "f" and source.bits == 16
        return _core.dtype(self.scale or (source if is_half else "float32"))


RECIPES = {
    "mxfp8": Recipe("OCP", "float8_e4m3fn", 32, "floor", "float8_e8m0fnu"),
    "mxfp6": Recipe("OCP", "float6_e3m2fn", 32, "floor", "float8_e8m0fnu"),
    "mxfp4": Recipe("OCP", "float4_e2m1fn", 32, "floor", "float8_e8m0fnu"),
    "mxint8": Recipe("OCP", "int8", 32, "floor", "float8_e8m0fnu"),
    "nvfp4": Recipe("compressed-tensors", "float4_e2m1fn", 16, "nvfp4", "float8_e4m3fn"),
    "fp8": Recipe("compressed-tensors", "float8_e4m3fn", "tensor"),
    "fp8_channel": Recipe("compressed-tensors", "float8_e4m3fn", "row"),
    "fp8_block": Recipe("compressed-tensors", "float8_e4m3fn", (128, 128)),
    "int8_channel": Recipe("compressed-tensors", "int8", "row"),
    "int4_group": Recipe("compressed-tensors", "int4", 128),
    "nf4": Recipe("bitsandbytes", "uint8", 64),
    "Q4_0": Recipe("ggml", "uint8", 32),
    "Q4_1": Recipe("ggml", "uint8", 32),
    "Q5_0": Recipe("ggml", "uint8", 32),
    "Q5_1": Recipe("ggml", "uint8", 32),
    "Q8_0": Recipe("ggml", "uint8", 32),
}
