"""What `save` writes, what it refuses, and what it leaves when it is stopped."""

import contextlib
import errno
import json
import os
import shutil
import signal
import stat
from pathlib import Path

import numpy as np
import pytest
from support import (
    NAMES,
    WINDOWS,
    assert_same,
    linux_only,
    need,
    plain_build,
    posix_only,
    random_array,
    run_python,
)
from support.checkpoint_files import CODES, STORED_SCHEMES, from_torch, write_model

import pyscalar as ps
from pyscalar._files import checkpoint, folders, saving

A, B = random_array("float32", (4, 6)), random_array("float32", (4, 6), 1)
WEIGHT = np.random.default_rng(0).normal(size=(130, 256)).astype("bfloat16")
TARGETS = ["x.safetensors", "x.npz", "Qwen2.5-0.5B"]


def tree(folder):
    return {
        p.relative_to(folder).as_posix(): p.is_file() and p.read_bytes() for p in folder.rglob("*")
    }


@pytest.mark.parametrize("name", NAMES)
def test_every_dtype_reads_back_or_is_refused(tmp_path, name):
    array = random_array(name, (3, 4))
    for target in (*TARGETS, "x.npy"):
        is_numpy = target.endswith((".npz", ".npy"))
        if array.dtype.isbuiltin == 1 if is_numpy else name in (*CODES, "float4_e2m1fn"):
            ps.save(tmp_path / target, {"x": array})
            loaded = ps.load(tmp_path / target)
            assert_same(loaded if target == "x.npy" else loaded["x"], array)
        else:
            with pytest.raises(ValueError, match=f"cannot hold 'x' as {name}"):
                ps.save(tmp_path / target, {"x": array})
            assert not (tmp_path / target).exists()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("in_pieces", [False, True])
def test_any_layout_and_input(tmp_path, monkeypatch, target, in_pieces):
    if in_pieces:
        monkeypatch.setattr(checkpoint, "PIECE_BYTES", 20)
    cube = np.arange(60, dtype=np.int32).reshape(3, 4, 5)
    arrays = {"rotated": cube.transpose(1, 2, 0), "reversed": cube[::-1, :, ::2], "file": cube}
    arrays |= {
        "swapped": cube.astype(">i4"),
        "swapped floats": cube.astype(">f4"),
        "broadcast": np.broadcast_to(cube[0, 0], (7, 5)),
    }
    arrays |= {"empty": np.ones((0, 3)), "list": [[1, 2]], "number": 2.5, "é/量": np.float16(1)}
    sparse = ps.sparse_coo_tensor([[0, 2], [1, 3]], [1.0, 2.0], (3, 4))
    ps.save(tmp_path / target, {**arrays, "sparse": sparse})
    loaded = ps.load(tmp_path / target)
    assert loaded["sparse"].tolist() == [[0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 2]]
    for name, array in arrays.items():
        assert_same(loaded[name], np.asarray(array, np.asarray(array).dtype.newbyteorder("=")))


def test_the_owners_read_what_is_written(tmp_path):
    torch, reader = need("torch"), need("safetensors.torch")
    tensors = {
        "t": torch.arange(6.0).reshape(2, 3).bfloat16().T,
        "grad": torch.ones(2).requires_grad_(),
    }
    ps.save(tmp_path / "x.safetensors", tensors, metadata={"k": "v"})
    for name, x in reader.load_file(tmp_path / "x.safetensors").items():
        assert_same(from_torch(x), from_torch(tensors[name]))
    assert ps.load(tmp_path / "x.safetensors").metadata == {"k": "v"}
    ps.save(tmp_path / "x.npy", resizable := torch.ones(3))
    resizable.resize_(100)
    assert np.load(tmp_path / "x.npy").tolist() == [1, 1, 1]
    ps.save(tmp_path / "x.npz", {"a": A.T})
    assert_same(np.load(tmp_path / "x.npz")["a"], A.T)


def test_shards_and_their_index(tmp_path):
    arrays = {"large": np.ones(100), "a": A, "b": B, "c": A}
    ps.save(folder := tmp_path / "new" / "model", arrays, max_shard_size="0.2 kB")
    names = [f"model-0000{n}-of-00003.safetensors" for n in (1, 2, 2, 3)]
    assert json.loads((folder / "model.safetensors.index.json").read_text()) == {
        "metadata": {"total_size": 1088},
        "weight_map": dict(zip(arrays, names, strict=True)),
    }
    assert set(tree(folder)) == {*names, "model.safetensors.index.json"}


