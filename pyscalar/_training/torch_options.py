"""A torch operator takes tensors and a string, so a call's options are packed into those.

torch.compile traces `pack`, which therefore keeps to the Python that its oldest release follows.
"""

import ast
import operator
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from .. import _core
from .._core import FloatFormat
from . import dynamo

# Where torch.compile can read a format, it guards on its facts and not on which object it is.
_COMPILER_READS_ATTRIBUTES = torch.__version__ >= "2.10"
_DTYPE_OPTIONS = ("dtype", "format", "scheme")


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


def pack(options: dict[str, Any]) -> tuple[list[Any], str]:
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


def unpack(tensors: list[Any], text: str) -> dict[str, Any]:
    keys, constants = _parse(text)
    options = {k: _from_spelling(v) if k in _DTYPE_OPTIONS else v for k, v in constants}
    return options | dict(zip(keys, tensors, strict=True))
