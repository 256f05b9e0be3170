"""JSON from headers and configuration files, and its fields with their types checked."""

import json
from pathlib import Path
from typing import Any, TypeGuard, TypeVar

from .contents import check_downloaded

_T = TypeVar("_T")

MAX_HEADER_BYTES = 100_000_000

_TYPE_NAMES = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "an object",
}


def parse_object(text: bytes | str, what: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{what} is not valid JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise ValueError(f"{what} is not a JSON object")
    return parsed


def read_json(path: Path) -> dict[str, Any]:
    """An absent file holds nothing."""
    if path.is_symlink() and not path.exists():
        raise ValueError(f"{path.name} is a link to nothing; is the download complete?")
    if not path.is_file():
        return {}
    if path.stat().st_size > MAX_HEADER_BYTES:
        raise ValueError(f"{path.name} is over the limit of 100 MB")
    check_downloaded(data := path.read_bytes(), path.name)
    return parse_object(data, path.name)


def field(settings: dict[str, Any], key: str, kind: type[_T], default: _T | None = None) -> _T:
    """`settings[key]`, which must be of that type. Null counts as absent."""
    value: Any = settings.get(key)
    if value is None:
        if default is None:
            raise ValueError(f"the setting {key!r} is missing")
        return default
    if type(value) is float and value.is_integer() and kind is int:
        value = int(value)
    if type(value) is not kind:
        raise ValueError(f"the setting {key!r} must be {_TYPE_NAMES[kind]}, not {value!r:.80}")
    return value


def is_counts(value: object) -> TypeGuard[list[int]]:
    """Whether this is a list of integers, none of them negative."""
    if type(value) is not list:
        return False
    # A generator here would take a tenth of the time to open a file.
    for n in value:  # noqa: SIM110
        if type(n) is not int or n < 0:
            return False
    return True
