import locale
import random
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FLOATS,
    LIBM,
    ROUNDING_DIRECTIONS,
    XLA_NAMES,
    assert_same,
    linux_only,
    oracle,
    plain_build,
    random_array,
    run_python,
    value_bits,
)

import pyscalar as ps

from_text = ps.Literal.from_text


def text_of(x):
    return ps.Literal.from_array(x).to_text()


@pytest.mark.parametrize("name", XLA_NAMES)
def test_every_bit_reads_back(name):
    x = ps.testing.all_values(name) if value_bits(name) <= 16 else random_array(name, 20_000)
    assert_same(from_text(text_of(x)), x)
    for shape, order in [
        ((), ()),
        ((0,), (0,)),
        ((2, 0, 3), (0, 1, 2)),
        ((2, 1, 3), (1, 2, 0)),
        ((1,), (0,)),
    ]:
        y = random_array(name, shape)
        again = from_text(ps.Literal.from_array(y, order).to_text())
        assert again.minor_to_major == order
        assert_same(again, y)


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_the_digits_are_as_few_as_numpys(name):
    info = np.finfo(name)
    x = np.concatenate(
        [random_array(name, 5000), np.ldexp(1.0, np.arange(info.minexp, info.maxexp)).astype(name)]
    )
    x = x[np.isfinite(x)]
    for word, value in zip(text_of(x).split(" {")[1][:-1].split(", "), x, strict=True):
        ours, theirs = (
            Decimal(w).normalize().as_tuple().digits
            for w in (word, np.format_float_scientific(value))
        )
        assert len(ours) == len(theirs), (word, value)


def test_doubles_read_and_print_as_pythons():
    rng = random.Random(0)
    words = ["2.4703282292062327e-324", "2.4703282292062328e-324", "1.7976931348623158e308"]
    for _ in range(5000):
        digits = "".join(rng.choices("0123456789", k=rng.choice([1, 15, 16, 17, 19, 40, 800])))
        words.append(f"{digits}e{rng.randint(-345, 308) - len(digits)}")
    x = np.array([float(word) for word in words])
    assert_same(from_text(f"f64[{x.size}] {{{', '.join(words)}}}"), x)
    printed = text_of(x).split(" {")[1][:-1].split(", ")
    for word, value in zip(printed, x.tolist(), strict=True):
        ours, pythons = (abs(Fraction(w) - Fraction(value)) for w in (word, repr(value)))
        assert ours == pythons, word  # on a tie, the last digits may differ


