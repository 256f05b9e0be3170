"""The header of a GGUF file: its keys and its list of tensors."""

import struct
from typing import Any, NamedTuple

from ... import _core
from ..contents import Contents, check_count, check_rank
from ..json_files import MAX_HEADER_BYTES

MAGIC = b"GGUF"
_STRING, _ARRAY = 8, 9
# The codes that `struct` has for the other value types.
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_LENGTH = struct.Struct("<Q")
_LEAST_KEY_BYTES, _LEAST_TENSOR_BYTES = 13, 24


class TensorInfo(NamedTuple):
    name: str
    shape: tuple[int, ...]
    type_id: int
    offset: int


class _Cursor:
    def __init__(self, contents: Contents, offset: int = 0) -> None:
        self.contents = contents
        self.bytes = contents.view()[:MAX_HEADER_BYTES]
        self.offset = offset

    def require(self, end: int, what: str) -> None:
        if end > len(self.bytes):
            self.contents.require(end, what)
            raise ValueError("the header is over the limit of 100 MB")

    def take(self, nbytes: int) -> memoryview:
        start, self.offset = self.offset, self.offset + nbytes
        self.require(self.offset, "a field of the header")
        return self.bytes[start : self.offset]

    def numbers(self, codes: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{codes}", self.take(struct.calcsize(f"<{codes}")))

    def name(self) -> str:
        text = self.take(int.from_bytes(self.take(8), "little"))
        try:
            return str(text, "utf-8")
        except UnicodeDecodeError:
            raise ValueError(f"the name {bytes(text[:80])!r} is not UTF-8") from None

    def skip_value(self, key: str, value_type: int) -> None:
        try:
            self.offset = _core.gguf_skip_value(self.bytes, value_type, self.offset)
        except ValueError as error:
            raise ValueError(f"in the key {key!r:.80}, {error}") from None
        if self.offset > len(self.bytes) == self.contents.size:
            raise ValueError(f"the file is truncated or corrupt: it ends in the key {key!r:.80}")
        self.require(self.offset, "the header")

    def _strings(self, count: int) -> list[str]:
        """A token may be part of a character, so bytes that are not UTF-8 become surrogates."""
        strings, data, end = [], self.bytes, self.offset
        for _ in range(count):
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(data, end)[0]
            strings.append(str(data[start:end], "utf-8", "surrogateescape"))
        self.offset = end
        return strings

    def value(self, value_type: int) -> Any:
        """Decodes a value that `skip_value` has checked."""
        if value_type == _STRING:
            return self._strings(1)[0]
        if value_type != _ARRAY:
            return self.numbers(_NUMBERS[value_type])[0]
        item_type, count = self.numbers("IQ")
        if item_type == _STRING:
            return self._strings(count)
        if item_type in _NUMBERS:
            return list(self.numbers(f"{count}{_NUMBERS[item_type]}"))
        return [self.value(item_type) for _ in range(count)]


def _check_version(version: int) -> None:
    if version in (1 << 24, 2 << 24, 3 << 24):
        raise ValueError("big-endian GGUF is not supported; gguf-convert-endian can convert it")
    if version not in (2, 3):
        raise ValueError(f"GGUF version {version} is not supported, only 2 and 3")


class Header:
    """Values are checked at once but decoded on demand, since a vocabulary is seldom wanted."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        cursor = _Cursor(contents)
        if cursor.take(4) != MAGIC:
            raise ValueError("this is not a GGUF file: it lacks the magic number")
        _check_version(*cursor.numbers("I"))
        n_tensors, n_keys = cursor.numbers("QQ")
        check_count(n_tensors)
        check_count(n_keys, "keys")
        cursor.require(
            cursor.offset + n_keys * _LEAST_KEY_BYTES + n_tensors * _LEAST_TENSOR_BYTES,
            f"the least header for {n_keys:,} keys and {n_tensors:,} tensors",
        )

        self._values: dict[str, tuple[int, int]] = {}
        for _ in range(n_keys):
            key, (value_type,) = cursor.name(), cursor.numbers("I")
            if key in self._values:
                raise ValueError(f"the key {key!r:.80} is repeated")
            self._values[key] = value_type, cursor.offset
            cursor.skip_value(key, value_type)

        self.tensors: dict[str, TensorInfo] = {}
        for _ in range(n_tensors):
            name, (rank,) = cursor.name(), cursor.numbers("I")
            if name in self.tensors:
                raise ValueError(f"the tensor name {name!r:.80} is repeated")
            check_rank(repr(name), rank)
            *dims, type_id, offset = cursor.numbers(f"{rank}QIQ")
            self.tensors[name] = TensorInfo(name, tuple(reversed(dims)), type_id, offset)
        self.end = cursor.offset

    def _value(self, key: str) -> Any:
        value_type, offset = self._values[key]
        return _Cursor(self._contents, offset).value(value_type)

    def integer(self, key: str, default: int) -> int:
        if key not in self._values:
            return default
        if self._values[key][0] not in _NUMBERS or type(value := self._value(key)) is not int:
            raise ValueError(f"the key {key!r} must be an integer")
        return value

    def text(self, key: str) -> str | None:
        return self._value(key) if self._values.get(key, (None,))[0] == _STRING else None

    def metadata(self) -> dict[str, Any]:
        return {key: self._value(key) for key in self._values}
