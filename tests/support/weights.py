"""Random weights in each stored layout, with the float32 values that NumPy gives them."""

from unittest import mock

import numpy as np

from pyscalar._quant import encoding
from pyscalar._quant.ggml import GGML_TYPES, ggml_tensor
from pyscalar._quant.layouts import planar_tensor
from pyscalar._quant.schemes import SCHEMES

F32 = np.float32
E2M1 = np.arange(16, dtype=np.uint8).view("float4_e2m1fn").astype(F32)


def packed(fields, bits, axis=-1, word="<i4"):
    """Fields as a little-endian string of bits along an axis, padded to whole words."""
    fields = np.moveaxis(fields, axis, -1).astype(np.uint8)
    string = np.unpackbits(fields[..., None], -1, bits, "little")
    string = string.reshape(*fields.shape[:-1], fields.shape[-1] * bits)
    spare = -string.shape[-1] % (8 * np.dtype(word).itemsize)
    string = np.pad(string, [(0, 0)] * (fields.ndim - 1) + [(0, spare)])
    words = np.ascontiguousarray(np.packbits(string, -1, "little")).view(word)
    return np.moveaxis(words, -1, axis)


def as_in_a_file(x):
    """A row-major, read-only copy at an odd address."""
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def spread(entries, shape, block):
    """Each element's own entry, from one for each tile over the last axes."""
    for axis, length in enumerate(block, -len(block)):
        entries = entries.take(np.arange(shape[axis]) // length, axis)
    return entries.astype(F32)


def despite_overflow(quantize, x, *args, **options):
    """The codes and scales that `quantize` finds, even where it rightly refuses to return them."""
    try:
        return quantize(x, *args, **options)
    except OverflowError:
        with mock.patch.object(encoding, "_without_overflow", lambda encode, t: encode(t)[0]):
            q = quantize(x, *args, **options)
    values = np.asarray(x).astype(float)
    too_large = (abs(values) > np.finfo(F32).max) | ~np.isfinite(q.dequantize())
    assert (too_large & np.isfinite(values)).any()
    return q


class Weights:
    """Each method returns a QuantizedTensor of one shape and its values."""

    def __init__(self, shape, seed=0):
        self.shape, self.rng = shape, np.random.default_rng(seed)

    def fields(self, bits, shape=None):
        return self.rng.integers(0, 1 << bits, self.shape if shape is None else shape, np.uint8)

    def counts(self, *block):
        leading = len(self.shape) - len(block)
        return (*self.shape[:leading], *(-(-np.array(self.shape[leading:]) // block)).tolist())

    def scales(self, dtype, *block):
        return self.rng.uniform(-2, 2, self.counts(*block)).astype(dtype)

    def tensor(self, layout, scheme, codes, scale, **rest):
        rest = {k: as_in_a_file(v) if isinstance(v, np.ndarray) else v for k, v in rest.items()}
        return planar_tensor(
            layout, as_in_a_file(codes), as_in_a_file(scale), scheme=SCHEMES[scheme], **rest
        )

    def groups(self, group, reordered):
        in_order = np.arange(self.shape[-1], dtype=np.int32) // group
        return self.rng.permutation(in_order) if reordered else in_order

    def fp8(self, block=(16, 128)):
        codes, scale = self.fields(8).view("float8_e4m3fn"), self.scales(F32, *block)
        values = codes.astype(F32) * spread(scale, self.shape, block)
        return self.tensor("plain", "fp8_block", codes, scale, block=block), values

    def inverse_fp8(self, block=(16, 128)):
        codes, scale = self.fields(8).view("float8_e4m3fn"), self.scales(F32, *block)
        values = codes.astype(F32) / spread(scale, self.shape, block)
        return self.tensor("plain", "fp8_block_inverse", codes, scale, block=block), values

    def channels(self, dtype="int8"):
        codes, scale = self.fields(8).view(dtype), self.scales("bfloat16", self.shape[-1])
        return self.tensor(
            "plain", "int8_channel" if dtype == "int8" else "fp8_channel", codes, scale
        ), codes.astype(F32) * scale.astype(F32)

    def compressed(self, bits=4, group=32, symmetric=False, reordered=False):
        codes, scale = self.fields(bits), self.scales("bfloat16", group)
        zeros = np.full(scale.shape, 1 << bits - 1) if symmetric else self.fields(bits, scale.shape)
        groups = self.groups(group, reordered)
        values = (codes - zeros[..., groups].astype(F32)) * scale[..., groups].astype(F32)
        rest = {"zero_point": None if symmetric else packed(zeros, bits, -2), "groups": groups}
        rest.update(block=group, shape=self.shape)
        return self.tensor("packed", f"int{bits}_group", packed(codes, bits), scale, **rest), values

    def nvfp4(self, scheme="nvfp4"):
        codes, scale = self.fields(4), self.scales("float8_e4m3fn", 16)
        overall = self.rng.uniform(1, 999, self.shape[:-2]).astype(F32)
        combine = np.divide if scheme == "nvfp4" else np.multiply
        each = combine(spread(scale, self.shape, [16]), overall[..., None, None])
        rest = {"block": 16, "global_scale": overall, "shape": self.shape}
        return self.tensor("fp4", scheme, packed(codes, 4, word="u1"), scale, **rest), E2M1[
            codes
        ] * each

    def mxfp4(self, layout="fp4"):
        codes, scale = self.fields(4), self.fields(5, self.counts(32)) + 110
        values = E2M1[codes] * spread(scale.view("float8_e8m0fnu"), self.shape, [32])
        if layout == "fp4":
            return self.tensor(
                layout, "mxfp4", packed(codes, 4, word="<u4"), scale, block=32
            ), values
        blocks = packed(codes, 4, word="u1").reshape(*scale.shape, 16)
        return self.tensor(layout, "mxfp4", blocks, scale, block=32), values.swapaxes(-1, -2)

    def gptq(self, bits=4, group=32, layout="gptq", reordered=False):
        codes, scale = self.fields(bits), self.scales("float16", group)
        zeros, groups = self.fields(bits, scale.shape), self.groups(group, reordered)
        values = (codes - zeros[..., groups].astype(F32)) * scale[..., groups].astype(F32)
        words = packed(zeros, bits, -2)
        if layout == "gptq" and bits == 3:
            words = packed((zeros - 1) % 8, bits, -2)
        elif layout == "gptq":
            words = words - packed(np.ones(32 // bits), bits)
        qweight, scales, qzeros = (x.swapaxes(-1, -2) for x in (packed(codes, bits), scale, words))
        rest = {"zero_point": qzeros, "groups": groups, "block": group}
        return self.tensor(layout, f"gptq_int{bits}", qweight, scales, **rest), values

    def awq(self, group=32):
        def stored(fields):
            eights = fields.swapaxes(-1, -2).reshape(*fields.shape[:-2], fields.shape[-1], -1, 8)
            return packed(eights[..., [0, 2, 4, 6, 1, 3, 5, 7]], 4)[..., 0]

        codes, scale = self.fields(4), self.scales("float16", group)
        zeros = self.fields(4, scale.shape)
        values = (codes - spread(zeros, self.shape, [group])) * spread(scale, self.shape, [group])
        rest = {"zero_point": stored(zeros), "block": group}
        return self.tensor("awq", "awq_int4", stored(codes), scale.swapaxes(-1, -2), **rest), values

    def bnb4(self, double=False):
        codes, table = self.fields(4).ravel(), self.rng.uniform(-1, 1, 16).astype(F32)
        absmax = scale = self.rng.random(-(-codes.size // 64), F32)
        rest = {"table": table, "block": 64, "shape": self.shape}
        if double:
            scale, numbers = self.fields(8, absmax.shape), self.rng.random(256, F32)
            outer = self.rng.random(-(-scale.size // 256), F32)
            absmax = numbers[scale] * spread(outer, scale.shape, [256]) + F32(0.3)
            rest["nested"] = as_in_a_file(outer), as_in_a_file(numbers), 256, 0.3
        values = table[codes] * spread(absmax, codes.shape, [64])
        pairs = np.append(codes, codes[: codes.size % 2]).reshape(-1, 2)
        t = self.tensor("bnb4", "nf4", pairs[:, :1] << 4 | pairs[:, 1:], scale, **rest)
        return t, values.reshape(self.shape)

    def bnb8(self):
        codes, scale = self.fields(8).view(np.int8), self.scales(F32, self.shape[-1])
        return self.tensor("plain", "bnb_int8", codes, scale[..., 0]), codes * scale * F32(1 / 127)

    def mlx(self, bits=4, group=64):
        codes, scale, bias = self.fields(bits), *(self.scales("bfloat16", group) for _ in "ab")
        values = codes * spread(scale, self.shape, [group]) + spread(bias, self.shape, [group])
        rest = {"bias": bias, "block": group}
        return self.tensor(
            "packed", f"mlx_int{bits}", packed(codes, bits, word="<u4"), scale, **rest
        ), values

    def ggml(self, name):
        """Of random bytes. The values are those of the gguf package, which must be there."""
        import gguf

        kind = GGML_TYPES[name]
        data = self.fields(8, (*self.shape[:-1], self.shape[-1] // kind.block * kind.block_bytes))
        with np.errstate(all="ignore"):
            values = gguf.dequantize(data, gguf.GGMLQuantizationType[name])
        return ggml_tensor(name, as_in_a_file(data), self.shape), values