def test_a_folder_loses_its_old_weights_and_keeps_the_rest(tmp_path):
    ps.save(tmp_path, {"a.weight": ps.quantize(WEIGHT, "fp8"), "b": B}, max_shard_size=1)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps({**config, "model_type": "llama"}))
    for name in ("tokenizer.json", "quantize_config.json"):
        (tmp_path / name).write_text("{}")
    ps.save(tmp_path, {"c": A})
    assert set(tree(tmp_path)) == {"model.safetensors", "config.json", "tokenizer.json"}
    assert json.loads((tmp_path / "config.json").read_text()) == {"model_type": "llama"}


@pytest.mark.parametrize("scheme", STORED_SCHEMES)
def test_quantized_weights_read_back_beside_any_plain_tensor(tmp_path, scheme):
    t = ps.quantize(WEIGHT, scheme)
    plain = {"b.weight": random_array("int8", (2, 2)), "b.weight_scale": A, "b.input_scale": B}
    plain |= {"scale": A[0], "a.gain": A[0]}
    weights = {"a.weight": t, "w": t, "row.weight": ps.quantize(WEIGHT[:1], scheme)}
    for tensors in ({**weights, **plain}, None):
        ps.save(tmp_path, tensors or ps.load(tmp_path), max_shard_size=1000)
        loaded = ps.load(tmp_path)
        assert set(loaded) == {*weights, *plain}
        for name, weight in weights.items():
            assert loaded[name].scheme == scheme
            assert_same(loaded[name].data, weight.data)
            assert_same(loaded[name].dequantize(), weight.dequantize())
        for name, array in plain.items():
            assert_same(loaded[name], array)


def test_stored_parts_can_be_saved_as_they_are(tmp_path):
    stored = {"a.weight": np.ones((2, 2), "float8_e4m3fn"), "a.weight_scale": np.float32(3)}
    ps.save(tmp_path / "x.safetensors", stored)
    loaded = ps.load(tmp_path / "x.safetensors")
    assert (set(loaded), loaded.metadata) == (set(stored), {})
    folder = write_model(tmp_path / "model", stored, {"quant_method": "fp8"})
    ps.save(folder, ps.load(folder, raw=True), max_shard_size=1)
    assert ps.item(ps.load(folder)["a.weight"], 0, 0) == 3


def test_refusals_write_nothing(tmp_path):
    fp8 = ps.quantize(WEIGHT, "fp8")
    for target, tensors, options, cause in (
        ("x.safetensors", {"w": fp8}, {}, "'w', which is quantized as fp8"),
        ("x.npy", fp8, {}, "quantized"),
        ("x", {"a": A, "w": ps.quantize(WEIGHT, "Q4_0")}, {}, "'w'.*Q4_0"),
        ("x", {"w": ps.quantize(WEIGHT[:, :48], "mxfp4")}, {}, "whole groups of 32"),
        ("x", {"w": fp8, "w_scale": A}, {}, "'w_scale' is needed"),
        ("x", {"w": ps.scalar_tensor(1, device="meta")}, {}, "no data"),
        ("x", {"w": random_array("float4_e2m1fn", (2, 3))}, {}, "pairs"),
        ("x", {"__metadata__": A}, {}, "keeps the name"),
        ("x", {"\ud800": A}, {}, "surrogates"),
        ("x", {"a": A}, {"metadata": {"n": 1}}, "only strings"),
        ("x", {"a": A}, {"max_shard_size": "big"}, "must be a size"),
        ("x", {"a": A}, {"max_shard_size": 0}, "must be a size"),
        ("x", A, {}, "give a mapping"),
        ("x.npz", {"a": A}, {"max_shard_size": 9}, "for a model folder"),
        ("x.npz", {"a": A}, {"metadata": {"k": "v"}}, "cannot hold metadata"),
        ("x.npz", {"a\0b": A}, {}, "the name"),
        ("x.npy", {"a": A, "b": B}, {}, "one array"),
        ("model.safetensors.index.json", {"a": A}, {}, "the model's folder"),
        *(
            (f"x.{suffix}", {"a": A}, {}, "cannot be written; use .safetensors, .npy, .npz or a")
            for suffix in ("gguf", "onnx", "ONNX", "pt", "bin", "ckpt", "h5", "tflite", "json")
        ),
    ):
        with pytest.raises(ValueError, match=cause):
            ps.save(tmp_path / target, tensors, **options)
    for tensors in ({1: A}, {"a": "text"}):
        with pytest.raises(TypeError):
            ps.save(tmp_path / "x", tensors)
    assert not tree(tmp_path)


