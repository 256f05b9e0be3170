"""Intel's AutoRound, which packs integers as GPTQ or AWQ does."""

from typing import Any

from ..json_files import field
from . import awq, gptq
from .model import Model, decoding
from .settings import check_keys

_LAYOUTS = {
    "auto_round": "gptq_v2",
    "auto_round:gptqmodel": "gptq_v2",
    "auto_round:auto_gptq": "gptq",
    "auto_round:auto_awq": "awq",
}
_KEYS = "bits group_size sym packing_format extra_config"


def gather(model: Model, settings: dict[str, Any]) -> None:
    check_keys(settings, _KEYS)
    if (packing := field(settings, "packing_format", str)) not in _LAYOUTS:
        raise ValueError(f"the AutoRound packing_format {packing!r:.80} is not supported")
    # By a layer's name, or by a pattern. Those of 16 bits name layers that are left plain.
    extra = field(settings, "extra_config", dict, {})
    extra = {
        key: own for key in extra if field(own := field(extra, key, dict), "bits", int, 0) < 16
    }
    modules = dict.fromkeys(model.prefixes(".qweight"))
    patterns = [key for key in extra if key not in modules]
    used: list[str | None] = []
    for module in modules:
        found = (key for key in patterns if model.patterns.matches(f".*?(?:{key})", module))
        used.append(key := module if module in extra else next(found, None))
        with decoding(f"{module}.weight"):
            check_keys(own := {**settings, **extra.get(key or "", {})}, _KEYS)
            if _LAYOUTS[packing] == "awq":
                awq.define(model, module, own)
            else:
                gptq.define(model, module, _LAYOUTS[packing], own)
    model.require_used(extra, used)
