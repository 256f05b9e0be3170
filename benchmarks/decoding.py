"""Decoding each quantization scheme, beside a plain cast from int8 and the scheme's owner.

libggml comes with llama.cpp. Set PYSCALAR_LIBGGML to its libggml-base if the loader cannot find it.
"""

import ctypes
import ctypes.util
import math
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
from pyscalar._quant.storage import count_blocks

SHAPE = (4096, 4096)
TARGETS = ("float32", "bfloat16", "float16")
Shape = tuple[int, int]
RNG = np.random.default_rng(0)


def _codes(dtype: str, *shape: int) -> np.ndarray:
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(bytearray(RNG.bytes(n_bytes)), dtype).reshape(shape)


def _scales(dtype: str, *shape: int) -> np.ndarray:
    return RNG.uniform(0.02, 0.06, shape).astype(dtype)


def _fp8(
    scales: str, block: int | Shape | None, shape: Shape, per_row: bool = False
) -> ps.QuantizedTensor:
    codes = (_codes("uint8", *shape) & 0xF7).view("float8_e4m3fn")  # never NaN
    if block is None:
        counts = (shape[0] if per_row else 1,)
    else:
        counts = count_blocks(shape, block if isinstance(block, tuple) else (1, block))
    return planar_tensor("plain", codes, _scales(scales, *counts), scheme=ROWS["fp8"], block=block)


def _int8(name: str, shape: Shape) -> ps.QuantizedTensor:
    codes, scale = _codes("int8", *shape), _scales("float32", shape[0])
    return planar_tensor("plain", codes, scale, scheme=ROWS[name])


def _integers(
    layout: str, bits: int, group: int, shape: Shape, reordered: bool = False
) -> ps.QuantizedTensor:
    n, k = shape
    n_groups, n_words, k_words = k // group, n * bits // 32, k * bits // 32
    name = f"int{bits}_group" if layout == "packed" else f"{layout}_int{bits}"
    options = {"scheme": ROWS[name], "block": group}
    if layout in ("packed", "mlx"):
        codes, scale = _codes("int32", n, k_words), _scales("bfloat16", n, n_groups)
        options["bias"] = -scale if layout == "mlx" else None
    else:
        codes = _codes("int32", *((k, n_words) if layout == "awq" else (k_words, n)))
        scale = _scales("float16", n_groups, n)
        options["zero_point"] = _codes("int32", n_groups, n_words)
    if reordered:
        options["groups"] = RNG.permutation(k).astype(np.int32) // group
    return planar_tensor("packed" if layout == "mlx" else layout, codes, scale, **options)