@pytest.mark.parametrize("target", TARGETS)
def test_saving_over_the_file_being_read(tmp_path, target):
    ps.save(tmp_path / target, {"a": A, "b": B})
    old = ps.load(tmp_path / target)
    ps.save(tmp_path / target, {"a": old["b"].T, "b": old["a"]})
    assert_same(ps.load(tmp_path / target)["a"], B.T)
    assert_same(old["a"], A)


@posix_only
def test_permissions_follow_the_umask_and_then_the_old_file(tmp_path):
    (tmp_path / "usual").touch()
    ps.save(path := tmp_path / "x.safetensors", {"a": A})
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode
    path.chmod(0o640)
    ps.save(path, {"a": B})
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@pytest.mark.skipif(WINDOWS, reason="Windows cannot limit the size of files")
@pytest.mark.parametrize("target", TARGETS)
def test_a_write_that_fails_or_is_killed_leaves_the_old_output(tmp_path, target):
    ps.save(tmp_path / target, {"a": A})
    before = tree(tmp_path)
    code = """
        import resource, signal, sys, numpy as np, pyscalar as ps
        signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            ps.save(sys.argv[1], {"a": np.ones(100_000)})
        except OSError as error:
            sys.exit(error.errno if error.filename.startswith(sys.argv[1]) else 1)
    """
    assert run_python(code, tmp_path / target, "SIG_IGN", check=False).returncode == errno.EFBIG
    assert tree(tmp_path) == before
    assert run_python(code, tmp_path / target, "SIG_DFL", check=False).returncode == -signal.SIGXFSZ
    assert_same(ps.load(tmp_path / target)["a"], A)
    for left in tree(tmp_path).keys() - before.keys():
        with pytest.raises(ValueError, match="did not finish"):
            ps.load(tmp_path / left)
    ps.save(tmp_path / target, {"a": A})
    assert tree(tmp_path) == before


def values(tensors):
    return {name: ps.from_literal(t).tobytes() for name, t in tensors.items()}


def model(kind, array):
    """Tensors, and the size of their shards."""
    tensors = {"a": array, "b": array}
    if "quantized" in kind:
        tensors["w"] = ps.quantize(array, "fp8")
    return tensors, 1 if "shards" in kind else None


@pytest.mark.parametrize("links", [True, False])
def test_a_folder_is_restored_after_ctrl_c_at_any_rename(tmp_path, monkeypatch, links):
    (old, _), (new, _) = model("shards", A), model("quantized shards", B)
    ps.save(tmp_path, old, max_shard_size=1)
    before, replace, countdown = tree(tmp_path), os.replace, 0

    def interrupted(source, target):
        nonlocal countdown
        replace(source, target)
        assert values(ps.load(tmp_path)) in (values(old), values(new))
        if (countdown := countdown - 1) == 0:
            raise KeyboardInterrupt

    def unsupported(*args, **options):
        raise OSError(errno.ENOTSUP, "no links here")

    monkeypatch.setattr(os, "replace", interrupted)
    if not links:
        monkeypatch.setattr(os, "link", unsupported)
    for renames in range(1, 100):
        countdown = renames
        with contextlib.suppress(KeyboardInterrupt):
            ps.save(tmp_path, new, max_shard_size=1)
            break
        assert tree(tmp_path) == before
        assert not any(path.is_symlink() for path in tmp_path.iterdir())
    assert renames > len(before)
    assert values(ps.load(tmp_path)) == values(new)


