"""Output is made in a hidden folder and then renamed, so a failure leaves what was there."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..folders import STAGE_PREFIX
from ..systems import system
from . import switch

# The folder of a stage in which a model's files are made.
DRAFTS = switch.NEW
# Where a folder's files wait while they are being replaced one by one.
_REPLACED = "replaced"


def _settle(stage: Path) -> bool:
    """Returns whether the stage may go. It stays while it has the only copy of a file."""
    with suppress(OSError):
        switch.settle(stage)
        return not any(stage.glob(f"{_REPLACED}/*"))
    return False


def _remove_abandoned(parent: Path) -> None:
    """Frees the space that killed saves took. An empty stage may be one that is not yet locked."""
    for stage in parent.glob(f"{STAGE_PREFIX}*"):
        with suppress(OSError):
            with system.locked(stage) as abandoned:
                may_go = abandoned and not system.is_empty(stage) and _settle(stage)
            if may_go:
                system.remove_folder(stage)


@contextmanager
def stage_in(parent: Path) -> Iterator[Path]:
    parent = parent.resolve()
    _remove_abandoned(parent)
    stage = parent / f"{STAGE_PREFIX}{secrets.token_hex(5)}"
    stage.mkdir(system.STAGE_MODE)
    try:
        with system.locked(stage):
            yield stage
    finally:
        if _settle(stage):
            system.remove_folder(stage)


def _prepare_to_replace(draft: Path, target: Path) -> None:
    system.flush(draft)  # or a power cut could take both the old file and the new
    if target.is_file() and not target.is_symlink():
        shutil.copymode(target, draft)


def _move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Renames in order. An error or an interrupt moves everything back."""
    begun = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            system.move(source, target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                system.move(target, source)
        raise


def _exchange(stage: Path, leaving: Sequence[str], drafts: Mapping[str, Path]) -> None:
    """Moves files out of the stage's folder and drafts into it, one by one."""
    folder, replaced = stage.parent, stage / _REPLACED
    moves = [(folder / name, replaced / name) for name in leaving]
    _move_all([*moves, *((draft, folder / name) for name, draft in drafts.items())])
    # These are no longer needed. Windows can neither remove a mapped one, nor rename its folder.
    for n, name in enumerate(leaving):
        with suppress(OSError):
            (replaced / name).rename(stage / f"discarded-{n}")
    shutil.rmtree(replaced, ignore_errors=True)


def replace_file(stage: Path, draft: Path, name: str) -> None:
    """Puts a draft in the stage's folder. Whoever has the old file mapped goes on reading it."""
    target = stage.parent / name
    if target.exists():
        _prepare_to_replace(draft, target)
    try:
        os.replace(draft, target)
    except PermissionError:  # on Windows, the old file may be mapped or read-only
        _exchange(stage, [name] if os.path.lexists(target) else [], {name: draft})


def _present(folder: Path, names: Iterable[str]) -> list[str]:
    """The names that are in use, each once, though the file system may ignore their case."""
    in_use = (name for name in names if os.path.lexists(folder / name))
    return list({(name.lower(), (folder / name).lstat().st_ino): name for name in in_use}.values())


def replace_files(stage: Path, old: Iterable[str], new: Sequence[str]) -> None:
    """Takes the files `old` out of the stage's folder, and puts in its drafts, `new`.

    All else in the folder stays. Without links, as on Windows, they go one by one, in order.
    """
    folder, drafts = stage.parent, stage / DRAFTS
    leaving = _present(folder, [*old, *new])
    if len(new) == 1 and set(leaving) <= set(new):
        replace_file(stage, drafts / new[0], new[0])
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
        _exchange(stage, leaving, {name: drafts / name for name in new})
