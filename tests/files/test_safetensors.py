"""safetensors files, shards and folders, and the Checkpoint that they give."""

import gc
import io
import json
import os
import pickle
import struct
import threading

import numpy as np
import pytest
from support import (
    WINDOWS,
    assert_same,
    linux_only,
    need,
    plain_build,
    posix_only,
    random_array,
    run_python,
    symlink,
)
from support.checkpoint_files import CODES, pack_rows, safetensors_bytes, with_header, write_shards

import pyscalar as ps

A, B, C = (random_array("float32", (2, 3), seed) for seed in range(3))
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


def assert_holds(checkpoint, arrays):
    assert isinstance(checkpoint, ps.Checkpoint)
    assert set(checkpoint) == set(arrays)
    for name, array in arrays.items():
        assert_same(checkpoint[name], array)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "x").write_bytes(safetensors_bytes({"a": A, "b": B}, {"note": "hello"}))
    return tmp_path / "x"


def test_every_dtype_and_odd_shapes_at_any_alignment(tmp_path):
    arrays = {name: random_array(name, (3, 5)) for name in CODES}
    arrays |= {"scalar": np.array(2.5), "empty": np.ones((0, 4), "bfloat16"), "naïve/量": A}
    (tmp_path / "x").write_bytes(safetensors_bytes(arrays))
    assert_holds(ps.load(tmp_path / "x"), arrays)


@pytest.mark.parametrize(
    ("code", "name", "bits"),
    [("F4", "float4_e2m1fn", 4), ("F6_E2M3", "float6_e2m3fn", 6), ("F6_E3M2", "float6_e3m2fn", 6)],
)
def test_packed_dtypes_whose_rows_end_inside_bytes(code, name, bits):
    array = random_array(name, (4, 3))
    data = pack_rows(array.view(np.uint8).ravel(), bits, np.uint8).tobytes()
    header = {"x": {"dtype": code, "shape": [4, 3], "data_offsets": [0, len(data)]}}
    assert_same(ps.load(io.BytesIO(with_header(header, data)))["x"], array)


def test_what_the_library_writes(tmp_path):
    arrays = {"a": A, "i": np.arange(5, dtype=np.int8)}
    need("safetensors.numpy").save_file(arrays, tmp_path / "x", {"k": "v"})
    assert_holds(ps.load(tmp_path / "x"), arrays)
    assert ps.load(tmp_path / "x").metadata == {"k": "v"}


def test_liberties_that_the_library_allows():
    entry = {"dtype": "U8", "shape": [1], "data_offsets": [0, 1], "more": 1}
    text = b"  " + json.dumps({"__metadata__": None, "x": entry}).encode() + b"   "
    assert ps.load(io.BytesIO(with_header(text, b"\7")))["x"].item() == 7
    assert len(ps.load(io.BytesIO(with_header({})))) == 0


def test_a_checkpoint_is_a_read_only_mapping(path):
    checkpoint = ps.load(path)
    assert (list(checkpoint), len(checkpoint), checkpoint.get("c")) == (["a", "b"], 2, None)
    assert "a" in checkpoint and 3 not in checkpoint
    assert checkpoint != ps.load(path)
    with pytest.raises(KeyError):
        checkpoint["c"]
    with pytest.raises(TypeError):
        checkpoint["c"] = A
    with pytest.raises(ValueError, match="read-only"):
        ps.scalar_fill(checkpoint["a"], 0)
    copy = pickle.loads(pickle.dumps(checkpoint))
    assert_holds(copy, {"a": A, "b": B})
    assert copy.metadata == {"note": "hello"}


def test_the_table_keeps_names_as_text():
    checkpoint = ps.load(io.BytesIO(safetensors_bytes({"<b>\x1b[2J": A, "w": np.ones(300)})))
    assert repr(checkpoint).splitlines() == [
        "Checkpoint of 2 tensors, 306 elements, 2.4 KiB",
        "name        shape   type        size",
        "<b>\\x1b[2J  (2, 3)  float32     24 B",
        "w           (300,)  float64  2.3 KiB",
    ]
    assert "&lt;b&gt;\\x1b[2J" in checkpoint._repr_html_()
    many = ps.Checkpoint({str(n): ps.as_tensor(A) for n in range(1200)})
    assert "... 200 more" in repr(many)


