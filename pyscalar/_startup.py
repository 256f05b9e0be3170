"""Imports NumPy while Ctrl-C is held back.

NumPy's C code would turn the KeyboardInterrupt into an ImportError, and so end `pyscalar diff`
with the status that means "differs".
"""

import sys


def _import_numpy() -> None:
    import signal
    import threading

    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        return
    pressed: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        from . import _core  # noqa: F401
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


if "numpy" not in sys.modules:
    _import_numpy()
