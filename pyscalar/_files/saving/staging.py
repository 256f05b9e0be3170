"""Output is made in a hidden folder and then renamed, so a failure leaves what was there."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..folders import STAGE_PREFIX
from . import switch

# The folder of a stage in which a model's files are made.
DRAFTS = switch.NEW
# Where a folder's files wait while they are being replaced one by one.
_REPLACED = "replaced"


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Tries to lock a folder. The system unlocks it if the process dies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        locked = False
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            locked = True
        yield locked
    finally:
        os.close(descriptor)


def _remove(stage: Path) -> None:
    """A stage stays for as long as it has the only copy of a file of its folder."""
    with suppress(OSError):
        switch.settle(stage)
        if not any(stage.glob(f"{_REPLACED}/*")):
            shutil.rmtree(stage, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    """Frees the space that killed saves took. An empty stage may be one that is not yet locked."""
    for stage in parent.glob(f"{STAGE_PREFIX}*"):
        with suppress(OSError), _locked(stage) as abandoned:
            if abandoned and any(stage.iterdir()):
                _remove(stage)


@contextmanager
def stage_in(parent: Path) -> Iterator[Path]:
    parent = parent.resolve()
    _remove_abandoned(parent)
    stage = Path(tempfile.mkdtemp(prefix=STAGE_PREFIX, dir=parent))
    try:
        with _locked(stage):
            yield stage
    finally:
        _remove(stage)


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _prepare_to_replace(draft: Path, target: Path) -> None:
    _flush(draft)  # or a power cut could take both the old file and the new
    if target.is_file() and not target.is_symlink():
        shutil.copymode(target, draft)


def replace_file(draft: Path, target: Path) -> None:
    """Whoever has the old file open or mapped goes on reading it."""
    if target.exists():
        _prepare_to_replace(draft, target)
    os.replace(draft, target)


def _move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Renames in order. An error or an interrupt moves everything back."""
    begun = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            os.replace(source, target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                os.replace(target, source)
        raise


def replace_files(stage: Path, old: Iterable[str], new: Sequence[str]) -> None:
    """Takes the files `old` out of the stage's folder, and puts in its drafts, `new`.

    All else in the folder stays. A file system without links takes them one by one, in order.
    """
    folder, drafts = stage.parent, stage / DRAFTS
    leaving = [name for name in dict.fromkeys([*old, *new]) if os.path.lexists(folder / name)]
    if len(new) == 1 and set(leaving) <= set(new):
        replace_file(drafts / new[0], folder / new[0])
        return
    for name in leaving:
        if (folder / name).is_dir():
            raise IsADirectoryError(f"{str(folder / name)!r} is a folder")
    for name in new if leaving else ():
        _prepare_to_replace(drafts / name, folder / name)

    if switch.prepare(stage, leaving):
        try:
            switch.show(stage, switch.NEW)
        except BaseException:
            switch.show(stage, switch.OLD)
            raise
    else:
        moves = [(folder / name, stage / _REPLACED / name) for name in leaving]
        _move_all([*moves, *((drafts / name, folder / name) for name in new)])
        shutil.rmtree(stage / _REPLACED, ignore_errors=True)
