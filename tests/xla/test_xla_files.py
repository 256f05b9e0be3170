import io
import json
import os
import struct

import numpy as np
import pytest
from support import assert_same, need, run_python, samples
from support.wire import field, literal, shape, varint

import pyscalar as ps

MODULE = field(1, b"jit_f") + field(2, b"main")
ONE, TWO = (literal(6, []) + field(3, bytes([n])) for n in (1, 2))


def load(data, **options):
    return ps.load(io.BytesIO(data), **options)


def described(x):
    if x is None:
        return None
    if isinstance(x, ps.Snapshot):
        return {"arguments": list(map(described, x.arguments)), "result": described(x.result)}
    if x.elements is not None:
        return {"tuple": list(map(described, x.elements))}
    data = ps.from_literal(x).tobytes().hex()
    return {
        "dtype": x.dtype,
        "shape": list(x.shape),
        "minor_to_major": list(x.minor_to_major),
        "hex": data,
    }


def test_files_that_xla_wrote():
    folder = samples("xla")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        if "error" in expected:
            with pytest.raises((TypeError, ValueError), match=r"token|not printed"):
                described(ps.load(folder / name))
            continue
        loaded = ps.load(folder / name)
        assert described(loaded) == expected, name
        if name.endswith(".pb") and isinstance(loaded, ps.Literal):
            assert loaded.to_proto() == (folder / name).read_bytes(), name


@pytest.mark.parametrize(
    "form",
    [
        "snapshots",
        "unoptimized_snapshots",
        "unoptimized_snapshots --xla_dump_hlo_as_proto",
        "unoptimized_snapshots --xla_dump_hlo_as_text",
    ],
)
def test_jaxs_own_dumps(form, tmp_path):
    need("jax")
    code = """
        import jax, numpy as np
        x = np.arange(6).reshape(2, 3)
        jax.block_until_ready(jax.jit(lambda a, b: (a.T, b))(x.astype("bfloat16"), x > 2))
    """
    run_python(code, XLA_FLAGS=f"--xla_dump_to={tmp_path} --xla_dump_hlo_{form}")
    (path,) = tmp_path.glob("*lambda*snapshot*")
    snapshot, x = ps.load(path), np.arange(6).reshape(2, 3)
    assert_same(snapshot.arguments[0], x.astype("bfloat16"))
    assert_same(snapshot.arguments[1], x > 2)
    if form == "snapshots":
        assert_same(snapshot.result.elements[0], x.T.astype("bfloat16"))
    else:
        assert snapshot.result is None
    for module in [*tmp_path.glob("*.hlo.pb"), *tmp_path.glob("*before_optimizations.txt")]:
        assert ps.load(module).metadata == {"elided": []}


@pytest.mark.parametrize(
    "data",
    [
        b"\n\nu8[2] {1, 2}\n",
        b"\xef\xbb\xbfu8[2] {1, 2}\r\n",
        literal(6, [2]) + field(3, b"\1\2"),
        field(3, b"\1\2") + literal(6, [2]),
        b"\xef\xbb\xbf# note\r\nshape: { element_type: U8 dimensions: [2]"
        b' layout { minor_to_major: 0 } }\r\nu8s: "\\001\\002"',
        struct.pack("<Q", len(shape(6, [2]))) + shape(6, [2]) + b"\1\2",
    ],
)
def test_by_content(data, tmp_path):
    (path := tmp_path / "misleading.npy").write_bytes(data)
    reader, writer = os.pipe()
    os.write(writer, data)
    os.close(writer)
    after_a_header = io.BytesIO(b"head" + data)
    after_a_header.seek(4)
    with open(reader, "rb") as pipe:
        for file in (path, str(path), pipe, after_a_header):
            assert ps.load(file).to_text() == "u8[2]{0} {1, 2}"


def test_the_serialized_form_packs_bits():
    tuple_shape = (
        field(2, 13) + field(4, shape(1, [3])) + field(4, shape(22, [3], more=field(6, [1])))
    )
    data = (
        struct.pack("<Q", len(tuple_shape))
        + tuple_shape
        + b"\x05"
        + struct.pack("<i", 2)
        + b"\x21\x03"
    )
    assert load(data).to_text() == "( pred[3]{0} {1, 0, 1}, u4[2]{0} {1, 2} )"
    for damaged, message in [(data[:-1], "truncated"), (data + b"\0", "too many")]:
        with pytest.raises(ValueError, match=message):
            load(damaged)


def test_partitions():
    plain = field(1, MODULE) + field(2, field(1, ONE)) + field(2, field(1, TWO))
    arguments = [struct.pack("<Q", len(shape(6, []))) + shape(6, []) + bytes([n]) for n in (1, 2)]
    header = field(1, MODULE) + field(2, field(2, field(2, len(arguments[0])))) * 2
    for data in (plain, varint(len(header)) + header + b"".join(arguments)):
        assert [ps.item(load(data, index=i).arguments[0]) for i in (0, 1)] == [1, 2]
        with pytest.raises(ValueError, match="holds 2 partitions"):
            load(data)
        with pytest.raises(ValueError, match="index 2 is out of range"):
            load(data, index=2)
        with pytest.raises(ValueError, match="truncated"):
            load(data[:-1], index=0)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b" \n", "like no format"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "like no format"),
        (b"a,b\n1,2\n", "like no format"),
        ("f32[] 1".encode("utf-16"), "like no format"),
        (b"shape { element_type: F33 }", "line 1.*F33"),
        (b"shape {" + b"tuple_shapes {" * 5000, "limit"),
        *(
            (data, "--xla_dump_hlo_snapshots")
            for data in (
                b"HloModule m\n",
                MODULE,
                field(1, MODULE),
                field(1, field(1, MODULE)),
                b'hlo_module { name: "f" }',
            )
        ),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_bad_files(data, message):
    with pytest.raises(ValueError, match=message):
        load(data)


def test_past_two_gibibytes_is_refused_unread(tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.write(ONE)
        file.truncate(2**31)
    with pytest.raises(ValueError, match="2 GiB"):
        ps.load(tmp_path / "big")


def test_a_file_in_text_mode():
    with pytest.raises(TypeError, match="binary"):
        ps.load(io.StringIO("f32[] 1"))
