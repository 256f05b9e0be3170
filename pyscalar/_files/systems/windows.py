"""Windows, where a mapped file can be renamed, but neither replaced nor removed."""

import atexit
import ctypes
import msvcrt
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

assert sys.platform == "win32"

# A private folder would give its files an access list that they keep when they are moved out.
STAGE_MODE = 0o777

_LOCK = "lock"
_SECONDS_BETWEEN_MOVES = (0.01, 0.05, 0.2, 0.75)
# The folders that still held a file in use when they were to be removed.
_leftovers: set[Path] = set()


@contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Tries to lock a folder, by a file in it. The system unlocks it if the process dies."""
    with (folder / _LOCK).open("ab") as file:
        is_locked = False
        with suppress(OSError):
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            is_locked = True
        yield is_locked


def is_empty(folder: Path) -> bool:
    """But for its lock."""
    return set(os.listdir(folder)) <= {_LOCK}


def flush(path: Path) -> None:
    with path.open("r+b") as file:  # only a writer may
        os.fsync(file.fileno())


def move(source: Path, target: Path) -> None:
    """Virus scanners hold a new file open for a moment, so a refusal is not final at first."""
    for seconds in _SECONDS_BETWEEN_MOVES:
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(seconds)
    os.replace(source, target)


def remove_folder(folder: Path) -> None:
    """What is in use goes later: when a mapping ends, or else when Python does."""
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, stat.S_IWRITE)  # a read-only file cannot be removed
    _leftovers.add(folder)
    _remove_leftovers()


@atexit.register
def _remove_leftovers() -> None:
    for folder in list(_leftovers):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            _leftovers.discard(folder)


class _Companion:
    def __del__(self) -> None:
        _remove_leftovers()


def mapping_companion() -> object:
    """An object to drop just after a file is unmapped, which may let a leftover go."""
    return _Companion()


def error_of(code: int) -> OSError:
    return ctypes.WinError(code)
