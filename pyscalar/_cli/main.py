"""Print the literals in an XLA file, or save them as .npy, .npz or .safetensors."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from .. import _core
from .._core import Tensor
from .._display.text import values_text
from .._files.xla.files import load
from .._files.xla.literal import Literal, Snapshot


def _leaves(name: str, x: Literal | Snapshot | None) -> Iterator[tuple[str, Literal]]:
    if isinstance(x, Snapshot):
        yield from _leaves("arguments", Literal._tuple(x.arguments))
        yield from _leaves("result", x.result)
    elif x is not None and x.elements is not None:
        for i, element in enumerate(x.elements):
            yield from _leaves(f"{name}.{i}", element)
    elif x is not None:
        yield name, x


def _unnameable(name: str, t: Tensor, suffix: str) -> ValueError:
    wider = _core.result_type(
        t.dtype, {"f": "float32", "c": "complex64"}.get(t.dtype.kind, "int8"), rules="numpy"
    )
    hint = "complex64" if wider is t.dtype else wider
    return ValueError(
        f"{suffix} cannot hold {name} as {t.dtype}; convert it, as with --dtype {hint}"
    )


def _save_numpy(arrays: dict[str, Tensor], path: Path) -> None:
    for name, t in arrays.items():
        if t.dtype.dtype.isbuiltin != 1:
            raise _unnameable(name, t, path.suffix)
    if path.suffix == ".npz":
        np.savez(path, **{name: t.numpy() for name, t in arrays.items()})  # type: ignore[arg-type]
    elif len(arrays) == 1:
        np.save(path, next(iter(arrays.values())).numpy())
    else:
        raise ValueError(f".npy holds one array, but there are {len(arrays)}; use .npz")


def _save_safetensors(arrays: dict[str, Tensor], path: Path) -> None:
    try:
        import safetensors
    except ImportError as error:
        raise ImportError("this format needs a package: pip install safetensors") from error

    specs, buffers = {}, []
    for name, t in arrays.items():
        dtype, shape = t.dtype.name, list(t.shape)
        data = np.frombuffer(t.tobytes(packed=True), np.uint8)
        if t.dtype is _core.float4_e2m1fn and shape and shape[-1] % 2 == 0:
            dtype, shape[-1] = "float4_e2m1fn_x2", shape[-1] // 2
        try:
            specs[name] = safetensors.TensorSpec(
                dtype=dtype, shape=shape, data_ptr=data.ctypes.data, data_len=data.size
            )
        except safetensors.SafetensorError:
            raise _unnameable(name, t, path.suffix) from None
        buffers.append(data)  # a spec holds only the address
    try:
        safetensors.serialize_file(specs, path)
    except safetensors.SafetensorError as error:
        raise OSError(error) from error


_SAVERS: dict[str, Callable[[dict[str, Tensor], Path], None]] = {
    ".npy": _save_numpy,
    ".npz": _save_numpy,
    ".safetensors": _save_safetensors,
}


def _save(arrays: dict[str, Tensor], path: Path) -> None:
    if not arrays:
        raise ValueError("the file holds no arrays to save")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, f"draft{path.suffix.lower()}")
        _SAVERS[draft.suffix](arrays, draft)
        draft.replace(path)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m pyscalar", description=__doc__)
    parser.add_argument(
        "file", metavar="FILE", help="a literal or a snapshot; - for standard input"
    )
    parser.add_argument("--dtype", metavar="D", help="convert every array to this dtype")
    parser.add_argument(
        "--index", type=int, metavar="N", help="the partition, if there are several"
    )
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, help="save instead of printing")
    args = parser.parse_args(argv)
    if args.output and args.output.suffix.lower() not in _SAVERS:
        parser.error(f"OUT must end in one of {', '.join(_SAVERS)}")
    try:
        dtype = None if args.dtype is None else _core.dtype(args.dtype)
        loaded = load(sys.stdin.buffer if args.file == "-" else args.file, index=args.index)
        leaves = dict(_leaves("literal", loaded))  # type: ignore[arg-type]
        if args.output:
            _save(
                {name: _core.from_literal(x, dtype) for name, x in leaves.items() if x.dtype},
                args.output,
            )
            return 0
        for name, x in leaves.items():
            print(f"{name}: {x._shape_text()}" + (f" as {dtype}" if dtype and x.dtype else ""))
            if x.dtype:
                print(values_text(_core.from_literal(x, dtype) if dtype else x._array()))
        if not leaves:
            print("no literals")
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, ValueError, TypeError, ImportError, MemoryError) as error:
        print(f"pyscalar: {error}", file=sys.stderr)
        return 1
    return 0
