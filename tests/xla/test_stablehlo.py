"""StableHLO attributes."""

import io
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from support import FLOATS, NAMES, assert_same, need, oracle, random_array, value_bits
from support.xla_text import attribute, mlir_type

import pyscalar as ps

from_text = ps.Literal.from_text


@pytest.mark.parametrize("name", NAMES)
def test_hex_data_of_every_dtype(name):
    for shape in [(), (1,), (0, 2), (3, 5), (7, 1301)]:
        x = random_array(name, shape)
        assert_same(from_text(attribute(x)), x)
        assert_same(from_text(attribute(x).lower()), x)
    one = random_array(name, (), seed=3)
    for shape in [(0,), (9, 2), (70, 70)]:
        splat = f'dense<"0x{one.tobytes().hex()}"> : {mlir_type(name, shape)}'
        assert_same(from_text(splat), np.broadcast_to(one, shape))


@pytest.mark.parametrize("name", NAMES)
def test_what_mlir_prints(name):
    ir = need("jaxlib.mlir.ir")

    def printed(x):
        module = ir.Module.parse(f"module attributes {{x.y = {attribute(x)}}} {{}}")
        return str(module).split(" = ")[1].split("}")[0]

    with ir.Context():
        for shape in [(), (0,), (2, 0, 3), (1, 1), (2, 3, 4), (100,), (101,)]:
            x = random_array(name, shape, seed=len(shape))
            for y in (x, np.broadcast_to(random_array(name, ()), shape)):
                assert_same(from_text(printed(y)), y)
        if value_bits(name) <= 16:
            values = ps.testing.all_values(name)
            for x in np.array_split(values, -(-values.size // 100))[
                :: 7 if values.size > 256 else 1
            ]:
                assert_same(from_text(printed(x)), x)


@pytest.mark.parametrize("name", FLOATS)
def test_decimals_round_once(name):
    for mark in filter(None, oracle.landmarks(name)):
        for exact in (mark * (1 + Fraction(k, 10**30)) for k in (-1, 0, 1)):
            with localcontext(prec=3000):
                word = f"{Decimal(exact.numerator) / exact.denominator:E}"
            text = f"dense<{word}> : {mlir_type(name, ())}"
            expected, fits = oracle.cast(exact, name)
            if fits:
                assert ps.item(from_text(text)) == expected, word
            else:
                with pytest.raises(ValueError, match="cannot hold"):
                    from_text(text)


BLOB = '{-# dialect_resources: { builtin: { other: "0x01", w: "0x040000000000803F00002040" } } #-}'


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        *(
            (text, "f32[2]{0} {1, 2.5}")
            for text in [
                "dense<[1.0, 2.5]> : tensor<2xf32>",
                "dense<[0x3F800000,2.500000E+00]>:vector<2xf32>",
                " dense < [ 1. , // a > b\r\n 25.0e-1 ] > : tensor < 2 x f32 >\r\n",
                '\ufeffdense<"0x0000803F00002040"> : tensor<2xf32>',
                "dense<[1.0, 2.5]> : tensor<2xf32, #a.b<(i) -> (i), c = <d>>>",
                "value = dense<[1.0, 2.5]> : tensor<2xf32>",
                '%cst = stablehlo.constant dense<[1.0, 2.5]> : tensor<2xf32> loc("a"(#loc3))',
                '%0 = "stablehlo.constant"() <{value = dense<[1.0, 2.5]> : tensor<2xf32>}>'
                " : () -> tensor<2xf32>",
                f"dense_resource<w> : tensor<2xf32>\n{BLOB}",
                f'%0 = stablehlo.constant dense_resource<"w"> : tensor<2xf32>\n{BLOB}',
            ]
        ),
        ("dense<[255, -128, 0x7F, -0x1, - 2]> : tensor<5xi8>", "s8[5]{0} {-1, -128, 127, -1, -2}"),
        ("dense<[true, 0, 1, -1]> : tensor<4xi1>", "pred[4]{0} {1, 0, 1, 1}"),
        ("dense<[true, false]> : tensor<2xsi1>", "s1[2]{0} {-1, 0}"),
        ("dense<-7> : tensor<2xindex>", "s64[2]{0} {-7, -7}"),
        ("dense<(1.0,0xFF800000)> : tensor<1xcomplex<f32>>", "c64[1]{0} {(1, -inf)}"),
        ("dense<0x7FC12345> : tensor<f32>", "f32[] nan(0x412345)"),
        ("dense<[0.0, 0x00]> : tensor<2xf8E8M0FNU>", "f8e8m0fnu[2]{0} {6e-39, 6e-39}"),
        ('"tosa.const"() <{values = dense<1> : tensor<i8>}> : () -> tensor<i8>', "s8[] 1"),
        ("dense<> : tensor<0xf32>", "f32[0]{0} {}"),
        ("dense<[[], []]> : tensor<2x0x3xui8>", "u8[2,0,3]{2,1,0} { {  }, {  } }"),
        ("dense<1.0> : tensor<0xbf16>", "bf16[0]{0} {}"),
        ('dense<"0xF1FF"> : tensor<2xi4>', "s4[2]{0} {1, -1}"),
        ('dense<"0x0501"> : tensor<9xi1>', "pred[9]{0} {1, 0, 1, 0, 0, 0, 0, 0, 1}"),
        ('dense<"0x05"> : tensor<3xi1>', "pred[3]{0} {1, 0, 1}"),
        ('dense<"0x01"> : tensor<3xi1>', "pred[3]{0} {1, 1, 1}"),
        ('dense<"0xFF"> : tensor<9xi1>', "pred[9]{0} {1, 1, 1, 1, 1, 1, 1, 1, 1}"),
    ],
)
def test_what_people_paste(text, printed):
    assert from_text(text).to_text() == printed
    assert ps.load(io.BytesIO(text.encode())).to_text() == printed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dense<[1,\n x]> : tensor<2xi8>", "line 2, column 2: expected an integer, found 'x'"),
        ("dense<[1]> : tensor<2xi8>", "too few values"),
        ("dense<[1, 2, 3]> : tensor<2xi8>", "too many values"),
        ("dense<[1 2]> : tensor<2xi8>", "expected ','"),
        ("dense<[1,]> : tensor<1xi8>", "after the comma"),
        ("dense<[1, 2]> : tensor<2x1xi8>", r"expected '\['"),
        ("dense<[1]> : tensor<i8>", "expected an integer"),
        ("dense<1, 2> : tensor<2xi8>", "expected '>'"),
        ("dense<> : tensor<i8>", "too few values"),
        ("dense<256> : tensor<i8>", "int8 cannot hold the value 256"),
        ("dense<128> : tensor<si8>", "cannot hold"),
        ("dense<-1> : tensor<ui8>", "cannot hold the value -1"),
        ("dense<2> : tensor<i1>", "cannot hold"),
        ("dense<1.5> : tensor<i32>", "an integer"),
        ("dense<0x10000> : tensor<f16>", "cannot hold"),
        ("dense<0x10> : tensor<f4E2M1FN>", "cannot hold"),
        ("dense<-0x3C00> : tensor<f16>", "a number"),
        ("dense<1.0> : tensor<complex<f32>>", "complex pair"),
        ('dense<"0x000000"> : tensor<2xi16>', "too few values"),
        ('dense<"0x000000"> : tensor<2xi8>', "too many values"),
        ('dense<"0x000"> : tensor<2xi8>', "odd number"),
        ('dense<"0x00G0"> : tensor<2xi8>', "column 12: expected a hex digit"),
        ('dense<"abc"> : tensor<i8>', "tensors of strings"),
        ('dense<"0x0000"> : tensor<1000000000000xi8>', "too few values"),
        ("dense<[1]> : tensor<1000000000000xi8>", "too few values"),
        ("dense<1> : tensor<4294967296x4294967296xi8>", "overflows"),
        ("dense<1> : tensor<" + "1x" * 65 + "i8>", "limit of 64"),
        ("dense<1> : tensor<?xi8>", "dynamic"),
        ("dense<1> : tensor<2xi3>", "no dtype for the element type 'i3'"),
        ("dense<1.0> : tensor<tf32>", "'tf32'"),
        ("dense<(1,2)> : tensor<complex<i32>>", "'complex<i32>'"),
        ("dense<1> : tensor<2x!quant.uniform<i8:f32, 0.5>>", "'!quant.uniform'"),
        ("dense<1>", "':' and a type"),
        ("dense<1> : tensor<i8> 2", "the end of the attribute"),
        ("sparse<[[0]], [1]> : tensor<2xi8>", "does not read MLIR's sparse"),
        ("dense_resource<__elided__> : tensor<2xf32>", "not printed.*elide-elementsattrs"),
        ("dense_resource<w> : tensor<2xf32>", "no blob"),
        (f"dense_resource<w> : tensor<3xf32> {BLOB}", "too few values"),
        (f"dense_resource<other> : tensor<0xf32> {BLOB}", "alignment"),
        ("%0 = arith.constant 1 : i32", "found none"),
        ("%0 = stablehlo.constant dense<1> : tensor<i8>\n" * 2, "found several"),
        ("module {}", "whole module.*load"),
        ("// a note\nHloModule m", "whole module.*load"),
    ],
)
def test_bad_attributes(text, message):
    with pytest.raises(ValueError, match=message) as caught:
        from_text(text)
    assert str(caught.value).startswith("line ")


