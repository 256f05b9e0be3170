"""Fuzzes from_proto, load and unpickled state with atheris. The arguments are libFuzzer's."""

import contextlib
import io
import sys

import atheris

with atheris.instrument_imports(include=["pyscalar"]):
    import pyscalar as ps
    from pyscalar import _pickle
    from pyscalar._files import loading  # noqa: F401
    from pyscalar._files.xla import snapshots  # noqa: F401

KINDS = [(version, kind) for version, readers in _pickle._READERS.items() for kind in readers]
NAMES = [dtype.name for dtype in ps.dtypes]


def use(x):
    """Reads every element of what was accepted."""
    if isinstance(x, ps.Checkpoint):
        return list(map(use, x.values()))
    if isinstance(x, ps.Snapshot):
        return [use(part) for part in (*x.arguments, x.result)]
    if isinstance(x, ps.Literal) and x.elements is not None:
        return list(map(use, x.elements))
    if isinstance(x, ps.Literal | ps.Tensor) and x.dtype and ps.as_tensor(x).device == "cpu":
        return ps.as_tensor(x).size < 10**5 and ps.from_literal(x, "complex128").tobytes()
    return None


def any_field(source, depth=0):
    def small():
        return source.ConsumeIntInRange(-1, 4)

    choices = [
        small,
        source.ConsumeBool,
        lambda: None,
        lambda: source.ConsumeInt(9),
        source.ConsumeFloat,
        lambda: source.PickValueInList(NAMES),
        lambda: source.ConsumeBytes(source.ConsumeIntInRange(0, 32)),
        lambda: tuple(small() for _ in range(small())),
    ]
    if depth < 2:
        choices += [
            lambda: tuple(any_field(source, depth + 1) for _ in range(small())),
            lambda: ps.from_literal(
                [[small() for _ in range(n)] for n in [small()] * small()],
                source.PickValueInList(NAMES),
            ),
            lambda: ps.from_literal(
                [small() for _ in range(small())], source.PickValueInList(NAMES)
            ),
        ]
    return source.PickValueInList(choices)()


def fuzz(data):
    target, rest = data[:1], data[1:]
    if target == b"P":
        try:
            literal = ps.Literal.from_proto(rest)
        except ValueError:
            return
        assert use(ps.Literal.from_proto(literal.to_proto())) == use(literal)
    elif target == b"L":
        with contextlib.suppress(ValueError):
            use(ps.load(io.BytesIO(rest)))
    else:
        source = atheris.FuzzedDataProvider(rest)
        version, kind = source.PickValueInList(KINDS)
        fields = [any_field(source) for _ in range(source.ConsumeIntInRange(1, 5))]
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            use(_pickle.restore(version, kind, *fields))


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz)
    atheris.Fuzz()
