"""What to tell a user whose tensor does not fit a format."""

from ... import _core
from .pending import Pending


def cannot_hold(name: str, dtype: _core.dtype, where: str) -> ValueError:
    base = {"f": "float32", "c": "complex64"}.get(dtype.kind, "int8")
    wider = _core.result_type(dtype, base, rules="numpy")
    hint = "complex64" if wider is dtype else wider
    return ValueError(
        f"{where} cannot hold {name!r} as {dtype}; "
        f"convert it first, with from_literal or --dtype {hint}"
    )


def refuse_quantized(name: str, tensor: Pending, where: str) -> None:
    if tensor.scheme is not None:
        raise ValueError(
            f"{where} cannot hold {name!r}, which is quantized as {tensor.scheme}; dequantize it, "
            "or save to a model folder, whose config.json can describe a quantization"
        )
