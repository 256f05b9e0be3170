"""Gradients, torch.compile, make_fx and torch.func."""

import sys

import numpy as np
import pytest
from support import need, run_python

import pyscalar as ps

torch = need("torch")
make_fx = need("torch.fx.experimental.proxy_tensor").make_fx
E5M3 = ps.float_format(5, 3, specials="fnuz", subnormals=False)

DIFFERENTIABLE = {
    "tf32": lambda x: ps.round_to(x, ps.tf32),
    "format": lambda x: ps.round_to(x, E5M3, rounding="toward_zero", overflow="saturate"),
    "narrower": lambda x: ps.round_to(x, "float8_e5m2", dtype=torch.bfloat16),
    "stochastic": lambda x: ps.round_to(x, ps.bfloat16, rounding="stochastic", seed=2**64 - 1),
    "scale": lambda x: ps.fake_quantize(x, "int8", scale=0.1, zero_point=3),
    "scales": lambda x: ps.fake_quantize(x, ps.int4, scale=x.abs().amax(-1) / 7, axis=0),
}
CALLS = {
    **DIFFERENTIABLE,
    "astype": lambda x: ps.astype(x, torch.bfloat16, rounding="toward_positive"),
    "class": lambda x: ps.astype(x * 9, np.int8, rounding="stochastic", seed=7),
    "descriptor": lambda x: ps.astype(x, dtype=np.dtype("float16")),
    "twice": lambda x: ps.astype(ps.round_to(ps.round_to(x, ps.tf32), E5M3), ps.float16),
    "float8": lambda x: ps.astype(x, ps.float8_e4m3fn),
    "python": lambda x: ps.astype(x, float),
}

MODES = {
    "real": {},
    "symbolic": {"tracing_mode": "symbolic"},
    "pre_dispatch": {"pre_dispatch": True},
}


def sample(seed=0, shape=(4, 32)):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert ps.from_literal(actual).tobytes() == ps.from_literal(expected).tobytes()


def compiled(function, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, **{"fullgraph": True, **options})


def gradient(function, x):
    """The gradient of a weighted sum, which is the weights if it passes straight through."""
    x, weights = x.clone().requires_grad_(), sample(9).bfloat16().float()
    (function(x).float() * weights).sum().backward()
    return x.grad, weights


@pytest.mark.parametrize("call", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
def test_the_gradient_passes_straight_through(call):
    assert_same(*gradient(call, sample()))
    assert_same(call(sample().requires_grad_()), call(sample()))
    assert_same(torch.func.grad(lambda x: call(x).sum())(sample()), torch.ones(4, 32))
    assert torch.func.jvp(call, (sample(),), (torch.ones(4, 32),))[1].eq(1).all()


def test_a_result_is_an_ordinary_tensor():
    x = torch.tensor([-1.1, 2.2, torch.inf], requires_grad=True)
    ps.round_to(x, "bfloat16").relu_().sum().backward()
    assert x.grad.tolist() == [0, 1, 1]
    assert not ps.astype(x, "float16").requires_grad
    with torch.no_grad():
        assert not ps.round_to(x, "bfloat16").requires_grad


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=[] if n in ("stochastic", "astype") else pytest.mark.slow)
        for n in CALLS
    ],
)
def test_compile(name):
    call = CALLS[name]
    traced = compiled(call)
    for seed in range(2):
        result = traced(sample(seed).requires_grad_())
        assert_same(result, call(sample(seed)))
        assert result.requires_grad == (name in DIFFERENTIABLE)
    if name in DIFFERENTIABLE:
        assert_same(*gradient(traced, sample()))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format", "scale", "class"])
def test_dynamic_shapes(name):
    traced = compiled(CALLS[name], dynamic=True)
    for x in (sample(), sample(1, (7, 5)).T):
        assert_same(traced(x), CALLS[name](x))


@pytest.mark.slow
@pytest.mark.skipif(torch.__version__ < "2.10", reason="it cannot read a format's attributes")
def test_formats_are_values():
    def two(x):
        return ps.round_to(x, ps.float_format(4, 3, bias=9)) + ps.round_to(x, ps.float_format(5, 1))

    assert_same(compiled(two)(sample()), two(sample()))
    traced = compiled(ps.round_to)
    for bits in [1, 2] * 6:  # more objects than torch compiles for
        format = ps.float_format(5, bits)
        assert_same(traced(sample(), format), ps.round_to(sample(), format))


