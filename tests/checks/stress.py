"""The tests of memory, at sizes that take too long for pytest."""

import sys

from .running import pytest


def stress(long):
    """Repeated calls of each function, and more than 2**32 elements."""
    huge = {"PYSCALAR_TEST_HUGE": "1"} if long else {}
    pytest(sys.executable, ["memory"], PYSCALAR_TEST_CALLS=str(10**6 if long else 5000), **huge)
