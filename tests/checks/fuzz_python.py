"""Fuzzes from_proto, load, ONNX and unpickled state with atheris. The arguments are libFuzzer's."""

import contextlib
import io
import sys

import atheris
import numpy as np
from onnx import helper, numpy_helper

with atheris.instrument_imports(include=["pyscalar"]):
    import pyscalar as ps
    from pyscalar import _pickle
    from pyscalar._files import loading  # noqa: F401
    from pyscalar._files.formats.onnx import model  # noqa: F401
    from pyscalar._files.formats.xla import snapshots  # noqa: F401
    from pyscalar._quant.layouts import planar_tensor
    from pyscalar._quant.schemes import SCHEMES

KINDS = [(version, kind) for version, readers in _pickle._READERS.items() for kind in readers]
NAMES = [dtype.name for dtype in ps.dtypes]
ROW = ps.from_literal([[*range(32)]], "float32")
WORDS = ps.from_literal([[1, 2, 3, 4]], "int32")
WELL_FORMED = [
    x.__reduce_ex__(4)[1]
    for x in (
        ROW,
        *(ps.quantize(ROW, scheme) for scheme in ("nvfp4", "int8_channel", "nf4", "Q4_0")),
        planar_tensor("packed", WORDS, [1.0], scheme=SCHEMES["int4_channel"], shape=(1, 32)),
        ps.sparse_coo_tensor([[1]], [2], (3,)),
        ps.Literal.from_text("s8[1,2]{0,1} {{1, 2}}"),
        ps.Literal.from_text("(token, (f32[] 1))"),
    )
]


def onnx_model(nodes, **tensors):
    protos = [numpy_helper.from_array(x, name) for name, x in tensors.items()]
    return helper.make_model(helper.make_graph(nodes, "g", [], [], protos)).SerializeToString()


CODES, SCALES = np.ones((2, 2, 8), np.uint8), np.ones((2, 2), np.float32)
BRANCH = helper.make_graph([helper.make_node("Constant", [], ["c"], value_ints=[1])], "b", [], [])
SPARSE = helper.make_sparse_tensor(
    helper.make_tensor("v", 10, [1], [2]), helper.make_tensor("i", 7, [1], [3]), [2, 2]
)
ONNX_FILES = [
    helper.make_tensor("t", 22, [3], [1, 2, 3]).SerializeToString(),
    onnx_model([helper.make_node("If", ["x"], ["y"], then_branch=BRANCH)], large=np.ones(130)),
    onnx_model([helper.make_node("Constant", [], ["c"], sparse_value=SPARSE)]),
    onnx_model(
        [helper.make_node("DequantizeLinear", "wsz", "y", axis=2, block_size=8)],
        w=CODES,
        s=SCALES[..., None],
        z=CODES[..., :1],
    ),
    onnx_model(
        [helper.make_node("MatMulNBits", "xwsz", "y", "/a/MatMul", K=32, N=2, block_size=16)],
        w=CODES,
        s=SCALES,
        z=CODES[0, 0, :2],
    ),
    onnx_model(
        [
            helper.make_node(*node)
            for node in [
                ("MatMulInteger", "xw", "a"),
                ("Cast", "a", "b"),
                ("Mul", "xs", "c"),
                ("Mul", "bc", "y"),
            ]
        ],
        w=CODES[0],
        s=SCALES[0, :1],
    ),
]


def edited_onnx(source):
    data = bytearray(source.PickValueInList(ONNX_FILES))
    while source.remaining_bytes():
        data[source.ConsumeIntInRange(0, len(data) - 1)] = source.ConsumeIntInRange(0, 255)
    return io.BytesIO(data)


def use(x):
    """Reads every element of what was accepted."""
    if isinstance(x, ps.Checkpoint):
        return list(map(use, x.values()))
    if isinstance(x, ps.Snapshot):
        return [use(part) for part in (*x.arguments, x.result)]
    if isinstance(x, ps.Literal) and x.elements is not None:
        return list(map(use, x.elements))
    if isinstance(x, ps.Literal | ps.Tensor) and x.dtype and ps.as_tensor(x).device == "cpu":
        return ps.as_tensor(x).size < 10**5 and ps.from_literal(x, "complex128").tobytes()
    return None


def any_field(source, depth=0):
    def small():
        return source.ConsumeIntInRange(-1, 4)

    choices = [
        small,
        source.ConsumeBool,
        lambda: None,
        lambda: source.ConsumeInt(9),
        source.ConsumeFloat,
        lambda: source.PickValueInList(NAMES),
        lambda: source.ConsumeBytes(source.ConsumeIntInRange(0, 32)),
        lambda: tuple(small() for _ in range(small())),
    ]
    if depth < 2:
        choices += [
            lambda: tuple(any_field(source, depth + 1) for _ in range(small())),
            lambda: ps.from_literal(
                [[small() for _ in range(n)] for n in [small()] * small()],
                source.PickValueInList(NAMES),
            ),
            lambda: ps.from_literal(
                [small() for _ in range(small())], source.PickValueInList(NAMES)
            ),
        ]
    return source.PickValueInList(choices)()


def damaged(source, fields):
    """The fields with one replaced, which may lie in a dict among them."""
    key = source.PickValueInList(list(fields))
    inner = fields[key]
    return {**fields, key: damaged(source, inner) if isinstance(inner, dict) else any_field(source)}


def any_state(source):
    if source.ConsumeBool():
        version, kind, *fields = source.PickValueInList(WELL_FORMED)
        return version, kind, *damaged(source, dict(enumerate(fields))).values()
    fields = [any_field(source) for _ in range(source.ConsumeIntInRange(1, 7))]
    return *source.PickValueInList(KINDS), *fields


def fuzz(data):
    target, rest = data[:1], data[1:]
    if target == b"P":
        try:
            literal = ps.Literal.from_proto(rest)
        except ValueError:
            return
        assert use(ps.Literal.from_proto(literal.to_proto())) == use(literal)
    elif target == b"L":
        with contextlib.suppress(ValueError):
            use(ps.load(io.BytesIO(rest)))
    elif target and target[0] >= 0xC0:
        with contextlib.suppress(ValueError):
            use(ps.load(edited_onnx(atheris.FuzzedDataProvider(rest))))
    else:
        state = any_state(atheris.FuzzedDataProvider(rest))
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            use(_pickle.restore(*state))


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz)
    atheris.Fuzz()
