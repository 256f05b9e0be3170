"""Results go to standard output; notes, errors and progress to standard error."""

import errno
import io
import json
import math
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from .._display.table import printable

# What a command gives: its exit status, and the lines to print.
Result = tuple[int, Iterable[str]]

# The options that stand for the arguments which `load`'s messages name.
_OPTIONS = {
    "raw=True": "--raw",
    "index=": "--index",
    "dtype=": "--raw-dtype",
    "variant=": "--variant",
}
# What a write to a pipe with no reader gives.
_READER_GONE = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)


def note(text: str) -> None:
    if sys.stderr is not None:  # None if it is closed, and print would then use standard output
        print(f"pyscalar: {printable(text)}", file=sys.stderr)


def describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        return "out of address space: files are mapped whole, which counts against ulimit -v"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory: {error}".removesuffix(": ")
    if isinstance(error, KeyError) and error.args:
        return str(error.args[0])
    if not isinstance(error, OSError | ValueError | TypeError | OverflowError | ImportError):
        return f"{type(error).__name__}: {error}"
    options = [option for argument, option in _OPTIONS.items() if argument in str(error)]
    return f"{error} (here, {options[0]})" if options else str(error)


def print_lines(lines: Iterable[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for line in lines:
        try:
            print(line, flush=True)
        except OSError as error:
            # Python would otherwise try again, and complain, as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if error.errno in _READER_GONE:  # such as head, which has seen enough
                return
            raise


def _for_json(x: object) -> object:
    if isinstance(x, Mapping):
        return {key: _for_json(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return [_for_json(value) for value in x]
    if isinstance(x, complex):
        return _for_json([x.real, x.imag])
    return str(x) if isinstance(x, float) and not math.isfinite(x) else x


def as_json(report: Mapping[str, object]) -> str:
    """JSON has no infinity or NaN, so those are strings. A complex number is a pair."""
    return json.dumps(_for_json(report), indent=2)


@contextmanager
def progress_bar(title: str, n_elements: int) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with the number of elements newly done."""
    if not n_elements or not sys.stderr or not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm

    # Asked for its size, a terminal may say 0, and tqdm would then draw nothing.
    columns, rows = shutil.get_terminal_size()
    options = {"unit": " elements", "unit_scale": True, "ncols": columns - 1, "nrows": rows}
    with tqdm(desc=title, total=n_elements, leave=False, **options) as bar:
        yield bar.update
