"""Which part of the original each tensor of a port holds, found from names and shapes alone."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from ..checkpoint import Entry
from .steps import TRANSPOSE, Reshape, Shape, Step, shape_before

Index = tuple[int | slice, ...]

# The tables of tokens, and the heads that may share them.
VOCABULARY = re.compile(
    r"(^|\.)(embed_tokens|word_embeddings|tok_embeddings|token_embd|embed_in|wte|shared"
    r"|lm_head|embed_out|lm_head\.decoder|predictions\.decoder|proj_out)\.weight$|^output\.weight$"
)
_TABLE = re.compile(r"(?i)emb|wte|wpe|shared")
_EXPERT = re.compile(r"(?:(?<=experts)|(?<=_exps))\.(\d+)(?=\.)")
# The names of layers that get fused, in the order of their rows, and the names of the whole.
_FUSED = (
    (("q_proj", "k_proj", "v_proj"), ("qkv_proj", "qkv", "Wqkv")),
    (("query", "key", "value"), ("qkv",)),
    (("wq", "wk", "wv"), ("wqkv",)),
    (("attn_q", "attn_k", "attn_v"), ("attn_qkv",)),
    (("gate_proj", "up_proj"), ("gate_up_proj",)),
    (("w1", "w3"), ("gate_up_proj", "w13")),
    (("w2",), ("down_proj",)),
    (("ffn_gate_exps", "ffn_up_exps"), ("ffn_gate_up_exps",)),
)
_FUSING = {word for layers, names in _FUSED for word in (*layers, *names)}


class Item(NamedTuple):
    """A tensor of the port, and the steps that made it."""

    name: str
    steps: tuple[Step, ...] = ()
    # Matrices of one group are all transposed or none is, and their shapes tell which.
    group: str = ""


class Link(NamedTuple):
    """Part of the original is part of what a tensor of the port was before its steps."""

    port: Item
    original: str
    port_index: Index = ()
    original_index: Index = ()
    note: str = ""
    is_padded: bool = False  # the rest of the larger one is no weight


def matrix_group(name: str, shape: Shape) -> str:
    """Where a library transposes the weights of linear layers, it leaves its tables alone."""
    return "linear" if len(shape) == 2 and not _TABLE.search(name) else ""


def _stem(key: str) -> str:
    """Stacked experts are a parameter of their own, with no `.weight`."""
    return key.removesuffix(".weight")


def _wholes(key: str) -> Iterator[tuple[str, int | None, int, int]]:
    """What this may be part of: its key, the expert's number, and which of how many layers."""
    expert = _EXPERT.search(key)
    forms: list[tuple[str, int | None]] = [(key, None)]
    if expert:
        forms.append((_EXPERT.sub("", key, 1), int(expert[1])))
        yield _stem(forms[1][0]), forms[1][1], 0, 1
    for form, number in forms:
        words = form.split(".")
        for layers, names in _FUSED:
            for at in (at for at, word in enumerate(words) if word in layers):
                for name in names:
                    whole = ".".join([*words[:at], name, *words[at + 1 :]])
                    yield _stem(whole), number, layers.index(words[at]), len(layers)


def _places(shape: Shape, layers: list[list[Shape]], is_stacked: bool) -> list[Index]:
    """Where each expert's layers lie in a tensor of this shape. Nowhere, unless they fill it."""
    inner, places = shape[is_stacked:], list[Index]()
    axis = max(len(inner) - 2, 0)
    for expert, shapes in enumerate(layers):
        start = 0
        for own in shapes:
            if len(own) != len(inner) or own != (*inner[:axis], own[axis], *inner[axis + 1 :]):
                return []
            rows = (*[slice(None)] * axis, slice(start, start + own[axis])) if shapes[1:] else ()
            places.append((expert, *rows) if is_stacked else rows)
            start += own[axis]
        if start != inner[axis]:
            return []
    return places


def _fusions(
    pieces: Mapping[str, Shape], wholes: Mapping[str, Shape]
) -> Iterator[tuple[str, str, Index]]:
    """Each piece's key, its whole's and its place there, for the wholes that pieces fill."""
    stems = {_stem(key): key for key in wholes}
    found: defaultdict[tuple[str, int], dict[tuple[int | None, int], str]] = defaultdict(dict)
    for key in pieces:
        for stem, expert, layer, count in _wholes(key):
            if stem in stems:
                found[stems[stem], count][expert, layer] = key
    for (whole, count), slots in found.items():
        shape, is_stacked = wholes[whole], (None, 0) not in slots
        if len(shape) <= is_stacked or len(slots) != count * (shape[0] if is_stacked else 1):
            continue
        experts = range(shape[0]) if is_stacked else [None]
        keys = [[slots.get((expert, layer), "") for layer in range(count)] for expert in experts]
        if all(map(all, keys)):
            places = _places(shape, [[pieces[key] for key in own] for own in keys], is_stacked)
            for key, place in zip(itertools.chain(*keys), places, strict=False):
                yield key, whole, place