def test_a_tensor_outlives_its_checkpoint_and_its_file(path):
    array = ps.load(path)["b"].numpy()
    path.rename(path.with_name("moved")) if WINDOWS else path.unlink()
    gc.collect()
    assert_same(array, B)


def test_paths_streams_and_pipes(path):
    data = path.read_bytes()
    stream = io.BytesIO(b"junk" + data)
    stream.seek(4)
    reader, writer = os.pipe()
    os.write(writer, data)
    os.close(writer)
    with path.open("rb", buffering=0) as unbuffered, open(reader, "rb") as pipe:
        for source in (pipe, str(path), os.fsencode(path), stream, unbuffered):
            assert_holds(ps.load(source), {"a": A, "b": B})


@posix_only
def test_a_named_pipe(path, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[path.read_bytes()], daemon=True).start()
    assert_holds(ps.load(pipe), {"a": A, "b": B})


def test_options_of_other_formats_are_refused(path):
    with pytest.raises(ValueError, match="index="):
        ps.load(path, index=0)
    with pytest.raises(ValueError, match="dtype="):
        ps.load(path, dtype="float32")


def test_xla_files_are_not_taken_for_checkpoints(tmp_path):
    (tmp_path / "x.safetensors").write_text("f32[1,2]{1,0} {{1, 2}}")
    assert ps.from_literal(ps.load(tmp_path / "x.safetensors")).tolist() == [[1, 2]]


def one(data=bytes(8), **fields):
    return with_header(
        {"x": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **fields}}, data
    )


def two(offsets, nbytes):
    entry = {"dtype": "U8", "shape": [4]}
    header = {"x": {**entry, "data_offsets": [0, 4]}, "y": {**entry, "data_offsets": offsets}}
    return with_header(header, bytes(nbytes))


