"""One conversion as each library does it best, checked before it is timed."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import ml_dtypes  # noqa: F401 (gives NumPy the dtype names)
import numpy as np
import torch
from timing import Call

import pyscalar as ps

PEERS = ("NumPy", "torch", "JAX")
NOT_IN_JAX = {"int1", "uint1", "float6_e2m3fn", "float6_e3m2fn", "complex32", "bcomplex32"}

jax.config.update("jax_enable_x64", True)
# Handing work to another thread costs JAX more than a small conversion does.
jax.config.update("jax_cpu_enable_async_dispatch", False)
torch.set_num_threads(ps.get_num_threads())


def weights(shape: Sequence[int], dtype: str) -> np.ndarray:
    """Seeded normal values that the dtype can hold, aligned as every library likes them."""
    size = int(np.prod(shape))
    values = np.random.default_rng(0).standard_normal(min(size, 1 << 22))
    if ps.dtype(dtype).kind in "biu":
        values = values * 40
    if ps.dtype(dtype).min >= 0:
        values = np.abs(values)
    some = ps.astype(values, dtype, overflow="saturate")
    return ps.astype(np.resize(some, size), dtype).reshape(shape)


def require_right(result: Any, x: np.ndarray, dtype: str, who: str) -> None:
    """Compares with NumPy's cast. Where that rounds twice, one step apart is allowed, but
    pyscalar must then be the closer of the two."""
    with np.errstate(all="ignore"):
        expected = x.astype(dtype, order="C")
    got = ps.as_tensor(result).numpy()
    apart = ps.testing.ulp_distance(got, expected)
    differ = apart > 0
    if differ.any():
        exact = x[differ].astype(np.float64)
        errors = [np.abs(y[differ].astype(np.float64) - exact) for y in (got, expected)]
        flushed = who != "pyscalar" and np.abs(exact).max() < np.finfo(np.float32).tiny
        if not flushed and (
            apart.max() > 1 or (who == "pyscalar" and (errors[0] > errors[1]).any())
        ):
            raise AssertionError(f"{who} is wrong from {x.dtype} to {dtype}")


def _in_torch(dtype: str) -> bool:
    return hasattr(torch, dtype) and (dtype == "bool" or ps.dtype(dtype).bits >= 8)


def _torch_call(x: np.ndarray, dtype: str) -> Call | None:
    """torch has no casts for the sub-byte types, and no negative strides."""
    if not (_in_torch(x.dtype.name) and _in_torch(dtype)) or min(x.strides, default=0) < 0:
        return None
    source = torch.from_dlpack(ps.as_tensor(x).__dlpack__(max_version=(1, 0), copy=False))
    return partial(
        source.to, getattr(torch, dtype), copy=True, memory_format=torch.contiguous_format
    )


def _jax_call(x: np.ndarray, dtype: str) -> Call | None:
    """JAX has no views, so it gets the memory as it lies and transposes under jit."""
    order = np.argsort([-stride for stride in x.strides], kind="stable")
    if not x.transpose(order).flags.c_contiguous or {x.dtype.name, dtype} & NOT_IN_JAX:
        return None
    source, back = jax.device_put(x.transpose(order)), np.argsort(order).tolist()
    convert = jax.jit(lambda a: a.transpose(back).astype(dtype).copy())
    return lambda: convert(source).block_until_ready()


def offered_calls(x: np.ndarray, dtype: str) -> dict[str, Call]:
    """Calls that each make a fresh row-major `dtype` array from `x`."""
    target = np.dtype(dtype)
    offered = {
        "pyscalar": partial(ps.from_literal, x, dtype),
        "NumPy": partial(x.astype, target, order="C"),
        "torch": _torch_call(x, dtype),
        "JAX": _jax_call(x, dtype),
    }
    return {name: call for name, call in offered.items() if call}


def contenders(x: np.ndarray, dtype: str) -> dict[str, Call]:
    """The same, once their results are checked."""
    calls = offered_calls(x, dtype)
    for name, call in calls.items():
        require_right(call(), x, dtype, name)
    return calls


def _bytes_to_copy(x: np.ndarray, dtype: str) -> int:
    return (x.nbytes + x.size * ps.dtype(dtype).itemsize) // 2


def plain_copy(x: np.ndarray, dtype: str) -> Call:
    """NumPy's copy into fresh memory, reading and writing as many bytes in all as the cast."""
    n_bytes = _bytes_to_copy(x, dtype)
    # On Zen 3, glibc's memcpy is ten times slower if the target lies 16 bytes further into its page
    # than the source, as the next block on the heap would without this margin.
    return np.ones(n_bytes + 2048, np.uint8)[1024:-1024].copy


def threaded_copy(x: np.ndarray, dtype: str) -> Call:
    """As many bytes copied into touched memory, on pyscalar's threads."""
    n_bytes = _bytes_to_copy(x, dtype)
    source, target = (ps.from_literal(np.ones(n_bytes, np.uint8)) for _ in range(2))
    return partial(ps.from_literal, source, out=target)


def fastest_peer(times: dict[str, float]) -> float:
    return min(times[name] for name in PEERS if name in times)