@pytest.mark.parametrize("name", FLOATS)
def test_decimals_round_once_beside_every_kind_of_tie(name):
    head = text_of(np.ones((), name)).split()[0]
    for mark in oracle.landmarks(name):
        for exact in (
            mark * (1 + Fraction(k, 10**digits)) for k in (-1, 0, 1) for digits in (30, 900)
        ):
            with localcontext(prec=3000):
                word = str(Decimal(exact.numerator) / exact.denominator)
            expected, fits = oracle.cast(exact, name)
            if fits:
                assert ps.item(from_text(f"{head} {word}")) == expected, word
            else:
                with pytest.raises(ValueError, match="cannot hold"):
                    from_text(f"{head} {word}")


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        *(
            (text, "f32[2]{0} {1, 2.5}")
            for text in [
                "f32[2] {1, 2.5}",
                "f32[2]{1,2.5}",
                " F32 [ 2 ] { 0 } { 1e0 , +2.50 , } ",
                "\ufefff32[2] {\r\n\t1, // one\r\n 2.5 /*i=1*/}\r\n",
                b"\xef\xbb\xbff32[2] {1, 2.5}",
                "f32[2]\xa0{1,\xa02.5}",
                "f32[2]{0:T(8,128)(2,1)P(s32[1]{0})S(1)} {1, 2.5}",
                "f32[2] constant({1, 2.5})",
                '  ROOT %c.1 = f32[2]{0} constant({1, 2.5}), metadata={op_name="a}"}\n',
                "literal=f32[2]{0} {1, 2.5}",
                "f32[<=3](2) {1, 2.5}",
                "f32[<=3]{0}(2) {1, 2.5}",
            ]
        ),
        ("s32[1] {0}", "s32[1]{0} {0}"),
        ("s32[1]{0} {7}", "s32[1]{0} {7}"),
        ("s32[2]{0, 1}", "s32[2]{0} {0, 1}"),
        ("f32[]{:T(256)} -0", "f32[] -0.0"),
        ("pred[3] {true, 0, 7}", "pred[3]{0} {1, 0, 1}"),
        ("pred[] 1", "pred[] true"),
        ("c64[] (nan(0x1), -inf)", "c64[] (nan(0x1), -inf)"),
        ("f8e4m3fnuz[] nan", "f8e4m3fnuz[] -nan"),
        ("f64[] 1e-99999999999999999999", "f64[] 0"),
        ("()", "(  )"),
        ("(token, (f32[] 1))", "( token, ( f32[] 1 ) )"),
        (
            "(s8[1]{0}, /*index=1*/(c64[], ())) constant(( {1}, ( (1, 2), () ) ))",
            "( s8[1]{0} {1}, ( c64[] (1, 2), (  ) ) )",
        ),
        ("u64[] 18446744073709551615", "u64[] 18446744073709551615"),
        ("f32[4] {1e-5, 1e-4, 1e15, 1e16}", "f32[4]{0} {1e-05, 0.0001, 1000000000000000, 1e+16}"),
    ],
)
def test_what_people_paste(text, printed):
    assert from_text(text).to_text() == printed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1, column 1: expected a shape"),
        ("f32[2] {\n 1,\n x}", "line 3, column 2: expected a number, found 'x'"),
        ("f32[2] {1}", "too few values"),
        ("f32[2] {1, 2, 3}", "too many values"),
        ("f32[2] {1, 2", "text ends"),
        ("f32[2,1] {1, 2}", "expected '{'"),
        ("f32[2] {1, 2} x", "the end of the literal"),
        ("f33[] 1", "unknown element type 'f33'"),
        ("s8[] 128", "s8 cannot hold the value 128"),
        ("u8[] -1", "cannot hold"),
        ("u64[] 18446744073709551616", "cannot hold"),
        ("s32[] 1.0", "an integer"),
        ("s32[] 0x10", "an integer"),
        ("f16[] 65520", "cannot hold"),
        ("f64[] 1e400", "cannot hold"),
        ("f64[] " + "9" * 700 + "e-300", "cannot hold"),
        ("f8e4m3fn[] inf", "cannot hold"),
        ("f4e2m1fn[] nan", "cannot hold"),
        ("f32[] nan(0x0)", "cannot hold"),
        ("f32[] 1.2.3", "a number"),
        ("f32[] 1e", "a number"),
        ("c64[] 1", "complex pair"),
        ("f32[1,1]{0,0} {{1}}", "bad layout"),
        ("f32[1,1]{-1,0} {{1}}", "bad layout"),
        ("f32[1]{1} constant({1})", "bad layout"),
        ("s32[1]{0}", "text ends"),
        ("f32[<=1](2) {1, 2}", "past its bound"),
        ("f32[-1] {}", "a dimension"),
        ("f32[300,400]{1,0} constant({...})", "not printed.*xla_dump_large_constants"),
        ("(f32[], f32[]) constant({...})", "not printed"),
        ("f32[2] unknown", "not printed"),
        ("f32[1000000000000] {1}", "too few values"),
        ("f32[4294967296,4294967296] {}", "overflows"),
        ("f32[" + "1," * 64 + "1] 1", "limit of 64"),
        ("(" * 65 + ")" * 65, "limit of 64"),
        ("f32[] 1 /* open", "found '/'"),
        ("f32[] \0", "byte 0x00"),
    ],
)
def test_bad_text(text, message):
    with pytest.raises(ValueError, match=message):
        from_text(text)


