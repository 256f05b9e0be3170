"""bitsandbytes: NF4 and FP4, which carry their settings in a tensor of JSON, and int8."""

from typing import Any

from ..._quant.schemes import SCHEMES
from ..json_files import field, is_counts, parse_object
from ..scales import UndecodedError
from .model import WIDE_FLOATS, Model, decoding
from .settings import check_keys

_STATE = ".quant_state.bitsandbytes__"
_MAX_STATE_BYTES = 1 << 16
# A weight's own tensors say all that its values depend on.
_KEYS = """load_in_4bit load_in_8bit _load_in_4bit _load_in_8bit llm_int8_threshold
    llm_int8_skip_modules llm_int8_enable_fp32_cpu_offload llm_int8_has_fp16_weight
    bnb_4bit_compute_dtype bnb_4bit_quant_storage bnb_4bit_quant_type bnb_4bit_use_double_quant"""
_STATE_KEYS = """quant_type blocksize dtype shape nested_blocksize nested_dtype nested_offset"""


def describes_itself(model: Model) -> bool:
    """Whether there are weights that need no config.json."""
    return any(_STATE in name for name in model.stored)


def _define_4bit(model: Model, name: str, quant_type: str) -> None:
    if quant_type not in ("nf4", "fp4"):
        raise ValueError(f"the bitsandbytes type {quant_type!r:.80} is not supported")
    stored_state = model.claim(f"{name}{_STATE}{quant_type}", "uint8")
    if stored_state.nbytes > _MAX_STATE_BYTES:
        raise ValueError(f"its quant_state has {stored_state.nbytes:,} bytes, far too many")
    state = parse_object(stored_state.read().tobytes(), "its quant_state")
    check_keys(state, _STATE_KEYS)
    if not is_counts(state.get("shape")):
        raise ValueError("its quant_state has no valid shape")
    nested = None
    if "nested_blocksize" in state:
        nested = (
            model.claim(f"{name}.nested_absmax", "float32"),
            model.claim(f"{name}.nested_quant_map", "float32"),
            field(state, "nested_blocksize", int),
            field(state, "nested_offset", float),
        )
    model.define(
        name,
        name,
        "bnb4",
        model.claim(f"{name}.absmax", *(["uint8"] if nested else WIDE_FLOATS)),
        scheme=SCHEMES["nf4" if quant_type == "nf4" else "bnb_fp4"],
        shape=tuple(state["shape"]),
        block=field(state, "blocksize", int),
        table=model.claim(f"{name}.quant_map", "float32"),
        nested=nested,
    )


def _define_int8(model: Model, prefix: str) -> None:
    name = f"{prefix}weight"
    model.claim(name, "int8")
    order = model.claim_if_stored(f"{name}_format")
    if order and order.read().item() != 0:
        raise ValueError("its weight_format is a GPU's tiled order, and only rows are supported")
    model.define(
        name, name, "plain", model.claim(f"{prefix}SCB", *WIDE_FLOATS), scheme=SCHEMES["bnb_int8"]
    )


def gather(model: Model, settings: dict[str, Any]) -> None:
    check_keys(settings, _KEYS)
    for stored in model.stored:
        name, is_state, quant_type = stored.partition(_STATE)
        if is_state:
            with decoding(name):
                _define_4bit(model, name, quant_type)
    for prefix in model.prefixes("SCB"):
        with decoding(f"{prefix}weight"):
            _define_int8(model, prefix)

    # Packed codes are one column, and may be labelled as floats, so their dtype does not tell.
    storage = settings.get("bnb_4bit_quant_storage")
    for module in model.prefixes(".weight"):
        entry = model.stored[name := f"{module}.weight"]
        if name not in model.claimed and entry.kind == storage and entry.shape[1:] == (1,):
            raise UndecodedError(name, "it holds packed codes, and its quant_state is missing")
