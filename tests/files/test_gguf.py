"""GGUF files, against the gguf package and against headers put together by hand."""

import io
import struct

import numpy as np
import pytest
from support import assert_same, need, random_array
from support.checkpoint_files import gguf_bytes, gguf_string

import pyscalar as ps


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_every_type_that_gguf_decodes(tmp_path):
    gguf = need("gguf")
    writer, stored = gguf.GGUFWriter(tmp_path / "x", "test"), {}
    writer.add_custom_alignment(128)
    for ggml_type in gguf.quants._type_traits:
        if ggml_type.name != "BF16":
            block_bytes = gguf.GGML_QUANT_SIZES[ggml_type][1]
            stored[ggml_type] = random_array("uint8", (2, 3, 2 * block_bytes), int(ggml_type))
            writer.add_tensor(ggml_type.name, stored[ggml_type], raw_dtype=ggml_type)
    finish(writer)
    model, raw = ps.load(tmp_path / "x"), ps.load(tmp_path / "x", raw=True)
    assert len(model) > 20
    for ggml_type, data in stored.items():
        t = model[ggml_type.name]
        assert (t.scheme, t.nbytes) == (ggml_type.name, data.nbytes)
        with np.errstate(all="ignore"):
            expected = gguf.dequantize(data, ggml_type)
        np.testing.assert_array_equal(t.dequantize().numpy(), expected, strict=True)
        assert_same(raw[ggml_type.name], data)


def test_plain_types_and_keys(tmp_path):
    gguf = need("gguf")
    writer = gguf.GGUFWriter(tmp_path / "x", "test")
    names = ("float16", "float32", "float64", "int8", "int16", "int32", "int64")
    arrays = {name: random_array(name, (2, 3, 5)) for name in names}
    for name, array in arrays.items():
        writer.add_tensor(name, array)
    arrays["bfloat16"] = random_array("bfloat16", (2, 7))
    writer.add_tensor(
        "bfloat16", arrays["bfloat16"].view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16
    )
    keys = {"uint8": 200, "int16": -3, "uint64": 2**63, "float32": 0.5, "bool": True, "string": "é"}
    for key, value in keys.items():
        getattr(writer, f"add_{key}")(key, value)
    lists = {"tokens": ["a", "", "量"], "scores": [0.5, 2.0], "nested": [[1, 2], [3]]}
    for key, value in lists.items():
        writer.add_array(key, value)
    finish(writer)
    model = ps.load(tmp_path / "x")
    assert list(model) == list(arrays)
    for name, array in arrays.items():
        assert_same(model[name], array)
    assert model.metadata == {"general.architecture": "test", **keys, **lists}


def test_split_files(tmp_path):
    gguf = need("gguf")
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "t", split_max_tensors=2, small_first_shard=True)
    arrays = {f"w{n}": random_array("float32", (n + 1, 4), n) for n in range(3)}
    for name, array in arrays.items():
        writer.add_tensor(name, array)
    finish(writer)
    first, second, third = sorted(tmp_path.iterdir())
    for source in (first, third, tmp_path):
        model = ps.load(source)
        assert (list(model), model.metadata["general.architecture"]) == (list(arrays), "t")
        assert_same(model["w2"], arrays["w2"])
    del model  # or Windows would keep its files as they are
    second.write_bytes(third.read_bytes())
    with pytest.raises(ValueError, match=f"{second.name}.*split 3 of 3"):
        ps.load(first)
    second.unlink()
    with pytest.raises(ValueError, match=f"{second.name}' is missing"):
        ps.load(first)
    with pytest.raises(ValueError, match="one of 3 split"):
        ps.load(first.rename(tmp_path / "renamed.gguf"))


def test_a_folder_of_several_models_asks_for_one(tmp_path):
    for name in ("a.gguf", "b.gguf"):
        (tmp_path / name).write_bytes(gguf_bytes())
    with pytest.raises(ValueError, match=r"several models.*'a\.gguf', 'b\.gguf'"):
        ps.load(tmp_path)


