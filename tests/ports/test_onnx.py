"""ONNX files against the onnx package, and their quantized weights against onnxruntime."""

import io
import sys
import tracemalloc

import numpy as np
import pytest
from support import assert_same, need, random_array

import pyscalar as ps

onnx = need("onnx")
helper, to_proto, node = onnx.helper, onnx.numpy_helper.from_array, onnx.helper.make_node
F32 = np.float32
TYPES = {
    number: np.dtype(helper.tensor_dtype_to_np_dtype(number)).name
    for name, number in onnx.TensorProto.DataType.items()
    if name not in ("UNDEFINED", "STRING")
}
RNG = np.random.default_rng(0)


def model_of(nodes, tensors, inputs=(), **more):
    protos = [to_proto(np.asarray(x), name) for name, x in tensors.items()]
    values = [helper.make_tensor_value_info(name, kind, None) for name, kind in inputs]
    output = helper.make_tensor_value_info("y", 1, None)
    graph = helper.make_graph(nodes, "graph", values, [output], protos, **more)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def load(proto, **options):
    return ps.load(io.BytesIO(proto.SerializeToString()), **options)


def run(model, **inputs):
    runtime = need("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(model.SerializeToString(), options).run(None, inputs)[0]


@pytest.mark.parametrize("number", TYPES, ids=TYPES.get)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5), (67, 71)])
def test_every_type_from_raw_and_typed_fields(number, shape):
    x = random_array(TYPES[number], shape)
    for proto in (to_proto(x, "x"), helper.make_tensor("x", number, shape, x.ravel())):
        wanted = onnx.numpy_helper.to_array(proto)
        assert_same(load(proto), wanted)
        model = model_of([], {})
        model.graph.initializer.append(proto)
        assert_same(load(model)["x"], wanted)


def test_constants_subgraphs_sparse_tensors_and_strings():
    def branch(value):
        nodes = [node("Constant", [], ["c"], value=to_proto(np.full(500, value, F32)))]
        return model_of(nodes, {"own": np.int32([value])}).graph

    sparse = helper.make_sparse_tensor(
        to_proto(F32([7, 8]), "s"), to_proto(np.int64([1, 5])), (2, 3)
    )
    nodes = [
        node("Constant", [], ["shape"], value_ints=[2, 3]),
        node("Constant", [], ["half"], value_float=0.5),
        node("If", ["flag"], ["y"], "if", then_branch=branch(1), else_branch=branch(2)),
    ]
    found = load(model_of(nodes, {"words": np.array(["a"], object)}, sparse_initializer=[sparse]))
    assert {name: t.tolist() for name, t in found.items()} == {
        "s": [[0, 7, 0], [0, 0, 8]],
        "shape": [2, 3],
        "half": 0.5,
        "own": [2],
        "c": [2] * 500,
        "if/then_branch/own": [1],
        "if/then_branch/c": [1] * 500,
    }
    assert found.metadata["words"] == ["a"] and found.metadata["opsets"][""] == 21


def external(folder, shape, **place):
    model = model_of([], {})
    proto = model.graph.initializer.add(name="w", data_type=1, dims=shape, data_location=1)
    for key, value in place.items():
        proto.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def test_external_data_as_onnx_writes_it(tmp_path):
    tensors = {"a": random_array("bfloat16", (40, 50)), "b": random_array("int4", (51, 61))}
    onnx.save(model_of([], tensors), tmp_path / "m.onnx", save_as_external_data=True, location="d")
    for name, t in ps.load(tmp_path / "m.onnx").items():
        assert_same(t, tensors[name])
    assert_same(load(onnx.load(tmp_path / "m.onnx"))["a"], tensors["a"])  # now said to be inside
    with pytest.raises(ValueError, match="open the model by its path"):
        ps.load(io.BytesIO((tmp_path / "m.onnx").read_bytes()))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a sparse file")
