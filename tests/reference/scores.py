"""python tests/reference/scores.py FIRST LAST: the zoo's scores on those seeds, beside torch's."""

import sys
from collections import Counter

import kernel_zoo
import torch

import pyscalar as ps


def torch_accepts(trial):
    actual = ps.as_tensor(trial.actual).torch()
    expected = torch.as_tensor(trial.reference.value).to(actual.dtype)
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True)
    except AssertionError:
        return False
    return True


def main(first, last):
    counts = Counter()
    for seed in range(first, last + 1):
        libraries = ("torch",) if seed % 8 else ("torch", "jax")  # which compiles for each shape
        for trial in (
            t for f in kernel_zoo.FAMILIES for t in kernel_zoo.trials(f, seed, libraries)
        ):
            words = kernel_zoo.outcomes(trial)
            if {"accused", "missed", "wrong cause"} & {*words}:
                print(words[-1], trial.label)
            if words != ["cannot test"] and torch_accepts(trial) != trial.kernel.is_right:
                words.append("accused by torch" if trial.kernel.is_right else "missed by torch")
            counts.update(words)
            if ", constant " in trial.label:
                counts.update(f"{word}, of constants" for word in words)
        print(seed, dict(counts), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
