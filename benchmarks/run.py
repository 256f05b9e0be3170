"""Time pyscalar beside NumPy + ml_dtypes, torch, jitted JAX and a plain copy. Prints Markdown."""

import argparse
from pathlib import Path

import casts
from compare import comparisons
from decoding import decoding
from features import features
from files import files, modules
from formats import float_formats
from losses import losses
from opening import opening
from paths import paths
from quantizing import print_quantizing
from scalars import scalars
from timing import machine


def main() -> None:
    suites = {
        "cases": casts.main_cases,
        "scalars": scalars,
        "layouts": casts.layouts,
        "features": features,
        "numkong": casts.numkong,
        "pairs": lambda: casts.all_pairs(args.plots),
        "sizes": lambda: casts.sweep(args.plots),
        "paths": paths,
        "losses": losses,
        "formats": float_formats,
        "comparing": comparisons,
        "decoding": decoding,
        "quantizing": print_quantizing,
        "opening": opening,
        "files": files,
        "modules": modules,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites)}; by default, all")
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="where to save the pictures")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(suites):
        parser.error(f"unknown suites: {', '.join(unknown)}")
    print(machine())
    for name in args.suites or suites:
        suites[name]()


if __name__ == "__main__":
    main()