def test_a_model_past_2_gib_opens_in_little_memory(tmp_path):
    with open(tmp_path / "data", "wb") as file:
        file.seek(3 * 2**30 + 60)
        file.write(F32(5).tobytes())
    path = external(tmp_path, (3, 2**28), location="data", offset=64)
    tracemalloc.start()
    value, peak = ps.item(ps.load(path)["w"], -1, -1), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value == 5 and peak < 2**24


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ({"location": "../outside"}, "outside its folder"),
        ({}, "outside its folder"),
        ({"location": "absent"}, "is missing"),
        ({"location": "data", "offset": 1}, "ends at byte 17"),
        ({"location": "data", "offset": -1}, "has the offset '-1'"),
        ({"location": "data", "length": 12}, "has 12 bytes of data, but its shape needs 16"),
    ],
)
def test_bad_external_data(tmp_path, place, message):
    path = external(tmp_path / "model", (4,), **place)
    for file in (tmp_path / "outside", path.with_name("data")):
        file.write_bytes(bytes(16))
    with pytest.raises(ValueError, match=message):
        ps.load(path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_links_lead_only_where_the_model_itself_lies(tmp_path):
    blob = external(tmp_path / "blobs", (4,), location="data")
    blob.with_name("hash").write_bytes(F32([1, 2, 3, 4]).tobytes())
    (snapshot := tmp_path / "snapshot").mkdir()
    (snapshot / "m.onnx").symlink_to(blob)
    (snapshot / "data").symlink_to(blob.with_name("hash"))
    assert ps.load(snapshot / "m.onnx")["w"].tolist() == [1, 2, 3, 4]
    for location in ("data", snapshot / "data"):
        (snapshot / "m.onnx").unlink()
        with pytest.raises(ValueError, match="outside its folder"):
            ps.load(external(snapshot, (4,), location=location))


def test_damaged_files_are_refused(tmp_path):
    data = model_of([], {"w": np.ones(500, F32)}).SerializeToString()
    for length in (1, 10, 1000, len(data) - 1):
        (tmp_path / "m.onnx").write_bytes(data[:length])
        with pytest.raises(ValueError, match="truncated"):
            ps.load(tmp_path / "m.onnx")
    for fields, message in [
        ({"data_type": 1, "float_data": [1]}, "needs 8"),
        ({"data_type": 2, "int32_data": [1, 300]}, "uint8 cannot hold"),
        ({"data_type": 63, "raw_data": b"ab"}, "unknown type 63"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(onnx.TensorProto(dims=[2], **fields))


def test_without_the_onnx_package(monkeypatch):
    model = model_of([], {"w": F32([1])})
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        load(model)


@pytest.mark.parametrize(
    "codes", ["int8", "uint8", "int4", "uint4", "int16", "int32", "float8_e4m3fn"]
)
@pytest.mark.parametrize(
    ("scale_shape", "options"),
    [
        ((), {}),
        ((6,), {"axis": 0}),
        ((40,), {}),
        ((6, 3), {"block_size": 16}),
        ((2, 40), {"axis": 0, "block_size": 4}),
    ],
)
def test_dequantize_linear(codes, scale_shape, options):
    tensors = {
        "w_quantized": random_array(codes, (6, 40)),
        "s": RNG.uniform(-1, 1, scale_shape).astype(F32),
    }
    if codes not in ("int32", "float8_e4m3fn"):
        tensors["z"] = random_array(codes, scale_shape, 1)
    elif "block_size" in options:
        pytest.skip("onnxruntime has no blocks of these")
    model = model_of([node("DequantizeLinear", list(tensors), ["y"], **options)], tensors)
    ((name, t),) = load(model).items()
    assert name == "w" and t.is_quantized and list(load(model, raw=True)) == list(tensors)
    np.testing.assert_array_equal(t.dequantize(), run(model))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
@pytest.mark.parametrize("columns", [96, 75])
def test_mat_mul_n_bits(bits, zeros, columns):
    if zeros == "float" and bits != 4:
        pytest.skip("onnxruntime has float zero points for 4 bits only")
    tensors = {
        "w_Q4": random_array("uint8", (5, 3, 4 * bits)),
        "s": RNG.uniform(-1, 1, 15).astype(F32),
    }
    if zeros:
        packed = random_array("uint8", (5 * -(-3 * bits // 8),), 1)
        tensors["z"] = packed if zeros == "packed" else RNG.integers(0, 60, 15).astype(F32) / 4
    options = {"K": columns, "N": 5, "bits": bits, "block_size": 32, "domain": "com.microsoft"}
    model = model_of([node("MatMulNBits", ["x", *tensors], ["y"], **options)], tensors, [("x", 1)])
    t = load(model)["w"]
    assert t.scheme == f"onnx_int{bits}"
    np.testing.assert_array_equal(t.dequantize(), run(model, x=np.eye(columns, dtype=F32)))


@pytest.mark.parametrize("codes", ["int4", "uint4"])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_block_quantized(codes, has_zeros):
    tensors = {"w": random_array(codes, (7, 64)), "s": RNG.random((7, 2), F32)}
    tensors |= {"z": random_array(codes, (7, 2), 1)} if has_zeros else {}
    inputs, options = ["w", "x", *list(tensors)[1:]], {"block_size": 32, "domain": "com.microsoft"}
    model = model_of([node("GatherBlockQuantized", inputs, ["y"], **options)], tensors, [("x", 7)])
    np.testing.assert_array_equal(load(model)["w"].dequantize(), run(model, x=np.arange(7)))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("op", ["MatMul", "Gather"])
def test_dynamic_quantization(tmp_path, op, per_channel):
    tools = need("onnxruntime.quantization")
    x = np.eye(32, dtype=F32) * 255 if op == "MatMul" else np.arange(32)
    inputs = ["x", "w"] if op == "MatMul" else ["w", "x"]
    weight = RNG.standard_normal((32, 24), F32)
    model = model_of(
        [node(op, inputs, ["y"], "layer")], {"w": weight}, [("x", 1 if op == "MatMul" else 7)]
    )
    tools.quantize_dynamic(model, tmp_path / "q.onnx", per_channel=per_channel)
    ((name, t),) = ps.load(tmp_path / "q.onnx").items()
    assert name == "w" and t.is_quantized
    # The input's own scale is 1, so the product has one rounding, as 255 times a value has two.
    theirs = run(onnx.load(tmp_path / "q.onnx"), x=x)
    np.testing.assert_allclose(
        t.dequantize().numpy() * x.max() if op == "MatMul" else t.dequantize(), theirs, rtol=2e-7
    )


@pytest.mark.parametrize(
    ("op", "inputs", "domain"),
    [
        ("DynamicQuantizeMatMul", ["x", "w", "s", "z"], "com.microsoft"),
        ("MatMulIntegerToFloat", ["q", "w", "one", "s", "", "z"], "com.microsoft"),
    ],
)
def test_fused_integer_products(op, inputs, domain):
    tensors = {
        "w": random_array("uint8", (8, 5)),
        "s": F32([1, 2, 4, 8, 0.5]),
        "z": np.uint8([0, 9, 128, 200, 255]),
    }
    nodes = [node("Cast", ["x"], ["q"], to=2), node(op, inputs, ["y"], domain=domain)]
    model = model_of(nodes, tensors | {"one": F32(1)}, [("x", 1)])
    assert_same(
        load(model)["w"].dequantize().numpy() * 255, run(model, x=np.eye(8, dtype=F32) * 255)
    )


@pytest.mark.parametrize(
    "nodes",
    [
        [("Cast", ["w"], "a"), ("Mul", ["a", "s"], "y")],
        [("Transpose", ["w"], "a"), ("DequantizeLinear", ["a", "s"], "y")],
        [("DequantizeLinear", ["w", "x"], "y")],
        [("DequantizeLinear", ["w", "s"], "a"), ("DequantizeLinear", ["w", "t"], "y")],
        [("MatMulInteger", ["x", "w"], "y")],
        [("QLinearConv", ["x", "s", "", "w", "s"], "y")],
        [("MatMulBnb4", ["x", "w", "s"], "y")],
    ],
    ids=lambda nodes: "-".join(op for op, *_ in nodes),
)
def test_other_codes_are_refused(nodes):
    tensors = {"w": np.ones((4, 4), np.int8), "s": F32(2), "t": F32(3)}
    model = model_of([node(op, inputs, [out]) for op, inputs, out in nodes], tensors, [("x", 1)])
    with pytest.raises(ValueError, match=r"cannot decode 'w'.*raw=True"):
        load(model)
    assert load(model, raw=True)["w"].dtype == "int8"


def test_a_mask_and_an_activations_zero_point_stay_plain():
    nodes = [
        node("Cast", ["mask"], ["a"], to=9),
        node("Where", ["a", "x", "s"], ["b"]),
        node("QuantizeLinear", ["b", "s", "z"], ["c"]),
        node("DequantizeLinear", ["c", "s", "z"], ["y"]),
    ]
    tensors = {"mask": np.tri(4, dtype=np.uint8), "s": F32(2), "z": np.uint8(3)}
    assert [t.is_quantized for t in load(model_of(nodes, tensors, [("x", 1)])).values()] == [
        False
    ] * 3


def test_static_and_convolutional_weights(tmp_path):
    tensors = {"one": F32(1), "none": np.uint8(0), "w": np.uint8([[9, 20], [30, 5]])}
    tensors |= {"s": F32([2, 4]), "z": np.uint8([1, 2])}
    inputs = ["q", "one", "none", "w", "s", "z", "one", "none"]
    nodes = [node("Cast", ["x"], ["q"], to=2), node("QLinearMatMul", inputs, ["p"])]
    model = model_of([*nodes, node("Cast", ["p"], ["y"], to=1)], tensors, [("x", 1)])
    assert_same(load(model)["w"].dequantize(), run(model, x=np.eye(2, dtype=F32)))

    weight = RNG.standard_normal((5, 1, 1, 1), F32)
    model = model_of([node("Conv", ["x", "w"], ["y"], "conv")], {"w": weight}, [("x", 1)])
    tools = need("onnxruntime.quantization")
    tools.quantize_dynamic(model, tmp_path / "q.onnx", weight_type=tools.QuantType.QUInt8)
    theirs = run(onnx.load(tmp_path / "q.onnx"), x=np.full((1, 1, 1, 1), 255, F32))
    ours = ps.load(tmp_path / "q.onnx")["w"].dequantize().numpy()
    np.testing.assert_allclose(ours.ravel() * 255, theirs.ravel(), rtol=2e-7)
