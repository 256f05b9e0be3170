"""The constants of whole StableHLO and HLO modules."""

import gzip
import io
import json
import tracemalloc

import numpy as np
import pytest
from support import XLA_NAMES, assert_same, need, random_array, samples
from support.wire import field, literal
from support.xla_text import HLO, MLIR, attribute

import pyscalar as ps


def load(data, **options):
    return ps.load(io.BytesIO(data.encode() if isinstance(data, str) else data), **options)


def values(data):
    return [(name, t.tolist()) for name, t in load(data).items()]


def fingerprint(x):
    x = np.asarray(x)
    return x.dtype.name, x.shape, x.tobytes()


def test_modules_that_jaxlib_wrote():
    folder = samples("xla/modules")
    for file, constants in json.loads((folder / "expected.json").read_text()).items():
        loaded, seen, entries, elided = ps.load(folder / file), [], [], []
        for c in constants:
            seen.append(name := f"{c['function']}/{c['name']}")
            name += f"#{seen.count(name)}" if seen.count(name) > 1 else ""
            if c["hex"] is None:
                elided.append(name)
            else:
                entries.append((name, c["dtype"], tuple(c["shape"]), bytes.fromhex(c["hex"])))
        assert [(name, *fingerprint(t)) for name, t in loaded.items()] == entries, file
        assert loaded.metadata["elided"] == elided, file


def forms_of(lowered):
    """A lowered JAX program in each form in which users hold one."""
    hlo = need("jaxlib._hlo")
    options = hlo.HloPrintOptions()
    options.print_large_constants = True
    computation = lowered.compiler_ir("hlo")
    return {
        "pretty": lowered.as_text(),
        "locations": lowered.as_text(debug_info=True),
        "generic": lowered.compiler_ir().operation.get_asm(print_generic_op_form=True),
        "hlo": computation.as_hlo_module().to_string(options),
        "proto": computation.as_serialized_hlo_module_proto(),
    }


def test_programs_that_close_over_arrays_of_every_dtype():
    jax = need("jax")
    names = [name for name in XLA_NAMES if not name.endswith("int1") and "float6_" not in name]
    arrays = [random_array(name, shape) for name in names for shape in [(2, 3, 4), (7, 33)]]
    with jax.enable_x64():
        forms = forms_of(jax.jit(lambda: arrays).lower())
    for form, data in forms.items():
        found = [fingerprint(t) for t in load(data).values()]
        assert sorted(found) == sorted(map(fingerprint, arrays)), form


def test_control_flow_and_elided_constants():
    jax = need("jax")
    small, large = np.float32([1.5, -2]), np.arange(200, dtype=np.float32)

    @jax.jit
    def inner(x):
        with jax.named_scope('%c = stablehlo.constant dense<9> : tensor<i8> " f32[] constant(9)'):
            return x * small

    def program(x):
        return jax.lax.while_loop(lambda y: y[0] < 7, inner, x).sum() + large

    lowered = jax.jit(program).lower(small)
    for form, data in forms_of(lowered).items():
        found = [t.tolist() for t in load(data).values()]
        assert sorted(map(str, found)) == sorted(
            map(str, [small.tolist(), large.tolist(), 7.0, 0.0])
        ), form

    for text, flag in [
        (
            lowered.as_text("hlo").replace(str(large.astype(int).tolist())[1:-1], "..."),
            "--xla_dump_large_constants",
        ),
        (lowered.compiler_ir().operation.get_asm(large_elements_limit=10), "elementsattrs"),
    ]:
        module = load(text)
        (name,) = module.metadata["elided"]
        assert len(module) == 3 and name not in module and module.get(name) is None
        assert flag in module.metadata["hint"] and flag in repr(module)
        with pytest.raises(KeyError, match=flag):
            module[name]


def test_resources_as_mlir_prints_them():
    ir, mlir = need("jaxlib.mlir.ir"), need("jax.interpreters.mlir")
    x = random_array("float32", (3, 5))
    blob = (b"\4\0\0\0" + x.tobytes()).hex()
    text = f"""func.func @f() {{
      %a = stablehlo.constant dense_resource<"a weight"> : tensor<3x5xf32>
      return
    }}
    {{-# dialect_resources: {{ builtin: {{ "a weight": "0x{blob}" }} }} #-}}"""
    with mlir.make_ir_context():
        printed = str(ir.Module.parse(text))
    assert_same(load(printed)["f/cst"], x)


def as_saved(text):
    """The same text, as editors on other systems save it."""
    return [text, "\ufeff" + text.replace("\n", "\r\n"), text.replace("\n", "\r"), text.strip()]


@pytest.mark.parametrize("text", as_saved(MLIR), ids=range(4))
def test_what_is_a_constant_in_mlir(text):
    assert values(text) == [
        ("top", 0),
        ("main/c", 1),
        ("main/c$1", 2),
        ("main/c$1#2", 3),
        ("main/c$1#4", [7, 1]),
        ("main/same", 263),
        ('<lambda> "é/constant', 4),
        ("older/0", 5),
        ("versioned/0", 6),
    ]
    assert load(text).metadata["elided"] == ["main/c$1#3", "main/lost", "main/old"]


@pytest.mark.parametrize("text", as_saved(HLO), ids=range(4))
def test_what_is_a_constant_in_hlo(text):
    assert values(text) == [
        ("constant/constant.1", [1, 2]),
        ("main/c.0", 3),
        ("main/c.1.1", [[4, 5], [6, 7]]),
        ("main/c.0#2", 8),
        ("main/constant", [10, 11]),
        ("main/constant#2", 12),
    ]
    assert load(text).metadata["elided"] == ["main/gone", "main/pair"]


