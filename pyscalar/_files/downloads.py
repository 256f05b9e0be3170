"""What a failed download leaves under the name of the file that was wanted."""

import re

_STAND_INS = {
    re.compile(rb"version https://git-lfs\.github\.com/spec/"): (
        "a Git LFS pointer, not the data; run `git lfs pull`"
    ),
    re.compile(rb"(?i)\s*<(!doctype html|html)\b"): ("a web page, not the data; download it again"),
}


def stand_in(data: bytes | memoryview) -> str | None:
    """Describes these bytes, if they are one of those."""
    return next((what for start, what in _STAND_INS.items() if start.match(data)), None)


def check_downloaded(data: bytes | memoryview, what: str = "the file") -> None:
    if not data:
        raise ValueError(f"{what} is empty")
    if found := stand_in(data):
        raise ValueError(f"{what} is {found}")
