"""A shard index, which says in JSON which file holds each tensor of a model."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..checkpoint import Checkpoint
from ..contents import Contents, Request, naming
from ..json_files import MAX_HEADER_BYTES, parse_object
from ..shards import merge, weight_map
from . import safetensors, torch, zip
from .format import Format

# A JSON object, in any encoding.
_JSON = re.compile(rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*\{[\s\0]*["}]')


def _read_shard(request: Request, path: Path) -> Checkpoint:
    with naming(path):
        contents = request.open_shard(path)
        is_torch = zip.recognizes(contents) or torch.recognizes(contents)
        shard = torch.read(contents, is_shard=True) if is_torch else safetensors.read(contents)
        if not isinstance(shard, Checkpoint):
            raise ValueError("a shard must hold named tensors")
    return shard


def read_shards(
    request: Request, folder: Path, names: Iterable[str], index: dict[str, str] | None = None
) -> Checkpoint:
    parts = {name: _read_shard(request, folder / name) for name in sorted(set(names))}
    entries = merge({name: part._entries for name, part in parts.items()}, index)
    return Checkpoint(entries, {k: v for part in parts.values() for k, v in part.metadata.items()})


def _read(contents: Contents) -> Checkpoint:
    if contents.path is None:
        raise ValueError("a shard index must be opened by its path, so that its shards are found")
    if contents.size > MAX_HEADER_BYTES:
        raise ValueError("the shard index is over the limit of 100 MB")
    index = weight_map(parse_object(contents.read(0, contents.size), "the shard index"))
    return read_shards(contents.request, contents.path.parent, index.values(), index)


FORMAT = Format(
    "a shard index",
    (".json",),
    lambda contents: _JSON.match(contents.head),
    _read,
    has_conventions=True,
)
