"""Measures and interrupts the process of a test, on any system."""

import contextlib
import ctypes
import math
import signal
import sys
import threading


def windows_working_set():
    """The most bytes that have been resident, and those that are now."""
    counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS
    this_process = ctypes.c_void_p(-1)
    assert ctypes.windll.psapi.GetProcessMemoryInfo(this_process, counters, ctypes.sizeof(counters))
    return counters[1], counters[2]


def peak_memory():
    """The most bytes that have been resident."""
    if sys.platform == "win32":
        return windows_working_set()[0]
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def use_the_smallest_stack():
    """For later threads: 32 KiB, or the least above that which the system allows."""
    # Later Pythons keep part of the stack as a margin, and protobuf crashes inside it.
    for kibibytes in (32, 64, 128, 256) if sys.version_info < (3, 14) else (128, 256):
        with contextlib.suppress(ValueError):
            return threading.stack_size(kibibytes << 10)
    raise AssertionError("no small stack is allowed")


class Alarms:
    """Has a signal call `handler` every `seconds`, until it raises or the block ends."""

    def __init__(self, handler, seconds):
        self.handler, self.seconds, self.ringing = handler, seconds, False

    def __enter__(self):
        self.ringing = True
        if sys.platform == "win32":
            signal.signal(signal.SIGINT, self._ring)
            self._start_windows_timer()
        else:
            signal.signal(signal.SIGALRM, self._ring)
            signal.setitimer(signal.ITIMER_REAL, self.seconds, self.seconds)

    def __exit__(self, *_):
        self.ringing = False
        if sys.platform == "win32":
            ctypes.windll.kernel32.DeleteTimerQueueTimer(None, self.timer, None)
        else:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _start_windows_timer(self):
        """As with a real Ctrl-C, a thread of the system's tells Python, and needs no GIL for it."""
        self.timer, period = ctypes.c_void_p(), math.ceil(1000 * self.seconds)
        ctypes.windll.winmm.timeBeginPeriod(1)
        assert ctypes.windll.kernel32.CreateTimerQueueTimer(
            ctypes.byref(self.timer),
            None,
            ctypes.pythonapi.PyErr_SetInterrupt,
            None,
            period,
            period,
            0,
        )

    def _ring(self, *_):
        if self.ringing:
            self.ringing = False
            self.handler()
            self.ringing = True