@given(st.integers(0, 200))
def test_a_cut_is_always_noticed(n):
    text = "(f32[2,2]{0,1} {{1, 2}, {3.5, nan(0x1)}}, (c64[] (1, 2), s32[1]{0} {0}))"
    with pytest.raises(ValueError, match=r"^line 1, column \d+: "):
        from_text(text[: n % len(text)])


def test_tuples_and_tokens_are_not_arrays():
    deep = from_text("(" * 64 + ")" * 64)
    assert ps.Literal.from_proto(deep.to_proto()).to_text() == deep.to_text()
    for text, shape in [
        ("(f32[] 1, s8[1] {2})", r"\(f32\[\], s8\[1\]\{0\}\)"),
        ("token", r"token\[\]"),
    ]:
        with pytest.raises(TypeError, match=f"^Unsupported literal type: {shape}$"):
            ps.from_literal(from_text(text))
    with pytest.raises(TypeError, match="XLA has no element type for complex32"):
        text_of(np.ones(1, "complex32"))


def test_the_locale_changes_nothing():
    before = locale.setlocale(locale.LC_ALL)
    try:
        locale.setlocale(locale.LC_ALL, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("the de_DE.UTF-8 locale is not installed")
    try:
        assert locale.localeconv()["decimal_point"] == ","
        text = "f64[2]{0} {0.5, 1.2345678901234567e-100}"
        assert from_text(text).to_text() == text
    finally:
        locale.setlocale(locale.LC_ALL, before)


def test_the_rounding_direction_changes_nothing_and_is_kept():
    x = random_array("float64", 2000)
    x = x[np.isfinite(x)]
    words = ", ".join(f"{value:.16e}" for value in x)
    tie = "f32[] 1.00000005960464477539062500000000001"
    printed = text_of(x)
    for direction in ROUNDING_DIRECTIONS:
        assert LIBM.fesetround(direction) == 0
        try:
            read = [from_text(f"f64[{x.size}] {{{words}}}"), from_text(tie)]
            read.append(from_text(f"dense<[{words}]> : tensor<{x.size}xf64>"))
            printed_again, kept = text_of(x), LIBM.fegetround()
        finally:
            LIBM.fesetround(0)
        assert (printed_again, kept) == (printed, direction)
        assert_same(read[0], x)
        assert_same(read[1], np.float32(1 + 2**-23))
        assert_same(read[2], x)


@plain_build
def test_the_deepest_literal_on_the_smallest_stack():
    code = """
        import io, pickle, threading, pyscalar as ps
        from support.process import use_the_smallest_stack
        tie = "1.000000059604644775390625"
        leaf = "f32[" + ",".join("1" * 64) + "] " + "{" * 64 + tie + "}" * 64
        attribute = "dense<" + "[" * 64 + "1e-40" + "]" * 64 + "> : tensor<" + "1x" * 64 + "f32>"

        def work(depth):
            literal = ps.Literal.from_text("(" * depth + leaf + ")" * depth)
            again = pickle.loads(pickle.dumps(ps.load(io.BytesIO(literal.to_proto()))))
            assert again.to_text() == literal.to_text() and repr(again) == repr(literal)
            shape, values = "(" * depth + "s8[]" + ")" * depth, "(" * depth + "1" + ")" * depth
            module = ps.load(io.BytesIO(f"f {{ c = {shape} constant({values}) }}".encode()))
            print(len(*module), ps.Literal.from_text(attribute).dtype)

        work(1)  # Python's own imports need a larger stack
        use_the_smallest_stack()
        threading.Thread(target=work, args=[64]).start()
    """
    assert run_python(code).stdout.splitlines() == ["5 float32", "131 float32"]


@linux_only
@plain_build
def test_to_text_needs_little_more_memory_than_the_text():
    code = """
        import re, resource, numpy as np, pyscalar as ps
        x = np.zeros(10_000_000, np.int8)
        literal = ps.Literal(x, "int8", (2000, 5000), (0, 1))
        used = 1024 * int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1])
        resource.setrlimit(resource.RLIMIT_AS, (used + 45_000_000, resource.RLIM_INFINITY))
        print(len(literal.to_text()))
    """
    assert 30_000_000 < int(run_python(code).stdout) < 30_100_000
