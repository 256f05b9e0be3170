"""The constants of a compiled program, as a Checkpoint."""

import functools
import re
from collections import Counter
from collections.abc import Iterable

from .... import _core
from ...._core import Tensor
from ...checkpoint import Checkpoint
from .tree import Tree

# Every constant's name repeats its function's, so memory is linear only if that has a limit.
MAX_NAME_LENGTH = 4096

EMPTY_MODULE = (
    "this HLO module has no computations, or no arguments and results beside it; "
    "to dump those too, add --xla_dump_hlo_snapshots to XLA_FLAGS"
)

HOW_TO_PRINT = {
    "hlo": "XLA prints large constants only with --xla_dump_large_constants in XLA_FLAGS, "
    "or with print_large_constants in HloPrintOptions",
    "mlir": "MLIR prints large constants unless --mlir-elide-elementsattrs-if-larger "
    "(large_elements_limit in Python) or --mlir-elide-resource-strings-if-larger is set",
}

# The function, the constant's name in it, and its value, which is None if it was left out.
Constant = tuple[str, str, Tree | None]


class _Constants(Checkpoint):
    def __getitem__(self, name: str) -> Tensor:
        if name not in self and name in self.metadata["elided"]:
            raise KeyError(f"the values of {name} are not in the file: {self.metadata['hint']}")
        return super().__getitem__(name)

    def _footnote(self) -> str:
        return elision_note(self)


def elision_note(checkpoint: object) -> str:
    """A sentence on the constants that a module left out, or "" if there are none."""
    if not isinstance(checkpoint, _Constants) or not (names := checkpoint.metadata["elided"]):
        return ""
    listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
    return f"The file leaves out the values of {listed}. {checkpoint.metadata['hint']}."


def _leaves(name: str, tree: Tree) -> list[tuple[str, Tensor]]:
    """The arrays of a tree. A tuple's elements are `name.0`, `name.1` and so on."""
    if isinstance(tree, list):
        return [leaf for i, element in enumerate(tree) for leaf in _leaves(f"{name}.{i}", element)]
    return [] if isinstance(tree, str) else [(name, tree[0])]


def checkpoint_of(constants: Iterable[Constant], language: str) -> Checkpoint:
    tensors: dict[str, Tensor] = {}
    elided: dict[str, None] = {}
    uses: Counter[str] = Counter()

    def unique(name: str) -> str:
        numbered = name
        while numbered in tensors or numbered in elided:
            uses[name] += 1
            numbered = f"{name}#{uses[name] + 1}"
        return numbered

    for function, short_name, tree in constants:
        name = f"{function}/{short_name}" if function else short_name
        if len(name) > MAX_NAME_LENGTH:
            raise ValueError(f"the name {name[:40]!r}... is past the limit of {MAX_NAME_LENGTH}")
        if tree is None:
            elided[unique(name)] = None
            continue
        for leaf_name, values in _leaves(name, tree):
            tensors[unique(leaf_name)] = values
    hint = {"hint": HOW_TO_PRINT[language]} if elided else {}
    return _Constants(tensors, {"elided": list(elided), **hint})


def _unescaped(name: bytes) -> str:
    r"""MLIR writes a quote in a name as \22, and a backslash as \\."""

    def character(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if escape[1] else escape[2]

    return re.sub(rb'\\(?:([0-9A-Fa-f]{2})|([\\"]))', character, name).decode(errors="replace")


def read_text_module(text: memoryview, language: str) -> Checkpoint:
    function_name = functools.cache(_unescaped)
    constants = _core.parse_module(text)
    return checkpoint_of(
        ((function_name(function), name.decode(), tree) for function, name, tree in constants),
        language,
    )
