"""What every convention does: gathers stored tensors into quantized weights."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ... import _core
from ..._core import Tensor
from ..._quant.layouts import planar_tensor
from ..._quant.schemes import Scheme
from ..checkpoint import Entry
from ..scales import UndecodedError
from .settings import Patterns

WIDE_FLOATS = ("float16", "bfloat16", "float32", "float64")
FLOAT8 = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
# A scale stored as uint8 holds the bytes of float8_e8m0fnu.
E8M0 = ("uint8", "float8_e8m0fnu")


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Names the weight in any complaint about its parts or its settings."""
    try:
        yield
    except UndecodedError:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise UndecodedError(name, error) from None


def module_of(name: str) -> str:
    return name.removesuffix(".weight")


def reshaped(entry: Entry, shape: tuple[int, ...], dtype: str | None = None) -> Entry:
    """The same bytes, with another shape or dtype."""
    new = _core.dtype(dtype or entry.dtype)

    def read() -> Tensor:
        return _core.from_bytes(_core.row_major(entry.read()), new, shape)

    return entry._replace(shape=shape, dtype=new, read=read)


def _read(part: Any) -> Any:
    if isinstance(part, Entry):
        return part.read()
    return tuple(map(_read, part)) if type(part) is tuple else part


class Model:
    """The stored tensors of a model, while a convention claims them for its weights."""

    def __init__(self, stored: dict[str, Entry], is_whole: bool) -> None:
        self.is_whole = is_whole
        self.stored = stored
        self.patterns = Patterns()
        self.claimed: set[str] = set()
        # The tensors that the settings declare to be no codes, whatever their dtype.
        self.plain: set[str] = set()
        # Each weight and its name, under the name of its codes, whose place it takes.
        self.weights: dict[str, tuple[str, Entry]] = {}
        # These three become fields of the checkpoint's `Origin`.
        self.unlisted: list[str] = []
        self.transforms: list[str] = []
        self.can_be_copied = False

    def require_used(self, overrides: Iterable[str], used: Collection[str | None]) -> None:
        """Checks that settings for single layers found theirs. `used` has each layer's, or None.

        One that did not may be meant for a layer that took the default, with shapes that fit both.
        """
        taken = set(used)
        unused = [key for key in overrides if key not in taken]
        if unused and None in taken and self.is_whole:
            raise ValueError(f"the settings for {unused[0]!r:.80} match no quantized layer")

    def skip(self, name: str) -> None:
        """Claims a marker, or anything else that is part of no weight."""
        self.claimed.add(name)
        self.unlisted.append(name)

    def prefixes(self, suffix: str) -> list[str]:
        return [name.removesuffix(suffix) for name in self.stored if name.endswith(suffix)]

    def claim(self, name: str, *dtypes: str) -> Entry:
        """A part of a weight, which must be stored, in one of `dtypes` if any are given."""
        if name not in self.stored:
            raise ValueError(f"{name!r} is missing")
        entry = self.stored[name]
        if dtypes and entry.kind not in dtypes:
            raise ValueError(f"{name!r} is {entry.kind}, not {' or '.join(dtypes)}")
        self.claimed.add(name)
        return entry.packed or entry

    def claim_if_stored(self, name: str, *dtypes: str) -> Entry | None:
        return self.claim(name, *dtypes) if name in self.stored else None

    def define(
        self,
        name: str,
        codes: str,
        layout: str,
        scale: Entry,
        data: Entry | None = None,
        *,
        scheme: Scheme,
        **parts: Any,
    ) -> None:
        """Adds a weight, from the arguments of `planar_tensor` with entries for tensors.

        `codes` is the name of a stored tensor, and `data` another view of it, if one is needed.
        """
        if name != codes and name in self.stored:
            raise ValueError(f"it is stored both plain and as {codes!r}")
        source = data or self.claim(codes)

        def read() -> Tensor:
            options = {key: _read(part) for key, part in parts.items()}
            return planar_tensor(layout, source.read(), scale.read(), scheme=scheme, **options)

        def check() -> None:
            for part in (source, scale, *parts.values()):
                if isinstance(part, Entry):
                    part.check()

        self.weights[codes] = name, Entry.of(read(), read, check)
