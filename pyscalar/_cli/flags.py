"""pyscalar flags."""

import shlex
from argparse import ArgumentParser, Namespace

from .._library import compiler_flags
from .output import Result

SUMMARY = "print the compiler's flags for the C library"
DESCRIPTION = "Print what a C or C++ compiler needs to build a program that includes pyscalar.h."
EXAMPLES = """\
examples:
  cc check.c $(pyscalar flags)
  eval "cc check.c $(pyscalar flags)"   if pyscalar's folder has a space in its name"""


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(args: Namespace) -> Result:
    return 0, [" ".join(shlex.quote(flag) if " " in flag else flag for flag in compiler_flags())]