BAD = {
    "'x' ends at byte": one(bytes(7)),
    "truncated.*the header ends": one()[:30],
    "truncated.*length": b"\5\0\0",
    "empty": b"",
    "Git LFS pointer": LFS,
    "limit of 100 MB": struct.pack("<Q", 2**63) + one()[8:],
    "1 trailing bytes": one(bytes(9)),
    "'y' overlaps 'x'": two([3, 7], 7),
    "gap of 1 bytes before 'y'": two([5, 9], 9),
    "unknown dtype 'F7'": one(dtype="F7"),
    r"unknown dtype \[\]": one(dtype=[]),
    r"invalid shape \[-2": one(shape=[-2, -1]),
    r"invalid shape \[2.0": one(shape=[2.0]),
    r"invalid shape \[True": one(shape=[True, 2]),
    "overflows": one(b"", shape=[0, 2**62, 4], data_offsets=[0, 0]),
    "rank 65": one(shape=[2] + [1] * 64),
    "needs 4,398,046,511,104 bytes": one(shape=[2**40]),
    r"invalid data_offsets \[8, 0": one(data_offsets=[8, 0]),
    "does not end on a byte": one(dtype="F4", shape=[3]),
    "needs a dtype": with_header({"x": 1}),
    "strings to strings": with_header({"__metadata__": {"a": 1}}),
    "not valid JSON: Expecting": with_header(b'{"x": '),
    "not valid JSON: (maximum recursion|Stack overflow)": with_header(b'{"x": ' + b"[" * 100_000),
    "not a JSON object": with_header(b"[]"),
    "not UTF-8": with_header(b'{"\xff": 1}'),
    "limit of a million": with_header(b"{" + b'"data_offsets"' * 1_000_001),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_files(cause, tmp_path):
    (tmp_path / "bad.safetensors").write_bytes(BAD[cause])
    with pytest.raises(ValueError, match=f"'bad.safetensors': .*{cause}"):
        ps.load(tmp_path / "bad.safetensors")


@pytest.fixture
def index(tmp_path):
    return write_shards(tmp_path / "model", {"a": A}, {"b": B, "c": C})


def test_shards_by_index_by_folder_and_without_an_index(index):
    (index.parent / "consolidated.safetensors").write_bytes(safetensors_bytes({"a": B}))
    for source in (index, index.parent):
        assert_holds(ps.load(source), {"a": A, "b": B, "c": C})
        assert ps.load(source).metadata == {"format": "pt"}
    index.unlink()
    with pytest.raises(ValueError, match="'a' is in both"):
        ps.load(index.parent)
    (index.parent / "consolidated.safetensors").rename(index.parent / "._model.safetensors")
    assert_holds(ps.load(index.parent), {"a": A, "b": B, "c": C})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_an_index_saved_on_windows(index, encoding):
    text = json.dumps(json.loads(index.read_text()), indent=2).replace("\n", "\r\n")
    index.write_bytes(text.encode(encoding))
    assert set(ps.load(index.rename(index.with_name("index")))) == {"a", "b", "c"}


@pytest.mark.parametrize("has_index", [True, False])
def test_incomplete_downloads(index, has_index):
    shard = index.with_name("model-00002-of-00002.safetensors")
    if not has_index:
        index.unlink()
    for data, cause in ((LFS, "LFS pointer"), (shard.read_bytes()[:-1], "truncated")):
        shard.write_bytes(data)
        with pytest.raises(ValueError, match=f"{shard.name}.*{cause}"):
            ps.load(index.parent)
    shard.unlink()
    for error in (ValueError, FileNotFoundError):
        with pytest.raises(error, match=f"{shard.name}' is missing"):
            ps.load(index.parent)


@pytest.mark.parametrize("name", ["../x", "sub/../../x", "..\\x", "{absolute}", "C:x", "", "a\0"])
def test_an_index_cannot_name_a_file_outside_its_folder(index, path, name):
    index.write_text(json.dumps({"weight_map": {"a": name.format(absolute=path)}}))
    with pytest.raises(ValueError, match="outside its folder"):
        ps.load(index)


def test_bad_indexes_and_folders(index, tmp_path):
    for content, cause in (
        ({"weight_map": {"z": "model-00001-of-00002.safetensors"}}, "'z' in .* missing there"),
        ({"weight_map": {"a": 1}}, "needs a weight_map"),
        ({"model_type": "llama"}, "needs a weight_map"),
    ):
        index.write_text(json.dumps(content))
        with pytest.raises(ValueError, match=cause):
            ps.load(index)
    with pytest.raises(ValueError, match="holds no weights"):
        ps.load(tmp_path)
    (tmp_path / "module_0001.f.before_optimizations.txt").touch()
    with pytest.raises(ValueError, match="folder of XLA dumps"):
        ps.load(tmp_path)


def test_a_hugging_face_cache(index, tmp_path):
    root = tmp_path / "models--a--b"
    for folder in ("blobs", "refs", "snapshots/new", "snapshots/old"):
        (root / folder).mkdir(parents=True)
    (root / "refs/main").write_text("new")
    for number, file in enumerate(list(index.parent.iterdir())):
        file.rename(root / f"blobs/{number}")
        symlink(root / "snapshots/new" / file.name, f"../../blobs/{number}")
    for source in (root, root / "snapshots/new", root / "snapshots/new" / index.name):
        assert_holds(ps.load(source), {"a": A, "b": B, "c": C})


@linux_only
@plain_build
def test_reading_in_turn_holds_one_tensor_and_no_descriptors(tmp_path):
    shards = [{f"w{n}": np.ones(2 << 20, np.int8)} for n in range(40)]
    write_shards(tmp_path, *shards)
    run_python(
        """
        import os, re, sys, numpy as np, pyscalar as ps
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        ps.load(sys.argv[1])["w0"].numpy().sum()
        before, descriptors = peak(), len(os.listdir("/proc/self/fd"))
        model = ps.load(sys.argv[1])
        assert len(os.listdir("/proc/self/fd")) == descriptors
        assert sum(t.numpy().all() for t in model.values()) == 40
        assert peak() - before < 24 << 20, peak() - before
        """,
        tmp_path,
    )
