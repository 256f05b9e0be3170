"""GPTQ, as AutoGPTQ and GPTQModel store it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._quant.schemes import SCHEMES
from ..checkpoint import Entry
from ..json_files import field
from .model import WIDE_FLOATS, Model, decoding
from .settings import check_keys

KEYS = "bits group_size sym desc_act dynamic format checkpoint_format pack_dtype"


def each_layer(
    model: Model, modules: list[str], settings: dict[str, Any], define: Callable[..., None]
) -> None:
    """Calls `define` with each module and its settings.

    GPTQModel's `dynamic` maps patterns to overrides, or after "-:" to none. The first match wins.
    """
    dynamic = field(settings, "dynamic", dict, {})
    used: list[str | None] = []
    for module in modules:
        with decoding(f"{module}.weight"):
            found = (key for key in dynamic if _matches(model, key, module))
            used.append(key := next(found, None))
            if key and key.startswith("-:"):
                raise ValueError(f"it is quantized, but the pattern {key!r:.80} excludes it")
            define(module, {**settings, **field(dynamic, key or "", dict, {})})
    # A pattern may also lose to an earlier one.
    unmatched = (key for key in dynamic if not any(_matches(model, key, m) for m in modules))
    model.require_used([key for key in unmatched if not key.startswith("-:")], used)


def _matches(model: Model, key: str, module: str) -> bool:
    return model.patterns.matches(key.removeprefix("+:").removeprefix("-:"), module)


def _layout(settings: dict[str, Any]) -> str:
    layout = field(settings, "checkpoint_format", str, field(settings, "format", str, "gptq"))
    if settings.get("is_marlin_format"):
        layout = "marlin"
    if layout.lower() not in ("gptq", "gptq_v2"):
        raise ValueError(f"the GPTQ format {layout!r:.80} is not supported")
    return layout.lower()


def _symmetric_layout(zeros: Entry, bits: int) -> str:
    """Engines take a symmetric weight's zero point to be the middle, whatever the format's label.

    The first version stores it less one. A few rows show which this is.
    """
    if len(zeros.shape) != 2 or not zeros.size:
        return "gptq"  # whose shapes are checked later
    words = zeros.read().numpy()[: max(1, 4096 // zeros.shape[1])]
    stream = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
    fields = stream[:, : stream.shape[1] // bits * bits].reshape(-1, bits) @ (1 << np.arange(bits))
    for layout, stored in (("gptq", 2 ** (bits - 1) - 1), ("gptq_v2", 2 ** (bits - 1))):
        if (fields == stored).all():
            return layout
    raise ValueError("the setting 'sym' is true, but its zero points are not all the middle code")


def define(model: Model, module: str, layout: str, settings: dict[str, Any]) -> None:
    bits = field(settings, "bits", int)
    if bits not in (2, 3, 4, 8):
        raise ValueError(f"GPTQ with {bits} bits is not supported, only with 2, 3, 4 and 8")
    codes = model.claim(f"{module}.qweight", "int32")
    group_size = field(settings, "group_size", int, -1)
    if group_size == -1 and codes.shape:
        group_size = codes.shape[0] * 32 // bits
    zeros = model.claim(f"{module}.qzeros", "int32")
    claim_groups = model.claim if settings.get("desc_act") else model.claim_if_stored
    model.define(
        f"{module}.weight",
        f"{module}.qweight",
        _symmetric_layout(zeros, bits) if field(settings, "sym", bool, False) else layout,
        model.claim(f"{module}.scales", *WIDE_FLOATS),
        scheme=SCHEMES[f"gptq_int{bits}"],
        block=group_size,
        zero_point=zeros,
        groups=claim_groups(f"{module}.g_idx", "int32", "int64"),
    )


def gather(model: Model, settings: dict[str, Any]) -> None:
    def layout_of(own: dict[str, Any]) -> str:
        check_keys(own, f"{KEYS} is_marlin_format")
        return _layout(own)

    layout_of(settings)
    modules = model.prefixes(".qweight")
    each_layer(model, modules, settings, lambda m, own: define(model, m, layout_of(own), own))
