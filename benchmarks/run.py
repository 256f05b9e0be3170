"""Time pyscalar beside NumPy + ml_dtypes, torch, jitted JAX and a plain copy. Prints Markdown."""

import argparse
from pathlib import Path

from checkpoints.files import files, modules
from checkpoints.large_checkpoint import large_checkpoint
from checkpoints.model_error import model_error
from checkpoints.model_speed import model_speed
from checkpoints.opening import opening
from compare import comparisons
from conversions import casts, headline
from conversions.features import features
from conversions.formats import float_formats
from conversions.losses import losses
from conversions.paths import paths
from conversions.scalars import scalars
from decoding import decoding
from products import products
from quantizing import print_quantizing
from reference import references
from timing import machine


def main() -> None:
    suites = {
        "headline": lambda: headline.headline(args.seed),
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
        "products": lambda: products(args.seed),
        "reference": references,
        "decoding": lambda: decoding(args.seed),
        "quantizing": print_quantizing,
        "opening": opening,
        "files": files,
        "modules": modules,
    }
    # These need 19 GiB of disk, or download a model, so they run only when they are named.
    on_request = {
        "large-checkpoint": large_checkpoint,
        "model-error": model_error,
        "model-speed": model_speed,
    }
    named = suites | on_request
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(named)}, or else nearly all")
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="where to save the pictures")
    parser.add_argument("--seed", type=int, default=0, help="for the suites that draw shapes")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(named):
        parser.error(f"unknown suites: {', '.join(unknown)}")
    print(machine())
    for name in args.suites or suites:
        named[name]()


if __name__ == "__main__":
    main()
