"""Fuzzes the readers of checkpoints with atheris. The arguments are libFuzzer's.

An input is a list of edits to a good file, so that it gets past the magic numbers.
"""

import contextlib
import io
import struct
import sys
import tempfile
import warnings
from pathlib import Path

import atheris
import ml_dtypes
import numpy as np
from support.checkpoint_files import gguf_bytes, gguf_string, safetensors_bytes, write_model

with atheris.instrument_imports(include=["pyscalar"]):
    import pyscalar as ps
    from pyscalar._files import loading  # noqa: F401


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


X = np.ones((2, 3), np.float32)
KEYS = [
    ("general.alignment", 4, struct.pack("<I", 32)),
    ("tokens", 9, struct.pack("<IQ", 8, 2) + gguf_string("a") + gguf_string("bc")),
    ("lists", 9, struct.pack("<IQIQ", 9, 1, 0, 2) + b"\1\2"),
]
FILES = [
    safetensors_bytes({"a": X, "b": X.astype(ml_dtypes.bfloat16)}, {"k": "v"}),
    gguf_bytes(KEYS, [("a", [3, 2], 0, 0), ("b", [256], 12, 32)], bytes(512)),
    saved(np.save, X),
    saved(np.savez, a=X),
    saved(np.savez_compressed, a=X),
]

E4M3, GROUPS = "float8_e4m3fn", {"bits": 4, "group_size": 16}
INT4 = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 16, "symmetric": False}
MODELS = [
    (
        {"quant_method": "fp8", "weight_block_size": [2, 16]},
        {"weight": (E4M3, 3, 32), "weight_scale_inv": ("f4", 2, 2)},
    ),
    (
        {"quant_method": "gptq", **GROUPS, "checkpoint_format": "gptq", "dynamic": {"a": {}}},
        {
            "qweight": ("i4", 4, 8),
            "qzeros": ("i4", 2, 1),
            "scales": ("f2", 2, 8),
            "g_idx": ("i4", 32),
        },
    ),
    (
        {"quant_method": "awq", **GROUPS, "version": "gemm"},
        {"qweight": ("i4", 32, 1), "qzeros": ("i4", 2, 1), "scales": ("f2", 2, 8)},
    ),
    (
        {**GROUPS, "mode": "affine"},
        {"weight": ("u4", 3, 4), "scales": ("f2", 3, 2), "biases": ("f2", 3, 2)},
    ),
    (
        {"quant_algo": "NVFP4", "group_size": 16},
        {"weight": ("u1", 3, 16), "weight_scale": (E4M3, 3, 2), "weight_scale_2": ("f4",)},
    ),
    (
        {"quant_method": "auto-round", **GROUPS, "packing_format": "auto_round", "sym": True}
        | {"extra_config": {"a": {"bits": 4}}},
        {"qweight": ("i4", 4, 8), "qzeros": ("i4", 2, 1), "scales": ("f2", 2, 8)},
    ),
    ({"quant_method": "fbgemm_fp8"}, {"up": (E4M3, 2, 3, 4), "up_scale": ("f4", 2, 1, 4)}),
    ({}, {"weight": (E4M3, 3, 4), "scale_weight": ("f4",), "scaled_fp8": (E4M3, 0)}),
    ({}, {"weight": (E4M3, 3, 4), "scale": ("f4", 1, 1), "qscale_act": ("f4",)}),
    ({"quant_method": "mxfp4"}, {"x_blocks": ("u1", 2, 3, 1, 16), "x_scales": ("u1", 2, 3, 1)}),
    ({"load_in_8bit": True}, {"weight": ("i1", 3, 4), "SCB": ("f4", 3), "weight_format": ("u1",)}),
    (
        {"config_groups": {"g": {"targets": ["Linear"], "weights": INT4}}, "ignore": ["re:b"]},
        {"weight": ("i1", 3, 32), "weight_scale": ("f2", 3, 2), "weight_zero_point": ("i1", 3, 2)},
    ),
]
VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    3,
    8,
    32,
    2**70,
    0.5,
    "",
    "float",
    "block",
    "mxfp8",
    [],
    [1, 2],
    {},
]
DTYPES = ["u1", "i1", "i4", "u4", "i8", "f2", "f4", "bool", "c8", E4M3, "float8_e8m0fnu"]


def edited_file(source):
    data = bytearray(source.PickValueInList(FILES))
    while source.remaining_bytes():
        start, length = source.ConsumeIntInRange(0, len(data)), source.ConsumeIntInRange(1, 8)
        removed = source.PickValueInList([length, length, length, 0, len(data)])
        data[start : start + removed] = source.ConsumeBytes(length)
    return io.BytesIO(data)


def edited_settings(source, value):
    if source.ConsumeIntInRange(0, 15) == 1:
        return source.PickValueInList(VALUES)
    if isinstance(value, dict):
        return {key: edited_settings(source, item) for key, item in value.items()}
    return value


def edited_model(source, folder):
    settings, parts = source.PickValueInList(MODELS)
    arrays = {}
    for name, (dtype, *shape) in parts.items():
        edit = source.ConsumeIntInRange(0, 7)
        if edit == 1:
            dtype = source.PickValueInList(DTYPES)
        elif edit == 2:
            shape = source.ConsumeIntListInRange(source.ConsumeIntInRange(0, 4), 0, 8)
        if edit != 3:
            arrays[f"a.{name}"] = np.ones(shape, dtype)
    return write_model(folder, arrays, edited_settings(source, settings) or {})


def fuzz(data):
    source = atheris.FuzzedDataProvider(data)
    file = edited_model(source, Path(FOLDER.name)) if source.ConsumeBool() else edited_file(source)
    with contextlib.suppress(ValueError):
        loaded = ps.load(file)
        if isinstance(loaded, ps.Checkpoint):
            repr((loaded, loaded.metadata))
            for t in loaded.values():
                ps.from_literal(t).tobytes()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    FOLDER = tempfile.TemporaryDirectory()
    atheris.Setup(sys.argv, fuzz)
    atheris.Fuzz()
