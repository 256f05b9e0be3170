"""Replaces several files of a folder in one step, which renames alone cannot do.

The stage holds both versions of the files, and a link to the current one. For a moment, each name
in the folder leads through that link, so that changing it changes them all. A process that is
killed then leaves links, which show one whole version to every reader.
"""

import os
from collections.abc import Sequence
from pathlib import Path

OLD, NEW = "old", "new"
_CURRENT, _SPARE = "current", "spare"
_CAN_LINK_TO_LINKS = os.link in os.supports_follow_symlinks  # not on Windows


def _names(stage: Path) -> set[Path]:
    return {
        path.relative_to(stage / version)
        for version in (OLD, NEW)
        for path in (stage / version).rglob("*")
        if not path.is_dir()
    }


def _route(stage: Path, name: Path) -> str:
    """What the link of this name in the folder holds."""
    return os.path.relpath(stage / _CURRENT / name, (stage.parent / name).parent.resolve())


def _spare(stage: Path) -> Path:
    """A free name, for making a link that a rename then puts in place of something else."""
    (stage / _SPARE).unlink(missing_ok=True)
    return stage / _SPARE


def _point(stage: Path, link: Path, target: str) -> None:
    os.symlink(target, spare := _spare(stage))
    link.parent.mkdir(parents=True, exist_ok=True)
    os.replace(spare, link)


def prepare(stage: Path, leaving: Sequence[str]) -> bool:
    """Makes the old version, with the folder untouched. False on a file system without links."""
    if not _CAN_LINK_TO_LINKS:
        return False
    try:
        for name in leaving:
            path, kept = stage.parent / name, stage / OLD / name
            kept.parent.mkdir(parents=True, exist_ok=True)
            if path.is_symlink():
                kept.symlink_to(path.resolve())
            else:
                kept.hardlink_to(path)
        (stage / _CURRENT).symlink_to(OLD)
        os.link(stage / _CURRENT, _spare(stage), follow_symlinks=False)
    except OSError:
        return False
    return True


def show(stage: Path, version: str) -> None:
    """Makes the folder hold that version."""
    if os.readlink(stage / _CURRENT) != version:
        for name in _names(stage):
            _point(stage, stage.parent / name, _route(stage, name))
        _point(stage, stage / _CURRENT, version)
    settle(stage)


def settle(stage: Path) -> None:
    """Puts the file itself in place of each link that leads through the stage."""
    for name in _names(stage):
        link, file = stage.parent / name, stage / _CURRENT / name
        if not link.is_symlink() or os.readlink(link) != _route(stage, name):
            continue
        if os.path.lexists(file):
            os.link(file, spare := _spare(stage), follow_symlinks=False)
            os.replace(spare, link)
        else:
            link.unlink()
