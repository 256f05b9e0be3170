"""The quantization schemes, one row each. How a file packs one's arrays is in layouts.py."""

from typing import Literal, NamedTuple

from .. import _core

# csrc/kernels/slots/decode.h has the arithmetic of each.
Formula = Literal["times scale", "over scale", "minus zero", "plus bias", "times factor"]
Group = Literal["tensor", "row"] | int | tuple[int, ...]

E4M3, E2M1, E8M0 = "float8_e4m3fn", "float4_e2m1fn", "float8_e8m0fnu"


class Scheme(NamedTuple):
    """What a tensor's codes and scales mean, and how `quantize` finds them."""

    name: str  # as QuantizedTensor.scheme gives it
    # The name of a float dtype, or "int", "uint", "table" for places in one, or "ggml" for blocks.
    # Codes that a file does not pack keep their stored dtype, so "fp8" may hold e5m2.
    codes: str
    bits: int
    # What shares a scale: a number is a block along a row, and a tuple a tile. A file may use
    # another size, unless the scheme fixes the dtype of its scales.
    block: Group
    scales: str | None = None  # their dtype, where it is not the model's
    # "times scale" subtracts zero points if there are any, and "minus zero" needs them.
    formula: Formula = "times scale"
    global_scale: Literal["divides", "multiplies"] | None = None  # what one does to the scales
    constant: float | None = None  # the factor of "times factor", or else a fixed global scale
    recipe: str | None = None  # the core's rule for finding scales, if `quantize` takes this name

    @property
    def dtype(self) -> _core.dtype:
        """That of the codes, or uint8 where none fits them."""
        if self.codes in ("int", "uint") and self.bits in (1, 2, 4, 8):
            return _core.dtype(f"{self.codes}{self.bits}")
        return _core.dtype(self.codes) if self.codes.startswith("float") else _core.uint8


_ROWS = [
    Scheme("mxfp8", E4M3, 8, 32, E8M0, recipe="floor"),
    Scheme("mxfp6", "float6_e3m2fn", 6, 32, E8M0, recipe="floor"),
    Scheme("mxfp4", E2M1, 4, 32, E8M0, recipe="floor"),
    Scheme("mxint8", "int", 8, 32, E8M0, global_scale="divides", constant=64, recipe="floor"),
    Scheme("nvfp4", E2M1, 4, 16, E4M3, global_scale="divides", recipe="nvfp4"),
    Scheme("fp8", E4M3, 8, "tensor", recipe="compressed-tensors"),
    Scheme("fp8_channel", E4M3, 8, "row", recipe="compressed-tensors"),
    Scheme("fp8_block", E4M3, 8, (128, 128), recipe="compressed-tensors"),
    Scheme("int8_channel", "int", 8, "row", recipe="compressed-tensors"),
    Scheme("int4_group", "int", 4, 128, recipe="compressed-tensors"),
    Scheme("nf4", "table", 4, 64, "float32", recipe="bitsandbytes"),
    Scheme("fp8_inverse", E4M3, 8, "tensor", formula="over scale"),
    Scheme("fp8_channel_inverse", E4M3, 8, "row", formula="over scale"),
    Scheme("fp8_block_inverse", E4M3, 8, (128, 128), formula="over scale"),
    Scheme("bnb_fp4", "table", 4, 64, "float32"),
    Scheme("bnb_int8", "int", 8, "row", formula="times factor", constant=1 / 127),
    Scheme("awq_int4", "uint", 4, 128, formula="minus zero"),
    *(Scheme(f"gptq_int{bits}", "uint", bits, 128, formula="minus zero") for bits in (2, 3, 4, 8)),
    *(Scheme(f"mlx_int{bits}", "uint", bits, 64, formula="plus bias") for bits in range(1, 9)),
    *(Scheme(f"onnx_int{bits}", "uint", bits, 32) for bits in (2, 4, 8)),
    # Arrays of any codes, as torch and `quantized_tensor` have them.
    Scheme("per_tensor", "int", 8, "tensor"),
    Scheme("per_channel", "int", 8, "row"),
    Scheme("per_block", "int", 8, 32),
    *(
        Scheme(
            kind["name"], "ggml", 8, kind["block"], recipe="ggml" if kind["has_encoder"] else None
        )
        for kind in _core.ggml_types()
    ),
]

# By name. A row that shows another's name has a key of its own. Pickles hold the keys.
SCHEMES = {row.name: row for row in _ROWS}
SCHEMES["nvfp4_modelopt"] = SCHEMES["nvfp4"]._replace(global_scale="multiplies", recipe=None)

# compressed-tensors has each kind of code with each of its strategies.
_FAMILIES = {"fp8": (E4M3, 8)} | {f"int{bits}": ("int", bits) for bits in range(1, 9)}
_STRATEGIES: dict[str, Group] = {
    "": "tensor",
    "_channel": "row",
    "_group": 128,
    "_tensor_group": 128,
    "_block": (128, 128),
}
for _family, (_codes, _bits) in _FAMILIES.items():
    for _strategy, _block in _STRATEGIES.items():
        SCHEMES.setdefault(_family + _strategy, Scheme(_family + _strategy, _codes, _bits, _block))

RECIPES = {key: row for key, row in SCHEMES.items() if row.recipe}


def find_scheme(key: str) -> Scheme:
    """The row for a key that was put together from a file's settings. Raises ValueError."""
    if key not in SCHEMES:
        raise ValueError(f"the scheme {key!r:.80} is not supported")
    return SCHEMES[key]


def key_of(scheme: Scheme) -> str:
    return next(key for key, row in SCHEMES.items() if row == scheme)
