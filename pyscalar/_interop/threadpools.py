"""Lets threadpoolctl see and limit the thread pool."""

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
