"""What llama.cpp's converter does to a model of transformers."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .plan import Item, Plan
from .steps import ROTARY, TRANSPOSE, AddOne, Reorder, Step, rotary_order

ARCHITECTURE = "general.architecture"


class Changes(NamedTuple):
    """What is done besides renaming, and stacking the experts."""

    rotary: bool = False  # the rows of queries and keys are reordered
    plus_one: bool = False  # the norms' weights
    transposed: bool = False  # the blocks have Conv1D layers
    # The original has the queries, key and value of each group of heads together.
    grouped_qkv: bool = False
    most_trimmed: int = 0  # rows of the vocabulary that no token uses


_ARCHITECTURES = {
    **dict.fromkeys(
        (
            *(
                "bert",
                "cohere2",
                "command-r",
                "exaone4",
                "olmo2",
                "olmoe",
                "phi2",
                "phi3",
                "phimoe",
            ),
            *("qwen2", "qwen2moe", "qwen3", "qwen3moe", "stablelm", "starcoder", "starcoder2"),
        ),
        Changes(),
    ),
    **dict.fromkeys(("llama", "arcee", "granite", "olmo", "smollm3"), Changes(rotary=True)),
    **dict.fromkeys(("gemma", "gemma2", "nemotron"), Changes(plus_one=True)),
    "gemma3": Changes(plus_one=True, most_trimmed=128),
    "gpt2": Changes(transposed=True),
    **dict.fromkeys(("bloom", "falcon", "gptneox"), Changes(grouped_qkv=True)),
}

_ADDED = re.compile(r"rope_(freqs|factors_long|factors_short)\.weight")
_EXPERT = re.compile(r"layers\.(\d+)\.\w+\.experts\.(\d+\.)?(\w+?)(_proj)?(\.weight)?$")
_EXPERT_LAYERS = {"w1": "gate", "w2": "down", "w3": "up"}
_OLD_NORM_NAMES = {"gamma": "weight", "beta": "bias"}


def _name_map(architecture: str, n_blocks: int) -> Callable[[str], str | None]:
    try:
        import gguf
    except ImportError as error:
        raise ImportError(
            "matching a GGUF file's names needs the gguf package: pip install gguf"
        ) from error
    numbers = {name: number for number, name in gguf.MODEL_ARCH_NAMES.items()}
    if architecture not in numbers:
        raise ImportError(f"the installed gguf package lacks {architecture}: pip install -U gguf")
    names = gguf.get_tensor_name_map(numbers[architecture], n_blocks)

    def translate(name: str) -> str | None:
        if expert := _EXPERT.search(name):
            layer = _EXPERT_LAYERS.get(expert[3], expert[3])
            return f"blk.{expert[1]}.ffn_{layer}_exps.{expert[2] or ''}weight"
        module, _, last = name.replace("language_model.", "").rpartition(".")
        unwrapped = re.sub(r"^(bert|roberta|transformer)\.", "", module)
        found = map(names.get_name, (module, unwrapped, f"model.{module}", f"transformer.{module}"))
        return next((f"{own}.{_OLD_NORM_NAMES.get(last, last)}" for own in found if own), None)

    return translate


def _count(metadata: Mapping[str, Any], key: str) -> int:
    key = f"{metadata[ARCHITECTURE]}.{key}"
    count = metadata.get(key)
    if type(count) is not int or count < 1:
        raise ValueError(f"matching needs a count in the GGUF file's {key}, not {count!r:.40}")
    return count


def _heads(metadata: Mapping[str, Any]) -> tuple[int, int]:
    """Those of the queries, and those of the keys."""
    queries = _count(metadata, "attention.head_count")
    has_own = f"{metadata[ARCHITECTURE]}.attention.head_count_kv" in metadata
    return queries, _count(metadata, "attention.head_count_kv") if has_own else queries


def _steps(
    name: str, shape: tuple[int, ...], changes: Changes, metadata: Mapping[str, Any]
) -> tuple[Step, ...]:
    layer, rows = "".join(name.split(".")[-2:-1]), shape[0] if shape else 0
    if changes.plus_one and "norm" in layer and name.endswith(".weight"):
        return (AddOne(),)
    if changes.transposed and name.startswith("blk.") and len(shape) == 2:
        return (TRANSPOSE,)
    if changes.rotary and layer in ("attn_q", "attn_k") and rows:
        heads = _heads(metadata)[layer == "attn_k"]
        if rows % (2 * heads):
            raise ValueError(f"the {rows} rows of {name!r} are not those of {heads} heads")
        return (Reorder(ROTARY, rotary_order(rows, heads)),)
    if changes.grouped_qkv and layer == "attn_qkv" and rows:
        queries, keys = _heads(metadata)
        if queries % keys or rows % (queries + 2 * keys):
            raise ValueError(f"the {rows} rows of {name!r} are not those of {queries} heads")
        at = np.arange(rows).reshape(keys, queries // keys + 2, -1)
        order = np.concatenate([at[:, :-2], at[:, -2], at[:, -1]], axis=None)
        return (Reorder("heads regrouped", order),)
    return ()


def link(plan: Plan, metadata: Mapping[str, Any]) -> None:
    architecture = str(metadata[ARCHITECTURE])
    if architecture not in _ARCHITECTURES:
        raise ValueError(
            f"how GGUF rearranges the architecture {architecture!r:.80} is not known, so compare "
            f"it with another GGUF file; the known ones are {', '.join(sorted(_ARCHITECTURES))}"
        )
    changes = _ARCHITECTURES[architecture]
    translate = _name_map(architecture, min(_count(metadata, "block_count"), len(plan.original)))
    names: dict[str, str] = {}
    for name in plan.original:
        names.setdefault(translate(name) or name, name)
    items = {n: Item(n, _steps(n, e.shape, changes, metadata)) for n, e in plan.port.items()}
    plan.add_by_key(items, names, changes.most_trimmed)
    plan.added.update(filter(_ADDED.fullmatch, plan.port))
