"""GPTQ, as AutoGPTQ and GPTQModel store it."""

from typing import Any

from ..._quant.schemes import SCHEMES
from ..json_files import field
from .model import WIDE_FLOATS, Model, decoding


def settings_for(model: Model, module: str, settings: dict[str, Any]) -> dict[str, Any]:
    """GPTQModel's `dynamic` maps patterns to overrides, and the first match wins."""
    dynamic = field(settings, "dynamic", dict, {})
    for pattern in dynamic:
        if not pattern.startswith("-:") and model.patterns.matches(
            pattern.removeprefix("+:"), module
        ):
            return {**settings, **field(dynamic, pattern, dict, {})}
    return settings


def _layout(settings: dict[str, Any]) -> str:
    layout = field(settings, "checkpoint_format", str, field(settings, "format", str, "gptq"))
    if settings.get("is_marlin_format"):
        layout = "marlin"
    if layout.lower() not in ("gptq", "gptq_v2"):
        raise ValueError(f"the GPTQ format {layout!r:.80} is not supported")
    return layout.lower()


def _define(model: Model, module: str, layout: str, settings: dict[str, Any]) -> None:
    bits = field(settings, "bits", int)
    if bits not in (2, 3, 4, 8):
        raise ValueError(f"GPTQ with {bits} bits is not supported, only with 2, 3, 4 and 8")
    codes = model.claim(f"{module}.qweight", "int32")
    group_size = field(settings, "group_size", int, -1)
    if group_size == -1 and codes.shape:
        group_size = codes.shape[0] * 32 // bits
    claim_groups = model.claim if settings.get("desc_act") else model.claim_if_stored
    model.define(
        f"{module}.weight",
        f"{module}.qweight",
        layout,
        model.claim(f"{module}.scales", *WIDE_FLOATS),
        scheme=SCHEMES[f"gptq_int{bits}"],
        block=group_size,
        zero_point=model.claim(f"{module}.qzeros", "int32"),
        groups=claim_groups(f"{module}.g_idx", "int32", "int64"),
    )


def gather(model: Model, settings: dict[str, Any]) -> None:
    layout = _layout(settings)
    for module in model.prefixes(".qweight"):
        with decoding(f"{module}.weight"):
            _define(model, module, layout, settings_for(model, module, settings))
