"""The parser, and the options that every command takes."""

import argparse
import re
from typing import Any, NoReturn

from .. import _core
from .._display.table import printable


class Parser(argparse.ArgumentParser):
    """Keeps the layout of descriptions and examples, and reports a mistake in one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"pyscalar: {printable(message)} (see {self.prog} --help)\n")


def dtype(name: str) -> _core.dtype:
    try:
        return _core.dtype(name)
    except TypeError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def shape(text: str) -> tuple[int, ...]:
    """From 2,3 or 2x3, also in brackets as other tools print it."""
    inside = text.strip("()[] ,")
    if not re.fullmatch(r"(\d+(\s*[,x]\s*\d+)*)?", inside):
        raise argparse.ArgumentTypeError(f"expected lengths such as 2,3, not {text!r}")
    return tuple(map(int, re.findall(r"\d+", inside)))


def add_input_options(parser: argparse.ArgumentParser, verb: str) -> None:
    choosing = parser.add_argument_group(
        "choosing tensors",
        "A pattern is a whole name, in which * and ? are wildcards. Both repeat.",
    )
    for flag, text in [("--include", f"{verb} only these"), ("--exclude", f"do not {verb} these")]:
        choosing.add_argument(flag, action="append", default=[], metavar="PATTERN", help=text)

    reading = parser.add_argument_group("reading files")
    reading.add_argument(
        "--raw-dtype",
        type=dtype,
        metavar="D",
        help="the dtype of a raw dump, which is nothing but little-endian elements, "
        "or of NumPy's void arrays",
    )
    reading.add_argument(
        "--shape", type=shape, metavar="2,3", help="a raw dump's shape (default: flat)"
    )
    reading.add_argument(
        "--raw", action="store_true", help="take quantized weights' codes and scales as stored"
    )
    reading.add_argument(
        "--index", type=int, metavar="N", help="the partition, if an XLA snapshot has several"
    )
    reading.add_argument("--variant", metavar="V", help="of a folder's weights, such as fp16")
