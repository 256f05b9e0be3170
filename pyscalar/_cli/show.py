"""pyscalar show."""

import argparse
import difflib
import math
from collections.abc import Iterator, Mapping
from typing import Any

from .._compare import describe
from .._display.table import printable, text_table
from .._display.text import values_text
from .._files import Checkpoint, listing
from .._files.checkpoint import Entry
from .._tensors.indirect import dense
from .arguments import add_input_options
from .inputs import LoneArray, choose, elided, open_tensors
from .output import Result, as_json, progress_bar

SUMMARY = "list a file's tensors, or print one"
DESCRIPTION = "List the tensors in a file with their shape, dtype or scheme and size, or print one."
EXAMPLES = """\
examples:
  pyscalar show model.safetensors
  pyscalar show Qwen3-8B-AWQ/ --include "*.layers.0.*" --stats
  pyscalar show model.gguf blk.0.attn_q.weight
  pyscalar show out.bin --raw-dtype bfloat16 --shape 128,64"""

_STATISTICS = ("min", "max", "mean", "rms", "zeros", "nans", "infs")
_MOST_JSON_VALUES = 1 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a file or a model's folder; - for standard input"
    )
    parser.add_argument("name", metavar="NAME", nargs="?", help="the tensor whose values to print")
    parser.add_argument(
        "--stats", action="store_true", help="add each tensor's range, mean, zeros, NaNs and more"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_input_options(parser, "list")


def _require(checkpoint: Checkpoint, name: str, file: str) -> None:
    if name not in checkpoint and name not in elided(checkpoint):
        close = difflib.get_close_matches(name, checkpoint, n=1)
        hint = f"; did you mean {close[0]!r}?" if close else ""
        raise ValueError(f"{file} has no tensor {name!r}{hint}")
    checkpoint[name]  # explains a constant that was left out


def _summaries(entries: Mapping[str, Entry]) -> dict[str, Any]:
    summaries = {}
    with progress_bar("reading", sum(e.size for e in entries.values())) as advance:
        for name, entry in entries.items():
            summaries[name] = describe(entry.read())
            advance(entry.size)
    return summaries


def _facts(entry: Entry, summary: Any, with_values: bool) -> dict[str, object]:
    facts: dict[str, object] = {
        "shape": entry.shape,
        "dtype": entry.dtype.name,
        "scheme": entry.scheme,
        "size": entry.size,
        "nbytes": entry.nbytes,
    }
    if summary is not None:
        facts["stats"] = summary.to_dict()
    if with_values:
        n_items = math.prod(max(n, 1) for n in entry.shape)
        facts["values"] = dense(entry.read()).tolist() if n_items <= _MOST_JSON_VALUES else None
    return facts


def _figure(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.4g}" if isinstance(value, float | complex) else f"{value:,}"


def _table(entries: Mapping[str, Entry], summaries: Mapping[str, Any]) -> Iterator[str]:
    columns = _STATISTICS if summaries else ()
    rows = [
        (*listing.row(name, entry), *(_figure(getattr(summaries[name], c)) for c in columns))
        for name, entry in entries.items()
    ]
    if rows:
        yield text_table((*listing.HEADER, *columns), rows, listing.ALIGN + ">" * len(columns))
    yield listing.totals(entries)


def run(args: argparse.Namespace) -> Result:
    checkpoint = open_tensors(args.file, args)
    name = args.name
    if name is None and isinstance(checkpoint, LoneArray):
        (name,) = checkpoint
    if name is not None:
        _require(checkpoint, name, args.file)
    names = choose(checkpoint if name is None else [name], args)
    entries = {name: checkpoint._entries[name] for name in names}
    summaries = _summaries(entries) if args.stats else {}

    if args.json:
        tensors = {n: _facts(e, summaries.get(n), n == name) for n, e in entries.items()}
        return 0, [as_json({"tensors": tensors, "elided": elided(checkpoint)})]
    if name is None:
        return 0, _table(entries, summaries)
    heading = "  ".join(map(printable, listing.row(name, entries[name])))
    return 0, [heading, values_text(checkpoint[name]), *map(str, summaries.values())]
