"""What torch.compile needs to be told about this package. _hooks calls `prepare` once it loads."""

import ctypes
import pkgutil
from pathlib import Path
from typing import Any

from .. import _core
from .._core import FloatFormat

# torch.compile cannot hand a C object to an operator, or in some releases even read its
# attributes. But it takes id() for a constant, and guards on it. Objects that are known by their id
# stay here for good, so that no other takes it.
held: dict[int, Any] = {}


def hold(address: int) -> int:
    """`address` is the id of an object that the caller has in hand."""
    held[address] = ctypes.cast(address, ctypes.py_object).value
    return address


def spell(spec: object) -> str:
    """A float format as its five arguments, and a dtype as its name."""
    if not isinstance(spec, FloatFormat):
        return _core.dtype(spec).name
    facts = (spec.exponent_bits, spec.mantissa_bits, spec.bias, spec.specials, int(spec.subnormals))
    return " ".join(map(str, facts))


def spell_held(address: int) -> str:
    return spell(held[hold(address)])


def prepare(traceable_astype: Any) -> None:
    import torch
    from torch._dynamo import trace_rules

    torch.compiler.substitute_in_graph(_core.astype, skip_signature_check=True)(traceable_astype)
    for function in (hold, spell, spell_held):
        torch.compiler.assume_constant_result(function)

    # The rest must run as it is written. Traced, its NumPy calls would be turned into torch's.
    for module in pkgutil.iter_modules([str(Path(__file__).parent.parent)]):
        if module.name != "_training":
            trace_rules.add(f"pyscalar.{module.name}")
    trace_rules.add(f"{__package__}.operations")
