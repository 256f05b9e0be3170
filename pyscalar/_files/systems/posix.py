"""Linux and macOS, where a file can be replaced or removed while it is in use."""

import fcntl
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

assert sys.platform != "win32"

STAGE_MODE = 0o700


def lock(folder: Path) -> int:
    """A descriptor that locks the folder until it is closed, or raises BlockingIOError."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(descriptor), folder.stat()):
            raise BlockingIOError("its last holder removed the folder, and another has made it")
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        if sys.platform == "darwin":  # where fsync stops at the drive's own cache
            with suppress(OSError):  # not every file system can do more
                fcntl.fcntl(file, fcntl.F_FULLFSYNC)


def move(source: Path, target: Path) -> None:
    os.replace(source, target)


def link(source: Path, target: Path) -> None:
    os.link(source, target)


def remove_locked(folder: Path, descriptor: int | None) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if descriptor is not None:
        os.close(descriptor)


def mapping_companion() -> object:
    """Nothing has to wait for a mapping to end."""
    return None
