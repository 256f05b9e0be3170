"""Where the package is called from outside: by the extension, and when torch.compile loads.

Both wait until they are needed, so `import pyscalar` loads none of the modules behind them.
"""

from __future__ import annotations

import sys
import warnings
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING, Any

from . import _training

if TYPE_CHECKING:
    from ._core import Tensor, _Callbacks


def _tensor_html(t: Tensor) -> str:
    from ._display.html import tensor_html  # only a notebook needs it

    return tensor_html(t)


def _astype(x: object, dtype: object, rounding: Any, overflow: Any, seed: object) -> Any:
    return _training.astype(x, dtype, rounding=rounding, overflow=overflow, seed=seed)


def callbacks() -> _Callbacks:
    """The table of Python functions that the extension calls."""
    from . import _pickle
    from ._display import text
    from ._interop import inputs, numbers, outputs, registry, seeds

    return {
        "as_source": inputs.as_source,
        "as_lasting_source": partial(inputs.as_source, lasting=True),
        "as_target": inputs.as_target,
        "mark_written": inputs.mark_written,
        "item": inputs.item,
        "promotion_facts": inputs.promotion_facts,
        "to_array": inputs.to_array,
        "equals": inputs.equals,
        "from_nested": numbers.from_nested,
        "split_integer": numbers.split_integer,
        "seed_from": seeds.seed_from,
        "astype": _astype,
        "place": outputs.place,
        "dtype_name": lambda spec: registry.library_named("torch").dtype_name(spec),
        "export": outputs.export,
        "tensor_repr": text.tensor_repr,
        "tensor_format": text.tensor_format,
        "tensor_html": _tensor_html,
        "reduce": _pickle.reduce,
    }


_COMPILER = "torch._dynamo"


def _prepare_compiler() -> None:
    from ._training import dynamo

    try:
        dynamo.prepare(_training.astype)
    except Exception as error:  # an unforeseen release must not stop torch from loading
        warnings.warn(f"pyscalar cannot work inside torch.compile: {error!r}", stacklevel=1)


class _CompilerWatcher:
    """An import hook. A program's first use of pyscalar may be inside a compiled function, and
    torch.compile has to know of the package before it reads that."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _COMPILER else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_prepare(module: Any) -> None:
                load(module)
                _prepare_compiler()

            spec.loader.exec_module = load_and_prepare  # type: ignore[method-assign]
        return spec


if _COMPILER in sys.modules:
    _prepare_compiler()
else:
    sys.meta_path.insert(0, _CompilerWatcher())
