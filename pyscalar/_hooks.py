"""Where the package is called from outside: by the extension, and when another library loads.

Both import the modules that do the work only when those are needed.
"""

from __future__ import annotations

import sys
import warnings
from functools import cache, partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType

    from ._core import _Callbacks


def callbacks() -> _Callbacks:
    """The table of Python functions that the extension calls."""
    from . import _pickle
    from ._interop import inputs, numbers, outputs, registry, seeds

    return {
        "as_source": inputs.as_source,
        "as_lasting_source": partial(inputs.as_source, lasting=True),
        "as_target": inputs.as_target,
        "mark_written": inputs.mark_written,
        "item": inputs.item,
        "promotion_facts": inputs.promotion_facts,
        "from_nested": numbers.from_nested,
        "split_integer": numbers.split_integer,
        "seed_from": seeds.seed_from,
        "place": outputs.place,
        "dtype_name": cache(lambda spec: registry.library_named("torch").dtype_name(spec)),
        "reduce": _pickle.reduce,
    }


class _ImportWatcher:
    """Finds a module as the finders after it do, and acts once that module has run.

    torch.compile and threadpoolctl look for no plug-ins, and must be told of this package before
    it is first called. Importing them ourselves would take a second, and waiting for that call
    would let torch.compile trace our NumPy code as if it were torch's.
    """

    def __init__(self) -> None:
        self.actions: dict[str, Callable[[ModuleType], None]] = {}

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self.actions:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_act(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name:  # a zip file's modules share their loader
                    self.actions[name](module)

            spec.loader.exec_module = run_and_act  # type: ignore[method-assign]
        return spec


_watcher = _ImportWatcher()


def after_import(name: str, action: Callable[[ModuleType], None]) -> None:
    """Calls `action` with a module now if it is imported, and otherwise once someone imports it."""
    if module := sys.modules.get(name):
        action(module)
        return
    _watcher.actions[name] = action
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def _prepare_torch_compile(module: ModuleType) -> None:
    """A program's first use of pyscalar may be inside a compiled function, which is too late."""
    from ._training import dynamo

    try:
        dynamo.prepare()
    except Exception as error:  # an unforeseen release must not stop torch from loading
        warnings.warn(f"pyscalar cannot work inside torch.compile: {error!r}", stacklevel=1)


after_import("torch._dynamo", _prepare_torch_compile)