@pytest.mark.parametrize(
    ("old_kind", "new_kind"),
    [("shards", "shards"), ("one", "quantized shards"), ("quantized shards", "one")],
)
@pytest.mark.parametrize("in_cache", [False] if WINDOWS else [False, True])
def test_a_kill_at_any_rename_leaves_a_whole_model(
    tmp_path, monkeypatch, old_kind, new_kind, in_cache
):
    (old, old_size), (new, new_size) = model(old_kind, A), model(new_kind, B)
    ps.save(folder := tmp_path / "model", old, max_shard_size=old_size)
    for path in list(folder.iterdir()) if in_cache else ():
        path.rename(tmp_path / path.name)
        path.symlink_to(f"../{path.name}")
    replace, killed = os.replace, []

    def copy_what_a_kill_leaves(source, target):
        replace(source, target)
        copy, hidden = tmp_path / str(len(killed)), shutil.ignore_patterns(".*")
        killed.append(shutil.copytree(folder, copy, True, hidden, shutil.copy))

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_what_a_kill_leaves)
        ps.save(folder, new, max_shard_size=new_size)
    held = [values(ps.load(copy)) for copy in killed]
    switch = held.index(values(new))
    assert switch and held == [values(old)] * switch + [values(new)] * (len(held) - switch)

    for copy, expected in zip(killed, held, strict=True):
        ps.save(copy / "other.npy", A)
        for path in (copy, *copy.glob("model.safetensors*")):
            assert values(ps.load(path)) == expected
        ps.save(copy, {"c": A})
        assert sorted(os.listdir(copy)) == ["model.safetensors", "other.npy"]


def test_a_shard_size_may_be_a_whole_float(tmp_path):
    ps.save(tmp_path, {"a": A, "b": B}, max_shard_size=1e2)
    assert len(list(tmp_path.glob("*.safetensors"))) == 2


def test_side_files_are_all_but_copies_of_the_weights(tmp_path):
    kept = {"tokenizer.model", "training_args.bin", "sparse_linear.pt", "original/params.json"}
    kept |= {"2_Dense/model.safetensors", "2_Dense/config.json"}
    stale = {"config.json", "model.safetensors", "pytorch_model.bin", "tf_model.h5", "q4.gguf"}
    stale |= {"pytorch_model.bin.index.json", "original/consolidated.00.pth", "onnx/model.onnx"}
    stale |= {".DS_Store", "2_Dense/._config.json"}
    for name in kept | stale:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert {name for name in folders.files_in(tmp_path) if not folders.is_weights(name)} == kept


def test_streamed_tensors_files_and_progress(tmp_path):
    source = write_model(tmp_path / "source", {"a": A}, model_type="old")
    (source / "sub").mkdir()
    (source / "sub/vocab.txt").write_text("words")
    codes, done = random_array("float4_e2m1fn", (10,)), []
    x = checkpoint.Entry.of(ps.as_tensor(codes.reshape(5, 2)))
    x = x._replace(read=None, stream=lambda: map(ps.as_tensor, np.split(codes, [3, 4])))
    tensors = {"x": x, "w": ps.quantize(WEIGHT, "fp8")}
    extras = saving.Extras({"model_type": "new"}, {"sub/vocab.txt": source / "sub/vocab.txt"})
    saving.write(tmp_path / "out", tensors, extras=extras, progress=done.append)
    assert sum(done) == 10 + WEIGHT.size
    assert set(tree(tmp_path / "out")) == {
        "model.safetensors",
        "config.json",
        "sub",
        "sub/vocab.txt",
    }
    assert_same(ps.load(tmp_path / "out")["x"], codes.reshape(5, 2))


@linux_only
@pytest.mark.parametrize("target", ["x.safetensors", "folder"])
def test_each_byte_is_written_once(tmp_path, target):
    def written():
        return int(Path("/proc/self/io").read_text().split()[3])

    x = np.broadcast_to(np.arange(2048, dtype="f4"), (1024, 2048))
    for _ in range(2):
        before = written()
        ps.save(tmp_path / target, {"a": x, "b": x.T}, max_shard_size=target == "folder" or None)
        assert 0 <= written() - before - 2 * x.nbytes < 100_000


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@linux_only
@plain_build
def test_memory_is_bounded(tmp_path, target):
    code = """
        import re, resource, sys, numpy as np, pyscalar as ps
        ps.set_num_threads(1)
        used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (150 << 20),) * 2)
        ps.save(sys.argv[1], {"x": np.broadcast_to(np.arange(8192, dtype="f4"), (12_000, 8192))})
        ps.save(sys.argv[1], {"x": ps.load(sys.argv[1])["x"][::-1, ::-1]})
        assert ps.item(ps.load(sys.argv[1])["x"], 11_999, 1) == 8190
    """
    run_python(code, tmp_path / target)


def test_a_plain_tensor_may_have_the_name_of_a_second_scale(tmp_path):
    ps.save(tmp_path, {"a.weight": ps.quantize(WEIGHT, "fp8"), "a.scale": A})
    assert_same(ps.load(tmp_path)["a.scale"], A)