@pytest.mark.parametrize(
    "text",
    [
        "dense<[[(1.0, 0x0)], [(-2.5e1, 3.)]]> : tensor<2x1xcomplex<f32>>",
        f"dense_resource<w> : tensor<2xf32>{BLOB}",
    ],
)
def test_a_cut_is_always_noticed(text):
    for n in range(len(text)):
        with pytest.raises(ValueError, match=r"^line 1, column \d+: "):
            from_text(text[:n])


def test_each_byte_that_is_no_hex_digit_is_refused():
    for byte in set(range(256)) - set(b'0123456789abcdefABCDEF"'):
        for place in (0, 77):
            digits = b"0" * place + bytes([byte]) + b"0" * (127 - place)
            with pytest.raises(ValueError, match="hex digit"):
                from_text(b'dense<"0x%b"> : tensor<64xi8>' % digits)


def test_a_huge_splat_takes_no_memory():
    literal = from_text("dense<2.5> : tensor<1000000000x1000000000xf32>")
    assert np.asarray(literal)[-1, 12345] == 2.5
    assert not np.asarray(literal).flags.writeable
    with pytest.raises(ValueError, match="2 GiB"):
        literal.to_proto()
    with pytest.raises(MemoryError):
        literal.to_text()
    smaller = from_text("dense<3> : tensor<50x50xi32>")
    for again in (from_text(smaller.to_text()), ps.Literal.from_proto(smaller.to_proto())):
        assert_same(again, np.full((50, 50), 3, np.int32))


def test_a_resource_is_read_as_each_of_its_users_types():
    """ml_dtypes would take a stray high bit of a float4 for its sign."""
    types = ["f4E2M1FN", "ui8", "i1", "ui2", "ui4", "i8"]
    body = " ".join(f"%{t} = mhlo.constant dense_resource<w> : tensor<2x{t}>" for t in types)
    blob = '{-# dialect_resources: {builtin: {w: "0x01000000F506"}} #-}'
    constants = ps.load(io.BytesIO(f"func @f() {{ {body} }} {blob}".encode()))
    stored = [t.numpy().tobytes().hex() for t in constants.values()]
    assert stored == ["0506", "f506", "0101", "0102", "0506", "f506"]