def _fp4(layout: str, name: str, shape: Shape) -> ps.QuantizedTensor:
    block = ROWS[name].block
    n, k = shape[::-1] if layout == "gpt_oss" else shape
    codes = _codes("uint8", n, k // 2)
    scale = _scales("float8_e8m0fnu" if block == 32 else "float8_e4m3fn", n, k // block)
    if layout == "gpt_oss":
        codes, scale = codes.reshape(1, n, -1, 16), scale[None]
    overall = None if block == 32 else np.float32([77])
    return planar_tensor(layout, codes, scale, scheme=ROWS[name], block=block, global_scale=overall)


def _nf4(double: bool, shape: Shape) -> ps.QuantizedTensor:
    n_blocks = math.prod(shape) // 64
    scale = _codes("uint8", n_blocks) if double else _scales("float32", n_blocks)
    nested = (_scales("float32", -(-n_blocks // 256)), _scales("float32", 256), 256, 0.1)
    options = {"table": _scales("float32", 16), "nested": nested if double else None}
    codes = _codes("uint8", n_blocks * 32)
    return planar_tensor("bnb4", codes, scale, scheme=ROWS["nf4"], shape=shape, block=64, **options)


def _ggml(name: str, shape: Shape) -> ps.QuantizedTensor:
    """Random blocks, from among those whose values are of a weight's size."""
    kind = GGML_TYPES[name]
    blocks = _codes("uint8", 4096, kind.block_bytes)
    largest = abs(ggml_tensor(name, blocks, (4096, kind.block)).dequantize().numpy()).max(-1)
    blocks = blocks[(largest > 0.01) & (largest < 100)]
    picks = RNG.integers(0, len(blocks), math.prod(shape) // kind.block)
    return ggml_tensor(name, blocks[picks], shape)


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
SCHEMES: dict[str, tuple[Callable[[Shape], ps.QuantizedTensor], Owner | None]] = {
    "FP8 per tensor": (partial(_fp8, "float32", None), _by_compressed_tensors),
    "FP8 per channel": (partial(_fp8, "bfloat16", None, per_row=True), _by_compressed_tensors),
    "FP8 per block": (partial(_fp8, "float32", (128, 128)), _by_transformers),
    "MXFP8": (partial(_fp8, "float8_e8m0fnu", 32), _by_compressed_tensors),
    "MXFP4": (partial(_fp4, "fp4", "mxfp4"), _by_compressed_tensors),
    "NVFP4, compressed-tensors": (partial(_fp4, "fp4", "nvfp4"), _by_compressed_tensors),
    "NVFP4, ModelOpt": (partial(_fp4, "fp4", "nvfp4_modelopt"), None),
    "MXFP4, gpt-oss": (partial(_fp4, "gpt_oss", "mxfp4"), _by_transformers),
    "int8 per channel": (
        partial(_int8, "int8_channel"),
        _by_compressed_tensors,
    ),
    "int4 in groups": (partial(_integers, "packed", 4, 128), _by_compressed_tensors),
    "int4, reordered groups": (partial(_integers, "packed", 4, 128, reordered=True), None),
    **{f"GPTQ {b} bits": (partial(_integers, "gptq", b, 128), None) for b in (2, 3, 4, 8)},
    "GPTQ 4 bits, reordered groups": (partial(_integers, "gptq", 4, 128, reordered=True), None),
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


def draw_shapes(seed: int) -> list[Shape]:
    """A square weight, a wide one, a small one and one of short rows, all of whole blocks."""
    rng = np.random.default_rng(seed)
    limits = [[(8, 16), (40, 112)], [(2, 6), (2, 6)], [(100, 300), (1, 2)]]
    return [SHAPE, *(tuple(256 * int(rng.integers(*n)) for n in pair) for pair in limits)]


def _in_casts(t: ps.QuantizedTensor, plain: np.ndarray, dtype: str) -> float:
    calls = {"it": partial(t.dequantize, dtype), "int8": partial(ps.from_literal, plain, dtype)}
    times = interleaved(calls, 5, batch_seconds=0.004, settle=False)
    return times["it"] / times["int8"]


def beside_int8(names: list[str], shapes: list[Shape]) -> Iterator[list[object]]:
    plains, all_ratios = [_codes("int8", *shape) for shape in shapes], []

    def cells(by_shape: np.ndarray) -> list[str]:
        return [", ".join(f"{ratio:.1f}" for ratio in ratios) for ratios in by_shape]

    for name in names:
        pairs = ((SCHEMES[name][0](plain.shape), plain) for plain in plains)
        all_ratios.append([[_in_casts(*pair, dtype) for dtype in TARGETS] for pair in pairs])
        yield [name, *cells(all_ratios[-1])]
    yield ["geometric mean", *cells(np.apply_along_axis(geometric_mean, 0, all_ratios))]


def beside_owners(names: list[str]) -> Iterator[list[object]]:
    gains = []
    for name in names:
        make, owner = SCHEMES[name]
        if owner is None:
            continue
        t = make(SHAPE)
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
        t = SCHEMES[name][0](SHAPE)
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


def decoding(seed: int) -> None:
    names, shapes = list(SCHEMES), draw_shapes(seed)
    title = f"Decoding to {', '.join(TARGETS)}, in casts from int8"
    print_table(title, ["scheme", *(f"{n} x {k}" for n, k in shapes)], beside_int8(names, shapes))
    header = ["scheme", "pyscalar", "owner", "faster by"]
    print_table("To float32, beside the owners' Python decoders", header, beside_owners(names))
    if path := os.environ.get("PYSCALAR_LIBGGML") or ctypes.util.find_library("ggml-base"):
        header = ["type", "pyscalar", "libggml", "faster by"]
        print_table("To float32 on one thread, beside libggml", header, beside_libggml(names, path))
