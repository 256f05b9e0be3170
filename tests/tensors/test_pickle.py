import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import NAMES, assert_same, random_array

import pyscalar as ps
from pyscalar._quant.ggml import ggml_tensor
from pyscalar._quant.layouts import planar_tensor
from pyscalar._quant.schemes import SCHEMES

WORDS = np.arange(1, 17, dtype=np.int32).reshape(2, 8) * 0x01234567
EXAMPLES = {
    "dtype": ps.float8_e4m3fn,
    "dense": ps.as_tensor(np.arange(6).astype("bfloat16").reshape(2, 3).T),
    "wrapped": ps.wrapped_scalar_tensor(2**63),
    "meta": ps.wrapped_scalar_tensor(1.5, "meta"),
    "sparse": ps.sparse_coo_tensor([[2, 0, 2]], np.float16([1, 2, 3]), (4,)),
    "quantized": ps.quantized_tensor(np.int8([[1, 2], [3, 4]]), [0.1, 0.2], [1, -1], axis=1),
    "mx": ps.quantize_mx([1, 2, 3, 400], "float4_e2m1fn", block=3),
    "literal": ps.Literal.from_text("(s4[2,2]{0,1} {{1, -2}, {3, 4}}, (token, c64[] (1, 2)))"),
    "dynamic": ps.Literal.from_proto(
        bytes.fromhex("0a0d10061a01032a030a01003201011a0301020392020102")
    ),
    # Since version 2.
    "float format": ps.float_format(5, 4, bias=9, specials="fnuz", subnormals=False),
    "tiles": ps.quantized_tensor(np.int8([[1, 2, 3], [4, 5, 6]]), [[0.5, 0.0]], block=(2, 2)),
    "mxint8": ps.quantize_mx([1, 2, 3, 400], "int8"),
    "nvfp4": ps.quantize(np.arange(-9, 23, dtype=np.float32).reshape(2, 16), "nvfp4"),
    "nf4": ps.quantize(np.arange(-30, 40, dtype=np.float32), "nf4"),
    "gptq": planar_tensor(
        "gptq",
        WORDS,
        np.float16(WORDS % 7),
        zero_point=WORDS[:, :1],
        groups=np.arange(16) % 2,
        scheme=SCHEMES["gptq_int4"],
        block=8,
    ),
    "ggml": ggml_tensor("Q4_0", bytes(range(50, 68)), (1, 32)),
}


def described(x):
    if isinstance(x, ps.QuantizedTensor):
        return repr(x), x.scheme, x.nbytes, x.data.tolist(), x.tolist()
    return (x.to_text(), x.to_proto()) if isinstance(x, ps.Literal) else (type(x), repr(x))


@pytest.mark.parametrize("name", EXAMPLES)
def test_round_trips(name):
    x = EXAMPLES[name]
    for again in (
        copy.copy(x),
        copy.deepcopy(x),
        *(pickle.loads(pickle.dumps(x, p)) for p in range(6)),
    ):
        assert described(again) == described(x)
        assert name != "dtype" or again is x


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("pickles").glob("*.pickle")), ids=lambda p: p.stem
)
def test_stored_pickles_still_open(path):
    """Each file holds EXAMPLES as some release pickled them. Never rewrite one."""
    stored = pickle.loads(path.read_bytes())
    assert len(stored) == {"version1": 9, "version2": 16}[path.stem.split("-")[0]]
    for name, x in stored.items():
        assert described(x) == described(EXAMPLES[name]), name


@pytest.mark.parametrize("name", NAMES)
def test_protocol_5_goes_out_of_band(name):
    x, buffers = random_array(name, (50, 60)), []
    data = pickle.dumps(ps.as_tensor(x), 5, buffer_callback=buffers.append)
    again = pickle.loads(data, buffers=buffers).numpy()
    assert len(data) < 200 and name.encode() in data and np.shares_memory(again, x)
    assert_same(again, x)


def test_a_copy_has_memory_of_its_own():
    t = ps.as_tensor(b"ab")
    assert ps.scalar_fill(copy.copy(t), 0).tolist() == [0, 0] != t.tolist()


def test_a_newer_or_damaged_pickle_is_refused():
    restore, (version, *rest) = ps.as_tensor([1, 2]).__reduce_ex__(4)
    with pytest.raises(ValueError, match=f"version {version + 1}"):
        restore(version + 1, *rest)
    with pytest.raises(ValueError, match="needs 16 bytes"):
        restore(version, *rest[:-1], b"short")


@pytest.mark.parametrize("position", range(7))
def test_a_quantized_field_of_the_wrong_type_is_refused(position):
    restore, (version, kind, *fields) = EXAMPLES["quantized"].__reduce_ex__(4)
    fields[position] = 1.5
    with pytest.raises((TypeError, ValueError), match="float"):
        restore(version, kind, *fields)


@pytest.mark.parametrize("damage", [{"scheme": 4}, {"nested": ()}, {"nested": (WORDS, WORDS)}])
def test_damaged_arguments_of_a_stored_weight_are_refused(damage):
    t = planar_tensor("packed", WORDS, [1.0], scheme=SCHEMES["int4_channel"])
    restore, (*head, arguments) = t.__reduce_ex__(4)
    with pytest.raises(ValueError, match=r"damaged|must be floats"):
        restore(*head, arguments | damage)
