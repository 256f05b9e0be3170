"""Measures and interrupts the process of a test, on any system."""

import contextlib
import ctypes
import signal
import sys
import threading
import time


def peak_memory():
    """The most bytes that have been resident."""
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS, whose second word is the peak
        this_process = ctypes.c_void_p(-1)
        assert ctypes.windll.psapi.GetProcessMemoryInfo(
            this_process, counters, ctypes.sizeof(counters)
        )
        return counters[1]
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def use_the_smallest_stack():
    """For later threads: 32 KiB, or the least above that which the system allows."""
    for kibibytes in (32, 64, 128, 256):
        with contextlib.suppress(ValueError):
            return threading.stack_size(kibibytes << 10)
    raise AssertionError("no small stack is allowed")


class Alarms:
    """Has a signal call `handler` every `seconds`, until it raises or the block ends."""

    def __init__(self, handler, seconds):
        self.handler, self.seconds, self.ringing = handler, seconds, False

    def __enter__(self):
        self.ringing = True
        if sys.platform == "win32":  # which has no timer, and sends Ctrl-C from another thread too
            signal.signal(signal.SIGINT, self._ring)
            threading.Thread(target=self._press_ctrl_c, daemon=True).start()
        else:
            signal.signal(signal.SIGALRM, self._ring)
            signal.setitimer(signal.ITIMER_REAL, self.seconds, self.seconds)

    def __exit__(self, *_):
        self.ringing = False
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _press_ctrl_c(self):
        time.sleep(self.seconds)
        while self.ringing:
            signal.raise_signal(signal.SIGINT)
            time.sleep(self.seconds)

    def _ring(self, *_):
        if self.ringing:
            self.ringing = False
            self.handler()
            self.ringing = True
