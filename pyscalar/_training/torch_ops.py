"""The operations as torch operators, which tracing records and autograd sees through.

torch.compile traces `call` as far as the operator, so that path uses nothing from other files but
dynamo.py. It imports this file for real, which registers the operators.
"""

import ast
import operator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from .. import _core
from .._core import FloatFormat
from .._interop.libraries import torch as adapter
from .._interop.seeds import seed_from
from . import dynamo, operations

# Then it guards on what a format is, and not on which object it is.
_COMPILER_READS_ATTRIBUTES = torch.__version__ >= "2.10"
_DTYPE_OPTIONS = ("dtype", "format", "scheme")

# ---- An operator takes tensors and a string, so the options are split into those ----


def _spelled(spec: Any) -> str | None:
    """A dtype, a scheme or a float format, as a string."""
    if spec is None or isinstance(spec, str):
        return spec
    if isinstance(spec, torch.dtype):
        return f"{spec}"
    if _COMPILER_READS_ATTRIBUTES and isinstance(spec, FloatFormat):
        return dynamo.spell_format(spec)
    if torch.compiler.is_compiling() and isinstance(spec, (_core.dtype, FloatFormat)):
        return dynamo.spell_held(id(spec))
    return dynamo.spell(spec)


def _from_spelling(spelling: str | None) -> Any:
    match (spelling or "").split():
        case [exponent, mantissa, bias, specials, subnormals]:
            options: Any = {"specials": specials, "subnormals": subnormals == "True"}
            return FloatFormat(int(exponent), int(mantissa), bias=int(bias), **options)
        case [name] if name.startswith("torch."):
            return getattr(torch, name.removeprefix("torch."))
    return spelling


def _literal(value: Any) -> str:
    """repr, as far as torch.compile can follow it."""
    if isinstance(value, (tuple, list)):
        return "(" + "".join([_literal(part) + ", " for part in value]) + ")"
    if isinstance(value, str):
        return f"'{value}'"
    if value is None or isinstance(value, bool):
        return f"{value}"
    return f"{operator.index(value)}"  # makes a symbolic integer a constant


