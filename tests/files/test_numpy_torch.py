"""The files of NumPy and of torch."""

import io
import json
import os
import zipfile

import numpy as np
import pytest
from support import NAMES, assert_same, need, random_array
from support.checkpoint_files import from_torch

import pyscalar as ps

A = random_array("float32", (3, 4))


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("name", NAMES)
def test_npy_of_every_dtype(name, tmp_path):
    array = random_array(name, (3, 4))
    np.save(tmp_path / "x.npy", array)
    t = ps.load(tmp_path / "x.npy", dtype=name)
    assert type(t) is ps.Tensor
    assert_same(t, array)
    if array.dtype.isbuiltin == 1:
        assert_same(ps.load(tmp_path / "x.npy"), array)
    else:
        with pytest.raises(ValueError, match=r"void dtype.*dtype="):
            ps.load(tmp_path / "x.npy")


@pytest.mark.parametrize("array", [A.T, A.astype(">f8"), np.array(3), np.ones((0, 2))])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_orders_and_versions(array, version):
    t = ps.load(saved(np.lib.format.write_array, array, version))
    np.testing.assert_array_equal(t.numpy(), array)
    assert t.shape == array.shape


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save, tmp_path):
    arrays = {"a/b": A.T, "half": random_array("bfloat16", (300, 500)), "n": np.array(3)}
    save(tmp_path / "x.npz", labels=np.array(["cat", "dog"]), **arrays)
    with pytest.raises(ValueError, match="'half' has a void dtype"):
        ps.load(tmp_path / "x.npz")
    assert ps.load(tmp_path / "x.npz", raw=True)["half"].dtype == "uint16"
    model = ps.load(tmp_path / "x.npz", dtype="bfloat16")
    (tmp_path / "x.npz").rename(tmp_path / "moved")
    assert (list(model), model.metadata) == (list(arrays), {"labels": ["cat", "dog"]})
    for name, array in arrays.items():
        assert_same(model[name], array)


def zipped(name, data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, data)
    return file.getvalue()


NPY, NPZ = saved(np.save, A).getvalue(), saved(np.savez, a=A).getvalue()
BAD = {
    "pickle": saved(np.save, np.array([{}])).getvalue(),
    "'a' holds Python objects": saved(np.savez, a=np.array([{}])).getvalue(),
    "not a dtype of a Tensor": saved(np.save, np.zeros(2, "i4,f4")).getvalue(),
    "truncated.*the array ends": NPY[:-1],
    "header.*truncated": NPY[:40],
    "version 9.0": NPY[:6] + b"\x09" + NPY[7:],
    "invalid shape": NPY.replace(b"(3, 4)", b"(3,-4)"),
    "ends at byte 4,000,000,000,128": NPY.replace(b"(3, 4), }        ", b"(1000000000000,)}"),
    "archive is truncated": NPZ[:-30],
    "'a' is truncated": zipped("a.npy", NPY[:-1]),
    "is no .npz": zipped("notes.txt", "hello"),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_numpy_files(cause):
    with pytest.raises(ValueError, match=cause):
        ps.load(io.BytesIO(BAD[cause]))


def test_a_dtype_that_does_not_fit():
    with pytest.raises(ValueError, match="holds float32"):
        ps.load(io.BytesIO(NPY), dtype="int32")
    with pytest.raises(ValueError, match="elements of 2 byte"):
        ps.load(saved(np.save, A.astype("bfloat16")), dtype="float8_e5m2")


@pytest.mark.parametrize("is_zip", [True, False])
def test_torch_files(tmp_path, is_zip):
    torch = need("torch")
    w = torch.arange(12.0).reshape(3, 4).bfloat16()
    state = {"model": {"w": torch.nn.Parameter(w), "t": w.T[1:]}, "moments": [{0: w[0]}, w[1]]}
    state |= {"epoch": 3, "betas": (0.9, 0.99), "sparse": torch.eye(2).to_sparse()}
    torch.save(state, tmp_path / "x", _use_new_zipfile_serialization=is_zip)
    for source in (tmp_path / "x", io.BytesIO((tmp_path / "x").read_bytes())):
        model = ps.load(source)
        assert list(model) == ["model.w", "model.t", "moments.0.0", "moments.1", "sparse"]
        assert model.metadata == {"epoch": 3, "betas": (0.9, 0.99)}
        assert_same(model["model.t"], from_torch(w.T[1:]))
        assert ps.from_literal(model["sparse"]).tolist() == [[1, 0], [0, 1]]
    torch.save(w, tmp_path / "bare.pt")
    assert_same(ps.load(tmp_path / "bare.pt"), from_torch(w))


def test_sharded_and_quantized_torch_files(tmp_path):
    torch = need("torch")
    torch.save({"a.weight": torch.ones(2, 2).to(torch.float8_e4m3fn)}, tmp_path / "1.bin")
    torch.save({"a.weight_scale": torch.tensor(3.0)}, tmp_path / "2.bin")
    index = {"weight_map": {"a.weight": "1.bin", "a.weight_scale": "2.bin"}}
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    (tmp_path / "config.json").write_text('{"quantization_config": {"quant_method": "fp8"}}')
    assert ps.load(tmp_path)["a.weight"].dequantize().tolist() == [[3, 3], [3, 3]]


def test_bad_torch_files(tmp_path):
    torch = need("torch")

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    loop = [torch.ones(1)]
    loop.append(loop)
    one = torch.ones(1)
    for content, cause in (
        ({"x": Payload()}, "mkdir.*could run code"),
        ({"a.b": one, "a": {"b": one}}, "two tensors have the name 'a.b'"),
        (loop, "nested more than 64"),
    ):
        torch.save(content, tmp_path / "x.pt")
        with pytest.raises(ValueError, match=cause):
            ps.load(tmp_path / "x.pt")
    assert not (tmp_path / "ran").exists()
    for is_zip in (True, False):
        torch.save(
            {"x": torch.ones(99)}, file := io.BytesIO(), _use_new_zipfile_serialization=is_zip
        )
        with pytest.raises(ValueError, match="truncated"):
            ps.load(io.BytesIO(file.getvalue()[:-40]))
