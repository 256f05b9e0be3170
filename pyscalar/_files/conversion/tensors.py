"""Entries that are converted or quantized only when their turn comes to be written."""

import functools
from collections.abc import Iterator, Mapping

import numpy as np

from ... import _core, _quant
from ..._core import CastOptions, Tensor
from ..._quant.encoding import shared_global_scale
from ..._quant.schemes import Scheme
from ..._tensors.indirect import IndirectTensor, boxes, slices
from ..checkpoint import Entry

PIECE_SIZE = 1 << 21  # elements


def cast(name: str, entry: Entry, dtype: _core.dtype, options: CastOptions) -> Entry:
    """The bits of `from_literal` on the whole tensor, a piece at a time."""

    def pieces(size: int = 0) -> Iterator[Tensor]:
        t = entry.read()
        for box in boxes(t.shape, size or PIECE_SIZE):
            part = t._part(box) if isinstance(t, IndirectTensor) else t[slices(box)]
            piece = _core.empty(dtype, part.shape)
            try:
                _core.convert(piece, part, options, t.shape, tuple(r.start for r in box))
            except OverflowError as error:
                hint = "--overflow saturate gives the nearest value instead"
                raise OverflowError(f"in {name!r}: {error}; {hint}") from None
            yield piece

    nbytes = entry.size * dtype.bits // 8
    return Entry(entry.shape, dtype, lambda: next(pieces(entry.size)), nbytes, stream=pieces)


def quantized(group: Mapping[str, Entry], scheme: Scheme, options: CastOptions) -> dict[str, Entry]:
    """Weights that share their global scale, if the scheme has one."""

    @functools.cache
    def global_scale() -> float | None:
        if not scheme.global_scale or len(group) == 1:
            return None
        return shared_global_scale(entry.read() for entry in group.values())

    def read(name: str) -> Tensor:
        x, rounding, seed = group[name].read(), options.rounding, options.seed
        try:
            return _quant.quantize(
                x, scheme.name, rounding=rounding, seed=seed, global_scale=global_scale()
            )
        except OverflowError as error:
            raise OverflowError(f"in {name!r}: {error}") from None

    entries = {}
    for name, entry in group.items():
        sample = _core.from_literal(
            np.ones((2, 128)), _core.float32 if entry.scheme else entry.dtype
        )
        like, nbytes = _quant.quantize(sample, scheme.name), entry.size * scheme.bits // 8
        later = functools.partial(read, name)
        entries[name] = Entry(entry.shape, like.dtype, later, nbytes, scheme.name, like=like)
    return entries
