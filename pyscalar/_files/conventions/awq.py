"""AWQ, as AutoAWQ stores it for its GEMM kernels."""

from typing import Any

from ..._quant.schemes import SCHEMES
from ..json_files import field
from . import gptq
from .model import WIDE_FLOATS, Model
from .settings import check_keys


def _check(settings: dict[str, Any]) -> None:
    check_keys(settings, f"{gptq.KEYS} w_bit q_group_size zero_point")
    for key in ("version", "format", "checkpoint_format"):
        if (version := field(settings, key, str, "gemm")).lower() != "gemm":
            raise ValueError(f"the AWQ version {version!r:.80} is not supported, only 'gemm'")
    if settings.get("backend") == "llm-awq":
        raise ValueError("the AWQ backend 'llm-awq' is not supported")


def define(model: Model, module: str, settings: dict[str, Any]) -> None:
    # AutoAWQ's own quant_config.json has the second names.
    bits = field(settings, "bits", int, field(settings, "w_bit", int, 4))
    group_size = field(settings, "group_size", int, field(settings, "q_group_size", int, 128))
    if bits != 4:
        raise ValueError(f"AWQ with {bits} bits is not supported, only with 4")
    codes = model.claim(f"{module}.qweight", "int32")
    model.define(
        f"{module}.weight",
        f"{module}.qweight",
        "awq",
        model.claim(f"{module}.scales", *WIDE_FLOATS),
        scheme=SCHEMES["awq_int4"],
        block=codes.shape[0] if group_size == -1 and codes.shape else group_size,
        zero_point=model.claim(f"{module}.qzeros", "int32"),
    )


def gather(model: Model, settings: dict[str, Any]) -> None:
    def check_and_define(module: str, own: dict[str, Any]) -> None:
        _check(own)
        define(model, module, own)

    _check(settings)
    gptq.each_layer(model, model.prefixes(".qweight"), settings, check_and_define)
    # These divide an activation's output, and the next layer's weights were multiplied to match.
    model.transforms += [
        n for n in model.stored if n.endswith(".scales") and n not in model.claimed
    ]
