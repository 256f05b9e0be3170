"""The checks that go beyond pytest: other processors and systems, sanitizers, fuzzers and installs.

By default each runs in a quick, seeded form. docs/guarantees.md says what they need installed.
"""

import argparse

from checks.fuzz import fuzz
from checks.installs import installs
from checks.instrumented import coverage, sanitizers
from checks.kernels import kernels, musl
from checks.macos import macos
from checks.release import release
from checks.stress import stress

CHECKS = [kernels, musl, macos, sanitizers, fuzz, stress, release, installs, coverage]


def main():
    checks = {check.__name__: check for check in CHECKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(checks)}; by default, all")
    parser.add_argument(
        "--long", action="store_true", help="the full form, which takes over an hour"
    )
    args = parser.parse_args()
    if unknown := set(args.checks) - set(checks):
        parser.error(f"unknown checks: {', '.join(unknown)}")
    for name in args.checks or checks:
        print(f"== {name}: {checks[name].__doc__}", flush=True)
        checks[name](args.long)


if __name__ == "__main__":
    main()