@pytest.mark.slow
def test_a_seed_that_changes_is_an_input_of_the_graph(monkeypatch):
    graphs = []

    def step(x, seed):
        return ps.astype(x, "bfloat16", rounding="stochastic", seed=seed)

    traced = compiled(step, backend=lambda graph, inputs: graphs.append(graph) or graph)
    for seed in (*range(5, 15), torch.tensor(3), torch.tensor(4)):
        monkeypatch.setitem(sys.modules, f"imported_meanwhile_{seed}", sys)
        assert_same(traced(sample(), seed), step(sample(), seed))
    assert len(graphs) <= 3


@pytest.mark.slow
def test_a_missing_seed_is_drawn_at_each_run():
    def twice(x):
        return [ps.round_to(x, "bfloat16", rounding="stochastic") for _ in range(2)]

    for traced in (compiled(twice), make_fx(twice)(sample())):
        results = [*traced(sample().requires_grad_()), *traced(sample())]
        assert len({ps.from_literal(result).tobytes() for result in results}) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "make", [np.random.default_rng, lambda n: torch.Generator().manual_seed(n)]
)
def test_a_generator_advances_under_compile_as_outside(make):
    def step(x, generator):
        return ps.astype(x, "bfloat16", rounding="stochastic", seed=generator)

    traced, inside, outside = compiled(step), make(1), make(1)
    results = [traced(sample(), inside) for _ in range(3)]
    assert not torch.equal(*results[:2])
    for result in results:
        assert_same(result, step(sample(), outside))


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_make_fx(call, mode):
    graph = make_fx(call, **mode)(sample())
    assert "pyscalar" in graph.code
    assert_same(graph(sample(1)), call(sample(1)))


@pytest.mark.parametrize("name", ["stochastic", "scales", "astype"])
def test_vmap_gives_each_example_its_own_result(name):
    batch = sample(0, (4, 3, 32))
    expected = torch.stack([CALLS[name](x) for x in batch.unbind(1)])
    assert_same(torch.vmap(CALLS[name], in_dims=1)(batch), expected)


OTHER_CALLS = {
    "item": lambda x: x + ps.item(x[0, 0]),
    "as_tensor": lambda x: ps.as_tensor(x + 1).torch() * 2,
    "from_literal": lambda x: ps.from_literal(x, "bfloat16").torch() * 2,
    "out": lambda x: ps.astype(x, "float16", out=torch.empty(4, 32).half()) * 2,
    "scalar_fill": lambda x: x + ps.scalar_fill(x.clone(), 3),
    "quantize": lambda x: ps.quantize(x, "int8", 0.1).dequantize().torch() * 2,
}


@pytest.mark.parametrize("call", OTHER_CALLS.values(), ids=OTHER_CALLS)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_other_calls_are_never_recorded_as_constants(call):
    traced = compiled(call, backend="eager", fullgraph=False)
    for seed in range(2):
        assert_same(traced(sample(seed)), call(sample(seed)))
    for mode in MODES.values():
        with pytest.raises(TypeError, match="make_fx"):
            make_fx(call, **mode)(sample())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("imports", "backend"),
    [("pyscalar as ps, torch", "inductor"), ("torch._dynamo, pyscalar as ps", "eager")],
)
def test_the_first_call_of_a_process_may_be_compiled(imports, backend):
    run_python(f"""
        import {imports}
        def step(x, seed):
            y = ps.round_to(x * 3, ps.tf32, rounding="stochastic", seed=seed)
            return ps.astype(y.T, "bfloat16").float() + ps.fake_quantize(y, "int8", scale=0.5).T
        traced = torch.compile(step, fullgraph=True, backend="{backend}")
        x = torch.randn(5, 9, requires_grad=True)
        for seed in (3, 4, 2**40):
            assert torch.equal(traced(x, seed), step(x, seed))
        traced(x, 5).sum().backward()
        assert x.grad.eq(3).all()
    """)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_jit_trace_records_astype():
    traced = torch.jit.trace(lambda x: ps.astype(x, torch.bfloat16), sample())
    assert_same(traced(sample(1)), sample(1).bfloat16())