def _as_torch(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach()
    if isinstance(value, float):
        return torch.ones((), dtype=torch.float64, device="cpu") * value
    if isinstance(value, (np.ndarray, np.generic, list, tuple)):
        return torch.from_numpy(np.array(value))
    return _core.from_literal(value).torch()


def _seed_tensor(seed: Any) -> Any:
    """A seed may differ at each run of a graph, so it is one of the graph's values."""
    if isinstance(seed, torch.Tensor):
        return seed.reshape(())
    if isinstance(seed, int):
        return torch.tensor([seed // 2**32, seed % 2**32], dtype=torch.int64, device="cpu")
    if isinstance(seed, (np.integer, np.ndarray)):
        return _as_torch(seed).reshape(())
    # Compilers merge calls that have the same arguments, but never two results of torch.empty.
    unique = torch.empty(0, device="cpu")
    return torch.ops.pyscalar.draw_seed(unique, 0 if seed is None else dynamo.hold(id(seed)))


def _pack(options: dict[str, Any]) -> tuple[list[Any], str]:
    names, tensors, constants = [], [], []
    for key, value in options.items():
        if key == "seed":
            continue
        if key in ("scale", "zero_point") and not (value is None or isinstance(value, int)):
            names.append(key)
            tensors.append(_as_torch(value))
        else:
            constants.append((key, _spelled(value) if key in _DTYPE_OPTIONS else value))
    if options.get("rounding") == "stochastic":
        names.append("seed")
        tensors.append(_seed_tensor(options.get("seed")))
    return tensors, _literal((names, constants))


_parse = lru_cache(256)(ast.literal_eval)


def _unpack(tensors: list[Any], text: str) -> dict[str, Any]:
    keys, constants = _parse(text)
    options = {k: _from_spelling(v) if k in _DTYPE_OPTIONS else v for k, v in constants}
    return options | dict(zip(keys, tensors, strict=True))


# ---- The operators ----


def _run(name: str, x: Any, tensors: list[Any], text: str) -> Any:
    options = _unpack(tensors, text)
    if "seed" in options and options["seed"].ndim:
        high, low = options["seed"].tolist()
        options["seed"] = high * 2**32 + low
    return operations.run(name, x, options)


def _draw_seed(unique: Any, generator: int) -> Any:
    return torch.tensor(divmod(seed_from(dynamo.held.get(generator), True), 2**32), device="cpu")


def _empty_result(name: str, x: Any, tensors: list[Any], text: str) -> Any:
    dtype = operations.result_dtype(name, x, _unpack(tensors, text))
    shape = adapter.torch_shape(adapter.LIBRARY.shape_of(x), dtype)
    return torch.empty(shape, dtype=adapter.torch_dtype(dtype), device=x.device)


def _run_each(name: str, info: Any, axes: Any, x: Any, tensors: list[Any], text: str) -> Any:
    """torch.vmap's rule. Scales and noise belong to one example, so each gets a call of its own."""

    def example(i: int) -> Any:
        pairs = zip((x, *tensors), (axes[0], *axes[1]), strict=True)
        first, *rest = (t if axis is None else t.select(axis, i) for t, axis in pairs)
        return getattr(torch.ops.pyscalar, name)(first, rest, text)

    return torch.stack([example(i) for i in range(info.batch_size)]), 0


def _count_tensors(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.n_tensors = len(inputs[1])


def _pass_gradient(ctx: Any, gradient: Any) -> Any:
    return gradient, [None] * ctx.n_tensors, None


def _define(name: str, schema: str, run: Any, empty_result: Any) -> None:
    # The work is done on the CPU, which a CUDA graph cannot replay.
    tags = [torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else []
    torch.library.define(name, schema, tags=tags)
    torch.library.impl(name, "default", run)
    torch.library.register_fake(name, empty_result)


def _register() -> None:
    _define(
        "pyscalar::draw_seed",
        "(Tensor unique, int generator) -> Tensor",
        _draw_seed,
        lambda unique, generator: unique.new_empty(2, dtype=torch.int64),
    )
    for name in operations.CONVERSIONS:
        qualified, schema = (
            f"pyscalar::{name}",
            "(Tensor x, Tensor[] tensors, str options) -> Tensor",
        )
        _define(qualified, schema, partial(_run, name), partial(_empty_result, name))
        torch.library.register_vmap(qualified, partial(_run_each, name))
        if name != "astype":
            torch.library.register_autograd(qualified, _pass_gradient, setup_context=_count_tensors)


_register()


class _StraightThrough(torch.autograd.Function):  # type: ignore[misc]
    """The values of `result` with the gradient of `x`.

    An operator's own rule covers neither torch.func nor forward mode.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Any, result: Any) -> Any:
        return result.detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.dtype = output.dtype

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        return gradient, None

    @staticmethod
    def jvp(ctx: Any, tangent: Any, unused: Any) -> Any:
        return tangent.to(ctx.dtype, copy=True)


# ---- Choosing the way ----


def _call_operator(name: str, x: Any, options: dict[str, Any]) -> Any:
    tensors, text = _pack(options)
    source = x.detach() if name == "astype" else x
    return getattr(torch.ops.pyscalar, name)(source, tensors, text)


def call(name: str, x: Any, options: dict[str, Any]) -> Any:
    if torch.compiler.is_compiling():
        return _call_operator(name, x, options)
    x = adapter.unwrapped(x)
    if torch._C._are_functorch_transforms_active():
        result, differentiated = _call_operator(name, x.detach(), options), True
    elif adapter.is_tracing() or torch._C._len_torch_dispatch_stack() or torch.jit.is_tracing():
        return _call_operator(name, x, options)
    else:
        result = operations.run(name, x, options)
        differentiated = x.requires_grad or torch.autograd.forward_ad._current_level >= 0
    if differentiated and name != "astype":
        return _StraightThrough.apply(x, result)
    return result
