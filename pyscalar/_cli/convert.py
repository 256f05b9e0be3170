"""pyscalar convert."""

import argparse
import typing
from pathlib import Path

from .._core import CastOptions
from .._files.conversion.plan import SCHEMES, Plan
from .._tensors.indirect import Overflow, Rounding
from .arguments import add_input_options, dtype
from .inputs import choose, open_tensors
from .output import Result, note, progress_bar

SUMMARY = "write a file again in another format or dtype, or quantized"
DESCRIPTION = """\
Write a file's tensors again, in another dtype or quantized. Tensors that are not chosen are copied
as they are. From one model folder to another, the other files are copied too and config.json is
updated, so that transformers loads the result. A conversion that fails leaves OUT as it was."""
EXAMPLES = """\
examples:
  pyscalar convert Qwen3-8B-FP8/ Qwen3-8B-bf16/ --dtype bfloat16
  pyscalar convert Qwen3-8B/ Qwen3-8B-nvfp4/ --scheme nvfp4 --exclude "*.layers.0.*"
  pyscalar convert model.gguf model.safetensors --dtype float16 --overflow saturate"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a file or a model's folder")
    parser.add_argument(
        "out", metavar="OUT", help="a .safetensors, .npz or .npy file, or else a model's folder"
    )
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "--dtype", type=dtype, metavar="D", help="convert the float and quantized tensors to this"
    )
    target.add_argument(
        "--scheme",
        metavar="S",
        help="quantize the linear layers' weights, but not embeddings or the output head, "
        f"as one of {', '.join(SCHEMES)}",
    )
    roundings, overflows = typing.get_args(Rounding), typing.get_args(Overflow)
    parser.add_argument(
        "--rounding", choices=roundings, metavar="R", help=f"one of {', '.join(roundings)}"
    )
    parser.add_argument(
        "--overflow",
        choices=overflows,
        metavar="O",
        help="for a value that --dtype cannot hold: raise (unless another is given), saturate, "
        "or default (the dtype's infinity or NaN)",
    )
    parser.add_argument("--seed", type=int, metavar="N", help="for stochastic rounding")
    parser.add_argument(
        "--max-shard-size", metavar="SIZE", help="of each file in a folder, such as 5GB"
    )
    add_input_options(parser, "convert")


def run(args: argparse.Namespace) -> Result:
    if args.scheme is not None and args.overflow == "raise":
        raise ValueError("--overflow raise is for --dtype; a scheme always saturates")
    options = CastOptions(
        args.rounding, args.overflow or ("default" if args.scheme else "raise"), args.seed
    )
    checkpoint = open_tensors(args.source, args)
    plan = Plan(checkpoint, Path(args.source), args.out)
    names = choose(checkpoint, args)
    if args.dtype is not None:
        plan.cast(names, args.dtype, options)
    elif args.scheme is not None:
        plan.quantize(names, args.scheme, options)
    with progress_bar("converting", plan.check()) as advance:
        plan.write(args.max_shard_size, advance)
    for text in plan.notes:
        note(text)
    return 0, []
