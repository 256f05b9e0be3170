"""What torch.compile needs to be told about this package. _hooks calls `prepare` once it loads."""

import ctypes
import operator
import pkgutil
from pathlib import Path
from typing import Any

from .. import _core, _formats
from .._core import FloatFormat

# torch.compile cannot hand a C object to an operator, or in some releases even read its
# attributes. But it takes id() for a constant, and guards on it. Objects that are known by their id
# stay here for good, so that no other takes it.
held: dict[int, Any] = {}


def hold(address: int) -> int:
    """`address` is the id of an object that the caller has in hand.

    Only ctypes can get from there to the object. A store into `held` by the traced code would be
    made after the graph has run, which is too late for a generator that the graph draws from.
    """
    held[address] = ctypes.cast(address, ctypes.py_object).value
    return address


def spell_format(format: FloatFormat) -> str:
    """Its five arguments. operator.index makes a symbolic integer a constant."""
    numbers = [operator.index(n) for n in (format.exponent_bits, format.mantissa_bits, format.bias)]
    return " ".join([f"{fact}" for fact in (*numbers, format.specials, format.subnormals)])


def spell(spec: object) -> str:
    return spell_format(spec) if isinstance(spec, FloatFormat) else _core.dtype(spec).name


def spell_held(address: int) -> str:
    return spell(held[hold(address)])


def make_format(*bits: int, **options: Any) -> FloatFormat:
    return _formats.float_format(*bits, **options)


def _traceable_float_format(*bits: int, **options: Any) -> FloatFormat:
    return make_format(*bits, **options)


def _traceable_astype(x: object, dtype: object, out: object, *options: Any) -> Any:
    """The extension's shortcut is never taken, but for a write in place."""
    if out is None:
        return None
    rounding, overflow, seed = options
    return _core.from_literal(x, dtype, out=out, rounding=rounding, overflow=overflow, seed=seed)


def prepare() -> None:
    import torch
    from torch._dynamo import trace_rules

    for function, stand_in in [
        (_core.try_astype, _traceable_astype),
        (_formats.float_format, _traceable_float_format),
    ]:
        torch.compiler.substitute_in_graph(function, skip_signature_check=True)(stand_in)
    for constant in (hold, spell, spell_held, make_format):
        torch.compiler.assume_constant_result(constant)

    # The rest must run as it is written. Traced, its NumPy calls would be turned into torch's.
    for module in pkgutil.iter_modules([str(Path(__file__).parent.parent)]):
        if module.name != "_training":
            trace_rules.add(f"pyscalar.{module.name}")
    trace_rules.add(f"{__package__}.operations")
