"""gpt-oss's MXFP4 experts: X_blocks and X_scales hold the transpose of the parameter X."""

from typing import Any

from ..._quant.schemes import SCHEMES
from .model import E8M0, Model, decoding
from .settings import check_keys


def gather(model: Model, settings: dict[str, Any]) -> None:
    check_keys(settings, "")
    for name in model.prefixes("_blocks"):
        with decoding(name):
            model.claim(f"{name}_blocks", "uint8")
            scale = model.claim(f"{name}_scales", *E8M0)
            model.define(
                name, f"{name}_blocks", "gpt_oss", scale, scheme=SCHEMES["mxfp4"], block=32
            )
