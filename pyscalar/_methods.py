"""The members of Tensor that are written in Python. _core.pyi gives their types to users.

Each imports the module that does its work at its first call.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import _core, _training
from ._core import Tensor
from ._tensors.indirect import IndirectTensor, Overflow, Rounding, Seed, on_host

_COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
_ARITHMETIC = ["add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "divmod", "pow"]
_BITWISE = ["and", "or", "xor", "lshift", "rshift"]


def reshape(self: Tensor, *shape: Any) -> Tensor:
    """The same elements in row-major order, in a shape that is given as for NumPy's reshape.

    It is a view if this Tensor is row-major, and otherwise a copy. A sparse or quantized tensor
    gives its dense values. Raises ValueError if the shape has another number of elements.
    """
    # Elements of no size let NumPy work out a -1, and check the rest, with no memory.
    resolved = np.empty(self.shape, dtype=[]).reshape(*shape).shape
    if isinstance(self, IndirectTensor):
        return self._selected(tuple(map(range, self.shape)), resolved)
    return _core.from_bytes(_core.row_major(self), self.dtype, resolved)


def astype(
    self: Tensor,
    dtype: object,
    *,
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
    seed: Seed = None,
) -> Tensor:
    """A new Tensor of `dtype` on the same device, rounded once. See pyscalar.astype."""
    return _training.astype(self, dtype, rounding=rounding, overflow=overflow, seed=seed)


def torch(self: Tensor) -> Any:
    """A torch tensor, over the same memory unless that is read-only or has strides that
    torch cannot take. Raises TypeError where torch lacks the dtype."""
    from ._interop.registry import library_named

    return library_named("torch").export(self)


def jax(self: Tensor) -> Any:
    """A JAX array of the same dtype, over the same memory if JAX allows.

    Raises TypeError where JAX lacks the dtype.
    """
    from ._interop.registry import library_named

    return library_named("jax").export(self)


def _array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    """NumPy's array protocol. A cast between two of our dtypes rounds once."""
    if dtype is None and copy is None:
        return self.numpy()
    host = on_host(self)
    if copy is False and host is not self:
        raise ValueError(f"a Tensor on {self.device} cannot reach NumPy without a copy")
    if dtype is not None and copy is not False and dtype != self.dtype and dtype in _core.dtypes:
        return _core.from_literal(host, dtype).numpy()
    return np.array(host.numpy(), dtype=dtype, copy=copy)


def _rows(t: Tensor, step: int) -> Iterator[Tensor]:
    if not t.ndim:
        raise TypeError("iteration over a 0-d Tensor")
    return map(t.__getitem__, range(len(t))[::step])


def _in_module(module: str, name: str, *first: object) -> Callable[..., Any]:
    """A method that calls a function of the package, with `first` before its own arguments."""

    def method(*arguments: Any, **options: Any) -> Any:
        function = getattr(__import__(module, globals(), fromlist=[name], level=1), name)
        return function(*first, *arguments, **options)

    return method


def add_to_tensor() -> None:
    operands = "_interop.operands"
    members: dict[str, Any] = {
        "reshape": reshape,
        "astype": astype,
        "torch": torch,
        "jax": jax,
        "__array__": _array,
        "__dlpack_device__": lambda self: (1, 0),
        "__iter__": lambda self: _rows(self, 1),
        "__reversed__": lambda self: _rows(self, -1),
        "__contains__": lambda self, value: bool(np.any(np.asarray(self == value))),
        "__complex__": lambda self: complex(self.item()),
        "__bytes__": lambda self: self.tobytes(),
        "__repr__": _in_module("_display.text", "tensor_repr"),
        "__format__": _in_module("_display.text", "tensor_format"),
        "_repr_html_": _in_module("_display.html", "tensor_html"),
        "__reduce_ex__": _in_module("_pickle", "reduce"),
        "__array_ufunc__": _in_module(operands, "numpy_ufunc"),
        "__array_function__": _in_module(operands, "numpy_function"),
        "__torch_function__": classmethod(_in_module(operands, "torch_function")),
    }
    for name in _COMPARISONS:
        members[f"__{name}__"] = _in_module(operands, "compare", name)
    for name in _ARITHMETIC + _BITWISE:
        members[f"__{name}__"] = _in_module(operands, "operate", name)
        members[f"__r{name}__"] = _in_module(operands, "operate_reflected", name)
    for name in ("neg", "pos", "abs", "invert"):
        members[f"__{name}__"] = _in_module(operands, "operate_unary", name)
    for name, member in members.items():
        setattr(Tensor, name, member)
