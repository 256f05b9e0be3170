"""Lets threadpoolctl see and limit the thread pool, whichever of the two is imported first.

threadpoolctl has no plugins but those that are registered with it, and importing it here would
slow every start. So a finder waits for its import.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .. import _core


def register(threadpoolctl: Any, version: str) -> None:
    if not hasattr(threadpoolctl, "register"):  # before version 3.2
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "pyscalar"
        # Other packages have an extension of this name too, but none has this symbol.
        filename_prefixes = ("_core.",)
        check_symbols = ("pyscalar_has_thread_pool",)

        def get_num_threads(self) -> int:
            return _core.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            _core.set_num_threads(max(num_threads, 1))

        def get_version(self) -> str:
            return version

    threadpoolctl.register(Controller)


class _Finder:
    """Finds threadpoolctl as the finders after it do, and registers the pool once that has run."""

    def __init__(self, version: str) -> None:
        self._version = version

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != "threadpoolctl":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_register(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name:  # a zip file's modules share their loader
                    register(module, self._version)

            spec.loader.exec_module = run_and_register  # type: ignore[method-assign]
        return spec


def offer_pool(version: str) -> None:
    if threadpoolctl := sys.modules.get("threadpoolctl"):
        register(threadpoolctl, version)
    else:
        sys.meta_path.insert(0, _Finder(version))
