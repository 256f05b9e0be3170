"""Decoding each quantization scheme, beside a plain cast from int8 and the scheme's owner.

libggml comes with llama.cpp. Set PYSCALAR_LIBGGML to its libggml-base if the loader cannot find it.
"""

import ctypes
import ctypes.util
import os
from collections.abc import Callable, Iterator
from functools import partial

import ml_dtypes  # noqa: F401  It gives NumPy the dtypes.
import numpy as np
from timing import Call, duration, geometric_mean, interleaved, print_table

import pyscalar as ps
from pyscalar._quant.ggml import GGML_TYPES, ggml_tensor
from pyscalar._quant.layouts import planar_tensor
from pyscalar._quant.schemes import SCHEMES as ROWS

SIDE = 4096
SHAPE = (SIDE, SIDE)
TARGETS = ("float32", "bfloat16")
RNG = np.random.default_rng(0)


def _codes(dtype: str, *shape: int) -> np.ndarray:
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(bytearray(RNG.bytes(n_bytes)), dtype).reshape(shape)


def _scales(dtype: str, *shape: int) -> np.ndarray:
    return RNG.uniform(0.02, 0.06, shape).astype(dtype)


def _fp8(**options: object) -> ps.QuantizedTensor:
    codes = (_codes("uint8", *SHAPE) & 0xF7).view("float8_e4m3fn")  # never NaN
    return planar_tensor("plain", codes, scheme=ROWS["fp8"], **options)


def _int8(name: str) -> ps.QuantizedTensor:
    codes, scale = _codes("int8", *SHAPE), _scales("float32", SIDE)
    return planar_tensor("plain", codes, scale, scheme=ROWS[name])


def _integers(layout: str, bits: int, group: int, reordered: bool = False) -> ps.QuantizedTensor:
    n_groups, n_words = SIDE // group, SIDE * bits // 32
    name = f"int{bits}_group" if layout == "packed" else f"{layout}_int{bits}"
    options = {"scheme": ROWS[name], "block": group}
    if layout in ("packed", "mlx"):
        codes, scale = _codes("int32", SIDE, n_words), _scales("bfloat16", SIDE, n_groups)
        options["bias"] = -scale if layout == "mlx" else None
    else:
        codes = _codes("int32", *((SIDE, n_words) if layout == "awq" else (n_words, SIDE)))
        scale = _scales("float16", n_groups, SIDE)
        options["zero_point"] = _codes("int32", n_groups, n_words)
    if reordered:
        options["groups"] = RNG.permutation(SIDE).astype(np.int32) // group
    return planar_tensor("packed" if layout == "mlx" else layout, codes, scale, **options)