@pytest.mark.parametrize(
    "text",
    [
        "ENTRY f { ROOT c = s8[] constant(1) }",
        "f { c = s8[] constant(1) }",
        "%f () -> s8[] { %c = s8[] constant(1) }",
        "%f (p: (s8[])) -> (s8[]) { %c = s8[] constant(1) }",
        "func.func @f() { %c = stablehlo.constant dense<1> : tensor<i8> }",
        "sdy.mesh @m = <[]>\nfunc @f() { %c = stablehlo.constant dense<1> : tensor<i8> }",
    ],
)
def test_a_module_needs_no_heading(text):
    assert values(text) == [("f/c", 1)]


def test_several_modules_in_one_file():
    one = """func.func @f() { %%c = stablehlo.constant dense_resource<w> : tensor<i8> }
    {-# dialect_resources: { builtin: { w: "0x010000000%d" } } #-}\n// -----\n"""
    assert values(one % 1 + one % 2) == [("f/c", 1), ("f/c#2", 2)]


def test_module_protos():
    def instruction(name, opcode, value):
        return field(2, field(1, name) + field(2, opcode) + (value and field(8, value)))

    seven = literal(6, [2, 2], [0, 1]) + field(3, b"\1\2\3\4")
    body = instruction(b"c", b"constant", seven) + instruction(b"k", b"custom-call", seven)
    body += instruction(b"gone", b"constant", b"")
    module = field(1, b"m" * 200) + field(2, b"f") + field(3, field(1, b"f") + body)
    text = r"""name: "m" entry_computation_name: "f" computations { name: "f" id: 3
      instructions { name: "c" opcode: "constant" shape { element_type: U8 } literal {
        shape { element_type: U8 dimensions: [2, 2] layout { minor_to_major: [0, 1] } }
        u8s: "\001\002\003\004" } }
      instructions { name: "gone" opcode: "constant" } }"""
    for data in (module, field(1, module) + field(3, b""), text, f"hlo_module {{ {text} }}"):
        assert values(data) == [("f/c", [[1, 3], [2, 4]])]
        assert load(data, index=0).metadata["elided"] == ["f/gone"]
        with pytest.raises(ValueError, match="out of range"):
            load(data, index=1)
    with pytest.raises(ValueError, match="truncated"):
        load(module[:-1])


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [(MLIR, "module @m", "}\n{-#"), (MLIR, "{-#", "}\n"), (HLO, "ENTRY", "}\n")],
    ids=["mlir", "resources", "hlo"],
)
def test_a_cut_is_noticed(text, start, end):
    for n in range(text.index(start) + len(start), text.rindex(end)):
        with pytest.raises(ValueError, match=r"^line \d+, column \d+: "):
            load(text[:n])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("module {\n %c = stablehlo.constant dense<300> : tensor<i8> }", "line 2, column 32: int8"),
        ("module { %c = stablehlo.constant #alias }", "expected dense<...>"),
        ("module { } }", "closes nothing"),
        ("module { /* }", "comment is not closed"),
        ("HloModule m\nf {\n c = s8[2] constant({1}) }", "line 3, column 23: too few"),
        ("HloModule m\nf { c = s9[] constant(1) }", "unknown element type 's9'"),
        ("HloModule m\nf { c = constant(1) }", "a shape before 'constant'"),
        (f"{'f' * 5000} {{ c = s8[] constant(1) }}", "limit of 4096"),
        (b"ML\xefR\rStableHLO_v1.15.0\0", "MLIR bytecode.*as_text"),
        ("{ lambda ; a:f32[]. let }", "like no format"),
        ("; ModuleID = 'm'", "like no format"),
        ("//\n// Generated\n//\n\n.version 8.3", "like no format"),
        (b"\x7fELF\2\1\1\0", "like no format"),
        ("digraph G {", "like no format"),
        ("\n<!DOCTYPE html>", "web page"),
        ("\ufeffBufferAssignment:\r\n", "like no format"),
        ('xla_dump_to: "x"', "like no format"),
        (gzip.compress(b"module {}", mtime=0), "like no format"),
        ("iterations { }", "like no format"),
        (field(1, field(2, literal(6, []) + field(3, b"\1"))), "like no format"),
        (field(2, literal(6, []) + field(3, b"\1")), "like no format"),
    ],
    ids=lambda x: x[:30] if isinstance(x, str) else "",
)
def test_refusals_name_the_cause(data, message):
    with pytest.raises(ValueError, match=message):
        load(data)


def test_memory_follows_the_text_and_not_the_shapes():
    lines = [
        "%a = stablehlo.constant dense<1.0> : tensor<100000x100000xf32>",
        "%b = stablehlo.constant dense_resource<w> : tensor<100000xi8>",
    ]
    text = "func.func @f() {\n" + "\n".join(lines * 200) + "}"
    text += f'{{-# dialect_resources: {{ builtin: {{ w: "0x01000000{"07" * 100000}" }} }} #-}}'
    load(text)
    tracemalloc.start()
    module = load(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (module["f/a#200"].numpy()[-1, -1], module["f/b#200"].numpy()[-1]) == (1, 7)
    assert peak < 10 * len(text)


def test_a_large_file_is_not_needed_after_loading(tmp_path):
    x = random_array("bfloat16", (700, 1001))
    text = f"func.func @f() {{ %c = stablehlo.constant {attribute(x)} }}".encode()
    (path := tmp_path / "module").write_bytes(b"head" + text)
    with path.open("rb") as file:
        file.read(4)
        module = ps.load(file)
    path.write_bytes(gzip.compress(text, 0))
    assert_same(module["f/c"], x)
    with gzip.open(path) as file:
        assert_same(ps.load(file)["f/c"], x)