def _is_prefix_change(old: list[str], new: list[str]) -> bool:
    """A wrapper comes or goes. Another layer's number, or the decoder for the encoder, is none."""
    has_layer = any(word.isdigit() for word in (*old[1:], *new[1:]))
    return old != new and not has_layer and (set(old) <= set(new) or set(new) <= set(old))


def _words(name: str) -> list[str]:
    """A fused layer and its parts have the same."""
    return ["*" if word in _FUSING else word for word in name.split(".")]


def _commonest_prefixes(
    names: list[str], targets: Collection[str], known: Collection[tuple[str, str]]
) -> tuple[str, str] | None:
    most_words, most_samples = 3, 32
    votes: Counter[tuple[str, str]] = Counter()
    prefixes = defaultdict(list)
    for words in map(_words, targets):
        for n in range(min(most_words + 1, len(words))):
            if not any(word.isdigit() for word in words[1:n]):
                prefixes[".".join(words[n:])].append(words[:n])
    for words in map(_words, names[:: len(names) // most_samples + 1]):
        for n in range(min(most_words + 1, len(words))):
            for new in prefixes.get(".".join(words[n:]), ()):
                if _is_prefix_change(words[:n], new):
                    votes["".join(f"{w}." for w in words[:n]), "".join(f"{w}." for w in new)] += 1
    return max(
        (change for change in votes if change not in known), key=votes.__getitem__, default=None
    )


def reprefixer(names: Collection[str], targets: Collection[str]) -> Callable[[str], str]:
    """Learns the few changes of prefix that turn these names into the targets."""
    changes: list[tuple[str, str]] = []

    def rename(name: str) -> str:
        options = [new + name.removeprefix(old) for old, new in changes if name.startswith(old)]
        known = (option for option in (name, *options) if option in targets)
        return next(known, options[0] if options else name)

    for _ in range(4):
        renamed = {name: rename(name) for name in names}
        left = [name for name in names if renamed[name] not in targets]
        taken = set(renamed.values())
        if not (
            change := _commonest_prefixes(left, [t for t in targets if t not in taken], changes)
        ):
            break
        changes.append(change)
    return rename


class Plan:
    def __init__(self, port: Mapping[str, Entry], original: Mapping[str, Entry]) -> None:
        self.port, self.original = port, original
        self.links: list[Link] = []
        self.linked_port: set[str] = set()
        self.linked_original: set[str] = set()
        # The port's tensors that are no weights, and the original's. Neither needs a partner.
        self.added: set[str] = set()
        self.dropped: set[str] = set()

    def shape_of(self, item: Item) -> Shape:
        return shape_before(self.port[item.name].shape, item.steps)

    def add(self, link: Link) -> None:
        self.links.append(link)
        self.linked_port.add(link.port.name)
        self.linked_original.add(link.original)

    def _fitted(self, link: Link, most_trimmed: int) -> Link:
        has, wanted = self.shape_of(link.port), self.original[link.original].shape
        if has == wanted:
            return link
        if [n for n in has if n != 1] == [n for n in wanted if n != 1]:
            return link._replace(
                port=link.port._replace(steps=(Reshape(wanted, has), *link.port.steps))
            )
        if VOCABULARY.search(link.original) and len(has) == 2 and has[1:] == wanted[1:]:
            if has[0] > wanted[0]:
                return link._replace(port_index=(slice(0, wanted[0]),), is_padded=True)
            if wanted[0] - has[0] <= most_trimmed:
                return link._replace(original_index=(slice(0, has[0]),), is_padded=True)
        return link

    def add_wholes(
        self, pairs: list[tuple[Item, str]], note: str = "", most_trimmed: int = 0
    ) -> None:
        """Links whole tensors. A converter may drop `most_trimmed` rows that pad a vocabulary."""
        votes: Counter[str] = Counter()
        for item, name in pairs:
            has, wanted = self.shape_of(item), self.original[name].shape
            votes[item.group] += (has[::-1] == wanted) - (has == wanted)
        for item, name in pairs:
            if item.group and votes[item.group] > 0:
                item = item._replace(steps=() if item.steps else (TRANSPOSE,))
            self.add(self._fitted(Link(item, name, note=note), most_trimmed))

    def add_fusions(self, items: Mapping[str, Item], names: Mapping[str, str]) -> None:
        """Links the tensors that one side fuses or stacks. Both sides are by their keys."""
        own = {k: self.shape_of(i) for k, i in items.items() if i.name not in self.linked_port}
        theirs = {
            k: self.original[n].shape for k, n in names.items() if n not in self.linked_original
        }
        for piece, whole, index in _fusions(theirs, own):
            self.add(Link(items[whole], names[piece], port_index=index))
        for piece, whole, index in _fusions(own, theirs):
            self.add(Link(items[piece], names[whole], original_index=index))

    def add_by_key(
        self, items: Mapping[str, Item], names: Mapping[str, str], most_trimmed: int = 0
    ) -> None:
        pairs = [(item, names[key]) for key, item in items.items() if key in names]
        self.add_wholes(pairs, most_trimmed=most_trimmed)
        self.add_fusions(items, names)
