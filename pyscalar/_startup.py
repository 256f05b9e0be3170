"""Loads the extension, and NumPy with it, while Ctrl-C is held back.

NumPy's C code would turn the KeyboardInterrupt into an ImportError, and so end `pyscalar diff`
with the status that means "differs".
"""

import signal
import threading

_handler = signal.getsignal(signal.SIGINT)
_holds = callable(_handler) and threading.current_thread() is threading.main_thread()
_pressed: list[int] = []
if _holds:
    signal.signal(signal.SIGINT, lambda number, _: _pressed.append(number))
try:
    from . import _core  # noqa: F401
finally:
    if _holds:
        signal.signal(signal.SIGINT, _handler)
    if _pressed:
        signal.raise_signal(signal.SIGINT)
