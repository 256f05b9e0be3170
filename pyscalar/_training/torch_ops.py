"""The operations as torch operators, which tracing records and autograd sees through.

torch.compile traces `call` as far as the operator. It imports this file for real, which registers
the operators.
"""

from functools import partial
from typing import Any

import torch

from .._interop.libraries import torch as adapter
from .._interop.seeds import seed_from
from . import dynamo, operations
from .torch_options import pack, unpack

# ---- The operators ----


def _run(name: str, x: Any, tensors: list[Any], text: str) -> Any:
    options = unpack(tensors, text)
    if "seed" in options and options["seed"].ndim:
        high, low = options["seed"].tolist()
        options["seed"] = high * 2**32 + low
    return operations.run(name, x, options)


def _draw_seed(unique: Any, generator: int) -> Any:
    return torch.tensor(divmod(seed_from(dynamo.held.get(generator), True), 2**32), device="cpu")


def _empty_result(name: str, x: Any, tensors: list[Any], text: str) -> Any:
    dtype = operations.result_dtype(name, x, unpack(tensors, text))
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
        qualified = f"pyscalar::{name}"
        schema = "(Tensor x, Tensor[] tensors, str options) -> Tensor"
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
    tensors, text = pack(options)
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
