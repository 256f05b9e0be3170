"""Checkpoint files put together byte by byte, as their specifications say, good or bad."""

import json
import struct

import numpy as np

CODES = {
    **{"bool": "BOOL", "complex64": "C64", "bfloat16": "BF16"},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{"float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2", "float8_e8m0fnu": "F8_E8M0"},
    **{"float8_e4m3fnuz": "F8_E4M3FNUZ", "float8_e5m2fnuz": "F8_E5M2FNUZ"},
}
# The recipes that a model folder can hold.
STORED_SCHEMES = [
    "fp8",
    "fp8_channel",
    "fp8_block",
    "int8_channel",
    "int4_group",
    "nvfp4",
    "mxfp4",
    "mxfp8",
]


def with_header(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def safetensors_bytes(arrays, metadata=None):
    """Nothing is padded, so the data may be unaligned."""
    header, data = {"__metadata__": metadata} if metadata else {}, b""
    for name, array in arrays.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {
            "dtype": CODES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": offsets,
        }
        data += array.tobytes()
    return with_header(header, data)


def write_model(folder, arrays, quantization=None, **config):
    folder.mkdir(exist_ok=True)
    (folder / "model.safetensors").write_bytes(safetensors_bytes(arrays))
    if quantization is not None:
        config["quantization_config"] = quantization
    if config:
        (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_shards(folder, *shards):
    folder.mkdir(exist_ok=True)
    weight_map = {}
    for number, arrays in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        (folder / name).write_bytes(safetensors_bytes(arrays, {"format": "pt"}))
        weight_map.update(dict.fromkeys(arrays, name))
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    return index


def gguf_string(text):
    data = text if isinstance(text, bytes) else text.encode()
    return struct.pack("<Q", len(data)) + data


def gguf_bytes(keys=(), tensors=(), data=b"", version=3, counts=None):
    """A key is (name, type, bytes), and a tensor (name, ggml's dimensions, type, offset)."""
    header = b"GGUF" + struct.pack("<IQQ", version, *(counts or (len(tensors), len(keys))))
    for name, value_type, value in keys:
        header += gguf_string(name) + struct.pack("<I", value_type) + value
    for name, dims, type_id, offset in tensors:
        header += gguf_string(name) + struct.pack(
            f"<I{len(dims)}QIQ", len(dims), *dims, type_id, offset
        )
    return header + bytes(-len(header) % 32) + data


def pack_rows(codes, bits, word=np.int32):
    """Each row as a little-endian stream of bits, padded to whole words."""
    stream = (codes[..., None].astype(np.int64) >> np.arange(bits) & 1).astype(np.uint8)
    stream = stream.reshape(*codes.shape[:-1], -1)
    padding = [(0, 0)] * (codes.ndim - 1) + [(0, -stream.shape[-1] % (8 * word().itemsize))]
    return np.packbits(np.pad(stream, padding), -1, "little").view(word)


def spread(scales, block, shape):
    """One float32 for each element, from one for each tile of the last axes."""
    values = scales.astype(np.float32)
    for axis, side in enumerate(block, -len(block)):
        values = values.repeat(side, axis)
    return values[tuple(map(slice, shape))]


def from_torch(x):
    """A torch tensor as a NumPy array, with the types of ml_dtypes."""
    import torch

    raw = x.detach().contiguous().reshape(-1).view(torch.uint8).numpy()
    return raw.view(str(x.dtype).removeprefix("torch.")).reshape(x.shape)
