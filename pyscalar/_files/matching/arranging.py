"""Follows a plan in either direction, to make each of `expected`'s tensors out of `actual`'s."""

from collections import defaultdict
from collections.abc import Container, Mapping
from functools import partial

from ... import _core
from ..._compare import compare
from ..._core import Tensor
from ..._quant.noise import is_far_worse
from ..checkpoint import Checkpoint, Entry
from .plan import Index, Item, Link, Plan
from .planning import make_plan
from .steps import part


def _index_text(index: Index) -> str:
    parts = [
        str(i) if isinstance(i, int) else ":" if i.stop is None else f"{i.start}:{i.stop}"
        for i in index
    ]
    return f"[{', '.join(parts)}]" if parts else ""


class Arrangement:
    def __init__(
        self, plan: Plan, actual: Checkpoint, expected: Checkpoint, is_forward: bool
    ) -> None:
        self.actual, self.expected = actual, expected
        self._plan, self._is_forward = plan, is_forward
        found = defaultdict(list)
        for link in plan.links:
            found[link.original if is_forward else link.port.name].append(link)
        self.links = {name: found[name] for name in expected if name in found}

        # Several whole tensors may stand for one, as a tied head and its embedding do. One of
        # them is compared later, so the others have to be checked now.
        repeats = []
        for name, links in self.links.items():
            if links[0].is_padded or not self._place(links[0]):
                links.sort(key=lambda link: self.source(link) != name)
                repeats += [(name, link) for link in links[1:]]
                del links[1:]
        used = {self.source(link) for links in self.links.values() for link in links}
        strays = {self.source(link) for name, link in repeats if not self._agrees(name, link)}
        used.update(self.source(link) for _, link in repeats)

        spare, unneeded = (plan.added, plan.dropped) if is_forward else (plan.dropped, plan.added)
        self.not_needed = unneeded - self.links.keys()
        self.missing = [name for name in expected if name not in found and name not in unneeded]
        self.unexpected = [n for n in actual if n in strays or (n not in used and n not in spare)]

    def keep(self, names: Container[str]) -> None:
        """Leaves out all other names of `expected`, and of the unexpected ones."""
        self.not_needed |= {name for name in self.expected if name not in names}
        self.links = {name: links for name, links in self.links.items() if name in names}
        self.missing = [name for name in self.missing if name in names]
        self.unexpected = [name for name in self.unexpected if name in names]

    def source(self, link: Link) -> str:
        """Its name in `actual`."""
        return link.port.name if self._is_forward else link.original

    def _place(self, link: Link) -> Index:
        return link.original_index if self._is_forward else link.port_index

    def _undone(self, link: Link, t: Tensor) -> Tensor:
        for step in reversed(link.port.steps):
            t = step.undo(t, self._plan.original[link.original])
        return t

    def _piece(self, link: Link) -> Tensor:
        t = self.actual[self.source(link)]
        if self._is_forward:
            return part(self._undone(link, t), link.port_index)
        return part(t, link.original_index)

    def _joined(self, name: str, links: list[Link]) -> Tensor:
        entries = [self.actual._entries[self.source(link)] for link in links]
        dtypes = {_core.float32 if entry.scheme else entry.dtype for entry in entries}
        dtype = dtypes.pop() if len(dtypes) == 1 else _core.float64
        if links[0].is_padded:  # which is not compared, and so is given its own values
            own = self.expected[name]
            whole = _core.from_literal(
                own if self._is_forward else self._undone(links[0], own), dtype
            )
        elif self._is_forward:
            whole = _core.empty(dtype, self.expected._entries[name].shape)
        else:
            whole = _core.empty(dtype, self._plan.shape_of(links[0].port))
        for link in links:
            _core.from_literal(self._piece(link), out=whole[self._place(link)])
        return whole

    def _made(self, name: str, links: list[Link]) -> Tensor:
        t = self._joined(name, links) if self._place(links[0]) else self._piece(links[0])
        for step in () if self._is_forward else links[0].port.steps:
            t = step.apply(t)
        return t

    def tensor(self, name: str) -> Tensor:
        return self._made(name, self.links[name])

    def _agrees(self, name: str, link: Link) -> bool:
        if self.source(link) == self.source(self.links[name][0]):
            return True
        own, wanted = self._made(name, [link]), self.expected[name]
        if own.shape != wanted.shape:
            return False
        source = self.actual[self.source(link)]
        if source.is_quantized:
            return not is_far_worse(compare(own, wanted).snr_db, source, wanted)
        return bool(compare(own, wanted).passed or compare(own, self.tensor(name)).passed)

    def is_quantized(self, name: str) -> bool:
        source = self.actual._entries[self.source(self.links[name][0])]
        return bool(source.scheme or self.expected._entries[name].scheme)

    def is_far_worse(self, name: str, snr_db: float) -> bool:
        """Whether the way that the pair is stored cannot explain so low a ratio."""
        source = self.actual[self.source(self.links[name][0])]
        return is_far_worse(snr_db, source, self.expected[name])

    def how(self, name: str) -> str:
        links = self.links[name]
        first = links[0]
        if len(links) > 1:
            words = [f"{self.source(first)} and {len(links) - 1} more, joined"]
        else:
            index = first.port_index if self._is_forward else first.original_index
            words = [self.source(first) + _index_text(index)]
        words += [step.text for step in first.port.steps]
        words += ["padding not compared" if first.is_padded else "", first.note]
        return ", ".join(filter(None, words))


def _taken(tensors: Mapping[str, object], name: str) -> Tensor:
    return _core.as_tensor(tensors[name])


def _as_checkpoint(tensors: object) -> Checkpoint:
    if isinstance(tensors, Checkpoint):
        return tensors
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise TypeError(
            f"match takes two mappings from strings to tensors, not this {type(tensors).__name__}"
        )
    readers = {name: partial(_taken, tensors, name) for name in tensors}
    return Checkpoint({name: Entry.of(read(), read) for name, read in readers.items()})


def arrange(actual: object, expected: object, trusts_names: bool = False) -> Arrangement:
    """With `trusts_names`, content pairs nothing between plain files that share most names."""
    sides = _as_checkpoint(actual), _as_checkpoint(expected)
    plan, is_forward = make_plan(*sides, trusts_names)
    return Arrangement(plan, *sides, is_forward)


def by_name(actual: Checkpoint, expected: Checkpoint) -> Arrangement:
    """Pairs equal names, and undoes nothing."""
    plan = Plan(actual._entries, expected._entries)
    for name in actual.keys() & expected.keys():
        plan.add(Link(Item(name), name))
    return Arrangement(plan, actual, expected, True)