def test_version_2_empty_tensors_and_tokens_that_are_not_utf8():
    keys = [("token", 8, gguf_string(b"\xe9"))]
    tensors = [("x", [1], 0, 0), ("empty", [32, 0], 2, 0), ("scalar", [], 24, 32)]
    model = ps.load(io.BytesIO(gguf_bytes(keys, tensors, bytes(32) + b"\5", version=2)))
    assert [t.shape for t in model.values()] == [(1,), (0, 32), ()]
    assert model["scalar"].item() == 5
    assert model.metadata["token"].encode(errors="surrogateescape") == b"\xe9"


def test_an_unknown_type_is_refused_but_has_raw_bytes():
    data = gguf_bytes([], [("new", [64], 99, 0), ("old", [1], 0, 32)], bytes(range(36)))
    with pytest.raises(ValueError, match=r"'new' has the unknown ggml type 99.*raw=True"):
        ps.load(io.BytesIO(data))
    assert ps.load(io.BytesIO(data), raw=True)["new"].tolist() == list(range(32))


def array(item_type, count, items=b""):
    return "k", 9, struct.pack("<IQ", item_type, count) + items


def tensor(dims, type_id=0, offset=0):
    return gguf_bytes([], [("x", dims, type_id, offset)], bytes(64))


BAD = {
    "version 4": gguf_bytes(version=4),
    "version 1": gguf_bytes(version=1),
    "big-endian": gguf_bytes(version=3 << 24),
    "magic number": b"GGML" + bytes(40),
    "tensors are over the limit of a million": gguf_bytes(counts=(2**60, 0)),
    "keys are over the limit": gguf_bytes(counts=(0, 2**60)),
    "truncated.* 900,000 tensors": gguf_bytes(counts=(900_000, 0)),
    "ends in the key 'k'": gguf_bytes([array(8, 2**61)]),
    "truncated.*'k'": gguf_bytes([array(10, 2**61 + 1)]),
    "corrupt.*'k'": gguf_bytes([("k", 8, struct.pack("<Q", 2**64 - 1))]),
    "13 is not a GGUF value type": gguf_bytes([array(13, 0)]),
    "nested more than 16": gguf_bytes([array(9, 1, struct.pack("<IQ", 9, 1) * 100)]),
    "key 'k' is repeated": gguf_bytes([array(0, 0)] * 2),
    "name 'x' is repeated": gguf_bytes([], [("x", [0], 0, 0)] * 2),
    "not UTF-8": gguf_bytes([], [(b"\xff", [0], 0, 0)]),
    "power of two, not 24": gguf_bytes([("general.alignment", 4, struct.pack("<I", 24))]),
    "power of two, not 0": gguf_bytes([("general.alignment", 4, bytes(4))]),
    "must be an integer": gguf_bytes([("general.alignment", 8, gguf_string("32"))]),
    "misaligned": tensor([1], offset=4),
    "'y' overlaps 'x'": gguf_bytes([], [("x", [9], 0, 0), ("y", [1], 0, 32)], bytes(64)),
    "truncated.*'x' ends": tensor([17]),
    "corrupt.*'x' ends": tensor([1], offset=2**64 - 32),
    "overflows": tensor([2**32, 2**32]),
    "rank 65": tensor([1] * 65),
    "whole blocks of 32": tensor([16, 2], type_id=2),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_files(cause, tmp_path):
    (tmp_path / "bad.gguf").write_bytes(BAD[cause])
    with pytest.raises(ValueError, match=cause):
        ps.load(tmp_path / "bad.gguf")


def test_every_truncation_is_noticed():
    keys = [array(8, 2, gguf_string("ab") + gguf_string("c")), ("n", 4, bytes(4))]
    data = gguf_bytes(keys, [("x", [32], 8, 0)], bytes(34))
    assert ps.load(io.BytesIO(data)).metadata == {"k": ["ab", "c"], "n": 0}
    for length in range(4, len(data)):
        with pytest.raises(ValueError, match="truncated"):
            ps.load(io.BytesIO(data[:length]))


def test_the_limit_on_a_header(tmp_path):
    with (tmp_path / "x").open("wb") as file:
        file.write(gguf_bytes([array(0, 10**8)]))
        file.truncate(2 * 10**8)
    with pytest.raises(ValueError, match="limit of 100 MB"):
        ps.load(tmp_path / "x")
