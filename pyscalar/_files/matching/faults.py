"""Says from samples why a tensor differs from its partner."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ..._core import Tensor
from .arranging import Arrangement
from .samples import Sample, distance, nearest, resembles, sample, spread, values
from .steps import ROTARY, AddOne, Shape, rotary_order

_MOST_HEAD_ROWS = 512


def _explains(got: Sample, candidate: Sample, wanted: Sample) -> bool:
    return resembles(got, candidate) and 4 * distance(got, candidate) < distance(got, wanted)


def _is_reordered(actual: Tensor, expected: Tensor) -> bool:
    """Whether the first head's rows are in rotary order on one side only."""
    key = slice(_MOST_HEAD_ROWS), *(spread(length, 16) for length in actual.shape[1:])
    got, wanted = values(actual[key]), values(expected[key])
    for rows in range(4, len(got) + 1, 2):
        if actual.shape[0] % rows == 0:
            order, head = rotary_order(rows, 1), slice(len(got) - len(got) % rows)
            heads = np.arange(len(got))[head].reshape(-1, rows)
            for moved in (heads[:, order], heads[:, np.argsort(order)]):
                if _explains(got[head], wanted[moved.ravel()], wanted[head]):
                    return True
    return False


def _own_fault(actual: Tensor, expected: Tensor, steps: list[str]) -> str | None:
    got, wanted = sample(actual), sample(expected)
    if (
        actual.ndim == 2
        and actual.shape[0] == actual.shape[1]
        and _explains(got, sample(expected.T), wanted)
    ):
        return "transposed"
    if actual.ndim == 1:
        for offset, side in ((-1, "less"), (1, "more")):
            if _explains(got - offset, wanted, wanted - offset):
                is_known = AddOne.text in steps
                return (
                    "the port has not added 1 once to this norm"
                    if is_known
                    else f"is 1 {side} than expected"
                )
    if actual.ndim in (1, 2) and _is_reordered(actual, expected):
        return (
            "rows are not in rotary order"
            if ROTARY in steps
            else "rows are in rotary order on one side only"
        )
    return None


def find_faults(arrangement: Arrangement, names: Iterable[str]) -> dict[str, str]:
    faults = {}
    unexplained: defaultdict[Shape, dict[str, Sample]] = defaultdict(dict)
    for name in names:
        actual, expected = arrangement.tensor(name), arrangement.expected[name]
        if actual.shape != expected.shape:
            if actual.ndim == 2 and actual.shape == expected.shape[::-1]:
                faults[name] = "transposed"
        elif actual.size:
            steps = [step.text for step in arrangement.links[name][0].port.steps]
            if fault := _own_fault(actual, expected, steps):
                faults[name] = fault
            else:
                unexplained[actual.shape][name] = sample(actual)

    others: defaultdict[Shape, dict[str, Sample]] = defaultdict(dict)
    for name, entry in arrangement.expected._entries.items():
        if entry.shape in unexplained:
            others[entry.shape][name] = sample(entry.read())
    for shape, samples in unexplained.items():
        options, keys = others[shape], list(others[shape])
        places = nearest(list(samples.values()), list(options.values()))
        for (name, got), place in zip(samples.items(), places, strict=True):
            if _explains(got, options[keys[place]], options[name]):
                faults[name] = f"holds the values of {keys[place]}"
    return faults
