"""What is common to models that are spread over several files."""

import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from .checkpoint import Entry
from .contents import check_count

_NUMBERED = re.compile(r"(?s)(.*)-(\d{5})-of-(\d{5,6})(\.[\w.]+)")


def numbered_siblings(path: Path) -> list[Path]:
    """All the files that a name like model-00002-of-00003.gguf implies, or else the one."""
    match = _NUMBERED.fullmatch(path.name)
    if not match or not int(match[3]):
        return [path]
    stem, _, total, suffix = match.groups()
    # Most writers count from 1. Those that count from 0 end at the total, or just before it.
    names = [f"{stem}-{n:05}-of-{total}{suffix}" for n in range(int(total) + 1)]
    first, *middle, last = map(path.with_name, names)
    if not first.exists():
        return [*middle, last]
    return [first, *middle, last] if last.exists() else [first, *middle]


def check_inside(name: str) -> None:
    path = PureWindowsPath(name)  # which splits at both kinds of slash
    if path.anchor or ".." in path.parts or not path.parts or "\0" in name:
        raise ValueError(f"the index names {name!r:.200}, which is outside its folder")


def weight_map(index: dict[str, Any]) -> dict[str, str]:
    """The file of each tensor in a shard index. Links are followed, as a hub's cache needs."""
    files = index.get("weight_map")
    if type(files) is not dict or any(type(name) is not str for name in files.values()):
        raise ValueError("a shard index needs a weight_map from tensor names to file names")
    check_count(len(files))
    for name in set(files.values()):
        check_inside(name)
    return files


def merge(
    shards: Mapping[str, Mapping[str, Entry]], index: Mapping[str, str] | None = None
) -> dict[str, Entry]:
    """The tensors of all shards, by file name. Only an index can settle a repeated name."""
    index = index or {}
    for name, file in index.items():
        if name not in shards[file]:
            raise ValueError(f"the index puts {name!r} in {file!r}, but it is missing there")
    check_count(sum(map(len, shards.values())))
    homes: dict[str, str] = {}
    for file, entries in shards.items():
        for name in entries:
            if name in homes and name not in index:
                raise ValueError(
                    f"{name!r} is in both {homes[name]!r} and {file!r}; "
                    "if these are two models, open one of the files"
                )
            homes[name] = index.get(name, file)
    return {name: shards[file][name] for name, file in homes.items()}
