"""Linux and macOS, where a file can be replaced or removed while it is in use."""

import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

assert sys.platform != "win32"

STAGE_MODE = 0o700


@contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Tries to lock a folder. The system unlocks it if the process dies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        is_locked = False
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_locked = True
        yield is_locked
    finally:
        os.close(descriptor)


def is_empty(folder: Path) -> bool:
    return not os.listdir(folder)


def flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        if sys.platform == "darwin":  # where fsync stops at the drive's own cache
            with suppress(OSError):  # not every file system can do more
                fcntl.fcntl(file, fcntl.F_FULLFSYNC)


def move(source: Path, target: Path) -> None:
    os.replace(source, target)


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def mapping_companion() -> object:
    """Nothing has to wait for a mapping to end."""
    return None


def error_of(code: int) -> OSError:
    return OSError(code, os.strerror(code))
