"""Tries `convert --scheme` on a tiny model of every type that transformers can build.

    python tests/cli/sweep_transformers.py RESULTS.json [--seconds N] [TYPE ...]

The results are kept in that file, so a run that stops can be continued. At the end it prints the
tables of pyscalar/_files/conversion/architectures.py.
"""

import argparse
import contextlib
import io
import json
import re
import tempfile
import textwrap
import time
import warnings
from collections import defaultdict
from pathlib import Path

import tiny_models
import torch
import transformers
from transformers.models.auto import modeling_auto

import pyscalar as ps
from pyscalar._cli.main import main as pyscalar
from pyscalar._files.conversion import architectures
from pyscalar._files.conversion.plan import SCHEMES

# The other kinds of model that people often quantize.
OTHERS = {
    "AutoModelForImageTextToText": "llava llava_next llava_onevision gemma3 mistral3 paligemma "
    "qwen2_vl qwen2_5_vl qwen3_vl qwen3_5 internvl idefics3 smolvlm",
    "AutoModelForMaskedLM": "albert distilbert modernbert deberta-v2 mpnet",
    "AutoModelForSeq2SeqLM": "t5 mt5 m2m_100",
}
LOADERS = dict.fromkeys(modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, "AutoModelForCausalLM")
CAUSAL = set(LOADERS)
LOADERS |= {name: loader for loader, names in OTHERS.items() for name in names.split()}


def convert(*arguments):
    with contextlib.redirect_stderr(said := io.StringIO()):
        if pyscalar(["convert", *map(str, arguments)]):
            raise ValueError(said.getvalue())


def failure(action):
    """None, or why it failed."""
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            action()
    except Exception as error:
        return f"{type(error).__name__}: {error}"[:200]


def examine(model_type, folder):
    loader, modules = getattr(transformers, LOADERS[model_type]), []

    def make():
        model = tiny_models.build(model_type, loader)
        modules.extend(name for name, m in model.named_modules() if isinstance(m, torch.nn.Linear))
        model.save_pretrained(folder / "model")
        assert not tiny_models.run(folder / "model", loader)[0].isnan().any()

    def check(scheme, *options):
        out, plain = (Path(tempfile.mkdtemp(dir=folder), "out") for _ in range(2))
        convert(folder / "model", out, "--scheme", scheme, *options)
        convert(out, plain, "--dtype", "bfloat16")
        tiny_models.assert_same_model(out, plain, loader)
        quantized[:] = [name for name, t in ps.load(out).items() if t.is_quantized]

    if cause := failure(make):
        return {"unbuilt": cause}
    quantized = []
    failures = {
        scheme: cause for scheme in SCHEMES if (cause := failure(lambda s=scheme: check(s)))
    }
    working = [scheme for scheme in SCHEMES if scheme not in failures]
    endings = {re.sub(r".*?(?=\.\d+\.)", "", f".{name}.weight", count=1) for name in modules}
    keeps_names = all(re.sub(r".*?(?=\.\d+\.)", "", f".{n}", count=1) in endings for n in quantized)
    any_layers = keeps_names and bool(working)
    any_layers = any_layers and not failure(
        lambda: check(working[-1], "--exclude", quantized[0], "--exclude", "*.1.*")
    )
    return {"failures": failures, "any_layers": any_layers}


def print_tables(results):
    tables = {True: defaultdict(list), False: defaultdict(list)}
    built = {name: result for name, result in results.items() if "failures" in result}
    for name, result in sorted(built.items()):
        if len(result["failures"]) < len(SCHEMES):
            tables[result["any_layers"]][" ".join(result["failures"])].append(name)
    for title, table in (("_ANY_LAYERS", tables[True]), ("_ALL_LAYERS", tables[False])):
        print(f"{title} = {{")
        for failing, names in sorted(table.items()):
            lines = textwrap.wrap(" ".join(names), 88, break_on_hyphens=False)
            print(
                f'    "{failing}": (', *(f'        "{line} "' for line in lines), "    ),", sep="\n"
            )
        print("}")
    counts = [len(result["failures"]) for name, result in built.items() if name in CAUSAL]
    every, none = counts.count(0), counts.count(len(SCHEMES))
    print(
        f"# Of {len(CAUSAL)} causal language models in transformers {transformers.__version__}, "
        f"{len(counts)} were built: {every} work in every scheme, "
        f"{len(counts) - every - none} in some, and {none} in none."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("types", nargs="*", help="try these again")
    parser.add_argument("--seconds", type=float, default=float("inf"))
    args = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    torch.set_num_threads(1)
    architectures.check = lambda *_: None
    results = json.loads(args.results.read_text()) if args.results.exists() else {}
    end = time.monotonic() + args.seconds
    for model_type in args.types or [name for name in LOADERS if name not in results]:
        if time.monotonic() > end:
            return print(f"{len(LOADERS) - len(results)} types are left")
        results[model_type] = {"unbuilt": "the process did not survive it"}
        args.results.write_text(json.dumps(results, indent=1))
        with tempfile.TemporaryDirectory() as folder:
            results[model_type] = examine(model_type, Path(folder))
        args.results.write_text(json.dumps(results, indent=1))
    print_tables(results)


if __name__ == "__main__":
    main()