def _fp4(layout: str, name: str) -> ps.QuantizedTensor:
    block = ROWS[name].block
    codes = _codes("uint8", SIDE, SIDE // 2)
    scale = _scales("float8_e8m0fnu" if block == 32 else "float8_e4m3fn", SIDE, SIDE // block)
    if layout == "gpt_oss":
        codes, scale = codes.reshape(1, SIDE, -1, 16), scale[None]
    overall = None if block == 32 else np.float32([77])
    return planar_tensor(layout, codes, scale, scheme=ROWS[name], block=block, global_scale=overall)


def _nf4(double: bool) -> ps.QuantizedTensor:
    n_blocks = SIDE * SIDE // 64
    scale = _codes("uint8", n_blocks) if double else _scales("float32", n_blocks)
    nested = (_scales("float32", n_blocks // 256), _scales("float32", 256), 256, 0.1)
    options = {"table": _scales("float32", 16), "nested": nested if double else None}
    codes = _codes("uint8", SIDE * SIDE // 2)
    return planar_tensor("bnb4", codes, scale, scheme=ROWS["nf4"], shape=SHAPE, block=64, **options)


def _ggml(name: str) -> ps.QuantizedTensor:
    """Random blocks, from among those whose values are of a weight's size."""
    kind = GGML_TYPES[name]
    blocks = _codes("uint8", 4096, kind.block_bytes)
    largest = abs(ggml_tensor(name, blocks, (4096, kind.block)).dequantize().numpy()).max(-1)
    blocks = blocks[(largest > 0.01) & (largest < 100)]
    return ggml_tensor(name, blocks[RNG.integers(0, len(blocks), SIDE * SIDE // kind.block)], SHAPE)


def _by_compressed_tensors(t: ps.QuantizedTensor) -> Call:
    import torch
    from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
    from compressed_tensors.compressors.pack_quantized.helpers import unpack_from_int32
    from compressed_tensors.quantization import QuantizationArgs, dequantize

    codes, scale = t._storage.parts["codes"].torch(), ps.from_literal(t.scale, "float32").torch()
    overall = None if t.global_scale is None else t.global_scale.torch()
    if t.block is None:
        strategy = {"strategy": "tensor" if t.axis is None else "channel"}
        scale = scale.reshape(-1, 1)
    else:
        strategy = {
            "strategy": "group" if overall is None else "tensor_group",
            "group_size": t.block,
        }
    kind = "float" if t.dtype.kind == "f" else "int"
    arguments = QuantizationArgs(num_bits=t.dtype.bits, type=kind, **strategy)

    def decode() -> object:
        unpacked = codes
        if t.dtype == "float4_e2m1fn":
            unpacked = unpack_fp4_from_uint8(codes, *SHAPE, torch.float32)
        elif codes.dtype == torch.int32:
            unpacked = unpack_from_int32(codes, t.dtype.bits, torch.Size(SHAPE))
        return dequantize(unpacked, scale, None, arguments, torch.float32, overall)

    return decode


def _by_transformers(t: ps.QuantizedTensor) -> Call:
    import torch
    from transformers.integrations import finegrained_fp8, mxfp4

    codes, scale = (t._storage.parts[name].torch() for name in ("codes", "scale"))
    if t.dtype == "float4_e2m1fn":
        decode = mxfp4.convert_moe_packed_tensors
        return partial(decode, codes, scale.view(torch.uint8), dtype=torch.float32)
    return partial(finegrained_fp8.Fp8Dequantize(None)._dequantize_one, codes, scale, torch.float32)


def _by_gguf(t: ps.QuantizedTensor) -> Call:
    import gguf

    return partial(gguf.dequantize, t.data.numpy(), gguf.GGMLQuantizationType[t.scheme])


Owner = Callable[[ps.QuantizedTensor], Call]

# How to make each scheme, and its owner's decoder where that is Python and runs on a CPU.
SCHEMES: dict[str, tuple[Callable[[], ps.QuantizedTensor], Owner | None]] = {
    "FP8 per tensor": (lambda: _fp8(scale=_scales("float32", 1)), _by_compressed_tensors),
    "FP8 per channel": (lambda: _fp8(scale=_scales("bfloat16", SIDE)), _by_compressed_tensors),
    "FP8 per block": (
        lambda: _fp8(scale=_scales("float32", 32, 32), block=(128, 128)),
        _by_transformers,
    ),
    "MXFP8": (
        lambda: _fp8(scale=_scales("float8_e8m0fnu", SIDE, SIDE // 32), block=32),
        _by_compressed_tensors,
    ),
    "MXFP4": (partial(_fp4, "fp4", "mxfp4"), _by_compressed_tensors),
    "NVFP4, compressed-tensors": (partial(_fp4, "fp4", "nvfp4"), _by_compressed_tensors),
    "NVFP4, ModelOpt": (partial(_fp4, "fp4", "nvfp4_modelopt"), None),
    "MXFP4, gpt-oss": (partial(_fp4, "gpt_oss", "mxfp4"), _by_transformers),
    "int8 per channel": (
        partial(_int8, "int8_channel"),
        _by_compressed_tensors,
    ),
    "int4 in groups": (partial(_integers, "packed", 4, 128), _by_compressed_tensors),
    "int4, reordered groups": (partial(_integers, "packed", 4, 128, True), None),
    **{f"GPTQ {b} bits": (partial(_integers, "gptq", b, 128), None) for b in (2, 3, 4, 8)},
    "GPTQ 4 bits, reordered groups": (partial(_integers, "gptq", 4, 128, True), None),
    "AWQ": (partial(_integers, "awq", 4, 128), None),
    "bitsandbytes 4 bits": (partial(_nf4, False), None),
    "bitsandbytes 4 bits, double": (partial(_nf4, True), None),
    "bitsandbytes int8": (
        partial(_int8, "bnb_int8"),
        None,
    ),
    **{f"MLX {b} bits": (partial(_integers, "mlx", b, 64), None) for b in (3, 4, 6, 8)},
    **{
        f"ggml {name}": (partial(_ggml, name), None if name in ("Q1_0", "Q2_0") else _by_gguf)
        for name in GGML_TYPES
        if name not in ("Q8_1", "Q8_K")  # which are for activations, and have no other decoder
    },
}


def beside_int8(names: list[str]) -> Iterator[list[object]]:
    plain = _codes("int8", *SHAPE)
    for name in names:
        t, row = SCHEMES[name][0](), [name]
        for dtype in TARGETS:
            calls = {
                "it": partial(t.dequantize, dtype),
                "int8": partial(ps.from_literal, plain, dtype),
            }
            times = interleaved(calls, 5, batch_seconds=0.004, settle=False)
            row += [duration(times["it"]), f"{times['it'] / times['int8']:.2f}x"]
        yield row


def beside_owners(names: list[str]) -> Iterator[list[object]]:
    gains = []
    for name in names:
        make, owner = SCHEMES[name]
        if owner is None:
            continue
        t = make()
        theirs = owner(t)
        np.testing.assert_array_equal(t.dequantize(), theirs())
        times = interleaved({"ours": t.dequantize, "theirs": theirs}, 3)
        gains.append(times["theirs"] / times["ours"])
        yield [name, *map(duration, times.values()), f"{gains[-1]:.0f}x"]
    yield ["geometric mean", "", "", f"{geometric_mean(gains):.0f}x"]


def beside_libggml(names: list[str], path: str) -> Iterator[list[object]]:
    """Both write to the same memory, which has been touched."""
    library, out = ctypes.CDLL(path), np.ones(SHAPE, np.float32)
    threads = ps.get_num_threads()
    ps.set_num_threads(1)
    for name in (name for name in names if name.startswith("ggml")):
        t = SCHEMES[name][0]()
        # ggml's table of types lists this function as the type's to_float.
        symbol = f"dequantize_row_{t.scheme.lower().replace('_k', '_K')}"
        if not hasattr(library, symbol):  # an older release lacks the newest types
            continue
        to_float = library[symbol]
        to_float.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64
        theirs = partial(to_float, t.data.numpy().ctypes.data, out.ctypes.data, out.size)
        theirs()
        assert np.array_equal(t.dequantize(), out)
        calls = {"ours": partial(ps.from_literal, t, out=out), "theirs": theirs}
        times = interleaved(calls, 5, batch_seconds=0.004, settle=False)
        yield [t.scheme, *map(duration, times.values()), f"{times['theirs'] / times['ours']:.2f}x"]
    ps.set_num_threads(threads)


def decoding() -> None:
    names = list(SCHEMES)
    header = ["scheme", *(text for dtype in TARGETS for text in (f"to {dtype}", "of int8's time"))]
    print_table(f"Decoding {SIDE}², beside a cast from int8", header, beside_int8(names))
    header = ["scheme", "pyscalar", "owner", "faster by"]
    print_table("To float32, beside the owners' Python decoders", header, beside_owners(names))
    if path := os.environ.get("PYSCALAR_LIBGGML") or ctypes.util.find_library("ggml-base"):
        header = ["type", "pyscalar", "libggml", "faster by"]
        print_table("To float32 on one thread, beside libggml", header, beside_libggml(names, path))
