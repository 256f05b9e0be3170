"""Pairs the tensors whose names neither side can translate.

Content pairs those that are nameless. For the others it only shows how names correspond, so that
a tensor in the wrong layer still meets the partner that its name gives it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from .plan import Item, Plan
from .samples import Sample, nearest, resembles, sample
from .steps import TRANSPOSE, Shape

BY_CONTENT = "by content"

_LAYER = re.compile(r"\d+(?=[./_].*[A-Za-z])")
_NAMELESS = re.compile(r"onnx::|^[^./]*$")
_WORDS = {
    word: meaning
    for meaning, words in {
        "query": "q q_proj q_lin wq to_q attn_q query",
        "key": "k k_proj k_lin wk to_k attn_k key",
        "value": "v v_proj v_lin wv to_v attn_v value",
        "gate": "gate_proj ffn_gate w1",
        "up": "up_proj ffn_up w3",
        "down": "down_proj ffn_down w2",
    }.items()
    for word in words.split()
}


def _meaning(key: str) -> tuple[object, ...] | None:
    """For a layer that every library has a word for: that, its numbers, and if it is a bias."""
    words = re.split(r"[./]", key)
    found = [_WORDS[word] for word in words[-2:-1] if word in _WORDS]
    return (
        (*found, *re.findall(r"\d+", ".".join(words[:-2])), words[-1] == "bias") if found else None
    )


def _by_meaning(keys: Mapping[str, object]) -> dict[tuple[object, ...], str]:
    meanings = {key: meaning for key in keys if (meaning := _meaning(key))}
    counts = Counter(meanings.values())
    return {meaning: key for key, meaning in meanings.items() if counts[meaning] == 1}


def _pattern(key: str) -> tuple[str, int | None]:
    """The key without its layer's number, and that number."""
    layer = None if _NAMELESS.search(key) else _LAYER.search(key)
    return (_LAYER.sub("#", key, 1), int(layer[0])) if layer else (key, None)


def _layers(keys: Mapping[str, object]) -> dict[str, dict[int, str]]:
    """By pattern, the key of each layer."""
    found: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for key in keys:
        pattern, layer = _pattern(key)
        if layer is not None:
            found[pattern][layer] = key
    return found


def _look_alike(
    plan: Plan, items: Mapping[str, Item], names: Mapping[str, str]
) -> dict[str, tuple[str, bool]]:
    """For a key of the port, the original's with the same values, and if that is transposed."""
    shapes = {plan.shape_of(item)[::order] for item in items.values() for order in (1, -1)}
    # Equal samples, such as those of biases that are all zero, are one point with several keys.
    points: defaultdict[Shape, dict[bytes, tuple[Sample, list[str]]]] = defaultdict(dict)
    for key, name in reversed(list(names.items())):
        if (entry := plan.original[name]).shape in shapes:
            own = sample(entry.read())
            points[entry.shape].setdefault((own + 0.0).tobytes(), (own, []))[1].append(key)

    found: dict[str, tuple[str, bool]] = {}
    for turned in (False, True):
        queries: defaultdict[Shape, dict[str, Sample]] = defaultdict(dict)
        for key, item in items.items():
            shape = plan.shape_of(item)[:: -1 if turned else 1]
            if key not in found and shape in points and (len(shape) == 2 or not turned):
                t = plan.port[item.name].read()
                queries[shape][key] = sample(t.T if turned != (TRANSPOSE in item.steps) else t)
        for shape, samples in queries.items():
            options = list(points[shape].values())
            places = nearest(list(samples.values()), [own for own, _ in options])
            for (key, query), place in zip(samples.items(), places, strict=True):
                own, keys = options[place]
                if keys and resembles(query, own):
                    found[key] = keys.pop(), turned
    return found


def _by_layer(
    alike: Mapping[str, tuple[str, bool]], items: Mapping[str, Item], names: Mapping[str, str]
) -> dict[str, str]:
    """Takes each pattern for the one that most of its layers look like, and pairs them in order."""
    own, theirs = _layers(items), _layers(names)
    votes = Counter((_pattern(key)[0], _pattern(other)[0]) for key, (other, _) in alike.items())
    totals = Counter(_pattern(key)[0] for key in alike)
    pairs = {}
    for (pattern, other), count in votes.most_common():
        if pattern in own and other in theirs and 2 * count >= totals[pattern]:
            a, b = own.pop(pattern), theirs.pop(other)
            in_order = zip(sorted(a), sorted(b), strict=False)
            for i, j in in_order if len(a) == len(b) else ((i, i) for i in a if i in b):
                pairs[a[i]] = b[j]
    return pairs


def link(plan: Plan, items: Mapping[str, Item], names: Mapping[str, str]) -> None:
    """Both sides are by their keys."""
    # A name of a kind that the original has needs no translation. It is just not there.
    known = _layers(names)
    items = {
        k: i
        for k, i in items.items()
        if i.name not in plan.linked_port
        and (i.name not in plan.added or plan.port[i.name].size > 1)
        and _pattern(k)[0] not in known
    }
    names = {key: name for key, name in names.items() if name not in plan.linked_original}
    theirs = _by_meaning(names)
    pairs = {
        key: theirs[meaning] for meaning, key in _by_meaning(items).items() if meaning in theirs
    }
    taken = set(pairs.values())
    rest = {key: item for key, item in items.items() if key not in pairs}
    others = {key: name for key, name in names.items() if key not in taken}
    alike = _look_alike(plan, rest, others)
    pairs |= _by_layer(alike, rest, others)
    plan.add_wholes([(items[key], names[other]) for key, other in pairs.items()])

    by_content = []
    for key, (other, turned) in alike.items():
        (_, layer), (_, other_layer) = _pattern(key), _pattern(other)
        contradicts = (None not in (layer, other_layer) and layer != other_layer) or (
            _meaning(key) and _meaning(other) and _meaning(key) != _meaning(other)
        )
        if key not in pairs and names[other] not in plan.linked_original and not contradicts:
            item = items[key]
            # Only a graph says which way round a nameless matrix has to be.
            if item.group in ("", "linear"):
                item = Item(item.name, (TRANSPOSE,) if turned != bool(item.steps) else ())
            by_content.append((item, names[other]))
    plan.add_wholes(by_content, BY_CONTENT)
