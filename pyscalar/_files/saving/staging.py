"""Output is made in a hidden folder and then renamed, so a failure leaves what was there."""

import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ..folders import STAGE_PREFIX
from ..systems import system

# Where a file waits on Windows between leaving its place and its successor's arrival.
_REPLACED = "replaced"


def _remove_abandoned(parent: Path) -> None:
    """Frees the space that killed saves took, unless it has the only copy of a file."""
    for stage in parent.glob(f"{STAGE_PREFIX}*"):
        # Version 0.2 could leave a model as links that lead through "current".
        if not any(os.path.lexists(stage / name) for name in (_REPLACED, "current")):
            with suppress(OSError):
                system.remove_locked(stage, system.lock(stage))


@contextmanager
def stage_in(parent: Path, name: str | None = None) -> Iterator[Path]:
    """A hidden folder of this caller's own. Callers that give one `name` take turns."""
    _remove_abandoned(parent)
    stage = parent.resolve() / f"{STAGE_PREFIX}{name or secrets.token_hex(5)}"
    descriptor = None
    try:
        while descriptor is None:
            with suppress(FileExistsError):
                stage.mkdir(system.STAGE_MODE)
            try:
                descriptor = system.lock(stage)
            except (BlockingIOError, FileNotFoundError):
                time.sleep(0.005)
            except PermissionError:
                raise
            except OSError:  # a file system without locks
                break
        yield stage
    finally:
        if descriptor is not None or name is None:
            system.remove_locked(stage, descriptor)


@contextmanager
def drafting(draft: Path, target: Path) -> Iterator[IO[bytes]]:
    """Opens the file that will become `target`, which is the name that an error gives."""
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(target)) from None


def duplicate(source: Path, target: Path) -> None:
    """Gives a file a second name. Some file systems, such as exFAT, can only copy it."""
    try:
        if source.is_symlink():
            target.symlink_to(os.readlink(source))
        else:
            system.link(source, target)
    except OSError:
        shutil.copy(source, target)


def prepare_to_replace(draft: Path, target: Path) -> None:
    system.flush(draft)  # or a power cut could take both the old file and the new
    if target.is_file() and not target.is_symlink():
        shutil.copymode(target, draft)


class Renames:
    """Changes to a folder, whose old files go into a stage. An error or Ctrl-C undoes them."""

    def __init__(self, stage: Path, folder: Path) -> None:
        self._stage = stage
        self._folder = folder
        # Each is a rename to make unless the third path, which the change took away, is there.
        self._undo: list[tuple[Path, Path, Path]] = []

    def __enter__(self) -> "Renames":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        for source, target, moved in reversed(self._undo) if error else ():
            if not os.path.lexists(moved):
                system.move(source, target)

    def _move(self, source: Path, target: Path) -> None:
        self._undo.append((target, source, source))
        target.parent.mkdir(parents=True, exist_ok=True)
        system.move(source, target)

    def _spare(self, name: str) -> Path:
        if (self._folder / name).is_dir():
            raise IsADirectoryError(f"{str(self._folder / name)!r} is a folder")
        return self._stage / f"discarded-{len(self._undo)}"

    def remove(self, name: str) -> None:
        """Windows cannot delete a mapped file, but it can move it."""
        if os.path.lexists(self._folder / name):
            self._move(self._folder / name, self._spare(name))

    def put(self, draft: Path, name: str) -> None:
        """In one step, whether or not there is a file of that name."""
        target = self._folder / name
        if not os.path.lexists(target):
            return self._move(draft, target)
        duplicate(target, kept := self._spare(name))
        self._undo.append((kept, target, draft))
        system.move(draft, target)


def replace_file(stage: Path, draft: Path, target: Path) -> None:
    """Puts a draft in its place. Whoever has the old file mapped goes on reading it."""
    if target.exists():
        prepare_to_replace(draft, target)
    try:
        os.replace(draft, target)
    except PermissionError:  # on Windows, the old file may be mapped or read-only
        with Renames(stage, target.parent) as renames:
            renames._move(target, stage / _REPLACED)
            renames.put(draft, target.name)
            renames._move(stage / _REPLACED, stage / "discarded")
