"""Windows, where a mapped file can be renamed, but neither replaced nor removed."""

import atexit
import msvcrt
import os
import stat
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

assert sys.platform == "win32"

# A private folder would give its files an access list that they keep when they are moved out.
STAGE_MODE = 0o777

_SECONDS_BETWEEN_MOVES = (0.01, 0.05, 0.2, 0.75)
# The folders that still held a file in use when they were to be removed.
_leftovers: set[Path] = set()
_removing = threading.RLock()


def lock(folder: Path) -> int:
    """A descriptor that locks the folder until it is closed, or raises BlockingIOError."""
    descriptor = -1
    try:
        descriptor = os.open(folder / "lock", os.O_CREAT | os.O_RDWR)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    except PermissionError:  # it is locked, or its last holder is removing it
        if descriptor >= 0:
            os.close(descriptor)
        raise BlockingIOError from None
    return descriptor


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


def link(source: Path, target: Path) -> None:
    if not os.access(source, os.W_OK):
        raise PermissionError("removing one name of a read-only file makes the other writable")
    os.link(source, target)


def remove_locked(folder: Path, descriptor: int | None) -> None:
    """What is in use goes later: with the next folder, when a mapping ends, or when Python does."""
    with _removing:
        _remove(folder, descriptor)
        _remove_leftovers()


def _remove(folder: Path, descriptor: int | None) -> None:
    """The lock's own file can go only once it is closed. By then the folder may have a new holder,
    so the last two steps are ones that fail if it has."""
    for parent, folders, names in os.walk(folder, topdown=False):
        for path in {Path(parent, name) for name in names} - {folder / "lock"}:
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IWRITE)  # a read-only file cannot be removed
                path.unlink()
        for name in folders:
            with suppress(OSError):
                Path(parent, name).rmdir()
    if descriptor is not None:
        os.close(descriptor)
    _leftovers.add(folder)
    with suppress(OSError):
        (folder / "lock").unlink(missing_ok=True)
        folder.rmdir()
        _leftovers.discard(folder)


@atexit.register
def _remove_leftovers() -> None:
    with _removing:
        for folder in list(_leftovers):
            _leftovers.discard(folder)
            with suppress(OSError):  # it is gone, or its new holder will remove it
                _remove(folder, lock(folder))


class _Companion:
    def __del__(self) -> None:
        _remove_leftovers()


def mapping_companion() -> object:
    """An object to drop just after a file is unmapped, which may let a leftover go."""
    return _Companion()
