"""The pyscalar command: picks a subcommand, and turns how it ends into an exit status."""

import difflib
import signal
import sys
import threading
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .. import __version__
from . import convert, diff, flags, show
from .arguments import Parser
from .output import Result, describe_error, note, print_lines

COMMANDS = {"show": show, "diff": diff, "convert": convert, "flags": flags}

ERROR = 2

_DESCRIPTION = """\
Look at, compare and convert files of tensors: safetensors, model folders, GGUF, NumPy's and
PyTorch's files, and XLA's literals, snapshots and modules."""

_EPILOG = """\
examples:
  pyscalar show Qwen3-8B-AWQ/                              list a model's tensors
  pyscalar diff kernel.npy reference.npy --ulps 1          find where two results differ
  pyscalar convert Qwen3-8B-FP8/ plain/ --dtype bfloat16   turn FP8 into bfloat16

"pyscalar COMMAND --help" lists a command's options."""


def _overview() -> Parser:
    """The help for the program as a whole."""
    parser = Parser(prog="pyscalar", description=_DESCRIPTION, epilog=_EPILOG)
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in COMMANDS.items():
        commands.add_parser(name, help=command.SUMMARY)
    return parser


def _command_parser(name: str) -> Parser:
    command = COMMANDS[name]
    parser = Parser(
        prog=f"pyscalar {name}", description=command.DESCRIPTION, epilog=command.EXAMPLES
    )
    command.add_arguments(parser)
    return parser


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """Lets a kill unwind the stack as Ctrl-C does, which removes an unfinished output."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _run_command(name: str, argv: list[str]) -> int:
    args = _command_parser(name).parse_intermixed_args(argv)
    run: Callable[[Namespace], Result] = COMMANDS[name].run
    try:
        status, lines = run(args)
        print_lines(lines)
    except Exception as error:  # a traceback's status of 1 would say that diff found a difference
        note(describe_error(error))
        return ERROR
    return status


def _run(argv: list[str]) -> int:
    if not argv:
        _overview().print_help(sys.stderr)
        return ERROR
    if argv[0] in ("-h", "--help"):
        _overview().print_help()
        return 0
    if argv[0] == "--version":
        print(f"pyscalar {__version__}")
        return 0
    if argv[0] in COMMANDS:
        return _run_command(argv[0], argv[1:])
    close = difflib.get_close_matches(argv[0], COMMANDS, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(COMMANDS)}"
    note(f"there is no command {argv[0]!r}; {hint}")
    return ERROR


def main(argv: list[str] | None = None) -> int:
    try:
        with _exiting_on_sigterm(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(str(message))
            return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        note("interrupted")
        return 128 + signal.SIGINT
